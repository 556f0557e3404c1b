/* SPDX-License-Identifier: MIT */
/* The workload that plays a recorded program, on the sim engine. */
#ifndef ECOTLB_EMU_REPLAY_H
#define ECOTLB_EMU_REPLAY_H

#include "emu/emu.h"

/* Every flush of more pages is the same, so these stand for any longer range. */
#define REPLAY_MAX_PAGES (ECOTLB_EMU_RANGE_LIMIT + 1)

enum replay_action {
	REPLAY_RUN, /* a thread of `space` */
	REPLAY_LEAVE,
	REPLAY_MAP,
	REPLAY_TOUCH,
	REPLAY_FREE,
	REPLAY_CALL,  /* any other, with its flushes */
	REPLAY_FLUSH, /* outside a call */
};

enum replay_lock {
	REPLAY_UNLOCKED,
	REPLAY_SHARED,
	REPLAY_EXCLUSIVE
};

/* Operations and ranges are numbered from 1, and 0 stands for none. */
struct replay_op {
	uint64_t before_ns; /* of computing, or of waiting if it is `paced` */
	uint64_t work_ns;   /* the kernel's, without shootdowns or waits for the lock */
	uint32_t next;	    /* on the same CPU */
	uint32_t after;	    /* an earlier one, which must have ended */
	uint32_t range;
	uint32_t pages;
	uint32_t flushes;
	uint8_t action;
	uint8_t lock;
	uint8_t space; /* 0 has no calls, and stands for every other process */
	bool frees_tables;
	bool paced; /* `before_ns` counts from the end of `after` */
};

/* What one call frees, from its mapping or its first touch. */
struct replay_range {
	uint32_t pages;
	uint32_t touched; /* real pages */
	uint32_t file;	  /* a hash, or 0 if it is anonymous */
	bool lingers;	  /* ecotlb run would hold it */
};

struct replay_script {
	struct replay_op *ops;
	struct replay_range *ranges;
	uint32_t op_count, range_count;
	uint32_t calls;
	uint32_t cpus;
	uint32_t spaces;
	uint64_t ns;			      /* as recorded */
	uint32_t first[ECOTLB_EMU_MAX_CORES]; /* operation of each CPU */
};

/* Sums over all copies. */
struct replay_result {
	uint64_t calls;
	uint64_t call_ns;  /* on a core */
	uint64_t touch_ns; /* in page faults, likewise */
	uint64_t work_ns;  /* the part of call_ns that the script gave */
	uint64_t duration_ns;
	struct emu_result emu;
};

/*
 * Runs a copy of `whole` on each `whole->cpus` cores of the configuration, and `rest` on those that
 * are left over. Returns 0, or -1 after logging the cause.
 */
int replay_run(struct emu_config config, const struct replay_script *whole,
	       const struct replay_script *rest, struct replay_result *result);

#endif
