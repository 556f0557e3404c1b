/* SPDX-License-Identifier: MIT */
#include "lazy/heaps.h"

#include "heap/allowance.h"
#include "lazy/reclaimer.h"
#include "sys/thread.h"

#include <sched.h>

/* Bounds the search for a place, and the mappings that the kernel counts because of us. */
#define MAX_HELD 1024
/* Extents that cannot be reused wait for this many, so that one flush covers them all. */
#define BATCH 128

struct lazy_config lazy_config;
_Atomic uint32_t heaps_pauses;
_Atomic uint64_t heaps_held_elsewhere;

static struct per_process heaps[HEAPS];
static _Atomic enum lazy_counter reasons[HEAPS];
static _Atomic uint64_t peak_held;

struct reuse_key heaps_key(enum kind kind, int flags)
{
	unsigned node = 0;

	getcpu(NULL, &node);
	return (struct reuse_key){ { kind | (uint64_t)(unsigned)flags << 8, node } };
}

struct heap *heaps_get(enum heap_id id)
{
	return per_process_get(&heaps[id]);
}

struct heap *heaps_create(enum heap_id id)
{
	return heaps_get(id) ?: heap_create(&heaps[id]);
}

void heaps_clear(void)
{
	for (int id = 0; id < HEAPS; id++)
		per_process_clear(&heaps[id]);
	heaps_held_elsewhere = peak_held = 0;
}

static struct heap_totals totals_of(enum heap_id id)
{
	struct heap *heap = heaps_get(id);

	return heap ? heap_totals(heap) : (struct heap_totals){ 0 };
}

static uint64_t live(void)
{
	return totals_of(BLOCKS).live + totals_of(MAPPINGS).live;
}

uint64_t heaps_held(void)
{
	return totals_of(BLOCKS).held + totals_of(MAPPINGS).held + heaps_held_elsewhere;
}

uint64_t heaps_note_peak(uint64_t more)
{
	lazy_count_peak(COUNT_PEAK_HELD, &peak_held, heaps_held() + more);
	return peak_held;
}

static uint64_t limit(void)
{
	enum reclaimer_mode mode = reclaimer_mode();

	if (mode == RECLAIMER_ALONE)
		return min_u64(lazy_config.limit, lazy_config.alone_limit);
	return mode == RECLAIMER_AGES ? lazy_config.limit : 0;
}

uint64_t heaps_allowance(void)
{
	return min_u64(limit(), lazy_config.hold ?: allowance_now(live()));
}

bool heaps_are_outgrown(void)
{
	return !lazy_config.hold && allowance_most_credit() > limit() / 2;
}

enum lazy_counter heaps_lasting_reason(enum heap_id id)
{
	return reasons[id];
}

void heaps_set_reason(enum heap_id id, enum lazy_counter reason)
{
	enum lazy_counter none = 0;

	if (atomic_compare_exchange_strong(&reasons[id], &none, reason) && id == BLOCKS)
		lazy_count(COUNT_BLOCKS_OFF, 1);
}

enum lazy_counter heaps_pass_reason(enum heap_id id)
{
	if (reasons[id])
		return reasons[id];
	if (heaps_pauses)
		return PASS_BUSY;
	return limit() ? 0 : PASS_STOPPED;
}

/* Releasing */

static bool release(enum heap_id id, struct heap_release what)
{
	uint64_t signals = os_block_signals();
	struct heap *heap = heaps_get(id);

	what.in_pieces = reclaimer_mode() != RECLAIMER_ALONE;
	if (heap)
		heap_release(heap, &what);
	os_restore_signals(signals);
	lazy_count(COUNT_BATCHES, what.batches);
	lazy_count(COUNT_BATCHED, what.released);
	lazy_count(COUNT_IN_PIECES, what.cut > 1);
	/* What the program comes back for after a flush or a long time says nothing of its needs.
	 */
	if (what.bytes)
		allowance_saw_release(what.reusable_bytes);
	return !what.refused;
}

bool heaps_release_within(enum heap_id id, struct range range)
{
	return release(id, (struct heap_release){ .within = range });
}

bool heaps_flush(enum heap_id id)
{
	struct heap *heap = heaps_get(id);
	uint64_t signals;

	if (!heap)
		return true;
	signals = os_block_signals();
	heap_lock(heap);
	heap_recall(heap);
	heap_unlock(heap);
	os_restore_signals(signals);
	return heaps_release_within(id, ALL_ADDRESSES);
}

void heaps_trim(enum heap_id id)
{
	struct heap_totals totals = totals_of(id);

	if (heaps_pass_reason(id) && (totals.held || totals.held_count))
		heaps_flush(id);
	else if (totals.stale_count >= BATCH)
		release(id, (struct heap_release){ .within = ALL_ADDRESSES, .only_stale = true });
	else if (totals.held_count > MAX_HELD)
		release(id, (struct heap_release){ .within = ALL_ADDRESSES, .ranges = BATCH });
	for (int i = 0; i < HEAPS; i++, id = (id + 1) % HEAPS) {
		uint64_t held = heaps_held(), allowed = heaps_allowance();

		/* A little more than the excess, so that the next frees need no flush. */
		if (held > allowed && totals_of(id).held_count)
			release(id,
				(struct heap_release){ .within = ALL_ADDRESSES,
						       .bytes = held - allowed + allowed / 16 });
	}
	heaps_note_peak(0);
}

void heaps_saw_growth(uint64_t bytes)
{
	if (allowance_saw_growth(bytes) && heaps_held() > heaps_allowance())
		heaps_trim(BLOCKS);
}

bool heaps_tick(void)
{
	static uint64_t elapsed_ns;
	bool holds = false;

	for (int id = 0; id < HEAPS; id++) {
		uint32_t age = id == BLOCKS ? lazy_config.block_age : RELEASE_AGE;
		struct heap *heap = heaps_get(id);

		if (heap)
			heap_tick(heap);
		if (totals_of(id).held_count)
			release(id,
				(struct heap_release){ .within = ALL_ADDRESSES, .min_age = age });
		holds |= totals_of(id).held_count > 0;
	}
	elapsed_ns += lazy_config.tick_ns;
	if (elapsed_ns >= NS_PER_S) {
		elapsed_ns = 0;
		allowance_age(live());
		heaps_trim(BLOCKS);
	}
	return holds;
}

/* Visits */

struct visit heaps_enter(enum heap_id id)
{
	struct visit visit = { id, .signals = os_block_signals() };

	visit.heap = heaps_get(id);
	if (visit.heap)
		heap_lock(visit.heap);
	return visit;
}

void heaps_leave(const struct visit *visit)
{
	if (visit->heap)
		heap_unlock(visit->heap);
	if (visit->changed) {
		if (heaps_held() || totals_of(visit->id).held_count)
			reclaimer_wake();
		heaps_trim(visit->id);
	}
	os_restore_signals(visit->signals);
}

void heaps_saw_take(struct visit *visit, uint64_t reused, uint64_t fresh)
{
	visit->changed = true;
	allowance_saw_take(reused, fresh, live());
}

struct extent *heaps_take(struct visit *visit, const struct heap_request *request, int tag,
			  struct place *place)
{
	struct extent *extent = visit->heap ? heap_take(visit->heap, request, place) : NULL;

	if (extent && request->prot == (PROT_READ | PROT_WRITE) && request->fit != FIT_NEW)
		heaps_saw_take(visit, place->reused, request->length - place->reused);
	/* The reason is read under the lock, so a flush that follows it finds what is lent. */
	if (extent && place->reused && tag >= 0 && !heaps_pass_reason(visit->id))
		heap_lend(visit->heap, extent, (unsigned)tag, heaps_allowance() / 4);
	return extent;
}
