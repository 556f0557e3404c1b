/* SPDX-License-Identifier: MIT */
/* What the launcher and an exec both need, to have the runtime start in a program. */
#ifndef ECOTLB_CORES_LAUNCH_H
#define ECOTLB_CORES_LAUNCH_H

/*
 * NULL if the dynamic linker will load the runtime into the program at `path`, or if the exec will
 * fail anyway. Otherwise what the program is, as in "is statically linked".
 */
const char *launch_obstacle(const char *path);

#endif
