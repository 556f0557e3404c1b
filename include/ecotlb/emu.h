/* SPDX-License-Identifier: MIT */
/*
 * Runs a workload under a TLB shootdown scheme, on software TLBs. An oracle checks the run for
 * stale accesses and lost writes, and counts them as violations. The workload and the scheme may
 * each be built in or supplied by the caller.
 *
 * Each core may be a forked process, so the cores share only the memory that ecotlb_emu_shared()
 * and ecotlb_emu_state() return. To work on every engine, a workload or a scheme must use only this
 * header to wait, to read the clock and to access emulated memory. A function that takes a core may
 * be called only by the code running on that core. An invalid argument ends the run, and the reason
 * is logged.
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
#define ECOTLB_EMU_MAX_SPACES 16

struct ecotlb_emu_core;

ECOTLB_API uint32_t ecotlb_emu_id(const struct ecotlb_emu_core *core);
ECOTLB_API uint32_t ecotlb_emu_cores(const struct ecotlb_emu_core *core);
ECOTLB_API uint64_t ecotlb_emu_now(struct ecotlb_emu_core *core);

/* Workloads */

struct ecotlb_emu_workload {
	size_t size;
	const char *name;
	void (*run)(struct ecotlb_emu_core *core); /* runs on every core, starting in space 0 */
	void *shared; /* if not NULL, copied to shared memory; ecotlb_emu_run() also copies it back
		       */
	size_t shared_size;
	uint32_t spaces; /* address spaces, up to 16; default 1 */
	uint32_t guest;	 /* if not 0, the spaces are in virtual machines */
};

/*
 * A range of pages in one address space. Pass it between cores by value. The first three fields may
 * be read, and the rest are internal.
 */
struct ecotlb_emu_region {
	uint32_t space;
	uint32_t first;
	uint32_t pages;
	uint32_t page_size;
	char *base;
	const volatile uint64_t *owners;
	uint64_t identity;
};

#define ECOTLB_EMU_FILE 1U    /* map the machine's only file, from page `offset` */
#define ECOTLB_EMU_PRIVATE 2U /* with ECOTLB_EMU_FILE, copy pages on write */
#define ECOTLB_EMU_FAR 4U     /* allocate frames on the last NUMA node, not the local one */
#define ECOTLB_EMU_FILE_PAGES 4096

/* These act on the core's current address space. A page is allocated at its first access. */
ECOTLB_API struct ecotlb_emu_region ecotlb_emu_map(struct ecotlb_emu_core *core, uint32_t pages,
						   unsigned flags, uint32_t offset);
ECOTLB_API void ecotlb_emu_unmap(struct ecotlb_emu_core *core, struct ecotlb_emu_region region);
ECOTLB_API void ecotlb_emu_discard(struct ecotlb_emu_core *core, struct ecotlb_emu_region region);
ECOTLB_API void ecotlb_emu_protect(struct ecotlb_emu_core *core, struct ecotlb_emu_region region,
				   bool writable);
ECOTLB_API struct ecotlb_emu_region ecotlb_emu_remap(struct ecotlb_emu_core *core,
						     struct ecotlb_emu_region region);
ECOTLB_API void ecotlb_emu_sync(struct ecotlb_emu_core *core, struct ecotlb_emu_region region);

/*
 * Runs one pass of the NUMA scanner. The next access to each page faults. A page migrates at the
 * second such fault in a row from one other node.
 */
ECOTLB_API void ecotlb_emu_scan(struct ecotlb_emu_core *core, struct ecotlb_emu_region region);
ECOTLB_API void ecotlb_emu_migrate(struct ecotlb_emu_core *core, struct ecotlb_emu_region region,
				   uint32_t node, bool by_host);
/*
 * Runs one pass of the swapper. Pages that were accessed get a second chance, and the rest are
 * swapped out. A lazy scheme finishes the pass in a later ecotlb_emu_pause(). Until then, another
 * call does nothing and returns false.
 */
ECOTLB_API bool ecotlb_emu_swap(struct ecotlb_emu_core *core, struct ecotlb_emu_region region);

ECOTLB_API struct ecotlb_emu_region ecotlb_emu_part(struct ecotlb_emu_region region, uint32_t first,
						    uint32_t pages);

/* Makes a context switch to `space`, which may be the current one. */
ECOTLB_API void ecotlb_emu_switch(struct ecotlb_emu_core *core, uint32_t space);
ECOTLB_API void ecotlb_emu_idle(struct ecotlb_emu_core *core, uint64_t ns);
/* Computes for `ns`, which may be 0. Call it between operations, and in every wait loop. */
ECOTLB_API void ecotlb_emu_pause(struct ecotlb_emu_core *core, uint64_t ns);
ECOTLB_API void ecotlb_emu_barrier(struct ecotlb_emu_core *core);

ECOTLB_API void *ecotlb_emu_shared(struct ecotlb_emu_core *core);
/* Returns a random number less than `below`. Each core has its own sequence, from the seed. */
ECOTLB_API uint32_t ecotlb_emu_random(struct ecotlb_emu_core *core, uint32_t below);
/* Returns the number of operations that this core should run. */
ECOTLB_API uint64_t ecotlb_emu_ops(const struct ecotlb_emu_core *core);
/* Counts and times one operation. `began` is the value of ecotlb_emu_now() at its start. */
ECOTLB_API void ecotlb_emu_done(struct ecotlb_emu_core *core, uint64_t began);
/* Counts a violation if `found` differs from `written`. */
ECOTLB_API void ecotlb_emu_expect(struct ecotlb_emu_core *core, uint64_t found, uint64_t written);

/* A page has one 64-bit word for each core, up to this many. */
#define ECOTLB_EMU_WORDS 256

/* Loads or stores `*value` at an address that may be inaccessible. Returns false on a fault. */
ECOTLB_API bool ecotlb_emu_try(struct ecotlb_emu_core *core, const struct ecotlb_emu_region *region,
			       uint32_t page, uint32_t word, uint64_t *value, bool store);

/* These two do not check their arguments, and end the run if the access faults. */
ECOTLB_API uint64_t ecotlb_emu_load(struct ecotlb_emu_core *core,
				    const struct ecotlb_emu_region *region, uint32_t page,
				    uint32_t word);
ECOTLB_API void ecotlb_emu_store(struct ecotlb_emu_core *core,
				 const struct ecotlb_emu_region *region, uint32_t page,
				 uint32_t word, uint64_t value);

/* Schemes */

/* Page table entries that have changed. */
struct ecotlb_emu_change {
	uint32_t space;
	uint32_t first;
	uint32_t pages;
	uint32_t kind; /* `kind` and `cookie` are internal */
	uint64_t cookie;
};

/* TLB entries outlive a context switch, so a core can have entries of a space that it has left. */
#define ECOTLB_EMU_PCIDS 1U
/* Reclaim and migration call `shoot` once for a batch of pages, and for the whole space. */
#define ECOTLB_EMU_BATCHED 2U
/* With PCIDs, ecotlb_emu_shoot() invalidates on this core while the interrupts are under way. */
#define ECOTLB_EMU_CONCURRENT 4U
/* The scheme calls ecotlb_emu_broadcast(). Only the sim engine then reports times. */
#define ECOTLB_EMU_HARDWARE 8U
/*
 * Page faults are those of Linux 6, and not of the papers' Linux 4. They take no lock on the whole
 * address space, and a NUMA hinting fault migrates its page without calling `shoot`.
 */
#define ECOTLB_EMU_LINUX6_FAULTS 16U
/* As ECOTLB_EMU_BATCHED, for reclaim alone. The papers' kernels do this. */
#define ECOTLB_EMU_BATCHED_RECLAIM 32U
/*
 * A change that takes a right from a page also clears its access bit, which ecotlb_emu_entry() then
 * reports. It cannot be combined with batches.
 */
#define ECOTLB_EMU_ACCESS_BITS 64U

/*
 * The hooks run with interrupts disabled. All except `shoot` may be NULL. `tick` and
 * `context_switch` may run during any wait, except a wait for acknowledgements.
 *
 * A hook whose name ends in `lazily` is called instead of `shoot`. It must copy the change, and
 * arrange for some core to call ecotlb_emu_release() on the copy when no core can use the old
 * entries. ecotlb_emu_post() does all of that. Alternatively, the hook can return false to fall
 * back to `shoot`.
 */
struct ecotlb_emu_scheme {
	size_t size;
	const char *name;
	/* Must return only when no core can use the old entries. */
	void (*shoot)(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change);
	/* For munmap and madvise. */
	bool (*free_lazily)(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change);
	void (*tick)(struct ecotlb_emu_core *core);
	void (*context_switch)(struct ecotlb_emu_core *core);
	size_t state_size; /* up to 1 GiB. An access past it stops the run */

	uint64_t flags;
	/*
	 * At the end of each call, page fault, interrupt and tick. The program's PCID is loaded, so
	 * single pages can be invalidated even under KPTI.
	 */
	void (*return_to_user)(struct ecotlb_emu_core *core);
	/* For a NUMA scan. Only ecotlb_emu_post() can finish one. */
	bool (*scan_lazily)(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change);
	/*
	 * For swap. The pages are still mapped, with clear access bits. After the release, the
	 * kernel evicts those whose bits are still clear.
	 */
	bool (*swap_lazily)(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change);
	/* For a batch of read-only pages that were migrated or evicted. Needs ECOTLB_EMU_BATCHED.
	 */
	bool (*move_lazily)(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change);
	/*
	 * Required with `move_lazily`, and called when the allocator wants those frames, or the
	 * program changes those pages. It must return only when no core can use their old entries,
	 * and the releases must follow within a tick.
	 */
	void (*flush_moved)(struct ecotlb_emu_core *core);

	/*
	 * These four tell a scheme which cores may have a page, and must not send or wait. A core
	 * calls `fill` before each attempt to put the page in its TLB, so a `shoot` that misses
	 * what `fill` stored also precedes the walk.
	 */
	void (*fill)(struct ecotlb_emu_core *core, uint32_t space, uint32_t page);
	/*
	 * A fault has made the page accessible. True has it put in this core's TLB with no walk,
	 * which leaves its access bit clear until another walk.
	 */
	bool (*faulted)(struct ecotlb_emu_core *core, uint32_t space, uint32_t page);
	/* Reclaim has cleared the page's access bit. Returns whether the page counts as used. */
	bool (*aged)(struct ecotlb_emu_core *core, uint32_t space, uint32_t page, bool was_set);
	/* This core has dropped all of its entries of the space. */
	void (*flushed)(struct ecotlb_emu_core *core, uint32_t space);
	/* Up to 128. A page's lookup stops the run if the bytes just past its state have changed.
	 */
	size_t page_state_size;
};

/*
 * A shared object for `--policy FILE` defines the first of these, and one for `--workload FILE`
 * the second. The definition must not be static or hidden.
 */
extern const struct ecotlb_emu_scheme ecotlb_scheme;
extern const struct ecotlb_emu_workload ecotlb_workload;

/* Returns the scheme's `state_size` bytes, which all cores share and which start as zeros. */
ECOTLB_API void *ecotlb_emu_state(struct ecotlb_emu_core *core);
/*
 * The same for a page's `page_state_size` bytes. `shoot` and `free_lazily` have the pages of their
 * change to themselves, as `faulted` and `aged` have their page. Only `fill` can overlap them.
 */
ECOTLB_API void *ecotlb_emu_page_state(struct ecotlb_emu_core *core, uint32_t space, uint32_t page);

#define ECOTLB_EMU_WAS_PRESENT 1U  /* and the change or the fault has altered its entry */
#define ECOTLB_EMU_WAS_ACCESSED 2U /* a walk had set the access bit of that entry */
#define ECOTLB_EMU_IS_MAPPED 4U	   /* its address is still the program's */

/* Describes a page of the change that `shoot` or `free_lazily` got, or the page of `faulted`. */
ECOTLB_API unsigned ecotlb_emu_entry(struct ecotlb_emu_core *core, uint32_t space, uint32_t page);
/* Returns the address space that the core is running, or ran last. */
ECOTLB_API uint32_t ecotlb_emu_space(const struct ecotlb_emu_core *core);
/* Charges the scheme's own work to the core's simulated time. `ns` is at most half a tick. */
ECOTLB_API void ecotlb_emu_spend(struct ecotlb_emu_core *core, uint64_t ns);

/* A change of more pages than this flushes its whole space, in every function below. */
#define ECOTLB_EMU_RANGE_LIMIT 33

/* These act on this core's TLB. */
ECOTLB_API void ecotlb_emu_invalidate(struct ecotlb_emu_core *core,
				      const struct ecotlb_emu_change *change);
ECOTLB_API void ecotlb_emu_flush(struct ecotlb_emu_core *core, uint32_t space);

/*
 * Linux's shootdown: invalidates here, interrupts the cores that run the space, and waits. With
 * PCIDs, any other core flushes the space when it next loads it.
 */
ECOTLB_API void ecotlb_emu_shoot(struct ecotlb_emu_core *core,
				 const struct ecotlb_emu_change *change);
/* Invalidates in every core's TLB, with no interrupt. */
ECOTLB_API void ecotlb_emu_broadcast(struct ecotlb_emu_core *core,
				     const struct ecotlb_emu_change *change);

/* Fills `targets` with the other cores that have the space loaded, and returns their number. */
ECOTLB_API uint32_t ecotlb_emu_loaded(struct ecotlb_emu_core *core, uint32_t space,
				      uint32_t targets[ECOTLB_EMU_MAX_CORES]);
/*
 * Has each target run `handler` on a copy of the change, and does not wait for that. It first waits
 * for this core's previous send. A handler may forward, and must not send, shoot or broadcast.
 */
ECOTLB_API void ecotlb_emu_send(struct ecotlb_emu_core *core,
				const struct ecotlb_emu_change *change, const uint32_t *targets,
				uint32_t count,
				void (*handler)(struct ecotlb_emu_core *core,
						const struct ecotlb_emu_change *change));
/* For a handler: returns the core that first sent its change. */
ECOTLB_API uint32_t ecotlb_emu_sender(struct ecotlb_emu_core *core);
/*
 * For a handler: has each target run the same handler on the same change, and makes the sender wait
 * for them too. A target must not be the sender, or have that change pending.
 */
ECOTLB_API void ecotlb_emu_forward(struct ecotlb_emu_core *core, const uint32_t *targets,
				   uint32_t count);
/* Waits until every target of this core's last send has run the handler. */
ECOTLB_API void ecotlb_emu_wait(struct ecotlb_emu_core *core);
/* Sends and waits. */
ECOTLB_API void ecotlb_emu_interrupt(struct ecotlb_emu_core *core,
				     const struct ecotlb_emu_change *change,
				     const uint32_t *targets, uint32_t count,
				     void (*handler)(struct ecotlb_emu_core *core,
						     const struct ecotlb_emu_change *change));

/*
 * Invalidates the change on this core, and queues it for the other cores' ecotlb_emu_sweep(). The
 * last sweep releases it. Returns false if the ring is full. With PCIDs, states have versions, and
 * both functions invalidate under the program's PCID.
 */
ECOTLB_API bool ecotlb_emu_post(struct ecotlb_emu_core *core,
				const struct ecotlb_emu_change *change);
ECOTLB_API void ecotlb_emu_sweep(struct ecotlb_emu_core *core);
/* Returns whether a posted scan or swap is waiting for a sweep. */
ECOTLB_API bool ecotlb_emu_urgent(const struct ecotlb_emu_core *core);
ECOTLB_API void ecotlb_emu_release(struct ecotlb_emu_core *core,
				   const struct ecotlb_emu_change *change);

/* Running */

/* The fields match the options of `ecotlb emulate`, and a zero field selects the default. */
struct ecotlb_emu_opts {
	size_t size;
	const char *engine; /* "sim" uses the default, assumed costs */
	const char *policy; /* default "pcid" */
	const char *workload;
	const struct ecotlb_emu_scheme *own_scheme; /* if set, these replace the two names */
	const struct ecotlb_emu_workload *own_workload;
	uint64_t ops;
	uint64_t seed;
	uint64_t tick_ns;
	uint64_t slice_ns;
	uint32_t cores;
	uint32_t pages;
	uint32_t slots;
	uint32_t lock_step; /* if not 0, the cores take turns on a fixed schedule */
};

struct ecotlb_emu_result {
	size_t size;
	uint64_t ops;
	double op_ns; /* these three are NAN if the run has no valid times */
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
 * Runs the emulation, and blocks until every core has finished. Returns 0 even if there were
 * violations, which are counted in `result`. Returns -EINVAL if the options are invalid, and
 * -ECANCELED if the run failed, and logs the cause of either.
 */
ECOTLB_API int ecotlb_emu_run(const struct ecotlb_emu_opts *opts, struct ecotlb_emu_result *result);

#ifdef __cplusplus
}
#endif

#endif
