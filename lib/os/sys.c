/* SPDX-License-Identifier: MIT */
#include "os/sys.h"

#include <linux/futex.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

/* Names the caller without a descriptor, which a program could close or a child inherit. */
#ifndef PIDFD_SELF_THREAD
#define PIDFD_SELF_THREAD (-10000)
#endif

size_t os_page_size(void)
{
	return (size_t)getpagesize();
}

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

void *os_map(size_t size)
{
	long result = os_syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);

	if (os_failed(result))
		return NULL;
	(void)os_optional(SYS_madvise, result, size, MADV_NOHUGEPAGE);
	return (void *)result;
}

void *os_map_unforked(size_t size)
{
	void *memory = os_map(size);

	/* Unlike a fork handler, this also covers _Fork() and a raw clone(). */
	if (memory && os_feature_allowed(OS_WIPE_ON_FORK) &&
	    os_syscall(SYS_madvise, memory, size, MADV_WIPEONFORK))
		os_feature_missing(OS_WIPE_ON_FORK);
	return memory;
}

void os_wipe_in_child(void *memory, size_t size)
{
	if (memory && !os_feature_allowed(OS_WIPE_ON_FORK))
		memset(memory, 0, size);
}

size_t os_discard_ranges(const struct iovec *ranges, size_t count)
{
	long result;

	if (!os_feature_allowed(OS_PROCESS_MADVISE))
		return 0;
	result = os_syscall(SYS_process_madvise, PIDFD_SELF_THREAD, ranges, count, MADV_DONTNEED);
	if (result == -EBADF || result == -ENOSYS || result == -EPERM)
		os_feature_missing(OS_PROCESS_MADVISE);
	return result < 0 ? 0 : (size_t)result;
}

int os_futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline)
{
	struct timespec until = os_timespec(deadline);

	return (int)os_syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, expected,
			       deadline == OS_NO_DEADLINE ? NULL : &until, NULL,
			       FUTEX_BITSET_MATCH_ANY);
}

void os_futex_wake(_Atomic uint32_t *word)
{
	os_syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1);
}

uint64_t os_block_signals(void)
{
	uint64_t all = UINT64_MAX;
	uint64_t before = 0;

	os_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof(all));
	return before;
}

void os_restore_signals(uint64_t mask)
{
	os_syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
}
