/* SPDX-License-Identifier: MIT */
#include "sys/memory.h"

#include "sys/call.h"
#include "sys/features.h"

#include <sys/auxv.h>
#include <unistd.h>

/* Names the caller without a descriptor, which a program could close or a child inherit. */
#ifndef PIDFD_SELF_THREAD
#define PIDFD_SELF_THREAD (-10000)
#endif

size_t os_page_size(void)
{
	return (size_t)getpagesize();
}

/* As random as the main stack, which AT_RANDOM is on. */
void *os_remote_address(size_t size)
{
	static _Atomic uintptr_t used;
	uintptr_t base = getauxval(AT_RANDOM) / 16 * 13 & -(16 * MIB);

	return (char *)base +
	       atomic_fetch_add(&used, round_up(size, os_page_size())) % (base / 128);
}

void *os_map(size_t size)
{
	long result = os_syscall(SYS_mmap, os_remote_address(size), size, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);

	if (os_failed(result))
		return NULL;
	(void)os_optional(SYS_madvise, result, size, MADV_NOHUGEPAGE);
	return (void *)result;
}

void os_unmap(void *memory, size_t size)
{
	if (memory)
		os_syscall(SYS_munmap, memory, size);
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

bool os_read_memory(void *to, uintptr_t from, size_t size)
{
	const struct iovec local = { to, size }, remote = { (void *)from, size };
	long result =
		os_optional(SYS_process_vm_readv, os_syscall(SYS_gettid), &local, 1, &remote, 1);

	if (result >= 0 || result == -EFAULT || !from)
		return result == (long)size;
	memcpy(to, (void *)from, size);
	return true;
}
