/* SPDX-License-Identifier: MIT */
/*
 * System calls for code that runs inside other people's locks and signal handlers. Each returns a
 * negative errno on failure and leaves errno alone. None is a cancellation point.
 */
#ifndef ECOTLB_OS_SYS_H
#define ECOTLB_OS_SYS_H

#include "base.h"
#include "os/features.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>

/* Newer than some headers, and the same on every architecture. */
#define NR_SET_MEMPOLICY_HOME_NODE 450
#define NR_MSEAL 462
#define ADVICE_POPULATE_READ 22
#define ADVICE_POPULATE_WRITE 23
#define ADVICE_DONTNEED_LOCKED 24
#define ADVICE_COLLAPSE 25

#define OS_NO_DEADLINE UINT64_MAX

/* From os/gate.c, or from the preload library, which has to go round its own hooks. */
long os_syscall6(long number, long a, long b, long c, long d, long e, long f);
int os_thread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*fn)(void *), void *arg);

#define os_syscall(...) os_syscall_pad(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define os_syscall_pad(number, a, b, c, d, e, f, ...) \
	os_syscall6(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* For a call that we can do without, which a seccomp filter may deny, or kill for. */
#define os_optional(...) (os_feature_allowed(OS_OPTIONAL_CALLS) ? os_syscall(__VA_ARGS__) : -ENOSYS)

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

static inline struct timespec os_timespec(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };
}

size_t os_page_size(void);
uint64_t os_now_ns(void);
void os_sleep_ns(uint64_t ns);

/* Zeroed memory that takes no room until it is touched, or NULL. */
void *os_map(size_t size);
/* The same, but a forked child finds it zero, if its fork handler calls os_wipe_in_child(). */
void *os_map_unforked(size_t size);
void os_wipe_in_child(void *memory, size_t size);

/* Empties many ranges, with one flush on kernels that batch. Returns the bytes done, maybe 0. */
size_t os_discard_ranges(const struct iovec *ranges, size_t count);

/* Returns -ETIMEDOUT at the deadline, which is on the clock of os_now_ns(). */
int os_futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline);
void os_futex_wake(_Atomic uint32_t *word);

/* A thread that takes no signal of the program's, and no real-time policy from its creator. */
int os_helper_start(pthread_t *thread, void *(*fn)(void *), void *arg);
void os_helper_join(pthread_t thread);

/* Blocks even the signals that libc keeps for itself, so cancellation waits too. */
uint64_t os_block_signals(void);
void os_restore_signals(uint64_t mask);

#endif
