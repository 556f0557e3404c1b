/* SPDX-License-Identifier: MIT */
/* mmap, munmap, madvise, mprotect, mremap and msync. Only the frees can be lazy. */
#include "emu/mapping.h"
#include "emu/core.h"
#include "emu/oracle.h"
#include "emu/pages.h"
#include "emu/pools.h"
#include "emu/vtime.h"

struct ecotlb_emu_region mapping_region(struct ecotlb_emu_core *core, uint32_t first,
					uint32_t pages, uint64_t identity)
{
	struct emu_machine *machine = core->machine;
	size_t page = page_in(core, core->space, first);

	return (struct ecotlb_emu_region){ core->space,
					   first,
					   pages,
					   machine->page_size,
					   machine->window
						   ? machine->window + page * machine->page_size
						   : NULL,
					   (const volatile uint64_t *)&machine->owners[page],
					   identity };
}

struct ecotlb_emu_region ecotlb_emu_part(struct ecotlb_emu_region region, uint32_t first,
					 uint32_t pages)
{
	first = min_u64(first, region.pages);
	region.pages = min_u64(pages, region.pages - first);
	region.first += first;
	region.base = region.base ? region.base + (size_t)first * region.page_size : NULL;
	region.owners += first;
	region.identity += first;
	return region;
}

static uint64_t bits_of(unsigned flags)
{
	return PTE_MAPPED | PTE_MAY_WRITE | (flags & ECOTLB_EMU_FILE ? PTE_FILE : 0) |
	       (flags & ECOTLB_EMU_PRIVATE ? PTE_PRIVATE : 0) |
	       (flags & ECOTLB_EMU_FAR ? PTE_FAR : 0);
}

void mapping_install(struct ecotlb_emu_core *core, struct ecotlb_emu_region region, uint64_t bits)
{
	charge(core, COST_KPTI, core->machine->config.kpti);
	space_lock(core, region.space, true);
	charge(core, COST_MAP, 1);
	each_page(page, core, &region) {
		page_at(core, page)->identity = region.identity++;
		pte_change(core, page, PTE_ALL, bits);
	}
	space_unlock(core, region.space, true);
}

struct ecotlb_emu_region mapping_map(struct ecotlb_emu_core *core, uint32_t pages, unsigned flags,
				     uint32_t offset)
{
	struct emu_machine *machine = core->machine;
	struct ecotlb_emu_region region;
	uint64_t identity;

	emu_enter_kernel(core);
	identity = flags & ECOTLB_EMU_FILE ? FILE_IDENTITY + offset
					   : (2 + machine->mappings++) << IDENTITY_PAGE_BITS;
	region = mapping_region(core, pools_take_addresses(core, core->space, pages), pages,
				identity);
	mapping_install(core, region, bits_of(flags));
	emu_leave_kernel(core);
	return region;
}

struct ecotlb_emu_region ecotlb_emu_map(struct ecotlb_emu_core *core, uint32_t pages,
					unsigned flags, uint32_t offset)
{
	struct emu_machine *machine = core->machine;
	struct ecotlb_emu_region region;

	if (!pages || pages > machine->space_pages || flags > 2 * ECOTLB_EMU_FAR - 1 ||
	    (flags & ECOTLB_EMU_FILE && (uint64_t)offset + pages > ECOTLB_EMU_FILE_PAGES))
		emu_fail(core,
			 "cannot map %u pages with flags %u at %u: a space has %u, and the file %u",
			 pages, flags, offset, machine->space_pages, ECOTLB_EMU_FILE_PAGES);
	if (policy_of(core)->reuse_mapping &&
	    policy_of(core)->reuse_mapping(core, pages, bits_of(flags), FILE_IDENTITY + offset,
					   &region))
		return region;
	return mapping_map(core, pages, flags, offset);
}

/* Frees. The change's cookie is the head of a list of its frames. */

static bool is_dirty_file_page(uint64_t pte)
{
	return pte & PTE_FILE && pte & PTE_DIRTY && !(pte & (PTE_OWN | PTE_PRIVATE));
}

void ecotlb_emu_release(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	struct pools *pools = &core->machine->pools;

	pools->releases++;
	if (change->kind == CHANGE_SWAP && change->cookie < ecotlb_emu_cores(core)) {
		/* Pairs with ecotlb_emu_pause(). */
		core->machine->cores[change->cookie].swap.due = true;
		return;
	}
	if (!pools->held_states || (change->kind != CHANGE_UNMAP &&
				    change->kind != CHANGE_DISCARD && change->kind != CHANGE_MOVED))
		emu_fail(core, "the scheme has released a change that it does not hold");
	for (uint32_t frame = (uint32_t)change->cookie, next; frame; frame = next) {
		next = pools->next_guest[frame];
		if (change->kind == CHANGE_MOVED)
			pool_of(core->machine, frame)->moved--;
		pools_free_frame(core, frame);
		pools->held_pages--;
	}
	if (change->kind == CHANGE_UNMAP) {
		each_page(page, core, change) {
			struct page *it = page_at(core, page);

			oracle_shot_down(core, page);
			pools->held_pages -= it->more_pages;
			it->work_ns = it->more_pages = 0;
			/* Only now can no stale entry write to it any more. */
			if (is_dirty_file_page(it->old_pte))
				pools_write_back(core, it->identity - FILE_IDENTITY);
			if (it->old_pte & PTE_PRESENT && !(it->old_pte & PTE_OWN))
				pools_put_file_frame(core, it->identity - FILE_IDENTITY);
			if (program_of(core))
				program_of(core)->release_page(it->identity);
		}
		pools_free_addresses(core, change);
	}
	pools->held_states--;
	emu_wake(core, pools, true);
}

static void take_frame(struct ecotlb_emu_core *core, struct ecotlb_emu_change *change, uint64_t pte)
{
	if (pte & PTE_OWN && !(pte & PTE_SWAPPED))
		pages_hold_frame(core, change, pte_frame(pte));
}

/* After a lazy madvise, an absent page may still be in a TLB. */
static bool may_have_stale_entries(const struct ecotlb_emu_core *core)
{
	return hooks_of(core)->free_lazily && core->machine->pools.held_states;
}

/* As in Linux, pages that were all absent need no flush. */
static bool needs_flush(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	each_page(page, core, change) {
		if (page_at(core, page)->old_pte & (PTE_PRESENT | PTE_HINTED))
			return true;
	}
	return may_have_stale_entries(core);
}

static void free_pages(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	const struct ecotlb_emu_scheme *hooks = hooks_of(core);
	bool flush = needs_flush(core, change);

	core->machine->pools.held_states++;
	if (flush && hooks->free_lazily && hooks->free_lazily(core, change)) {
		pools_update_peak(core);
		return;
	}
	if (flush) {
		core->count[EMU_FALLBACKS] += hooks->free_lazily != NULL;
		pages_shoot_down(core, change);
	}
	ecotlb_emu_release(core, change);
}

static void clear_mapping(struct ecotlb_emu_core *core, struct ecotlb_emu_change *change)
{
	struct page *first = page_at(core, page_in(core, change->space, change->first));

	core->work_ns += first->work_ns;
	core->machine->pools.held_pages += first->more_pages;
	each_page(page, core, change)
		take_frame(core, change, pte_change(core, page, PTE_PRESENT | PTE_MAPPED, 0));
}

static void unlock_unmapped(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	each_page(page, core, change)
		core->machine->owners[page] = 0;
	pages_unlock(core, change);
}

/* The addresses may be given out before this ends, but their new mapping waits for the lock. */
void mapping_unmap(struct ecotlb_emu_core *core, struct ecotlb_emu_region region)
{
	struct ecotlb_emu_change change = pages_begin(core, &region, CHANGE_UNMAP);

	clear_mapping(core, &change);
	free_pages(core, &change);
	unlock_unmapped(core, &change);
	pages_end(core, &change);
}

void ecotlb_emu_unmap(struct ecotlb_emu_core *core, struct ecotlb_emu_region region)
{
	if (!policy_of(core)->keep_mapping || !policy_of(core)->keep_mapping(core, &region))
		mapping_unmap(core, region);
}

/* The space's lock keeps out every other locker of several pages, so their order is free. */
void mapping_unmap_batch(struct ecotlb_emu_core *core, const struct ecotlb_emu_region *regions,
			 uint32_t count)
{
	struct ecotlb_emu_change changes[UNMAP_BATCH],
		whole = change_of_space(core, core->space, CHANGE_UNMAP);

	emu_enter_kernel(core);
	charge(core, COST_KPTI, core->machine->config.kpti ? count : 0);
	space_lock(core, core->space, true);
	for (uint32_t i = 0; i < count; i++) {
		changes[i] = pages_lock(core, &regions[i], CHANGE_UNMAP);
		clear_mapping(core, &changes[i]);
		core->machine->pools.held_states++;
	}
	pages_shoot(core, &whole);
	for (uint32_t i = 0; i < count; i++) {
		ecotlb_emu_release(core, &changes[i]);
		unlock_unmapped(core, &changes[i]);
	}
	pages_end(core, &whole);
}

/* It leaves a shared file's pages alone. */
void ecotlb_emu_discard(struct ecotlb_emu_core *core, struct ecotlb_emu_region region)
{
	struct ecotlb_emu_change change = pages_begin(core, &region, CHANGE_DISCARD);

	each_page(page, core, &change) {
		if (page_at(core, page)->pte & PTE_OWN)
			take_frame(core, &change,
				   pte_change(core, page, PTE_ALL & ~PTE_MAPPING, 0));
	}
	if (change.cookie)
		free_pages(core, &change);
	each_page(page, core, &change) {
		if (!(page_at(core, page)->pte & PTE_PRESENT))
			core->machine->owners[page] = 0;
	}
	pages_unlock(core, &change);
	pages_end(core, &change);
}

/* The synchronous ones */

void mapping_replace(struct ecotlb_emu_core *core, struct ecotlb_emu_region region, uint64_t bits)
{
	struct ecotlb_emu_change change = pages_begin(core, &region, CHANGE_REMAP), frames = change;

	frames.kind = CHANGE_DISCARD;
	each_page(page, core, &change)
		take_frame(core, &frames, pte_change(core, page, PTE_ALL, bits));
	if (needs_flush(core, &change))
		pages_shoot_down(core, &change);
	core->machine->pools.held_states++;
	ecotlb_emu_release(core, &frames);
	each_page(page, core, &change) {
		if (page_at(core, page)->old_pte & PTE_MAPPED)
			program_of(core)->release_page(page_at(core, page)->identity);
		page_at(core, page)->identity = region.identity++;
	}
	if (!bits)
		pools_free_addresses(core, &change);
	pages_unlock(core, &change);
	pages_end(core, &change);
}

/* As in Linux, whose pte_needs_flush() holds for a right that is added, too. */
static bool allow_writes(struct ecotlb_emu_core *core, uint32_t page)
{
	const uint64_t needs = PTE_PRESENT | PTE_OWN;
	struct page *it = page_at(core, page);

	if ((atomic_fetch_or(&it->pte, PTE_MAY_WRITE) & (needs | PTE_WRITABLE)) != needs)
		return false;
	/* Cleared first so that a scheme which tracks the access bit takes it. */
	pte_change(core, page, PTE_WRITABLE, PTE_WRITABLE);
	return true;
}

/* Returns whether a TLB may have an entry with the old ones. */
static bool set_rights(struct ecotlb_emu_core *core, uint32_t page, uint64_t rights)
{
	uint64_t pte = page_at(core, page)->pte;

	if (rights & PTE_MAY_WRITE && !((pte ^ rights) & (PTE_NO_ACCESS | PTE_EXECUTABLE)))
		return allow_writes(core, page);
	pte = pte_change(core, page, PTE_RIGHTS | PTE_WRITABLE,
			 rights | (rights & PTE_MAY_WRITE && pte & PTE_OWN ? PTE_WRITABLE : 0));
	return !(pte & PTE_NO_ACCESS) && (pte & PTE_PRESENT || may_have_stale_entries(core));
}

void mapping_protect(struct ecotlb_emu_core *core, struct ecotlb_emu_region region, uint64_t rights)
{
	struct ecotlb_emu_change change = pages_begin(core, &region, CHANGE_PROTECT);
	bool any = false;

	each_page(page, core, &change)
		any |= set_rights(core, page, rights);
	if (any)
		pages_shoot_down(core, &change);
	pages_unlock(core, &change);
	pages_end(core, &change);
}

void ecotlb_emu_protect(struct ecotlb_emu_core *core, struct ecotlb_emu_region region,
			bool writable)
{
	mapping_protect(core, region, writable ? PTE_MAY_WRITE : 0);
}

struct ecotlb_emu_region mapping_move(struct ecotlb_emu_core *core, struct ecotlb_emu_region region,
				      uint32_t first)
{
	struct emu_machine *machine = core->machine;
	struct ecotlb_emu_change change = pages_begin(core, &region, CHANGE_REMAP);
	struct ecotlb_emu_region moved = mapping_region(
		core,
		first == NO_PAGE ? pools_take_addresses(core, region.space, region.pages) : first,
		region.pages, region.identity);
	uint32_t to = page_in(core, moved.space, moved.first);

	each_page(page, core, &change)
		pte_change(core, page, PTE_PRESENT | PTE_MAPPED, 0);
	if (needs_flush(core, &change))
		pages_shoot_down(core, &change);
	each_page(page, core, &change) {
		uint64_t pte = page_at(core, page)->old_pte;

		if (pte & PTE_SWAPPED)
			copy_words(machine, swap_slot(machine, to), swap_slot(machine, page));
		machine->owners[to] = atomic_exchange(&machine->owners[page], 0);
		page_at(core, to)->identity = page_at(core, page)->identity;
		pte_change(core, to++, PTE_ALL, pte & PTE_ALL);
	}
	pools_free_addresses(core, &change);
	pages_unlock(core, &change);
	pages_end(core, &change);
	return moved;
}

struct ecotlb_emu_region ecotlb_emu_remap(struct ecotlb_emu_core *core,
					  struct ecotlb_emu_region region)
{
	return mapping_move(core, region, NO_PAGE);
}

void ecotlb_emu_sync(struct ecotlb_emu_core *core, struct ecotlb_emu_region region)
{
	struct ecotlb_emu_change change = pages_begin(core, &region, CHANGE_SYNC);

	/* Page by page, as Linux cleans them. */
	each_page(page, core, &change) {
		struct ecotlb_emu_change one = change_of_page(core, page, CHANGE_SYNC);

		if (!is_dirty_file_page(page_at(core, page)->pte))
			continue;
		pte_change(core, page, PTE_DIRTY | PTE_WRITABLE, 0);
		pages_shoot_down(core, &one);
		pools_write_back(core, page_at(core, page)->identity - FILE_IDENTITY);
	}
	pages_unlock(core, &change);
	pages_end(core, &change);
}
