/* SPDX-License-Identifier: MIT */
/*
 * libc makes each of these calls on all the threads that it knows of. The reclaimer would keep its
 * old rights, so it ends first, and starts again with the new ones.
 */
#include "intercept/next.h"
#include "lazy/process.h"

/* The symbol is named apart, so that one type fits them all. */
#define WITHOUT_RECLAIMER(name) \
	NEXT(name); \
	HOOK int hook_##name(long a, long b, long c) __asm__(#name); \
	int hook_##name(long a, long b, long c) \
	{ \
		return call(&next_##name, a, b, c); \
	}

static int call(struct next *next, long a, long b, long c)
{
	int (*function)(long, long, long) = next_function(next), result;

	lazy_pause_reclaimer(true);
	result = function(a, b, c);
	lazy_pause_reclaimer(false);
	return result;
}

WITHOUT_RECLAIMER(initgroups)
WITHOUT_RECLAIMER(setegid)
WITHOUT_RECLAIMER(seteuid)
WITHOUT_RECLAIMER(setgid)
WITHOUT_RECLAIMER(setgroups)
WITHOUT_RECLAIMER(setregid)
WITHOUT_RECLAIMER(setresgid)
WITHOUT_RECLAIMER(setresuid)
WITHOUT_RECLAIMER(setreuid)
WITHOUT_RECLAIMER(setuid)
