/* SPDX-License-Identifier: MIT */
/*
 * What /proc and /sys say of this process. No malloc, no cancellation point, errno untouched. Files
 * are read with the calls that the dynamic linker makes, which an inherited filter must allow.
 */
#ifndef ECOTLB_SYS_PROC_H
#define ECOTLB_SYS_PROC_H

#include "util/base.h"

/* vm.max_map_count, or 0 if it cannot be read. */
uint64_t os_max_mappings(void);

/* Whether the thread has a seccomp filter, or may have one. */
bool os_is_filtered(void);
/* The thread's seccomp filters, or 0 if that cannot be read. */
uint64_t os_filter_count(void);

/* The lowest memory limit of the process's cgroup and those above: UINT64_MAX if none, 0 if
 * unknown. */
uint64_t os_cgroup_memory_limit(void);

/* What the machine could give without swapping, in bytes, or 0 if unknown. */
uint64_t os_available_memory(void);

/* Whether RLIMIT_AS or RLIMIT_DATA is set. */
bool os_address_space_limited(void);

/* The most threads and processes that the user may have, or UINT64_MAX. */
uint64_t os_task_limit(void);

/* Calls `fn` for each descriptor that holds a file lock or lease. False if it cannot tell. */
bool os_each_locked_descriptor(void (*fn)(int fd));

#endif
