/* SPDX-License-Identifier: MIT */
#include "sys/clock.h"

#include "sys/call.h"

#include <linux/futex.h>

uint64_t os_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

void os_sleep_ns(uint64_t ns)
{
	uint64_t deadline = os_now_ns() + ns;
	_Atomic uint32_t never = 0;

	/* A futex is the one way to wait that every threaded program is allowed. */
	os_futex_wait(&never, 0, deadline);
}

int os_futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline)
{
	struct timespec until = os_timespec(deadline);

	return (int)os_syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected,
			       deadline == OS_NO_DEADLINE ? NULL : &until, NULL,
			       FUTEX_BITSET_MATCH_ANY);
}

int os_futex_wait_for(_Atomic uint32_t *word, uint32_t expected, uint64_t ns)
{
	struct timespec time = os_timespec(ns);

	return (int)os_syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected, &time);
}

void os_futex_wake(_Atomic uint32_t *word)
{
	os_syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}
