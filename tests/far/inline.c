/* SPDX-License-Identifier: MIT */
/* A library that makes madvise() without libc. */
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>

__attribute__((visibility("default"))) void discard_inline(void *start, size_t length);

void discard_inline(void *start, size_t length)
{
#ifdef __x86_64__
	long number = SYS_madvise;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(start), "S"(length), "d"(MADV_DONTNEED)
			 : "rcx", "r11", "memory");
#else
	register long first __asm__("x0") = (long)start, second __asm__("x1") = (long)length;
	register long third __asm__("x2") = MADV_DONTNEED, number __asm__("x8") = SYS_madvise;

	__asm__ volatile("svc 0" : "+r"(first) : "r"(second), "r"(third), "r"(number) : "memory");
#endif
}
