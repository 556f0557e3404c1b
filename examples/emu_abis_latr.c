/* SPDX-License-Identifier: MIT */
/*
 * ABIS combined with LATR. ABIS finds the pages that only one core can have, and a free of those
 * needs no other core. LATR frees the rest lazily.
 *
 *   cc -shared -fPIC emu_abis_latr.c -o both.so
 *   ecotlb emulate --engine sim --workload apache --policy abis,latr,./both.so
 */
#include <ecotlb/emu.h>

#define NOBODY UINT16_MAX
#define SHARED (UINT16_MAX - 1)

struct page {
	uint16_t holder; /* a core, while the page is present and its access bit is clear */
	bool stale;	 /* a lazy madvise may have left entries for its old frame */
	bool used;	 /* what the access bit would say without direct insertion */
};

static uint32_t holder_of(struct ecotlb_emu_core *core, uint32_t space, uint32_t index)
{
	const struct page *page = ecotlb_emu_page_state(core, space, index);
	unsigned entry = ecotlb_emu_entry(core, space, index);

	if (page->stale || entry & ECOTLB_EMU_WAS_ACCESSED)
		return SHARED;
	return entry & ECOTLB_EMU_WAS_PRESENT ? page->holder : NOBODY;
}

static uint32_t join(uint32_t holder, uint32_t other)
{
	if (holder == NOBODY || holder == other)
		return other;
	return other == NOBODY ? holder : SHARED;
}

static uint32_t holder_of_all(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	uint32_t holder = ecotlb_emu_id(core);

	for (uint32_t i = 0; i < change->pages; i++)
		holder = join(holder, holder_of(core, change->space, change->first + i));
	return holder;
}

static void forget_holders(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change,
			   bool lazily)
{
	for (uint32_t i = 0; i < change->pages; i++) {
		struct page *page = ecotlb_emu_page_state(core, change->space, change->first + i);
		unsigned entry = ecotlb_emu_entry(core, change->space, change->first + i);

		/* An unmapped address is not used again until every core has swept. */
		page->stale = lazily && entry & ECOTLB_EMU_IS_MAPPED;
		page->used |= entry & ECOTLB_EMU_WAS_ACCESSED;
		if (entry & ECOTLB_EMU_WAS_PRESENT)
			page->holder = NOBODY;
	}
}

static bool faulted(struct ecotlb_emu_core *core, uint32_t space, uint32_t index)
{
	struct page *page = ecotlb_emu_page_state(core, space, index);

	page->holder = (uint16_t)join(holder_of(core, space, index), ecotlb_emu_id(core));
	page->used = true;
	return true;
}

static bool aged(struct ecotlb_emu_core *core, uint32_t space, uint32_t index, bool was_set)
{
	struct page *page = ecotlb_emu_page_state(core, space, index);
	bool used = was_set || page->used;

	if (was_set)
		page->holder = SHARED;
	page->used = false;
	return used;
}

static void shoot(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	if (holder_of_all(core, change) == SHARED)
		ecotlb_emu_shoot(core, change);
	else
		ecotlb_emu_invalidate(core, change);
	forget_holders(core, change, false);
}

static bool free_lazily(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	bool shared = holder_of_all(core, change) == SHARED;

	if (shared && !ecotlb_emu_post(core, change))
		return false;
	forget_holders(core, change, shared);
	if (!shared) {
		ecotlb_emu_invalidate(core, change);
		ecotlb_emu_release(core, change);
	}
	return true;
}

const struct ecotlb_emu_scheme ecotlb_scheme = {
	.size = sizeof(ecotlb_scheme),
	.name = "abis+latr",
	.flags = ECOTLB_EMU_ACCESS_BITS,
	.shoot = shoot,
	.free_lazily = free_lazily,
	.scan_lazily = ecotlb_emu_post,
	.swap_lazily = ecotlb_emu_post,
	.tick = ecotlb_emu_sweep,
	.context_switch = ecotlb_emu_sweep,
	.faulted = faulted,
	.aged = aged,
	.page_state_size = sizeof(struct page),
};
