/* SPDX-License-Identifier: MIT */
/* libc's wrappers of the system calls in the table. */
#include "intercept/bypass.h"
#include "intercept/config.h"
#include "intercept/dispatch.h"
#include "intercept/far/mappings.h"
#include "intercept/far/process.h"
#include "lazy/mapping.h"

#include <stdarg.h>
#include <unistd.h>

NEXT_CALL(mmap, SYS_mmap, long);
NEXT_CALL(munmap, SYS_munmap, int);
NEXT_CALL(mremap, SYS_mremap, long);
NEXT_CALL(mprotect, SYS_mprotect, int);
NEXT_CALL(madvise, SYS_madvise, int);
NEXT(syscall);

/* These go to the kernel, since an allocator calls them before anything can be looked up. */
#define DIRECT(name, call, ...) \
	dispatch(call, (const long[6]){ __VA_ARGS__ }, \
		 unlikely(bypassed) && next_function(&next_##name) ? &next_##name : NULL)

HOOK void *mmap(void *address, size_t length, int prot, int flags, int fd, off_t offset)
{
	const long args[6] = { (long)address, (long)length, prot, flags, fd, offset };

	if (unlikely(bypassed)) {
		lazy_count(COUNT_MAPPED, 1);
		return NEXT_FUNCTION(mmap)(address, length, prot, flags, fd, offset);
	}
	if (unlikely(!config_saw_mapping))
		config_first_mapping();
	if (WITH_FAR)
		return (void *)os_to_libc(far_program_mmap(args, true));
	return (void *)os_to_libc(lazy_mmap(args, false));
}

HOOK_ALIAS(mmap)
void *mmap64(void *address, size_t length, int prot, int flags, int fd, off64_t offset);

HOOK int munmap(void *address, size_t length)
{
	if (unlikely(bypassed)) {
		lazy_count(PASS_BYPASS, 1);
		return NEXT_FUNCTION(munmap)(address, length);
	}
	if (WITH_FAR)
		return (int)dispatch(SYS_munmap, (const long[6]){ (long)address, (long)length },
				     NULL);
	return (int)os_to_libc(lazy_munmap((uintptr_t)address, length, false));
}

HOOK void *mremap(void *address, size_t old_length, size_t new_length, int flags, ...)
{
	void *target = NULL;
	va_list more;

	va_start(more, flags);
	if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP))
		target = va_arg(more, void *);
	va_end(more);
	return (void *)DIRECT(mremap, SYS_mremap, (long)address, old_length, new_length, flags,
			      (long)target);
}

HOOK int mprotect(void *address, size_t length, int prot)
{
	return (int)DIRECT(mprotect, SYS_mprotect, (long)address, length, prot);
}

HOOK int madvise(void *address, size_t length, int advice)
{
	return (int)DIRECT(madvise, SYS_madvise, (long)address, length, advice);
}

HOOK int posix_madvise(void *address, size_t length, int advice)
{
	int saved = errno, error;

	/* As in libc: Linux's advice of this number would destroy the data. */
	if (advice == POSIX_MADV_DONTNEED)
		return 0;
	error = madvise(address, length, advice) ? errno : 0;
	errno = saved;
	return error;
}

/* Like libc, it reads more arguments than the caller may have passed. */
HOOK long syscall(long number, ...)
{
	long args[6];
	va_list more;

	va_start(more, number);
	for (int i = 0; i < 6; i++)
		args[i] = va_arg(more, long);
	va_end(more);
	/* The pager's threads give up what the main thread does. Others may end with less. */
	if (WITH_FAR && number == SYS_capset) {
		long result = os_syscall(number, args[0], args[1]);

		if (os_optional(SYS_gettid) == getpid())
			far_share_rights();
		return os_to_libc(result);
	}
	return dispatch(number, args, unlikely(bypassed) ? &next_syscall : NULL);
}

static NOINLINE long dispatch_to_next(const long args[6], struct next *next)
{
	return dispatch(next->number, args, next);
}

/*
 * The rest have the arguments of their system calls, and let the next library do the work, which
 * keeps them cancellation points. The symbol is named apart, so that one type fits them all.
 */
#define WRAP(name, number, type) \
	NEXT_CALL(name, number, type); \
	HOOK long hook_##name(long a, long b, long c, long d, long e, long f) __asm__(#name); \
	long hook_##name(long a, long b, long c, long d, long e, long f) \
	{ \
		return dispatch_to_next((const long[6]){ a, b, c, d, e, f }, &next_##name); \
	}

WRAP(fcntl, SYS_fcntl, int)
WRAP(fcntl64, SYS_fcntl, int)
WRAP(flock, SYS_flock, int)
WRAP(ioctl, SYS_ioctl, int)
WRAP(mincore, SYS_mincore, int)
WRAP(mlock, SYS_mlock, int)
WRAP(mlock2, SYS_mlock2, int)
WRAP(mlockall, SYS_mlockall, int)
WRAP(mseal, NR_MSEAL, int)
WRAP(msync, SYS_msync, int)
WRAP(munlock, SYS_munlock, int)
WRAP(pidfd_getfd, SYS_pidfd_getfd, int)
WRAP(pkey_mprotect, SYS_pkey_mprotect, int)
WRAP(prctl, SYS_prctl, int)
WRAP(prlimit, SYS_prlimit64, int)
WRAP(prlimit64, SYS_prlimit64, int)
WRAP(process_madvise, SYS_process_madvise, long)
WRAP(process_vm_readv, SYS_process_vm_readv, long)
WRAP(recvmmsg, SYS_recvmmsg, int)
WRAP(recvmsg, SYS_recvmsg, long)
WRAP(remap_file_pages, SYS_remap_file_pages, int)
WRAP(sendmmsg, SYS_sendmmsg, int)
WRAP(sendmsg, SYS_sendmsg, long)
WRAP(sendto, SYS_sendto, long)
WRAP(setns, SYS_setns, int)
WRAP(setrlimit, SYS_setrlimit, int)
WRAP(setrlimit64, SYS_setrlimit, int)
WRAP(setsockopt, SYS_setsockopt, int)
WRAP(shmat, SYS_shmat, long)
WRAP(unshare, SYS_unshare, int)
WRAP(vmsplice, SYS_vmsplice, long)

NEXT_CALL(send, SYS_sendto, long);

HOOK ssize_t send(int fd, const void *data, size_t length, int flags)
{
	return dispatch_to_next((const long[6]){ fd, (long)data, (long)length, flags }, &next_send);
}
