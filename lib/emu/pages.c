/* SPDX-License-Identifier: MIT */
/* What the operations on pages share: locking them, changing their entries, and the shootdown. */
#include "emu/pages.h"
#include "emu/core.h"
#include "emu/locks.h"
#include "emu/lru.h"
#include "emu/oracle.h"
#include "emu/pools.h"
#include "emu/rwsem.h"
#include "emu/vtime.h"

void space_lock(struct ecotlb_emu_core *core, uint32_t index, bool write)
{
	struct emu_machine *machine = core->machine;

	if (machine->config.workload->lock_space)
		machine->config.workload->lock_space(core, index, write);
	else if (is_virtual(core))
		rwsem_lock(core, &machine->spaces[index].rwsem, write);
	else
		rw_lock(core, &machine->spaces[index].lock, write);
}

void space_unlock(struct ecotlb_emu_core *core, uint32_t index, bool write)
{
	struct emu_machine *machine = core->machine;

	if (machine->config.workload->unlock_space)
		machine->config.workload->unlock_space(core, index, write);
	else if (is_virtual(core))
		rwsem_unlock(core, &machine->spaces[index].rwsem, write);
	else
		rw_unlock(core, &machine->spaces[index].lock, write);
}

/* As in Linux, these change the list of mappings, and the rest only their pages. */
static bool is_exclusive(enum change_kind kind)
{
	return kind == CHANGE_UNMAP || kind == CHANGE_PROTECT || kind == CHANGE_REMAP;
}

/* The machine files have munmap's cost on the kernels before and after PCIDs. */
static double call_ns(const struct ecotlb_emu_core *core, enum change_kind kind)
{
	double now = cost_of(core, COST_UNMAP), before = cost_of(core, COST_OLD_UNMAP);

	if (kind != CHANGE_UNMAP)
		return cost_of(core, kind == CHANGE_PROTECT ? COST_PROTECT : COST_CALL);
	if (policy_of(core)->lower_bound)
		return now < before ? now : before;
	return has_pcids(core) ? now : before;
}

/* An entry that a lazy move has left behind must not outlive a change that the program can see. */
static void flush_moved(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	bool flushed = false;

	each_page(page, core, change) {
		struct page *it = page_at(core, page);

		if (!it->moved)
			continue;
		if (!flushed)
			hooks_of(core)->flush_moved(core);
		flushed = true;
		it->revoked = max_u64(it->revoked, it->moved);
		it->moved = 0;
	}
}

/* Linux's flush_tlb_batched_pending(), which cannot tell that a batch has been flushed already. */
static void flush_after_batch(struct ecotlb_emu_core *core, uint32_t space, enum change_kind kind)
{
	struct ecotlb_emu_change whole = change_of_space(core, space, kind);

	if (atomic_exchange(&core->machine->spaces[space].batched, false))
		pages_shoot(core, &whole);
}

void pages_check_region(struct ecotlb_emu_core *core, const struct ecotlb_emu_region *region)
{
	if (region->space != core->space || !region->pages ||
	    (uint64_t)region->first + region->pages > core->machine->space_pages)
		emu_fail(core, "the region is empty, or not in the space that it is running");
}

struct ecotlb_emu_change pages_lock(struct ecotlb_emu_core *core,
				    const struct ecotlb_emu_region *region, enum change_kind kind)
{
	struct ecotlb_emu_change change = { region->space, region->first, region->pages, kind, 0 };
	uint64_t identity = region->identity;

	/*
	 * Since Linux 4.20, munmap downgrades the lock as soon as it has unlinked the mapping. Its
	 * waiters may then sleep, which costs more than spinning.
	 */
	if (kind == CHANGE_UNMAP && is_linux6(core) && is_virtual(core) &&
	    !policy_of(core)->lower_bound)
		rwsem_downgrade(core, &core->machine->spaces[change.space].rwsem);
	emu_spend(core, call_ns(core, kind));
	charge(core, kind == CHANGE_UNMAP || kind == CHANGE_DISCARD ? COST_PAGE : COST_ENTRY,
	       change.pages);
	each_page(page, core, &change) {
		page_lock(core, page);
		if (!program_of(core) && (!(page_at(core, page)->pte & PTE_MAPPED) ||
					  page_at(core, page)->identity != identity++))
			emu_fail(core, "the region is no longer mapped");
		page_at(core, page)->old_pte = 0;
	}
	if (hooks_of(core)->move_lazily && kind != CHANGE_MIGRATE && kind != CHANGE_SWAP)
		flush_moved(core, &change);
	if (is_exclusive(kind) || kind == CHANGE_DISCARD)
		flush_after_batch(core, change.space, kind);
	return change;
}

struct ecotlb_emu_change pages_begin(struct ecotlb_emu_core *core,
				     const struct ecotlb_emu_region *region, enum change_kind kind)
{
	pages_check_region(core, region);
	emu_enter_kernel(core);
	charge(core, COST_KPTI, core->machine->config.kpti);
	space_lock(core, region->space, is_exclusive(kind));
	return pages_lock(core, region, kind);
}

void pages_unlock(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	each_page(page, core, change)
		page_unlock(core, page);
}

void pages_end(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	space_unlock(core, change->space, is_exclusive(change->kind));
	emu_leave_kernel(core);
}

uint64_t pte_change(struct ecotlb_emu_core *core, uint32_t page, uint64_t clear, uint64_t set)
{
	struct page *it = page_at(core, page);
	uint64_t pte = it->pte;

	/* The scheme gets the bit as it was, in `old_pte`. */
	if (hooks_of(core)->flags & ECOTLB_EMU_ACCESS_BITS && pte & PTE_PRESENT &&
	    clear & (PTE_PRESENT | PTE_WRITABLE))
		clear |= PTE_ACCESSED;
	/* Pairs with walk(). */
	while (!atomic_compare_exchange_weak(&it->pte, &pte,
					     ((pte & ~clear) | set) + (1ULL << PTE_SERIAL_SHIFT)))
		;
	if (pte_serial(pte) == pte_serial(UINT64_MAX))
		it->revoked = 0;
	it->old_pte = pte;
	it->armed_by = 0;
	return pte;
}

void pte_install(struct ecotlb_emu_core *core, uint32_t page, uint32_t frame, uint64_t set)
{
	uint64_t pte = page_at(core, page)->pte | set;

	/* A file's page is writable only from a write fault, as in Linux. */
	if (pte & PTE_OWN && pte & PTE_MAY_WRITE)
		set |= PTE_WRITABLE;
	if (!program_of(core))
		core->machine->owners[page] = guest_frame(core->machine, frame)[0];
	pte_change(core, page, PTE_FRAME | PTE_WRITABLE | PTE_SWAPPED | PTE_HINTED | PTE_ACCESSED,
		   (uint64_t)frame << PTE_FRAME_SHIFT | PTE_PRESENT | set);
	if (pte & PTE_OWN && !program_of(core))
		lru_activate(core, page);
}

void pages_shoot(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	uint64_t began = ecotlb_emu_now(core);

	core->shots++;
	hooks_of(core)->shoot(core, change);
	core->count[EMU_SHOOTDOWN_NS] += ecotlb_emu_now(core) - began;
}

void pages_shoot_down(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	pages_shoot(core, change);
	each_page(page, core, change)
		oracle_shot_down(core, page);
}

void pages_hold_frame(struct ecotlb_emu_core *core, struct ecotlb_emu_change *change,
		      uint32_t frame)
{
	struct emu_machine *machine = core->machine;

	machine->pools.next_guest[frame] = (uint32_t)change->cookie;
	change->cookie = frame;
	machine->pools.held_pages++;
	if (change->kind == CHANGE_MOVED)
		pool_of(machine, frame)->moved++;
}

uint32_t page_copy(struct ecotlb_emu_core *core, uint32_t page, uint32_t node, uint64_t set)
{
	struct emu_machine *machine = core->machine;
	uint32_t old = pte_frame(page_at(core, page)->pte);
	uint32_t frame = pools_take_frame(core, node, page_at(core, page)->identity);

	if (old == FILE_FRAME)
		program_of(core)->read_page(page_at(core, page)->identity,
					    (void *)guest_frame(machine, frame));
	else
		copy_words(machine, guest_frame(machine, frame), guest_frame(machine, old));
	charge(core, COST_COPY, 1);
	pte_install(core, page, frame, set | PTE_OWN);
	return old;
}

void page_move(struct ecotlb_emu_core *core, uint32_t page, uint32_t node, uint64_t set)
{
	bool own = page_at(core, page)->pte & PTE_OWN;
	uint32_t old = page_copy(core, page, node, set);

	if (own)
		pools_free_frame(core, old);
	else
		pools_put_file_frame(core, page_at(core, page)->identity - FILE_IDENTITY);
}
