/* SPDX-License-Identifier: MIT */
/* Runs one workload under one scheme on software TLBs. */
#ifndef ECOTLB_EMU_EMU_H
#define ECOTLB_EMU_EMU_H

#include "base.h"
#include "samples.h"

#define EMU_MAX_CORES 256
#define EMU_MAX_PAGES 512
#define EMU_MAX_OPS 10000000
#define EMU_MAX_SLOTS 65536

struct emu_core;
struct emu_machine;
struct emu_region;

/* The first member of an engine, a scheme and a workload. */
struct emu_part {
	const char *name;
	const char *summary;
};

/* The hardware: how cores run, hold translations, signal each other and tell the time. */
struct emu_engine {
	struct emu_part part;
	const char *basis;
	/* Calls emu_core_main() on every core. Returns 0, or -1 after logging the cause. */
	int (*run)(struct emu_machine *machine);
	void (*invalidate)(struct emu_core *core, uint32_t first_page, uint32_t pages);
	void (*flush)(struct emu_core *core);
	/* Makes the target call emu_raise(EMU_INTERRUPT). */
	void (*interrupt)(struct emu_core *core, uint32_t target);
	void (*relax)(struct emu_core *core);
	uint64_t (*now)(struct emu_core *core);
};

/* A scheme. Its functions run with interrupts held; those other than `unmap` may be NULL. */
struct emu_policy {
	struct emu_part part;
	/* The entries are already cleared. Must lead to emu_reclaim() of the region. */
	void (*unmap)(struct emu_core *core, const struct emu_region *region);
	void (*tick)(struct emu_core *core);
	void (*context_switch)(struct emu_core *core);
};

struct emu_workload {
	struct emu_part part;
	size_t shared_size; /* of machine->workload, which starts as zero */
	void (*run)(struct emu_core *core);
};

/* Each ends with NULL. */
extern const struct emu_part *const emu_engines[];
extern const struct emu_part *const emu_policies[];
extern const struct emu_part *const emu_workloads[];

struct emu_config {
	const struct emu_engine *engine;
	const struct emu_policy *policy;
	const struct emu_workload *workload;
	uint32_t cores;
	uint32_t pages; /* in each mapping */
	uint32_t slots;
	uint64_t ops;
	uint64_t tick_ns;
	uint64_t slice_ns;
	uint64_t seed;
	bool read_after_free;
	void (*progress)(const struct emu_config *config, uint64_t ops_done);
};

enum emu_counter {
	EMU_INTERRUPTS,
	EMU_FALLBACKS,
	EMU_SWEEPS,
	EMU_SWEEP_NS,
	EMU_RANGE_FLUSHES,
	EMU_FULL_FLUSHES,
	EMU_MISSES,
	EMU_FAULTS,
	EMU_MEMORY_WAITS,
	EMU_STALE_HITS,
	EMU_FRAMES_REUSED,
	EMU_VIOLATIONS,
	EMU_COUNTERS
};

struct emu_result {
	uint64_t ops;
	struct spread op_ns;
	uint64_t count[EMU_COUNTERS];
	uint64_t peak_held_bytes;
	bool oversubscribed;
};

/* A ring that the fastest workload does not fill in one slice. */
uint32_t emu_slots_for_slice(uint64_t slice_ns);

/* Returns 0, or -1 after logging the cause. Violations are a result, not a failure. */
int emu_run(const struct emu_config *config, struct emu_result *result);

#endif
