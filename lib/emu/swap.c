/* SPDX-License-Identifier: MIT */
/* Swapping: choosing pages, and evicting them at once or after a lazy scheme's epoch. */
#include "emu/swap.h"
#include "emu/batch.h"
#include "emu/core.h"
#include "emu/lru.h"
#include "emu/pages.h"
#include "emu/pools.h"
#include "emu/vtime.h"

static bool is_in_memory(uint64_t pte)
{
	return pte & PTE_OWN && pte & PTE_MAPPED && !(pte & PTE_SWAPPED);
}

static bool is_armed(const struct ecotlb_emu_core *core, uint32_t page)
{
	return page_at(core, page)->armed_by == core->swap.serial;
}

static void arm(struct ecotlb_emu_core *core, uint32_t page)
{
	page_at(core, page)->armed_by = core->swap.serial;
	core->swap.pages[core->swap.count++] = page;
}

static void begin_swap(struct ecotlb_emu_core *core)
{
	core->swap.serial = ++core->machine->swaps;
	core->swap.count = 0;
}

/* As in Linux, clearing the bit comes with no shootdown. */
static bool was_accessed(struct ecotlb_emu_core *core, uint32_t page)
{
	bool set =
		page_at(core, page)->pte & PTE_ACCESSED && pte_change(core, page, PTE_ACCESSED, 0);

	return hooks_of(core)->aged
		       ? hooks_of(core)->aged(core, core->space, index_in_space(core, page), set)
		       : set;
}

/* The page is absent. Returns its frame. */
static uint32_t write_out(struct ecotlb_emu_core *core, uint32_t page, uint32_t node)
{
	struct emu_machine *machine = core->machine;
	uint32_t frame = pte_frame(pte_change(
		core, page, PTE_FRAME | PTE_HINTED | PTE_DIRTY | PTE_ACCESSED, PTE_SWAPPED));

	(void)node;
	copy_words(machine, swap_slot(machine, page), guest_frame(machine, frame));
	machine->owners[page] = 0;
	core->count[EMU_SWAPPED_OUT]++;
	charge(core, COST_WRITE, 1);
	return frame;
}

static void finish_and_unlock(struct ecotlb_emu_core *core, struct batch *batch,
			      const uint32_t *pages, uint32_t count)
{
	batch_finish(core, batch);
	for (uint32_t i = 0; i < count; i++)
		page_unlock(core, pages[i]);
}

/* Even a kernel that batches must flush before it writes a page whose entry was dirty. */
static void evict_now(struct ecotlb_emu_core *core)
{
	struct batch batch = { CHANGE_SWAP, .copy_out = write_out };
	uint32_t locked[RECLAIM_PAGES], count = 0;

	for (uint32_t i = 0; i < core->swap.count; i++) {
		uint32_t page = core->swap.pages[i];

		batch_add(core, &batch, page);
		locked[count++] = page;
		if (batch.count && count < RECLAIM_PAGES &&
		    (!(page_at(core, page)->pte & PTE_DIRTY) || may_move_lazily(core, page)))
			continue;
		finish_and_unlock(core, &batch, locked, count);
		count = 0;
	}
	finish_and_unlock(core, &batch, locked, count);
}

/* The armed pages of `core->swap.change` are locked, and no others. */
static void evict(struct ecotlb_emu_core *core, bool may_be_lazy)
{
	const struct ecotlb_emu_change *change = &core->swap.change;

	may_be_lazy = may_be_lazy && hooks_of(core)->swap_lazily;
	core->swap.change.cookie = core->id;
	core->swap.keeps_locks = false;
	if (!may_be_lazy || !hooks_of(core)->swap_lazily(core, change)) {
		core->count[EMU_FALLBACKS] += may_be_lazy;
		evict_now(core);
		core->swap.serial = 0;
		return;
	}
	for (uint32_t i = 0; !core->swap.keeps_locks && i < core->swap.count; i++)
		page_unlock(core, core->swap.pages[i]);
}

bool ecotlb_emu_swap(struct ecotlb_emu_core *core, struct ecotlb_emu_region region)
{
	struct ecotlb_emu_change change;

	if (core->swap.serial)
		return false;
	change = core->swap.change = pages_begin(core, &region, CHANGE_SWAP);
	begin_swap(core);
	each_page(page, core, &change) {
		if (is_in_memory(page_at(core, page)->pte) && !was_accessed(core, page))
			arm(core, page);
		else
			page_unlock(core, page);
	}
	evict(core, core->swap.count);
	pages_end(core, &change);
	return true;
}

/*
 * As Linux does with anonymous pages: an active one is deactivated whatever its bit says, and an
 * inactive one that was accessed is activated. Returns whether it has armed the page and locked it.
 */
static bool age_page(struct ecotlb_emu_core *core, uint32_t page, bool active)
{
	if (!page_try_lock(core, page)) {
		lru_activate(core, page);
		return false;
	}
	if (is_in_memory(page_at(core, page)->pte)) {
		bool accessed = was_accessed(core, page);

		if (!active && !accessed) {
			arm(core, page);
			return true;
		}
		(active ? lru_deactivate : lru_activate)(core, page);
	}
	page_unlock(core, page);
	return false;
}

void swap_reclaim(struct ecotlb_emu_core *core, uint32_t wanted, bool as_kswapd)
{
	uint32_t low = UINT32_MAX, high = 0, scanned = 0, page;
	bool lazily = as_kswapd && hooks_of(core)->swap_lazily, active;

	if (core->swap.serial)
		return;
	emu_enter_kernel(core);
	begin_swap(core);
	wanted = min_u64(wanted, lazily ? WINDOW_PAGES : RECLAIM_PAGES);
	for (; wanted && scanned < core->machine->space_pages &&
	       (page = lru_take(core, core->space, &active)) != NO_PAGE;
	     scanned++) {
		if (!age_page(core, page, active))
			continue;
		low = min_u64(low, page);
		high = max_u64(high, page + 1);
		wanted--;
	}
	charge(core, COST_PAGE, scanned);
	core->swap.change = change_of_space(core, core->space, CHANGE_SWAP);
	core->swap.change.first = high ? low - page_in(core, core->space, 0) : 0;
	core->swap.change.pages = high ? high - low : 0;
	evict(core, lazily && high);
	emu_leave_kernel(core);
}

/* After the epoch, any core that has an entry for the page has set its access bit again. */
static bool take_page(struct ecotlb_emu_core *core, uint32_t page)
{
	uint64_t old;

	if (page_at(core, page)->pte & PTE_HINTED && core->swap.keeps_locks)
		return true;
	if (page_at(core, page)->pte & PTE_ACCESSED)
		return false;
	emu_race_point(core);
	old = pte_change(core, page, PTE_PRESENT, 0);
	if (!(old & PTE_ACCESSED))
		return true;
	/* Under ECOTLB_EMU_ACCESS_BITS, that change has cleared the access bit too. */
	pte_change(core, page, 0, old & (PTE_PRESENT | PTE_ACCESSED));
	return false;
}

/* Any change to a page meanwhile, its unmapping included, has disarmed it. */
void swap_finish(struct ecotlb_emu_core *core)
{
	uint64_t began = ecotlb_emu_now(core);

	emu_enter_kernel(core);
	for (uint32_t i = 0; i < core->swap.count; i++) {
		uint32_t page = core->swap.pages[i];

		if (!is_armed(core, page))
			continue;
		page_lock(core, page);
		if (is_armed(core, page)) {
			if (take_page(core, page)) {
				pools_free_frame(core, write_out(core, page, 0));
			} else {
				core->count[EMU_RESCUED]++;
				lru_activate(core, page);
			}
			page_at(core, page)->armed_by = 0;
		}
		page_unlock(core, page);
	}
	core->swap.due = false;
	core->swap.serial = 0;
	core->count[EMU_SWEEP_NS] += ecotlb_emu_now(core) - began;
	emu_leave_kernel(core);
}
