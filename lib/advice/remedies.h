/* SPDX-License-Identifier: MIT */
/* All the advice that `report`, `run --stats` and `try` give. It needs nothing but libc. */
#ifndef ECOTLB_ADVICE_REMEDIES_H
#define ECOTLB_ADVICE_REMEDIES_H

enum remedy_id {
	REMEDY_NONE,

	/* Put before the command. Each is a side of `try`. */
	REMEDY_RUN,
	REMEDY_FILES,
	REMEDY_MADVISE,
	REMEDY_GLIBC_MMAP,
	REMEDY_GLIBC_TRIM,
	REMEDY_USE_HUGE_PAGES,
	REMEDY_STACK_CACHE,
	REMEDY_JEMALLOC,
	REMEDY_RUST_JEMALLOC,
	REMEDY_MIMALLOC,
	REMEDY_TCMALLOC,
	REMEDY_GO,
	REMEDY_USE_JEMALLOC,
	REMEDY_USE_MIMALLOC,
	REMEDY_USE_TCMALLOC,
	REMEDY_MADVISE_HOLD,
	REMEDY_UNLIMIT,

	/* Changes to the program. */
	REMEDY_REUSE,
	REMEDY_UNLOCKED,
	REMEDY_TRIM_LESS,
	REMEDY_PURGE_LESS,
	REMEDY_CALLOC,
	REMEDY_MEMSET,
	REMEDY_MUSL,
	REMEDY_WASM_POOL,
	REMEDY_WASM_RESIDENT,
	REMEDY_THREADS,
	REMEDY_PROTECT_LESS,
	REMEDY_MPROTECT,
	REMEDY_BARRIER,
	REMEDY_TWO_VIEWS,
	REMEDY_GUARD,
	REMEDY_MREMAP,
	REMEDY_WRITE_FIRST,
	REMEDY_SPAWN,
	REMEDY_RECLAIM,
	REMEDY_MIGRATION,
	REMEDY_HUGE_PAGES,
	REMEDY_WRITEBACK,
	REMEDIES
};

struct remedy {
	const char *name; /* these are in JSON */
	const char *text;
	const char *prefix;    /* variables or a command, in words that need no quotes; or NULL */
	const char *sides;     /* those of `try` that test it, unless that is its own alone */
	const char *signature; /* it is for a program that has this text in one of its files */
	unsigned uses; /* so many rows after it are for uses that only the user can tell apart */
};

extern const struct remedy remedies[REMEDIES];

/* For a variable that holds a list, to which a remedy only adds. NULL for any other. */
const char *remedy_separator(const char *variable);

#endif
