/* SPDX-License-Identifier: MIT */
/* The page table, and the pools of frames and addresses behind it. */
#include "emu/oracle.h"

/* Its holder never waits, so this one wait need not serve interrupts, and may be inside a sweep. */
static struct emu_pools *lock_pools(struct emu_core *core)
{
	struct emu_pools *pools = &core->machine->pools;

	while (atomic_exchange_explicit(&pools->locked, true, memory_order_acquire))
		emu_engine(core)->relax(core);
	return pools;
}

static void unlock_pools(struct emu_pools *pools)
{
	atomic_store_explicit(&pools->locked, false, memory_order_release); /* see lock_pools() */
}

static bool take_extent(struct emu_machine *machine, uint32_t *extent)
{
	struct emu_pools *pools = &machine->pools;

	/* Never the one just freed, if there is a choice: a stale entry would be right by luck. */
	if (pools->free_extents < 2 && pools->extents_used < machine->extents) {
		*extent = pools->extents_used++;
		return true;
	}
	if (!pools->free_extents)
		return false;
	*extent = pools->extents[pools->oldest_extent];
	pools->oldest_extent = (pools->oldest_extent + 1) % machine->extents;
	pools->free_extents--;
	return true;
}

static bool try_map(struct emu_core *core, struct emu_region *region)
{
	struct emu_machine *machine = core->machine;
	struct emu_pools *pools = lock_pools(core);
	uint32_t extent, pages = machine->config.pages;
	bool found = take_extent(machine, &extent);

	if (found)
		*region = (struct emu_region){ extent * pages, pages, ++pools->generation };
	for (uint32_t i = 0; found && i < pages; i++) {
		uint32_t frame = pools->free_frames ? pools->frames[--pools->free_frames]
						    : pools->frames_used++;

		oracle_mapped(core, region, i, frame);
		/* Pairs with emu_walk(): the frame is stamped before any core can reach it. */
		atomic_store_explicit(&machine->page_table[region->first_page + i],
				      frame << PTE_FRAME_SHIFT | PTE_PRESENT, memory_order_release);
	}
	unlock_pools(pools);
	return found;
}

struct emu_region emu_map(struct emu_core *core)
{
	struct emu_region region;

	emu_hold_interrupts(core);
	if (!try_map(core, &region)) {
		core->count[EMU_MEMORY_WAITS]++;
		do {
			emu_wait(core);
		} while (!try_map(core, &region));
	}
	emu_allow_interrupts(core);
	return region;
}

void emu_unmap(struct emu_core *core, const struct emu_region *region)
{
	struct emu_pools *pools;

	emu_hold_interrupts(core);
	pools = lock_pools(core);
	for (uint32_t i = 0; i < region->pages; i++)
		core->machine->page_table[region->first_page + i] &= ~PTE_PRESENT;
	pools->held_pages += region->pages;
	pools->peak_held_pages = (uint32_t)max_u64(pools->peak_held_pages, pools->held_pages);
	unlock_pools(pools);

	core->machine->config.policy->unmap(core, region);
	oracle_unmap_returned(core, region);
	emu_allow_interrupts(core);
}

void emu_reclaim(struct emu_core *core, uint32_t first_page, uint32_t pages)
{
	struct emu_machine *machine = core->machine;
	struct emu_pools *pools = lock_pools(core);

	for (uint32_t page = first_page; page < first_page + pages; page++) {
		uint32_t frame = machine->page_table[page] >> PTE_FRAME_SHIFT;

		oracle_frame_freed(core, frame);
		pools->frames[pools->free_frames++] = frame;
	}
	pools->extents[(pools->oldest_extent + pools->free_extents++) % machine->extents] =
		first_page / machine->config.pages;
	pools->held_pages -= pages;
	unlock_pools(pools);
}

bool emu_walk(struct emu_machine *machine, uint32_t page, uint32_t *frame)
{
	uint32_t entry = machine->page_table[page]; /* pairs with try_map() */

	*frame = entry >> PTE_FRAME_SHIFT;
	return entry & PTE_PRESENT;
}
