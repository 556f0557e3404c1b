/* SPDX-License-Identifier: MIT */
/* The monotonic clock, and waits that end by it. */
#ifndef ECOTLB_SYS_CLOCK_H
#define ECOTLB_SYS_CLOCK_H

#include "util/base.h"

#include <stdatomic.h>
#include <time.h>

#define OS_NO_DEADLINE UINT64_MAX

static inline struct timespec os_timespec(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };
}

uint64_t os_now_ns(void);
void os_sleep_ns(uint64_t ns);

/* Returns -ETIMEDOUT at the deadline, which is on the clock of os_now_ns(). */
int os_futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline);
/* The same for a time, which it measures with no call to libc. */
int os_futex_wait_for(_Atomic uint32_t *word, uint32_t expected, uint64_t ns);
void os_futex_wake(_Atomic uint32_t *word);

#endif
