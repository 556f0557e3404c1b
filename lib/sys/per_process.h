/* SPDX-License-Identifier: MIT */
/*
 * A pointer that a forked child finds NULL. The object stays mapped in the child, since the fork
 * may have come from a signal handler that returns into code that is using it.
 */
#ifndef ECOTLB_SYS_PER_PROCESS_H
#define ECOTLB_SYS_PER_PROCESS_H

#include "sys/features.h"

struct per_process {
	struct per_process_page {
		void *_Atomic object;
		_Atomic long pid; /* 0 where the kernel wipes this page in a child */
	} * _Atomic page;
};

static ALWAYS_INLINE void *per_process_get(struct per_process *pointer)
{
	struct per_process_page *page = pointer->page; /* both pair with per_process_create() */
	void *object = page ? page->object : NULL;

	if (object && unlikely(page->pid > 0)) {
		long pid = os_optional(SYS_getpid);

		return pid > 0 && pid != page->pid ? NULL : object;
	}
	return object;
}

/* The object, which is made zeroed and given to `init`, if any, when there is none. Or NULL. */
void *per_process_create(struct per_process *pointer, size_t size, void (*init)(void *object));

/* Leaves the object behind. A fork handler calls it, in case the kernel does not wipe pages. */
void per_process_clear(struct per_process *pointer);

#endif
