/* SPDX-License-Identifier: MIT */
/*
 * The process's two page heaps, and what they may hold together. A forked child has neither: to it,
 * the parent's blocks are glibc's, and the parent's mappings are the kernel's.
 *
 * Everything may run before constructors, inside an allocator's lock or in a signal handler.
 */
#ifndef ECOTLB_LAZY_HEAPS_H
#define ECOTLB_LAZY_HEAPS_H

#include "heap/heap.h"
#include "lazy/config.h"
#include "lazy/counters.h"

enum heap_id {
	BLOCKS,
	MAPPINGS,
	HEAPS
};

/* In the low byte of a key's first word. */
enum kind {
	KIND_OTHER,
	KIND_WRITABLE,
	KIND_RESERVATION,
	KIND_FILE
};

static inline enum kind kind_of(const struct usage *usage)
{
	return (uint8_t)usage->key.words[0];
}

/* Pages land on the node of the thread that touches them, so reuse stays within a node. */
struct reuse_key heaps_key(enum kind kind, int flags);

/* NULL if there is none. The second makes it if it can. */
struct heap *heaps_get(enum heap_id id);
struct heap *heaps_create(enum heap_id id);
/* Leaves both behind. */
void heaps_clear(void);

/* A visit to a heap, with signals blocked. */
struct visit {
	enum heap_id id;
	struct heap *heap; /* NULL if there is none, as after a fork in a signal handler */
	uint64_t signals;
	bool changed; /* it has taken or freed something */
};

/* Returns with the heap locked. */
struct visit heaps_enter(enum heap_id id);
/* Unlocks it, and releases what is beyond the allowance. */
void heaps_leave(const struct visit *visit);

/* These tell the allowance, and the first lends a reused extent to the thread's cache. */
struct extent *heaps_take(struct visit *visit, const struct heap_request *request, int tag,
			  struct place *place);
void heaps_saw_take(struct visit *visit, uint64_t reused, uint64_t fresh);

/* Returns 0, or the reason why that heap may hold nothing now. */
enum lazy_counter heaps_pass_reason(enum heap_id id);
/* Only the reasons that last. Whoever sets one then flushes. */
enum lazy_counter heaps_lasting_reason(enum heap_id id);
void heaps_set_reason(enum heap_id id, enum lazy_counter reason);
/* Nothing may be held while this is above 0. */
extern _Atomic uint32_t heaps_pauses;

/* Freed memory that no heap has, and that counts against the allowance even so. */
extern _Atomic uint64_t heaps_held_elsewhere;
uint64_t heaps_allowance(void);
uint64_t heaps_held(void);
/* Whether the program has come back for more than a limit on the allowance leaves room for. */
bool heaps_are_outgrown(void);
/* Raises the peak to what is held and that much more, and returns it. */
uint64_t heaps_note_peak(uint64_t more);

/* These return false if the kernel refused a range, which then stays held. */
bool heaps_flush(enum heap_id id);
bool heaps_release_within(enum heap_id id, struct range range);
/* Releases what is beyond the allowance, from that heap first. */
void heaps_trim(enum heap_id id);

/* The program is getting that much memory that no heap serves. */
void heaps_saw_growth(uint64_t bytes);

/* For the reclaimer. Returns whether anything is still held. */
bool heaps_tick(void);

#endif
