/* SPDX-License-Identifier: MIT */
/* A cgroup with a memory limit, for a side that the kernel is to page. */
#ifndef ECOTLB_TOOLS_MEASURE_GROUP_H
#define ECOTLB_TOOLS_MEASURE_GROUP_H

#include "util/base.h"

#define LIMITED_HEADROOM (16 * MIB) /* of the limit, which is not part of far memory's budget */

/* Its folder, which the caller removes and frees; or NULL if none can be made. */
char *group_with_limit(size_t limit);
bool group_set(const char *group, const char *file, size_t value);
uint64_t free_swap(void);

#endif
