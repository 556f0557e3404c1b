/* SPDX-License-Identifier: MIT */
/* Why the kernel asked for a shootdown. */
#ifndef ECOTLB_PROFILE_CAUSE_H
#define ECOTLB_PROFILE_CAUSE_H

#include "bpf/profile.h"

enum cause {
	CAUSE_MUNMAP,
	CAUSE_MADVISE,
	CAUSE_MPROTECT,
	CAUSE_MREMAP,
	CAUSE_BRK,
	CAUSE_MMAP,
	CAUSE_COPY_ON_WRITE,
	CAUSE_FORK,
	CAUSE_RECLAIM,
	CAUSE_MIGRATION,
	CAUSE_HUGE_PAGES,
	CAUSE_WRITEBACK,
	CAUSE_OTHER,
	CAUSES
};

/* These are in files and in JSON. */
extern const char *const cause_names[CAUSES];

#define EXIT_CALL "exit"

struct attribution {
	enum cause cause;
	const char *call; /* how the kernel was entered, if known; it may point into a function's
			     name */
};

struct attribution cause_of_call(enum direct_call call);
/* From the kernel's functions, innermost first. */
struct attribution cause_of_stack(const char *const *functions, unsigned count);

#endif
