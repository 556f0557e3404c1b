/* SPDX-License-Identifier: MIT */
/*
 * A thread that takes no signal and no real-time policy from its creator. In task.c it is an
 * ordinary one. In task_direct.c libc does not know of it, so a hook can start it under an
 * allocator's lock or in a signal handler, and it may call only libc's mem and str functions.
 */
#ifndef ECOTLB_SYS_TASK_H
#define ECOTLB_SYS_TASK_H

#include "sys/thread.h"

#include <stdatomic.h>

/* Zero has no thread. */
struct os_task {
	struct os_helper helper;
	char *memory; /* its stack and thread-local data, which are kept for the next start */
	_Atomic uint32_t tid;
};

/* The caller has its signals blocked. */
int os_task_start(struct os_task *task, void *(*fn)(void *), void *arg);
/* Does nothing if there is no thread. */
void os_task_join(struct os_task *task);

/*
 * Only in task_direct.c. Calls `fn` where no other thread shares the descriptor table, and waits
 * for it. The caller has its signals blocked.
 */
int os_with_own_descriptors(void *(*fn)(void *), void *arg);

#endif
