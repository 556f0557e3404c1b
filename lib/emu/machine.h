/* SPDX-License-Identifier: MIT */
/*
 * The emulated machine, as schemes, workloads and engines see it. All of it is in memory that the
 * cores share, at the same address. Schemes and workloads must wait, signal, tell the time and
 * touch emulated memory only through this file and oracle.h, so that any engine can run them.
 */
#ifndef ECOTLB_EMU_MACHINE_H
#define ECOTLB_EMU_MACHINE_H

#include "emu/emu.h"
#include "os/cpus.h"

#include <ecotlb/ring.h>
#include <setjmp.h>
#include <stdalign.h>
#include <stdatomic.h>

/* A cleared entry keeps its frame until the region is reclaimed. */
#define PTE_PRESENT 1U
#define PTE_FRAME_SHIFT 8

enum emu_event {
	EMU_INTERRUPT = 1,
	EMU_TICK = 2
};

struct emu_region {
	uint32_t first_page;
	uint32_t pages;
	uint64_t generation;
};

struct emu_core {
	/* The core's own, and its signal handlers'. */
	alignas(CACHE_LINE) struct emu_machine *machine;
	uint32_t id;
	_Atomic pid_t pid; /* on engines whose cores are processes */
	volatile bool held;
	_Atomic uint32_t events;
	uint64_t next_switch;
	struct ecotlb_core_ops ring_ops;
	sigjmp_buf *volatile on_fault; /* NULL if a fault is a mistake of the workload */
	volatile uint64_t count[EMU_COUNTERS];

	/* Its shootdown, while it waits for one. */
	alignas(CACHE_LINE) struct ecotlb_state request;
	_Atomic uint32_t unacknowledged;

	alignas(CACHE_LINE) _Atomic uint64_t requesters[EMU_MAX_CORES / 64];
};

/* Free frames and addresses. Every mapping takes one extent of config.pages addresses. */
struct emu_pools {
	alignas(CACHE_LINE) _Atomic bool locked;
	uint32_t *frames; /* a stack, so that a frame freed too early is reused at once */
	uint32_t free_frames;
	uint32_t frames_used;
	uint32_t *extents; /* a queue, so that the frame then appears at another address */
	uint32_t oldest_extent;
	uint32_t free_extents;
	uint32_t extents_used;
	uint64_t generation;
	uint32_t held_pages; /* unmapped and not yet reclaimed */
	uint32_t peak_held_pages;
};

struct emu_machine {
	struct emu_config config;
	struct os_cpus cpus;
	size_t page_size;
	uint32_t extents;
	uint32_t pages; /* in the window, and also the number of frames */

	int frames_fd;
	char *frames; /* all of them, as a kernel sees them */
	char *window; /* the address space, through this core's TLB */
	_Atomic uint32_t *page_table;
	_Atomic uint64_t *owners;  /* the oracle's: per page, the stamp of its mapping, or 0 */
	_Atomic uint32_t *entries; /* the oracle's: per frame, the TLB entries that reach it */
	struct ecotlb_ring *ring;
	struct emu_core *cores;
	void *workload;
	double *op_ns;

	struct emu_pools pools;
	alignas(CACHE_LINE) _Atomic uint64_t ops_done;
	alignas(CACHE_LINE) _Atomic uint64_t arrivals;
};

static inline const struct emu_engine *emu_engine(const struct emu_core *core)
{
	return core->machine->config.engine;
}

static inline uint64_t emu_now(struct emu_core *core)
{
	return emu_engine(core)->now(core);
}

static inline int emu_cpu_of(const struct emu_machine *machine, uint32_t core)
{
	return machine->cpus.id[core % machine->cpus.count];
}

static inline bool emu_oversubscribed(const struct emu_machine *machine)
{
	return machine->config.cores > machine->cpus.count;
}

/* core.c */

void emu_core_main(struct emu_core *core);
/* From the engine, at any instruction. Served at once unless interrupts are held. */
void emu_raise(struct emu_core *core, enum emu_event event);
void emu_hold_interrupts(struct emu_core *core);
void emu_allow_interrupts(struct emu_core *core);
/* One turn of a wait. Serves what is pending, even while interrupts are held. */
void emu_wait(struct emu_core *core);
void emu_barrier(struct emu_core *core);
void emu_record_op(struct emu_core *core, uint64_t ns);

/* coherence.c: what the schemes are made of. */

void emu_coherence_init(struct emu_core *core);
/* Frees the region after interrupting every core that runs the space, and waiting for them. */
void emu_free_now(struct emu_core *core, const struct emu_region *region);
/* Frees it after the last sweep. Returns false, having done nothing, if the ring is full. */
bool emu_free_lazily(struct emu_core *core, const struct emu_region *region);
void emu_sweep(struct emu_core *core);
void emu_serve_shootdowns(struct emu_core *core);

/* memory.c */

/* Waits for a sweep if all memory is held. */
struct emu_region emu_map(struct emu_core *core);
void emu_unmap(struct emu_core *core, const struct emu_region *region);
/* Lets the addresses and frames of an unmapped region be used again. */
void emu_reclaim(struct emu_core *core, uint32_t first_page, uint32_t pages);
/* Returns false if the page is not present. */
bool emu_walk(struct emu_machine *machine, uint32_t page, uint32_t *frame);

#endif
