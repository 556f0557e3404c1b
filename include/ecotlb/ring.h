/* SPDX-License-Identifier: MIT */
/*
 * Per-core rings of states, and the versioned sweep.
 *
 * A core that changes a page table posts a state instead of interrupting the others. Each core
 * that was running the address space applies the state at its next sweep, and the last to do so
 * completes it. Nothing that a state covers may be reused before then.
 *
 * The ring makes no system call, never blocks and holds no pointer, so it works in memory that
 * processes share, at different addresses too.
 *
 * Threads: calls for different cores may overlap freely. Calls for one core must not overlap or
 * nest, so a callback must not call back in for its own core.
 */
#ifndef ECOTLB_RING_H
#define ECOTLB_RING_H

#include <ecotlb/ecotlb.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ECOTLB_RING_MAX_CORES 1024

struct ecotlb_ring;

struct ecotlb_ring_opts {
	size_t size;
	uint32_t cores;	    /* 1 to 1024; default 1 */
	uint32_t slots;	    /* per core: a power of two up to 2^20; default 64 */
	uint32_t spaces;    /* address spaces, up to 65536; default 1 */
	uint32_t page_size; /* a power of two from 64 to 2^30; default 4096 */
};

enum ecotlb_state_kind {
	ECOTLB_STATE_FREE,
	ECOTLB_STATE_SWAP,
	/* Its entry changes after the post, so every core in its mask is always shown it. */
	ECOTLB_STATE_MIGRATE,
};

struct ecotlb_state {
	uint64_t start; /* the range, in bytes; `end` is just past it */
	uint64_t end;
	uint64_t version; /* filled in by the ring */
	uint64_t cookie;  /* the poster's own */
	uint32_t space;
	uint32_t kind;
};

/* What the ring asks of the calling core. A NULL function does nothing. */
struct ecotlb_core_ops {
	/* Drop the translations of the state's range. */
	void (*invalidate)(void *ctx, const struct ecotlb_state *state);
	/* Drop every translation of the space. */
	void (*flush)(void *ctx, uint32_t space);
	/* No core can reach the range any more. Called once per posted state, by any core. */
	void (*complete)(void *ctx, const struct ecotlb_state *state);
	void *ctx;
};

/* The bytes that a ring needs, or -EINVAL. */
ECOTLB_API ssize_t ecotlb_ring_size(const struct ecotlb_ring_opts *opts);

/*
 * Makes a ring of `memory`, which must be zeroed and aligned to 64 bytes, and returns `memory`.
 * Another process uses its own address of the same memory. All cores start idle.
 */
ECOTLB_API struct ecotlb_ring *ecotlb_ring_init(void *memory, size_t length,
						const struct ecotlb_ring_opts *opts);

/*
 * The part of the ring that belongs to one core: whole pages if the ring starts on one, and
 * untouched until the core is used. Bind it to the core's NUMA node.
 */
ECOTLB_API void *ecotlb_ring_core_memory(struct ecotlb_ring *ring, uint32_t core, size_t *length);

/*
 * An idle core starts to run `space`, and flushes it if it changed while the core was away.
 * -EBUSY if the core is not idle.
 */
ECOTLB_API int ecotlb_ring_enter(struct ecotlb_ring *ring, uint32_t core, uint32_t space,
				 const struct ecotlb_core_ops *ops);

/*
 * The core goes idle, and no state waits for it any more. Sweep first to spare it the flush on its
 * return. Anyone may call this for a core that has ended outside a call to the ring.
 */
ECOTLB_API int ecotlb_ring_leave(struct ecotlb_ring *ring, uint32_t core,
				 const struct ecotlb_core_ops *ops);

/*
 * After a page table change: draws the state's version, applies it to this core, and leaves it for
 * the other cores that run the space. With none, it completes before the call returns.
 * -ENOBUFS if the core's ring is full; nothing has then changed, and the caller picks a fallback.
 */
ECOTLB_API int ecotlb_ring_post(struct ecotlb_ring *ring, uint32_t core, struct ecotlb_state *state,
				const struct ecotlb_core_ops *ops);

/*
 * Applies the states that wait for this core in version order, and returns their number.
 * With none, it is one load however many cores there are.
 */
ECOTLB_API int ecotlb_ring_sweep(struct ecotlb_ring *ring, uint32_t core,
				 const struct ecotlb_core_ops *ops);

/*
 * The synchronous counterpart of a post: it takes no slot and completes nothing. Fills `targets`,
 * which has room for every core, with those that must now ecotlb_ring_apply() the state, and
 * returns their number.
 */
ECOTLB_API int ecotlb_ring_announce(struct ecotlb_ring *ring, uint32_t core,
				    struct ecotlb_state *state, const struct ecotlb_core_ops *ops,
				    uint32_t *targets);

/*
 * Applies an announced state by the rules of the sweep. At or below the core's version: nothing.
 * One past it: invalidate, or flush if the range is over 33 pages. Further on: flush.
 */
ECOTLB_API int ecotlb_ring_apply(struct ecotlb_ring *ring, uint32_t core,
				 const struct ecotlb_state *state,
				 const struct ecotlb_core_ops *ops);

#ifdef __cplusplus
}
#endif

#endif
