/* SPDX-License-Identifier: MIT */
/*
 * Kernel features that have a fallback. Each is tried where it is first needed. ECOTLB_DISABLE, a
 * list of their names, forces the fallbacks.
 */
#ifndef ECOTLB_SYS_FEATURES_H
#define ECOTLB_SYS_FEATURES_H

#include "sys/call.h"

enum os_feature {
	OS_PROCESS_MADVISE,
	OS_MINCORE,
	OS_WIPE_ON_FORK,
	OS_OPTIONAL_CALLS, /* any call that a threaded program need not make; covers those above */
	OS_USERFAULTFD,
	OS_KERNEL_FAULTS, /* userfaultfd for what a system call touches */
	OS_FORK_COPY,	  /* room to bring far memory home for a fork */
	OS_UFFD_MOVE,	  /* which refuses a pinned page */
	OS_BATCHED_MOVE,  /* and flushes once for many pages */
	OS_MIGRATION,	  /* by mbind(), which fails on a page that is held */
	OS_FUSE_PINS,	  /* FUSE pins the pages of a direct read */
	OS_UFFD_WP,	  /* which tells clean pages from dirty ones */
	OS_DIRECT_IO,
	OS_AIO,
	OS_BPF,
	OS_CSD_EVENTS,
	OS_FLUSH_EVENTS,
	OS_PERF_EVENTS,
	OS_SYSCALL_DISPATCH,
	OS_FS_BASE, /* the instructions that set it */
	OS_FEATURES
};

#define FEATURES_VARIABLE "ECOTLB_DISABLE"

/* Reads the variable. If it is bad: warns, ignores it and returns false. */
bool os_features_init(void);

/* False if the feature is disabled, or was tried and found missing. */
bool os_feature_allowed(enum os_feature feature);
void os_feature_missing(enum os_feature feature);

/* For a call that we can do without, which a seccomp filter may deny, or kill for. */
#define os_optional(...) (os_feature_allowed(OS_OPTIONAL_CALLS) ? os_syscall(__VA_ARGS__) : -ENOSYS)

#endif
