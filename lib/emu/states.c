/* SPDX-License-Identifier: MIT */
/* The lazy way to reach other cores: states in the ring, for frees, swaps and scans. */
#include "emu/states.h"
#include "emu/core.h"
#include "emu/locks.h"
#include "emu/trace.h"
#include "emu/vtime.h"

/* A state's cookie holds the kind of its change, above that change's own cookie. */
#define KIND_SHIFT 56

struct ecotlb_state state_of(const struct ecotlb_emu_core *core,
			     const struct ecotlb_emu_change *change)
{
	uint64_t size = core->machine->page_size;

	return (struct ecotlb_state){
		.start = change->first * size,
		.end = ((uint64_t)change->first + change->pages) * size,
		.cookie = (uint64_t)change->kind << KIND_SHIFT | change->cookie,
		.space = change->space,
	};
}

static struct ecotlb_emu_change change_of(const struct ecotlb_emu_core *core,
					  const struct ecotlb_state *state)
{
	uint64_t size = core->machine->page_size;

	return (struct ecotlb_emu_change){ state->space, (uint32_t)(state->start / size),
					   (uint32_t)((state->end - state->start) / size),
					   (uint32_t)(state->cookie >> KIND_SHIFT),
					   state->cookie % (1ULL << KIND_SHIFT) };
}

static uint64_t trace_id_of(const struct ecotlb_state *state)
{
	return ~(state->version * EMU_MAX_SPACES + state->space);
}

static bool is_scan(const struct ecotlb_state *state)
{
	uint64_t kind = state->cookie >> KIND_SHIFT;

	return state->kind == ECOTLB_STATE_MIGRATE && (kind == CHANGE_SCAN || kind == CHANGE_SWAP);
}

/* Scans */

/* Every sweeper does this, so none has to wait for the first to finish. */
static void clear_entries(struct ecotlb_emu_core *core, uint32_t first_page, uint32_t pages)
{
	for (uint32_t page = first_page; page < min_u64(first_page + pages, core->machine->pages);
	     page++) {
		_Atomic uint64_t *place = &page_at(core, page)->pte;

		for (uint64_t pte = *place; pte & PTE_TO_HINT && pte & PTE_PRESENT;) {
			if (atomic_compare_exchange_weak(place, &pte,
							 (pte & ~PTE_PRESENT) | PTE_HINTED))
				break;
		}
	}
}

static void sweep_scan(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	clear_entries(core, page_in(core, change->space, change->first), change->pages);
	ecotlb_emu_invalidate(core, change);
}

static void put_scan(struct ecotlb_emu_core *core, struct ecotlb_emu_core *poster,
		     struct pending_scan *scan)
{
	struct ecotlb_emu_change change = scan->change;

	if (--scan->refcount > 1)
		return;
	each_page(page, core, &change) {
		if (page_at(core, page)->scan != change.cookie + 1)
			continue;
		page_at(core, page)->scan = 0;
		page_at(core, page)->pte &= ~PTE_TO_HINT;
		page_unlock(core, page);
	}
	trace(core, TRACE_ENDED, scan->trace_id, NULL);
	if (change.kind == CHANGE_SWAP)
		poster->swap.due = true; /* pairs with ecotlb_emu_pause() */
	core->machine->pools.releases++;
	core->machine->spaces[change.space].pending_scans--;
	core->machine->urgent_states--;
	scan->refcount = 0;
}

void states_catch_up(struct ecotlb_emu_core *core)
{
	struct emu_machine *machine = core->machine;

	/* Pairs with post_scan(): we see the scan, or its state has us in its mask. */
	for (uint32_t id = 0;
	     machine->spaces[core->space].pending_scans && id < machine->config.cores; id++) {
		for (struct pending_scan *scan = machine->cores[id].scans;
		     scan < machine->cores[id].scans + PENDING_SCANS; scan++) {
			if (scan->refcount)
				clear_entries(core, scan->first_page, scan->pages);
		}
	}
}

/* The ring's calls */

static void on_invalidate(void *ctx, const struct ecotlb_state *state)
{
	struct ecotlb_emu_core *core = ctx;
	struct ecotlb_emu_change change = change_of(core, state);

	if (is_scan(state)) {
		if (!core->posting)
			sweep_scan(core, &change);
	} else if (core->sweep_budget > change.pages) {
		core->sweep_budget -= change.pages;
		ecotlb_emu_invalidate(core, &change);
	} else if (core->sweep_budget) {
		/* A sweep takes only states from before it began, so this covers the rest. */
		core->sweep_budget = 0;
		ecotlb_emu_flush(core, state->space);
	}
}

static void on_flush(void *ctx, uint32_t space)
{
	ecotlb_emu_flush(ctx, space);
}

static void on_complete(void *ctx, const struct ecotlb_state *state)
{
	struct ecotlb_emu_core *core = ctx, *cores = core->machine->cores;
	struct ecotlb_emu_change change = change_of(core, state);

	if (is_scan(state)) {
		struct ecotlb_emu_core *poster = &cores[change.cookie / PENDING_SCANS];

		put_scan(core, poster, &poster->scans[change.cookie % PENDING_SCANS]);
		return;
	}
	trace(core, TRACE_ENDED, trace_id_of(state), NULL);
	core->machine->urgent_states -= state->kind == ECOTLB_STATE_SWAP;
	ecotlb_emu_release(core, &change);
}

void states_init(struct ecotlb_emu_core *core)
{
	core->ring_ops = (struct ecotlb_core_ops){ on_invalidate, has_pcids(core) ? on_flush : NULL,
						   on_complete, core };
}

/* Posting and sweeping. The first returns the state's id in the trace, or 0 if the ring is full. */

static uint64_t post(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change,
		     enum ecotlb_state_kind kind)
{
	struct ecotlb_state state = state_of(core, change);
	uint64_t began = core->machine->trace ? ecotlb_emu_now(core) : 0;
	bool was_on_user_pcid = core->on_user_pcid;
	int error;

	state.kind = kind;
	charge(core, COST_POST, 1);
	core->posting = true;
	core->on_user_pcid = true;
	core->sweep_budget = UINT32_MAX;
	error = ecotlb_ring_post(core->machine->ring, core->id, &state, &core->ring_ops);
	core->posting = false;
	core->on_user_pcid = was_on_user_pcid;
	if (!error && core->machine->trace)
		trace_add(core, is_scan(&state) ? TRACE_POSTED_FOR_ALL : TRACE_POSTED,
			  trace_id_of(&state), change, began);
	return error ? 0 : trace_id_of(&state);
}

/* Every core flushes the space. */
static bool post_epoch(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	struct ecotlb_emu_change whole = change_of_space(core, change->space, CHANGE_SWAP);

	whole.cookie = change->cookie;
	core->machine->urgent_states++;
	if (post(core, &whole, ECOTLB_STATE_SWAP))
		return true;
	core->machine->urgent_states--;
	return false;
}

/*
 * The first sweeper clears the entries. The ring has no bit for the poster, who is to sweep this
 * like the others: so two waits.
 */
static bool post_scan(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	struct space *space = &core->machine->spaces[change->space];
	struct pending_scan *scan = core->scans;

	while (scan < core->scans + PENDING_SCANS && scan->refcount)
		scan++;
	if (scan == core->scans + PENDING_SCANS)
		return false;
	scan->change = *change;
	scan->change.cookie = (uint64_t)core->id * PENDING_SCANS + (uint64_t)(scan - core->scans);
	scan->first_page = page_in(core, change->space, change->first);
	scan->pages = change->pages;
	scan->refcount = 3;
	space->pending_scans++; /* pairs with states_catch_up() */
	core->machine->urgent_states++;
	scan->trace_id = post(core, &scan->change, ECOTLB_STATE_MIGRATE);
	scan->own_sweep_due = scan->trace_id;
	if (!scan->trace_id) {
		core->machine->urgent_states--;
		space->pending_scans--;
		scan->refcount = 0;
		return false;
	}
	each_page(page, core, change) {
		if (change->kind == CHANGE_SCAN ||
		    page_at(core, page)->armed_by == core->swap.serial)
			page_at(core, page)->scan = (uint32_t)scan->change.cookie + 1;
	}
	return true;
}

/* LATR's section 3 has swapping work as migration does: what nobody has faulted on can go. */
static bool post_swap_scan(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	each_page(page, core, change) {
		if (page_at(core, page)->armed_by == core->swap.serial)
			page_at(core, page)->pte |= PTE_TO_HINT;
	}
	core->swap.keeps_locks = post_scan(core, change);
	return core->swap.keeps_locks;
}

/* Versions come with PCIDs. Without them, a free goes as the kind that no version can skip. */
bool ecotlb_emu_post(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	emu_check_change(core, change);
	if (change->kind == CHANGE_SCAN)
		return post_scan(core, change);
	if (change->kind == CHANGE_SWAP)
		return has_pcids(core) ? post_epoch(core, change) : post_swap_scan(core, change);
	return post(core, change, has_pcids(core) ? ECOTLB_STATE_FREE : ECOTLB_STATE_MIGRATE);
}

bool ecotlb_emu_urgent(const struct ecotlb_emu_core *core)
{
	return core->machine->urgent_states;
}

void states_sweep(struct ecotlb_emu_core *core, uint32_t budget)
{
	bool was_on_user_pcid = core->on_user_pcid;
	uint64_t began = ecotlb_emu_now(core);
	int swept;

	/* States are applied on the way back to the program (ecoTLB's Figure 6). */
	core->on_user_pcid = true;
	for (struct pending_scan *scan = core->scans; scan < core->scans + PENDING_SCANS; scan++) {
		if (!scan->own_sweep_due)
			continue;
		scan->own_sweep_due = false;
		sweep_scan(core, &scan->change);
		put_scan(core, core, scan);
	}
	core->sweep_budget = budget < UINT32_MAX ? budget + 1 : budget;
	swept = ecotlb_ring_sweep(core->machine->ring, core->id, &core->ring_ops);
	core->on_user_pcid = was_on_user_pcid;
	/* Each state's line comes from the core that last had it, taken to be the furthest. */
	emu_spend(core, swept * emu_line_ns(core, furthest_core(core)));
	/* LATR's Table 5 times a whole sweep, so the work above is part of that time. */
	emu_spend(core, cost_of(core, COST_SWEEP) - (double)(ecotlb_emu_now(core) - began));
	core->count[EMU_SWEEPS]++;
	core->count[EMU_SWEEP_NS] += ecotlb_emu_now(core) - began;
	if (core->machine->trace)
		trace_add(core, TRACE_SWEPT, 0, NULL, began);
}

void ecotlb_emu_sweep(struct ecotlb_emu_core *core)
{
	states_sweep(core, UINT32_MAX);
}
