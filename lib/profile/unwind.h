/* SPDX-License-Identifier: MIT */
/* Walks a copy of a user stack by the modules' unwinding rules, or else by frame pointers. */
#ifndef ECOTLB_PROFILE_UNWIND_H
#define ECOTLB_PROFILE_UNWIND_H

#include "profile/spaces.h"

#define MAX_USER_FRAMES 96

struct user_frame {
	struct place place; /* for a caller, inside its call instruction */
	uint64_t depth;	    /* bytes from the top of the stack to the end of its return address */
};

/* Innermost first. Returns how many. `in_call` is false after a fault. */
unsigned unwind(struct spaces *spaces, struct modules *modules, pid_t pid, bool in_call,
		const struct stack_record *record, struct user_frame frames[MAX_USER_FRAMES]);

#endif
