/* SPDX-License-Identifier: MIT */
/* Result files. "-" is standard output. Both calls return 0 or a negative errno. */
#ifndef ECOTLB_OS_OUTPUT_H
#define ECOTLB_OS_OUTPUT_H

/* Whether the file can be written, to ask before long work. Changes nothing. */
int os_check_output(const char *path);

/* Where it can, replaces the file in one step, so that a failure leaves the old one whole. */
int os_write_output(const char *path, const char *text);

#endif
