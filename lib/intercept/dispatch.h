/* SPDX-License-Identifier: MIT */
/* Carries out a system call of the program's, as the table of calls says. */
#ifndef ECOTLB_INTERCEPT_DISPATCH_H
#define ECOTLB_INTERCEPT_DISPATCH_H

#include "intercept/next.h"
#include "sys/call.h"
#include "vm/calls.h"

struct dispatch {
	long number;
	const long *args;
	long result; /* as in sys/call.h */
	struct vm_call call;
	bool follow_up; /* even if it succeeds */
};

/* Returns true if it has made the call, or failed it. */
bool dispatch_before(struct dispatch *it);
/* The results are as from libc. */
long dispatch_after(struct dispatch *it, long result);

/*
 * `next` makes the call itself. The kernel does if that is NULL, or has not been looked up yet.
 * The result is as from libc. It is inline for the reason at lazy_syscall().
 */
static ALWAYS_INLINE long dispatch(long number, const long args[6], struct next *next)
{
	struct dispatch it = { number, args, 0, vm_decode(number, args), false };
	long (*function)(long, ...) = next ? next->function : NULL;
	long result;

	if (it.call.effect != VM_NONE && dispatch_before(&it))
		return os_to_libc(it.result);
	if (!function)
		result = os_to_libc(
			os_syscall6(number, args[0], args[1], args[2], args[3], args[4], args[5]));
	else if (next->number < 0) /* syscall() */
		result = function(number, args[0], args[1], args[2], args[3], args[4], args[5]);
	else
		result = function(args[0], args[1], args[2], args[3], args[4], args[5]);
	if (function && next->returns_int)
		result = (int)result;
	return unlikely(it.follow_up || result == -1) ? dispatch_after(&it, result) : result;
}

#endif
