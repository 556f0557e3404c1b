/* SPDX-License-Identifier: MIT */
/*
 * The kernel orders a munmap before the mmap that gets the same addresses. The sanitizer does not
 * see the library's system calls, so this shows it that order.
 */
#include "sys/call.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
long __real_os_syscall6(long number, long a, long b, long c, long d, long e, long f);

long __wrap_os_syscall6(long number, long a, long b, long c, long d, long e, long f)
{
	static _Atomic uint64_t unmaps;
	long result;

	if (number == SYS_munmap)
		atomic_fetch_add_explicit(&unmaps, 1, memory_order_release);
	result = __real_os_syscall6(number, a, b, c, d, e, f);
	if (number == SYS_mmap)
		(void)atomic_load_explicit(&unmaps, memory_order_acquire);
	return result;
}
/* NOLINTEND(bugprone-reserved-identifier) */
