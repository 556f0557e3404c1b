/* SPDX-License-Identifier: MIT */
/* The types of engines, schemes and workloads, and all that a run can set and count. */
#ifndef ECOTLB_EMU_EMU_H
#define ECOTLB_EMU_EMU_H

#include "emu/costs.h"
#include "util/base.h"
#include "util/samples.h"

#include <ecotlb/emu.h>

#define EMU_MAX_PAGES 512
#define EMU_MIN_FOOTPRINT 64
#define EMU_MAX_FOOTPRINT 16384
#define EMU_MAX_OPS 10000000
#define EMU_MAX_SLOTS 65536
#define EMU_MAX_SPACES ECOTLB_EMU_MAX_SPACES
#define EMU_MAX_POLICIES 32
#define EMU_MAX_CONSTANTS 4
#define EMU_MAX_NODES 8
#define EMU_MAX_TLB 65536
#define EMU_MAX_SETS (1U << 21)
#define EMU_MAX_PAGE_STATE (ECOTLB_EMU_MAX_CORES / 8) /* a bit for each core */

/* Any faster, and a core would do nothing but take ticks. */
#define EMU_MIN_TICK_NS (100 * NS_PER_US)
#define EMU_MAX_TICK_NS (10 * NS_PER_S)

struct emu_config;
struct emu_machine;
struct tlb_entry;

/* The first member of an engine, a scheme and a workload. */
struct emu_label {
	const char *name;
	const char *summary;
};

/* How cores run, hold translations, signal each other and tell the time. */
struct emu_engine {
	struct emu_label label;
	const char *basis;
	uint32_t max_cores;
	/* NULL, or why it cannot run here. The function may be NULL too. */
	const char *(*why_unavailable)(void);
	/* Calls emu_core_main() on every core. Returns 0, or -1 after logging the cause. */
	int (*run)(struct emu_machine *machine);
	/* The TLB has gained an entry, or lost all in a range. Pages count across spaces. */
	void (*open)(struct ecotlb_emu_core *core, uint32_t page, uint32_t frame, int prot);
	void (*close)(struct ecotlb_emu_core *core, uint32_t first, uint32_t pages);
	/* Makes the target call emu_raise(EMU_INTERRUPT). */
	void (*interrupt)(struct ecotlb_emu_core *core, uint32_t target, double delay_ns);
	/* One turn of a wait. */
	void (*relax)(struct ecotlb_emu_core *core);
	uint64_t (*now)(struct ecotlb_emu_core *core);
	void (*fail)(struct ecotlb_emu_core *core); /* never returns */

	/* Only an engine with a window has these. The first may be NULL. */
	int (*open_descriptor)(void); /* for `window_descriptor`; negative errno on failure */
	void (*clear)(struct ecotlb_emu_core *core); /* maps the whole window anew, all closed */

	/* Only an engine with virtual time has these. `channel` and `until_ns` may be 0. */
	void (*spend)(struct ecotlb_emu_core *core, double ns);
	void (*sleep)(struct ecotlb_emu_core *core, const volatile void *channel,
		      uint64_t until_ns);
	void (*wake)(struct ecotlb_emu_core *core, const volatile void *channel, bool all);
};

/* A scheme, with the hooks that only the built-in ones have. Any of those may be NULL. */
struct emu_policy {
	struct emu_label label;
	const struct ecotlb_emu_scheme *hooks;
	const char *file; /* that it was loaded from, or NULL */
	bool lower_bound; /* where schemes differ in a cost, it pays the least */
	size_t (*state_size)(const struct emu_config *config);

	/* In user space, before munmap and mmap. True if the kernel is not to be called. */
	bool (*keep_mapping)(struct ecotlb_emu_core *core, const struct ecotlb_emu_region *region);
	bool (*reuse_mapping)(struct ecotlb_emu_core *core, uint32_t pages, uint64_t pte,
			      uint64_t identity, struct ecotlb_emu_region *region);
	void (*unmap_kept)(struct ecotlb_emu_core *core);

	/* The host has withdrawn a frame. By default, every core of the VM flushes. */
	void (*host_shoot)(struct ecotlb_emu_core *core, const struct tlb_entry *old);

	/* A cache between the TLB and the walk. */
	bool (*look_up)(struct ecotlb_emu_core *core, uint32_t page, bool store,
			struct tlb_entry *entry);
	void (*walked)(struct ecotlb_emu_core *core, const struct tlb_entry *entry);
};

struct emu_policy_list {
	unsigned count;
	const struct emu_policy *all[EMU_MAX_POLICIES];
};

/* What the kernel needs of a real program's files. `identity` is that of a mapped page. */
struct emu_program {
	void (*read_page)(uint64_t identity, void *to);
	void (*release_page)(uint64_t identity); /* its address has been released */
};

/* A figure of a workload that no paper gives. `from` starts with "measured" or "assumed". */
struct emu_constant {
	const char *name;
	uint32_t value;
	const char *from;
};

struct emu_workload {
	struct emu_label label;
	struct ecotlb_emu_workload body;
	bool on_each_core; /* it has a mapping of `pages` for each */
	uint32_t pages;	   /* its defaults */
	uint32_t nodes;
	uint32_t footprint; /* 0 if it takes none */
	uint64_t ops;	    /* 0 for 10,000 pages' worth */
	struct emu_constant constants[EMU_MAX_CONSTANTS];

	const struct emu_program *program; /* NULL unless it stands for a real one */

	/* For the sim engine and for programs. Each is 0 or NULL for the usual. */
	uint32_t window_pages; /* of all its spaces together */
	uint32_t words;	       /* that it uses of each page */
	void (*lock_space)(struct ecotlb_emu_core *core, uint32_t space, bool write);
	void (*unlock_space)(struct ecotlb_emu_core *core, uint32_t space, bool write);
};

/* The cores are shared evenly among the sockets. A run may use only the first ones. */
struct emu_topology {
	uint32_t cores;
	uint32_t sockets;
};

static inline uint32_t emu_socket_of(struct emu_topology topology, uint32_t core)
{
	return core * topology.sockets / topology.cores;
}

struct emu_config {
	const struct emu_engine *engine;
	const struct emu_policy *policy;
	const struct emu_workload *workload;
	uint32_t cores;
	uint32_t sockets; /* 0 for the machine file's */
	uint32_t nodes;
	uint32_t pages;	    /* in each mapping, for the workloads that ask */
	uint32_t footprint; /* in pages, likewise */
	uint32_t slots;
	uint32_t tlb_entries;
	uint32_t atlb_sets;
	uint32_t invtbl_sets;
	uint64_t ops;
	uint64_t tick_ns;
	uint64_t slice_ns;
	uint64_t seed;
	bool kpti;
	bool no_invpcid;
	bool read_after_free;
	bool lock_step;
	bool returns_shared; /* the workload's `shared` is copied back, and so differs in the next
				run */
	const struct emu_costs *costs; /* for virtual time */
	struct emu_trace *trace;       /* or NULL */
	void (*progress)(const struct emu_config *config, uint64_t ops_done);
};

enum emu_counter {
	EMU_SHOOTDOWNS,
	EMU_INTERRUPTS,
	EMU_SNOOPS,
	EMU_FALLBACKS,
	EMU_SWEEPS,
	EMU_SWEEP_NS,
	EMU_RANGE_FLUSHES,
	EMU_FULL_FLUSHES,
	EMU_MISSES,
	EMU_ATLB_HITS,
	EMU_PAGE_FAULTS,
	EMU_FAULTS,
	EMU_ACCESSES,
	EMU_MEMORY_WAITS,
	EMU_SWAPPED_OUT,
	EMU_RESCUED,
	EMU_MIGRATIONS,
	EMU_HOST_MIGRATIONS,
	EMU_WRITTEN_BACK,
	EMU_STALE_HITS,
	EMU_FRAMES_REUSED,
	EMU_VIOLATIONS,
	EMU_SWITCHES,
	EMU_SHOOTDOWN_NS,
	EMU_ASLEEP_NS,
	EMU_COUNTERS
};

enum emu_violation_kind {
	VIOLATION_FREED_FRAME,	 /* a TLB entry outlived its frame */
	VIOLATION_REVOKED_ENTRY, /* or its shootdown, or its address */
	VIOLATION_WRONG_FRAME,	 /* an access reached a frame that was freed or reused */
	VIOLATION_WRONG_VALUE,
	VIOLATION_UNWRITTEN, /* its page is one of the file's */
	VIOLATION_BAD_FREE,  /* a frame was freed twice, or written while it was free */
	VIOLATION_KINDS
};

#define NO_PAGE UINT32_MAX
#define EMU_KEPT_VIOLATIONS 256

/* The first ones. All are counted. */
struct emu_violations {
	_Atomic uint64_t count;
	struct emu_violation {
		uint32_t kind;
		uint32_t core;
		uint32_t space;
		uint32_t page; /* in that space, or NO_PAGE */
		uint64_t ns;   /* from the start of the run until the oracle saw it */
	} first[EMU_KEPT_VIOLATIONS];
};

struct emu_result {
	uint64_t ops;
	struct spread op_ns;
	const char *untimed; /* if not NULL, why the times mean nothing */
	uint64_t count[EMU_COUNTERS];
	uint64_t peak_held_bytes;
	uint64_t duration_ns; /* from the start of the first operation to the end of the last */
	uint64_t sim_events;
	bool oversubscribed;
	struct emu_violations violations;
};

#endif
