/* SPDX-License-Identifier: MIT */
/* What /proc and /sys say of this process. No malloc, no cancellation point, errno untouched. */
#ifndef ECOTLB_SYS_PROC_H
#define ECOTLB_SYS_PROC_H

#include "util/base.h"

/* Set on a thread with a descriptor table of its own, where an open() takes no number of the
 * program's. */
extern THREAD_LOCAL bool os_has_own_descriptors;

/* vm.max_map_count, or 0 if it cannot be read. */
uint64_t os_max_mappings(void);

/* The mappings that the process has now, or a negative errno. Takes time in their number. */
long os_count_mappings(void);

/* The lowest memory limit of the process's cgroup and those above: UINT64_MAX if none, 0 if
 * unknown. */
uint64_t os_cgroup_memory_limit(void);

/* The process's resident set, in bytes, or 0 if unknown. */
uint64_t os_resident_set(void);

/* Reads the process's own memory, whatever its protection. Returns a descriptor or -errno. */
long os_open_memory(void);

/* What the machine could give without swapping, in bytes, or 0 if unknown. */
uint64_t os_available_memory(void);

/* Whether RLIMIT_AS or RLIMIT_DATA is set, or a negative errno. */
int os_address_space_limited(void);

/*
 * Calls `fn` for each descriptor that holds a file lock or lease, among some 40 from `position`,
 * which starts at 0. Returns the position of the next ones, 0 at the end, or a negative errno.
 */
long os_each_locked_descriptor(long position, void (*fn)(int fd));

#endif
