/* SPDX-License-Identifier: MIT */
/* The limits and types that the pager shares with its callers. */
#ifndef ECOTLB_FAR_TYPES_H
#define ECOTLB_FAR_TYPES_H

#include "far/counters.h"
#include "sys/call.h"

#include <ecotlb/far.h>
#include <limits.h>
#include <stdio.h>

#define FAR_MAX_BYTES (1024 * GIB)
#define FAR_MIN_BUDGET MIB
#define FAR_MIN_EPOCH NS_PER_US
#define FAR_MAX_EPOCH (60 * NS_PER_S)
#define FAR_DEFAULT_EPOCH NS_PER_MS
#define FAR_MIN_DEADLINE (10 * NS_PER_MS)
#define FAR_MAX_DEADLINE (3600 * NS_PER_S)
#define FAR_DEFAULT_DEADLINE (10 * NS_PER_S)

#define FILE_PREFIX "file:"

struct pager_config {
	const char *store;    /* as in far.h, but never NULL */
	uint64_t least_bytes; /* of the store */
	uint64_t most_bytes;
	uint64_t budget;
	uint64_t epoch;
	uint64_t deadline;
	enum ecotlb_far_evict evict;
	bool is_transparent; /* the program is unmodified, so it cannot pin its buffers */
	bool is_trial;	     /* nothing will be stored */
	bool only_reads;     /* a read-only export will do, and it may have another user */
	uint64_t own_file;   /* the identity of a file that may hold data, since it is ours; or 0 */
	struct far_counters *counters; /* or NULL for the pager's own */
	/* Or NULL. Once it is set, even pages that cannot be written may be pinned for long. */
	const _Atomic bool *has_lasting_pins;
	void (*on_thread_start)(void); /* or NULL */
};

struct far_reason {
	char text[512];
};

/* Gives `error`. */
#define give_reason(reason, error, ...) \
	(snprintf((reason)->text, sizeof((reason)->text), __VA_ARGS__) < 0 ? -EINVAL : (error))

/* The arguments are an address and a length, unless they are given here. */
enum pager_request {
	PAGER_ADOPT,  /* new private anonymous memory; -ENOSPC if the store is full */
	PAGER_DISOWN, /* makes it ordinary memory, with its contents */
	PAGER_MUNMAP,
	PAGER_MREMAP,	/* as the system call, or -ENOSPC */
	PAGER_DISCARD,	/* then the advice, or 0 */
	PAGER_MPROTECT, /* as the system call */
	PAGER_PIN,
	PAGER_UNPIN,
	PAGER_PREFETCH,
	PAGER_SET_BUDGET,    /* bytes */
	PAGER_STOP_EVICTING, /* none; for good */
	/* The most bytes to fetch. If that is enough, children get all memory until the next. */
	PAGER_BEFORE_FORK,
	PAGER_AFTER_FORK, /* none; only if the one before succeeded */
	PAGER_SET_RIGHTS, /* the fields of a struct os_rights */
	PAGER_STATS,	  /* through pager_stats() */
	PAGER_QUIT,	  /* through pager_end() */
};

#define PAGER_ARGS 5

#endif
