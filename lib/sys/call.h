/* SPDX-License-Identifier: MIT */
/*
 * System calls for code that runs inside other people's locks and signal handlers. Each returns a
 * negative errno on failure and leaves errno alone. None is a cancellation point.
 */
#ifndef ECOTLB_SYS_CALL_H
#define ECOTLB_SYS_CALL_H

#include "util/base.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

/* Newer than some headers, and the same on every architecture. */
#define NR_CLONE3 435
#define NR_CLOSE_RANGE 436
#define NR_SET_MEMPOLICY_HOME_NODE 450
#define NR_MSEAL 462
#define ADVICE_POPULATE_READ 22
#define ADVICE_POPULATE_WRITE 23
#define ADVICE_DONTNEED_LOCKED 24
#define ADVICE_COLLAPSE 25

/* From call.c, or from the preload library, which has to go round its own hooks. */
long os_syscall6(long number, long a, long b, long c, long d, long e, long f);
int os_thread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*fn)(void *), void *arg);

#define os_syscall(...) os_syscall_pad(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define os_syscall_pad(number, a, b, c, d, e, f, ...) \
	os_syscall6(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

static inline bool os_failed(long result)
{
	return (unsigned long)result >= -4095UL;
}

/* Turns a result into libc's convention. */
static inline long os_to_libc(long result)
{
	if (likely(!os_failed(result)))
		return result;
	errno = (int)-result;
	return -1;
}

#endif
