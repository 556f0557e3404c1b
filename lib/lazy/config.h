/* SPDX-License-Identifier: MIT */
/* What the lazy layer is to do. A linked program may start it again while other threads call. */
#ifndef ECOTLB_LAZY_CONFIG_H
#define ECOTLB_LAZY_CONFIG_H

#include "util/base.h"

#include <stdatomic.h>

#define LAZY_MIN_HOLD (64 * KIB)
#define LAZY_MAX_HOLD (1024 * GIB)
#define LAZY_MIN_EPOCH NS_PER_MS
#define LAZY_MAX_EPOCH (60 * NS_PER_S)

/* The reclaimer ticks three times an epoch and releases at the second tick, to have one spare. */
#define TICKS_PER_EPOCH 3
#define RELEASE_AGE 2

/* Zero holds nothing. */
struct lazy_config {
	_Atomic uint64_t hold;	      /* in place of the allowance, unless 0 */
	_Atomic uint64_t limit;	      /* on either */
	_Atomic uint64_t alone_limit; /* the same, while no reclaimer ages what is held */
	_Atomic uint64_t tick_ns;
	_Atomic uint32_t block_age; /* in ticks */
	_Atomic uint32_t max_records;
	_Atomic uint64_t max_mappings; /* the kernel's limit */
	_Atomic bool reuse;
	_Atomic bool files;
	_Atomic bool in_place;	/* --madvise */
	_Atomic bool not_asked; /* that option has been read, and was not given */
	_Atomic bool track_all; /* readers need a record of every mapping */
	/* Before the first mapping is handed out, it may turn them off. If NULL, they start hot. */
	void (*check_code)(void);
};

extern struct lazy_config lazy_config;

#endif
