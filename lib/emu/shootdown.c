/* SPDX-License-Identifier: MIT */
/* The ways to reach other cores at once: by interrupt, and by hardware. */
#include "emu/shootdown.h"
#include "emu/core.h"
#include "emu/locks.h"
#include "emu/sched.h"
#include "emu/states.h"
#include "emu/tlb.h"
#include "emu/trace.h"
#include "emu/vtime.h"

uint32_t mask_others(const struct ecotlb_emu_core *core, const struct core_mask *mask,
		     uint32_t *targets)
{
	uint32_t count = 0;

	for (uint32_t word = 0; word * 64 < core->machine->config.cores; word++) {
		for (uint64_t bits = mask->words[word]; bits;) { /* pairs with sched_load() */
			uint32_t id = word * 64 + pop_bit(&bits);

			if (id != core->id)
				targets[count++] = id;
		}
	}
	return count;
}

uint32_t ecotlb_emu_loaded(struct ecotlb_emu_core *core, uint32_t space,
			   uint32_t targets[ECOTLB_EMU_MAX_CORES])
{
	emu_check_space(core, space);
	return mask_others(core, &core->machine->spaces[space].loaded, targets);
}

void ecotlb_emu_wait(struct ecotlb_emu_core *core)
{
	if (core->handling)
		emu_fail(core, "a handler has sent an interrupt, or waited for one");
	core->calling = true;
	while (core->unacknowledged) /* pairs with shootdown_serve() */
		emu_wait(core, &core->unacknowledged);
	core->calling = false;
	if (core->trace_id)
		trace(core, TRACE_ENDED, core->trace_id, NULL);
	core->trace_id = 0;
}

static void request_of(struct ecotlb_emu_core *core, struct ecotlb_emu_core *sender,
		       const uint32_t *targets, uint32_t count)
{
	struct emu_machine *machine = core->machine;
	uint32_t id = sender->id;

	sender->unacknowledged += count;
	for (uint32_t i = 0; i < count; i++) {
		if (targets[i] >= machine->config.cores || targets[i] == core->id ||
		    targets[i] == id ||
		    machine->cores[targets[i]].requesters.words[id / 64] >> id % 64 & 1)
			emu_fail(core, "%u is no other core, or is a target twice", targets[i]);
		charge(core,
		       in_guest(core)	 ? COST_GUEST_SEND
		       : has_pcids(core) ? COST_SEND
					 : COST_OLD_SEND,
		       1);
		/* Releases the request to shootdown_serve(). */
		mask_add(&machine->cores[targets[i]].requesters, id);
		if (machine->config.lock_step)
			machine->cores[targets[i]].events |= EMU_INTERRUPT;
		else
			engine_of(core)->interrupt(
				core, targets[i],
				cost_of(core, COST_DELIVERY) +
					hops_to(core, targets[i]) *
						cost_of(core, COST_DELIVERY_HOP));
	}
}

/* The core has no other request outstanding. */
static void call_cores(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change,
		       const uint32_t *targets, uint32_t count, change_handler *handler)
{
	core->request = *change;
	core->handler = handler;
	request_of(core, core, targets, count);
}

uint32_t ecotlb_emu_sender(struct ecotlb_emu_core *core)
{
	if (!core->handling)
		emu_fail(core, "only a handler has a sender, or can forward an interrupt");
	return core->handling->id;
}

/* The sender is still waiting for this core, so its request stays in place. */
void ecotlb_emu_forward(struct ecotlb_emu_core *core, const uint32_t *targets, uint32_t count)
{
	core->count[EMU_INTERRUPTS] += count;
	request_of(core, &core->machine->cores[ecotlb_emu_sender(core)], targets, count);
}

void shootdown_serve(struct ecotlb_emu_core *core)
{
	struct emu_machine *machine = core->machine;

	charge(core, in_guest(core) ? COST_GUEST_HANDLER : COST_HANDLER, 1);
	charge(core, COST_KPTI, machine->config.kpti);
	for (uint32_t word = 0; word * 64 < machine->config.cores; word++) {
		/* Both updates pair with request_of(). */
		for (uint64_t bits = atomic_exchange(&core->requesters.words[word], 0); bits;) {
			struct ecotlb_emu_core *sender =
				&machine->cores[word * 64 + pop_bit(&bits)];

			emu_spend(core, emu_line_ns(core, sender->id));
			core->handling = sender;
			sender->handler(core, &sender->request);
			core->handling = NULL;
			if (sender->trace_id)
				trace(core, TRACE_HANDLED, sender->trace_id, NULL);
			if (!--sender->unacknowledged)
				emu_wake(core, &sender->unacknowledged, false);
		}
	}
}

void ecotlb_emu_send(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change,
		     const uint32_t *targets, uint32_t count, change_handler *handler)
{
	if (!count)
		return;
	ecotlb_emu_wait(core);
	core->count[EMU_SHOOTDOWNS]++;
	core->count[EMU_INTERRUPTS] += count;
	core->trace_id = core->machine->trace
				 ? core->count[EMU_SHOOTDOWNS] * ECOTLB_EMU_MAX_CORES + core->id
				 : 0;
	trace(core, TRACE_SENT, core->trace_id, change);
	call_cores(core, change, targets, count, handler);
}

void ecotlb_emu_interrupt(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change,
			  const uint32_t *targets, uint32_t count, change_handler *handler)
{
	ecotlb_emu_send(core, change, targets, count, handler);
	if (count)
		ecotlb_emu_wait(core);
}

/* Without versions */

void handle_unversioned(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change,
			uint32_t max_idle)
{
	if (!core->loaded || core->space != change->space)
		return;
	if (core->idle && core->idle_interrupts++ >= max_idle)
		sched_unload(core);
	else
		ecotlb_emu_invalidate(core, change);
}

static void on_unversioned(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	handle_unversioned(core, change, 0);
}

static void shoot_unversioned(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	uint32_t targets[ECOTLB_EMU_MAX_CORES];

	ecotlb_emu_invalidate(core, change);
	ecotlb_emu_interrupt(core, change, targets, ecotlb_emu_loaded(core, change->space, targets),
			     on_unversioned);
}

/* With versions, which travel as the cookie */

static void on_versioned(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	struct ecotlb_state state = state_of(core, change);

	state.version = change->cookie;
	core->sweep_budget = UINT32_MAX;
	ecotlb_ring_apply(core->machine->ring, core->id, &state, &core->ring_ops);
}

enum local_work {
	LOCAL_NOTHING,
	LOCAL_INVALIDATE,
	LOCAL_FLUSH
};

static void note_invalidate(void *work, const struct ecotlb_state *state)
{
	(void)state;
	*(enum local_work *)work = LOCAL_INVALIDATE;
}

static void note_flush(void *work, uint32_t space)
{
	(void)space;
	*(enum local_work *)work = LOCAL_FLUSH;
}

static void do_local_work(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change,
			  enum local_work work)
{
	if (work == LOCAL_INVALIDATE)
		ecotlb_emu_invalidate(core, change);
	else if (work == LOCAL_FLUSH)
		ecotlb_emu_flush(core, change->space);
}

/*
 * An idle CPU could walk freed page tables, so Linux interrupts it after all, once. Returns the new
 * number of targets.
 */
static uint32_t add_idle_cores(struct ecotlb_emu_core *core, uint32_t space, uint32_t *targets,
			       uint32_t count)
{
	for (uint32_t id = 0; id < core->machine->config.cores; id++) {
		struct ecotlb_emu_core *other = &core->machine->cores[id];

		if (other->idle && other->space == space && !other->idle_interrupts++)
			targets[count++] = id;
	}
	return count;
}

/* No interrupt is served from the announcement until the local work is done. */
static void shoot_versioned(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	bool concurrent = hooks_of(core)->flags & ECOTLB_EMU_CONCURRENT;
	struct ecotlb_state state = state_of(core, change);
	struct ecotlb_emu_change request = *change;
	enum local_work work = LOCAL_NOTHING;
	uint32_t targets[ECOTLB_EMU_MAX_CORES];
	uint32_t count;

	ecotlb_emu_wait(core);
	count = (uint32_t)ecotlb_ring_announce(
		core->machine->ring, core->id, &state,
		&(struct ecotlb_core_ops){ note_invalidate, note_flush, NULL, &work }, targets);
	if (core->frees_tables)
		count = add_idle_cores(core, change->space, targets, count);
	request.cookie = state.version;
	if (!concurrent)
		do_local_work(core, change, work);
	ecotlb_emu_send(core, &request, targets, count, on_versioned);
	if (concurrent)
		do_local_work(core, change, work);
	ecotlb_emu_wait(core);
}

void ecotlb_emu_shoot(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	emu_check_change(core, change);
	if (has_pcids(core))
		shoot_versioned(core, change);
	else
		shoot_unversioned(core, change);
}

/* The host knows no guest address, so it can name no range. */

static void on_host_change(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	for (uint32_t space = 0; space < core->machine->space_count; space++) {
		if (vm_of(core, space) == vm_of(core, change->space) &&
		    (core->cached[space] || space == change->space))
			ecotlb_emu_flush(core, space);
	}
}

void shoot_whole_vm(struct ecotlb_emu_core *core, const struct tlb_entry *old)
{
	struct ecotlb_emu_change change = change_of_page(core, old->tag - 1, CHANGE_HOST);
	uint32_t targets[ECOTLB_EMU_MAX_CORES];

	on_host_change(core, &change);
	ecotlb_emu_interrupt(
		core, &change, targets,
		mask_others(core, &core->machine->ran[vm_of(core, change.space)], targets),
		on_host_change);
}

/* Hardware. A process cannot close another's pages, so a core that has a match is asked to. */

/* The next entry of `owner` from `*at` on that matches, or NULL. */
static struct tlb_entry *next_match(const struct ecotlb_emu_core *owner, const struct snoop *snoop,
				    uint32_t *at)
{
	uint32_t size = owner->machine->config.tlb_entries;
	uint32_t count = snoop->pages ? min_u64(snoop->pages * TLB_WAYS, size) : size;

	while (*at < count) {
		struct tlb_entry *entry =
			&owner->tlb[(snoop->first * TLB_WAYS + (*at)++) & (size - 1)];
		uint32_t tag = entry->tag; /* pairs with remove_entry() */

		if (tag && snoop->matches(owner, snoop, entry, tag - 1))
			return entry;
	}
	return NULL;
}

static void on_snoop(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	uint32_t at = 0;

	for (struct tlb_entry *entry;
	     (entry = next_match(core, &core->machine->cores[change->cookie].snoop, &at));)
		tlb_drop(core, entry);
}

void emu_snoop(struct ecotlb_emu_core *core, const struct snoop *snoop)
{
	const struct ecotlb_emu_change change = { .cookie = core->id };
	uint32_t targets[ECOTLB_EMU_MAX_CORES], count = 0;

	if (!is_virtual(core))
		ecotlb_emu_wait(core);
	core->snoop = *snoop;
	on_snoop(core, &change);
	for (uint32_t id = 0; id < core->machine->config.cores; id++) {
		if (id != core->id &&
		    next_match(&core->machine->cores[id], snoop, &(uint32_t){ 0 }))
			targets[count++] = id;
	}
	core->count[EMU_SNOOPS] += count;
	if (!is_virtual(core)) {
		call_cores(core, &change, targets, count, on_snoop);
		ecotlb_emu_wait(core);
	}
	/* A simulated core has no pages to close, and so does not notice. */
	for (uint32_t i = 0; is_virtual(core) && i < count; i++)
		on_snoop(&core->machine->cores[targets[i]], &change);
}

void emu_snoop_locking(struct ecotlb_emu_core *core, const struct snoop *snoop)
{
	rw_lock(core, &core->machine->hardware, true);
	emu_snoop(core, snoop);
	rw_unlock(core, &core->machine->hardware, true);
}

static bool is_in_range(const struct ecotlb_emu_core *core, const struct snoop *snoop,
			const struct tlb_entry *entry, uint32_t page)
{
	(void)core;
	(void)entry;
	return page - snoop->key < snoop->pages;
}

void emu_snoop_range(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	emu_snoop_locking(core, &(struct snoop){ is_in_range, change->first, change->pages,
						 page_in(core, change->space, change->first), 0 });
}

/* The sender waits for the furthest core to answer. No other core loses time. */
void ecotlb_emu_broadcast(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	struct ecotlb_emu_change whole = change_of_space(core, change->space, change->kind);
	bool by_range = change->pages <= ECOTLB_EMU_RANGE_LIMIT;

	emu_check_change(core, change);
	if (!(hooks_of(core)->flags & ECOTLB_EMU_HARDWARE) || core->handling)
		emu_fail(core,
			 "a broadcast needs ECOTLB_EMU_HARDWARE, and cannot come from a handler");
	emu_snoop_range(core, by_range ? change : &whole);
	core->count[by_range ? EMU_RANGE_FLUSHES : EMU_FULL_FLUSHES]++;
	charge(core, COST_BROADCAST, 1);
	charge(core, by_range ? COST_INVLPG : COST_FLUSH, by_range ? change->pages : 1);
	emu_spend(core, 2 * emu_line_ns(core, furthest_core(core)));
}
