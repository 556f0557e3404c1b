/* SPDX-License-Identifier: MIT */
/*
 * As a thread ends, the kernel writes to its robust mutexes, and will not wait for a far page
 * then. Nor does it ever wait for the page of a mutex that inherits priority.
 */
#include "intercept/far/private.h"
#include "intercept/far/process.h"
#include "intercept/next.h"

#include <pthread.h>

NEXT(pthread_mutex_init);

static bool is_written_by_kernel(const pthread_mutexattr_t *attr)
{
	int robust = PTHREAD_MUTEX_STALLED, protocol = PTHREAD_PRIO_NONE;

	pthread_mutexattr_getrobust(attr, &robust);
	pthread_mutexattr_getprotocol(attr, &protocol);
	return robust != PTHREAD_MUTEX_STALLED || protocol == PTHREAD_PRIO_INHERIT;
}

HOOK int pthread_mutex_init(pthread_mutex_t *mutex, const pthread_mutexattr_t *attr)
{
	bool was_private = heap_is_private;

	if (unlikely(!next_pthread_mutex_init.function)) {
		heap_is_private = true; /* the caller may be an allocator that is starting up */
		next_function(&next_pthread_mutex_init);
		heap_is_private = was_private;
	}
	if (attr && is_written_by_kernel(attr) &&
	    far_disown((uintptr_t)mutex, sizeof(pthread_mutex_t)))
		return ENOMEM;
	return NEXT_FUNCTION(pthread_mutex_init)(mutex, attr);
}
