/* SPDX-License-Identifier: MIT */
/* Whose code a stack runs through: libc, an allocator, a language's runtime, or the user's own. */
#ifndef ECOTLB_PROFILE_REPORT_CALLERS_H
#define ECOTLB_PROFILE_REPORT_CALLERS_H

#include "profile/recording.h"

#define MAX_STACK 256

enum owner {
	OWNER_USER,
	OWNER_WRAPPER, /* a language's standard library */
	OWNER_LIBC,
	OWNER_LINKER,
	OWNER_GO,
	OWNER_WASMTIME,
	/* Whatever these call is theirs too, under any name. */
	OWNER_MALLOC, /* glibc's, in a static program */
	OWNER_MUSL,
	OWNER_JEMALLOC,
	OWNER_RUST_JEMALLOC,
	OWNER_MIMALLOC,
	OWNER_TCMALLOC,
	OWNER_ECOTLB,
};

/* What the program asked of its allocator, where that is more than to allocate or free. */
enum purpose {
	FOR_FREE,
	FOR_TRIM,
	FOR_PURGE,
	FOR_ZEROS,
};

struct frame_role {
	enum owner owner;
	enum purpose purpose;
	uint32_t same_as;	   /* the first frame at its line, or in its generated function */
	const char *perf_map_hint; /* if it is of a runtime that can write a perf map */
};

struct callers {
	uint64_t own;	      /* the first frame of the user's own, or else the site's frame */
	const char *via;      /* the wrapper that the user's code called, if any */
	enum owner entry;     /* of the code that entered the kernel */
	enum owner direct;    /* of its caller */
	enum owner allocator; /* the innermost, or OWNER_USER */
	enum purpose purpose;
	bool by_wasmtime;
	bool hooked;		   /* `ecotlb run` saw the call, and passed it through */
	bool only_libc;		   /* as when a thread ends */
	const char *perf_map_hint; /* how to get names that this stack lacks */
};

/* Innermost first. Returns how many. */
unsigned stack_frames(const struct recording *recording, uint64_t node, uint32_t frames[MAX_STACK]);

/* By the frames' ids. The caller frees it. */
struct frame_role *frame_roles(const struct recording *recording);
/* `node` is one of the site's stacks, or 0. */
struct callers callers_of(struct recording *recording, const struct frame_role *roles,
			  const struct site *site, uint64_t node);

#endif
