/* SPDX-License-Identifier: MIT */
/*
 * Runs a workload under a shootdown scheme on software TLBs, checked by an oracle. Either may be
 * built in, or the program's own.
 *
 * Each core may be a forked process, so cores share only ecotlb_emu_shared() and
 * ecotlb_emu_state(). For any engine to run them, workloads and schemes must wait, tell the time
 * and touch emulated memory only through this file. Every call that takes a core is for that core's
 * own code, and a wrong argument ends the run with a line in the log.
 */
#ifndef ECOTLB_EMU_H
#define ECOTLB_EMU_H

#include <ecotlb/ecotlb.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ECOTLB_EMU_MAX_CORES 1024

struct ecotlb_emu_core;

ECOTLB_API uint32_t ecotlb_emu_id(const struct ecotlb_emu_core *core);
ECOTLB_API uint32_t ecotlb_emu_cores(const struct ecotlb_emu_core *core);
ECOTLB_API uint64_t ecotlb_emu_now(struct ecotlb_emu_core *core);

/* Workloads */

struct ecotlb_emu_workload {
	size_t size;
	const char *name;
	void (*run)(struct ecotlb_emu_core *core); /* on every core, each starting in space 0 */
	void *shared; /* if not NULL, copied to the cores' shared memory, and back at the end */
	size_t shared_size;
	uint32_t spaces; /* up to 16; default 1 */
	uint32_t guest;	 /* not 0: the spaces are in virtual machines */
};

/* Pages of one address space. Pass it by value between cores; only read the first three. */
struct ecotlb_emu_region {
	uint32_t space;
	uint32_t first;
	uint32_t pages;
	uint32_t page_size;
	char *base;
	const volatile uint64_t *owners;
	uint64_t identity;
};

#define ECOTLB_EMU_FILE 1U    /* of the machine's one file, from page `offset` */
#define ECOTLB_EMU_PRIVATE 2U /* with that: copied on write */
#define ECOTLB_EMU_FAR 4U     /* frames come from the last node, and not the toucher's */
#define ECOTLB_EMU_FILE_PAGES 4096

/* These act on the space that the core is running. Pages come at their first touch. */
ECOTLB_API struct ecotlb_emu_region ecotlb_emu_map(struct ecotlb_emu_core *core, uint32_t pages,
						   unsigned flags, uint32_t offset);
ECOTLB_API void ecotlb_emu_unmap(struct ecotlb_emu_core *core, struct ecotlb_emu_region region);
ECOTLB_API void ecotlb_emu_discard(struct ecotlb_emu_core *core, struct ecotlb_emu_region region);
ECOTLB_API void ecotlb_emu_protect(struct ecotlb_emu_core *core, struct ecotlb_emu_region region,
				   bool writable);
ECOTLB_API struct ecotlb_emu_region ecotlb_emu_remap(struct ecotlb_emu_core *core,
						     struct ecotlb_emu_region region);
ECOTLB_API void ecotlb_emu_sync(struct ecotlb_emu_core *core, struct ecotlb_emu_region region);

/* One pass of the NUMA scanner: the next touch of each page faults, and brings it to that node. */
ECOTLB_API void ecotlb_emu_scan(struct ecotlb_emu_core *core, struct ecotlb_emu_region region);
ECOTLB_API void ecotlb_emu_migrate(struct ecotlb_emu_core *core, struct ecotlb_emu_region region,
				   uint32_t node, bool by_host);
/*
 * One pass of the swapper: a page that was accessed gets a second chance, and the rest go. A lazy
 * scheme finishes in a later ecotlb_emu_pause(), and until then this returns false and does
 * nothing.
 */
ECOTLB_API bool ecotlb_emu_swap(struct ecotlb_emu_core *core, struct ecotlb_emu_region region);

ECOTLB_API struct ecotlb_emu_region ecotlb_emu_part(struct ecotlb_emu_region region, uint32_t first,
						    uint32_t pages);

/* A context switch, to any space, the present one included. */
ECOTLB_API void ecotlb_emu_switch(struct ecotlb_emu_core *core, uint32_t space);
ECOTLB_API void ecotlb_emu_idle(struct ecotlb_emu_core *core, uint64_t ns);
/* Computes for that long, which may be 0. Call it between operations, and in every wait. */
ECOTLB_API void ecotlb_emu_pause(struct ecotlb_emu_core *core, uint64_t ns);
ECOTLB_API void ecotlb_emu_barrier(struct ecotlb_emu_core *core);

ECOTLB_API void *ecotlb_emu_shared(struct ecotlb_emu_core *core);
/* From the run's seed, and different on each core. */
ECOTLB_API uint32_t ecotlb_emu_random(struct ecotlb_emu_core *core, uint32_t below);
/* This core's share of the run's operations. */
ECOTLB_API uint64_t ecotlb_emu_ops(const struct ecotlb_emu_core *core);
/* Counts an operation that began at that time. */
ECOTLB_API void ecotlb_emu_done(struct ecotlb_emu_core *core, uint64_t began);
/* Counts a violation if they differ. */
ECOTLB_API void ecotlb_emu_expect(struct ecotlb_emu_core *core, uint64_t found, uint64_t written);

/* A page has a word for each core, up to this many. */
#define ECOTLB_EMU_WORDS 256

/* An access that may fault. It returns false if it did. */
ECOTLB_API bool ecotlb_emu_try(struct ecotlb_emu_core *core, const struct ecotlb_emu_region *region,
			       uint32_t page, uint32_t word, uint64_t *value, bool store);

/* For the two below, which check nothing of their arguments and end the run if they fault. */
ECOTLB_API volatile uint64_t *ecotlb_emu_reach(struct ecotlb_emu_core *core,
					       const struct ecotlb_emu_region *region,
					       uint32_t page, bool store);
ECOTLB_API void ecotlb_emu_judge(struct ecotlb_emu_core *core,
				 const struct ecotlb_emu_region *region, uint32_t page,
				 uint64_t stamp);

static inline volatile uint64_t *ecotlb_emu_frame(struct ecotlb_emu_core *core,
						  const struct ecotlb_emu_region *region,
						  uint32_t page, bool store)
{
	return region->base ? (volatile uint64_t *)(region->base + (size_t)page * region->page_size)
			    : ecotlb_emu_reach(core, region, page, store);
}

static inline void ecotlb_emu_check(struct ecotlb_emu_core *core,
				    const struct ecotlb_emu_region *region, uint32_t page,
				    uint64_t stamp)
{
	if (stamp != region->owners[page] || stamp >> 16 != region->identity + page)
		ecotlb_emu_judge(core, region, page, stamp);
}

static inline uint64_t ecotlb_emu_load(struct ecotlb_emu_core *core,
				       const struct ecotlb_emu_region *region, uint32_t page,
				       uint32_t word)
{
	volatile uint64_t *frame = ecotlb_emu_frame(core, region, page, false);
	uint64_t value = frame[1 + word];

	ecotlb_emu_check(core, region, page, frame[0]);
	return value;
}

static inline void ecotlb_emu_store(struct ecotlb_emu_core *core,
				    const struct ecotlb_emu_region *region, uint32_t page,
				    uint32_t word, uint64_t value)
{
	volatile uint64_t *frame = ecotlb_emu_frame(core, region, page, true);

	frame[1 + word] = value;
	ecotlb_emu_check(core, region, page, frame[0]);
}

/* Schemes */

/* Page table entries that have changed. */
struct ecotlb_emu_change {
	uint32_t space;
	uint32_t first;
	uint32_t pages;
	uint32_t kind; /* these two are the machine's own */
	uint64_t cookie;
};

/*
 * The hooks run with interrupts held, and all but `shoot` may be NULL. A context switch flushes
 * the TLB, as there are no PCIDs. `tick` and `context_switch` may run inside any wait, that of
 * ecotlb_emu_interrupt() excepted.
 */
struct ecotlb_emu_scheme {
	size_t size;
	const char *name;
	/* Returns once no core can use the old entries. */
	void (*shoot)(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change);
	/*
	 * For munmap and madvise: must lead to ecotlb_emu_release() of a copy, on any core, once no
	 * core can. Or it returns false, which counts as a fallback to `shoot`.
	 */
	bool (*free_lazily)(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change);
	void (*tick)(struct ecotlb_emu_core *core);
	void (*context_switch)(struct ecotlb_emu_core *core);
	size_t state_size;
};

/* Shared by all cores, and zero at first. */
ECOTLB_API void *ecotlb_emu_state(struct ecotlb_emu_core *core);

/* On this core. A range of over 33 pages is a flush. */
ECOTLB_API void ecotlb_emu_invalidate(struct ecotlb_emu_core *core,
				      const struct ecotlb_emu_change *change);
ECOTLB_API void ecotlb_emu_flush(struct ecotlb_emu_core *core, uint32_t space);

/* Fills in the other cores that have the space loaded, and returns their number. */
ECOTLB_API uint32_t ecotlb_emu_loaded(struct ecotlb_emu_core *core, uint32_t space,
				      uint32_t targets[ECOTLB_EMU_MAX_CORES]);
/* Has `handler` run on each target, and waits for them all. A handler must not call this. */
ECOTLB_API void ecotlb_emu_interrupt(struct ecotlb_emu_core *core,
				     const struct ecotlb_emu_change *change,
				     const uint32_t *targets, uint32_t count,
				     void (*handler)(struct ecotlb_emu_core *core,
						     const struct ecotlb_emu_change *change));

/* Invalidates here, and leaves a state whose last sweep releases it. False if the ring is full. */
ECOTLB_API bool ecotlb_emu_post(struct ecotlb_emu_core *core,
				const struct ecotlb_emu_change *change);
ECOTLB_API void ecotlb_emu_sweep(struct ecotlb_emu_core *core);
ECOTLB_API void ecotlb_emu_release(struct ecotlb_emu_core *core,
				   const struct ecotlb_emu_change *change);

/* Running */

/* A zero field has the default of `ecotlb emulate`, whose names these take. */
struct ecotlb_emu_opts {
	size_t size;
	const char *engine; /* "sim" has the assumed costs */
	const char *policy; /* default "pcid" */
	const char *workload;
	const struct ecotlb_emu_scheme *own_scheme; /* these two replace the names */
	const struct ecotlb_emu_workload *own_workload;
	uint64_t ops;
	uint64_t seed;
	uint64_t tick_ns;
	uint64_t slice_ns;
	uint32_t cores;
	uint32_t pages;
	uint32_t slots;
	uint32_t lock_step; /* not 0: cores take turns on a fixed schedule */
};

struct ecotlb_emu_result {
	size_t size;
	uint64_t ops;
	double op_ns; /* these three are NAN where times mean nothing */
	double op_p50_ns;
	double op_p99_ns;
	uint64_t interrupts;
	uint64_t sweeps;
	uint64_t range_flushes;
	uint64_t full_flushes;
	uint64_t tlb_misses;
	uint64_t fallbacks;
	uint64_t stale_hits;
	uint64_t peak_held_bytes;
	uint64_t rescued;
	uint64_t frames_reused;
	uint64_t violations;
};

/*
 * Blocks until every core has ended. Violations are a result. It logs the cause of -EINVAL, for
 * options that cannot be, and of -ECANCELED, for a run that failed.
 */
ECOTLB_API int ecotlb_emu_run(const struct ecotlb_emu_opts *opts, struct ecotlb_emu_result *result);

#ifdef __cplusplus
}
#endif

#endif
