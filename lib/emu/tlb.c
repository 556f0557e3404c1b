/* SPDX-License-Identifier: MIT */
/* A set-associative TLB tagged by address space, and the page walker. The engine mirrors it. */
#include "emu/tlb.h"
#include "emu/core.h"
#include "emu/locks.h"
#include "emu/oracle.h"
#include "emu/vtime.h"

/* Up to this many entries are closed singly, and more by the range that spans them. */
#define CLOSE_SINGLY 4

static struct tlb_entry *set_of(const struct ecotlb_emu_core *core, uint32_t page)
{
	const struct emu_machine *machine = core->machine;

	return core->tlb + (page % machine->space_pages & (machine->tlb_sets - 1)) * TLB_WAYS;
}

struct tlb_entry *tlb_find(const struct ecotlb_emu_core *core, uint32_t page)
{
	struct tlb_entry *set = set_of(core, page);

	for (int way = 0; way < TLB_WAYS; way++) {
		if (set[way].tag == page + 1)
			return &set[way];
	}
	return NULL;
}

/* Returns its page, for the engine to close before the core leaves the kernel. */
static uint32_t remove_entry(struct ecotlb_emu_core *core, struct tlb_entry *entry)
{
	uint32_t page = entry->tag - 1;

	oracle_check_entry(core, entry);
	core->cached[page / core->machine->space_pages]--;
	/* Pairs with next_match(): whoever finds it gone may free the frame. */
	atomic_store_explicit(&entry->tag, 0, memory_order_release);
	return page;
}

void tlb_drop(struct ecotlb_emu_core *core, struct tlb_entry *entry)
{
	engine_of(core)->close(core, remove_entry(core, entry), 1);
}

void ecotlb_emu_flush(struct ecotlb_emu_core *core, uint32_t space)
{
	uint32_t low = UINT32_MAX, high = 0;
	bool singly;

	emu_check_space(core, space);
	singly = core->cached[space] <= CLOSE_SINGLY;
	for (struct tlb_entry *entry = core->tlb; core->cached[space]; entry++) {
		if (!entry->tag || (entry->tag - 1) / core->machine->space_pages != space)
			continue;
		if (singly) {
			tlb_drop(core, entry);
			continue;
		}
		low = min_u64(low, entry->tag - 1);
		high = max_u64(high, remove_entry(core, entry) + 1);
	}
	if (high)
		engine_of(core)->close(core, low, high - low);
	core->count[EMU_FULL_FLUSHES]++;
	charge(core, COST_FLUSH, 1);
	if (hooks_of(core)->flushed)
		hooks_of(core)->flushed(core, space);
}

void ecotlb_emu_invalidate(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	const struct emu_config *config = &core->machine->config;
	bool any = false;

	emu_check_change(core, change);
	/* Under KPTI the kernel has another PCID, and only INVPCID reaches the program's. */
	if (change->pages > ECOTLB_EMU_RANGE_LIMIT ||
	    (config->kpti && config->no_invpcid && !core->on_user_pcid)) {
		ecotlb_emu_flush(core, change->space);
		return;
	}
	each_page(page, core, change) {
		struct tlb_entry *entry = tlb_find(core, page);

		if (entry)
			remove_entry(core, entry);
		any |= entry != NULL;
	}
	if (any)
		engine_of(core)->close(core, page_in(core, change->space, change->first),
				       change->pages);
	core->count[EMU_RANGE_FLUSHES]++;
	charge(core, COST_INVLPG, change->pages);
}

static void install(struct ecotlb_emu_core *core, uint32_t page, const struct tlb_entry *found)
{
	struct tlb_entry *set = set_of(core, page), *entry = tlb_find(core, page);

	if (entry)
		remove_entry(core, entry);
	for (int way = 0; !entry && way < TLB_WAYS; way++)
		entry = set[way].tag ? NULL : &set[way];
	/* A hit is not seen, so there is no telling which was used least. */
	if (!entry) {
		entry = &set[hash_of(++core->tlb_hand) >> 62];
		tlb_drop(core, entry);
	}
	entry_copy(entry, found);
	core->cached[core->space]++;
	engine_of(core)->open(core, page, found->frame, tlb_protection(found));
}

/* A clean page is cached read-only, so that its first write comes back to set the dirty bit. */
static bool translate(struct ecotlb_emu_core *core, uint32_t page, uint64_t pte,
		      struct tlb_entry *entry)
{
	uint32_t frame = core->machine->host_table[pte_frame(pte)];

	*entry = (struct tlb_entry){ page + 1,
				     frame,
				     pte_frame(pte),
				     pte_serial(pte),
				     core->machine->generations[frame],
				     pte & PTE_WRITABLE && pte & PTE_DIRTY,
				     pte & PTE_EXECUTABLE,
				     0 };
	return frame != NO_FRAME;
}

static void announce_fill(struct ecotlb_emu_core *core, uint32_t page)
{
	if (!hooks_of(core)->fill)
		return;
	hooks_of(core)->fill(core, core->space, index_in_space(core, page));
	/* Pairs with pte_change(): its scheme sees the hook's stores, or the walk sees the change.
	 */
	atomic_thread_fence(memory_order_seq_cst);
}

void tlb_insert(struct ecotlb_emu_core *core, uint32_t page)
{
	struct tlb_entry entry;

	announce_fill(core, page);
	translate(core, page, page_at(core, page)->pte, &entry);
	install(core, page, &entry);
}

static bool walk(struct ecotlb_emu_core *core, uint32_t page, bool store, struct tlb_entry *entry)
{
	const uint64_t needs = PTE_PRESENT | (store ? PTE_WRITABLE : 0),
		       sets = PTE_ACCESSED | (store ? PTE_DIRTY : 0);
	_Atomic uint64_t *place = &page_at(core, page)->pte;
	uint64_t pte = *place;

	/* Pairs with pte_change(): it sees the bits, or we see the change. */
	do {
		if ((pte & (needs | PTE_NO_ACCESS)) != needs)
			return false;
	} while ((pte & sets) != sets && !atomic_compare_exchange_weak(place, &pte, pte | sets));
	/* If the host is moving the frame, the fault waits for it at the page's lock. */
	return translate(core, page, pte | sets, entry);
}

static double miss_ns(const struct ecotlb_emu_core *core, bool walked, bool was_old)
{
	double walk = cost_of(core, in_guest(core) ? COST_GUEST_WALK : COST_WALK),
	       atlb = cost_of(core, COST_ATLB);

	if (policy_of(core)->lower_bound)
		return walk < atlb ? walk : atlb;
	return (policy_of(core)->look_up ? atlb : 0) +
	       (walked ? walk + was_old * cost_of(core, COST_ACCESS_BIT) : 0);
}

/* No interrupt is served from the walk to the install, or it would miss the new entry. */
bool tlb_fill(struct ecotlb_emu_core *core, uint32_t page, bool store, bool after_fault)
{
	const struct emu_policy *policy = policy_of(core);
	bool hardware = policy->hooks->flags & ECOTLB_EMU_HARDWARE;
	/* A fault has Linux set the bit itself, with the rest of the entry. */
	bool was_old = !after_fault && !(page_at(core, page)->pte & PTE_ACCESSED);
	struct tlb_entry entry;
	bool found, cached;

	if (hardware)
		rw_lock(core, &core->machine->hardware, true);
	announce_fill(core, page);
	found = cached = policy->look_up && policy->look_up(core, page, store, &entry);
	if (!found && (found = walk(core, page, store, &entry)) && policy->walked)
		policy->walked(core, &entry);
	if (found)
		install(core, page, &entry);
	if (hardware)
		rw_unlock(core, &core->machine->hardware, true);
	emu_spend(core, miss_ns(core, !cached, found && was_old));
	return found;
}
