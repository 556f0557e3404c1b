/* SPDX-License-Identifier: MIT */
/*
 * `ecotlb run` on current Linux. munmap keeps the range mapped, and a later mmap of the same kind
 * and size takes it. Old ranges go in a batch with one flush. There is no reclaimer thread here, so
 * a later munmap releases them.
 */
#include "emu/core.h"
#include "emu/locks.h"
#include "emu/mapping.h"
#include "emu/pages.h"
#include "emu/pools.h"
#include "emu/vtime.h"

#define EPOCH_NS (30 * NS_PER_MS)
/* Stands for --hold: a part of the space, since the whole machine is smaller than real limits. */
#define HELD_SHARE 4
/* fstat and fcntl identify a file. */
#define CALLS_FOR_FILE 2

struct held_range {
	struct ecotlb_emu_region region;
	uint64_t kind; /* its PTE_MAPPING bits */
	uint64_t since;
	uint32_t resident;
};

/* The oldest range is the first. */
struct range_pool {
	_Atomic bool locked;
	uint32_t count;
	uint32_t pages;
	struct held_range ranges[UNMAP_BATCH];
};

static struct range_pool *lock_pool(struct ecotlb_emu_core *core)
{
	struct range_pool *pool = (struct range_pool *)ecotlb_emu_state(core) + core->space;

	spin_lock(core, &pool->locked);
	return pool;
}

static struct held_range take(struct ecotlb_emu_core *core, struct range_pool *pool, uint32_t index)
{
	struct held_range range = pool->ranges[index];

	memmove(&pool->ranges[index], &pool->ranges[index + 1],
		(--pool->count - index) * sizeof(range));
	each_page(page, core, &range.region)
		page_at(core, page)->pte &= ~PTE_KEPT;
	pool->pages -= range.region.pages;
	core->machine->pools.held_pages -= range.resident;
	return range;
}

static uint32_t take_all(struct ecotlb_emu_core *core, struct range_pool *pool,
			 struct ecotlb_emu_region *batch)
{
	uint32_t count = 0;

	while (pool->count)
		batch[count++] = take(core, pool, pool->count - 1).region;
	return count;
}

/* A file mapping that was or may be written differs from a new one, as does a protected range. */
static bool is_like_new(const struct ecotlb_emu_core *core, uint64_t pte)
{
	if (!(pte & PTE_MAY_WRITE))
		return program_of(core) && (pte & (PTE_FILE | PTE_DIRTY | PTE_OWN)) == PTE_FILE;
	return !(pte & PTE_FILE && pte & (PTE_PRIVATE | PTE_DIRTY));
}

static bool describe(struct ecotlb_emu_core *core, struct held_range *range)
{
	uint64_t identity = range->region.identity;

	range->kind =
		page_at(core, page_in(core, core->space, range->region.first))->pte & PTE_MAPPING;
	each_page(page, core, &range->region) {
		uint64_t pte = page_at(core, page)->pte;

		if ((pte & PTE_MAPPING) != range->kind || !(pte & PTE_MAPPED) ||
		    !is_like_new(core, pte) || page_at(core, page)->identity != identity++)
			return false;
		range->resident +=
			(pte & PTE_OWN && !(pte & PTE_SWAPPED)) + page_at(core, page)->more_pages;
	}
	return true;
}

/* Returns the number of ranges that it has taken out, to be unmapped. */
static uint32_t add(struct ecotlb_emu_core *core, const struct held_range *range,
		    struct ecotlb_emu_region *batch)
{
	struct range_pool *pool = lock_pool(core);
	uint32_t count = 0;
	bool twice = false;

	for (uint32_t i = 0; i < pool->count; i++)
		twice |= pool->ranges[i].region.first == range->region.first;
	if (pool->count &&
	    (pool->count == UNMAP_BATCH || pool->ranges->since + EPOCH_NS < range->since ||
	     pool->pages + range->region.pages > core->machine->space_pages / HELD_SHARE))
		count = take_all(core, pool, batch);
	pool->ranges[pool->count++] = *range;
	each_page(page, core, &range->region)
		page_at(core, page)->pte |= PTE_KEPT;
	pool->pages += range->region.pages;
	core->machine->pools.held_pages += range->resident;
	spin_unlock(&pool->locked);
	if (twice)
		emu_fail(core, "the region is no longer mapped");
	return count;
}

/* A process with one thread passes through. */
static bool keep_mapping(struct ecotlb_emu_core *core, const struct ecotlb_emu_region *region)
{
	struct held_range range = { *region, .since = ecotlb_emu_now(core) };
	struct ecotlb_emu_region batch[UNMAP_BATCH];
	uint32_t count;

	pages_check_region(core, region);
	if (ecotlb_emu_cores(core) == 1 ||
	    region->pages > core->machine->space_pages / HELD_SHARE || !describe(core, &range))
		return false;
	emu_disable_interrupts(core);
	count = add(core, &range, batch);
	pools_update_peak(core);
	charge(core, COST_REUSE, 1);
	emu_enable_interrupts(core);
	if (count)
		mapping_unmap_batch(core, batch, count);
	return true;
}

static void unmap_kept(struct ecotlb_emu_core *core)
{
	struct ecotlb_emu_region batch[UNMAP_BATCH];
	struct range_pool *pool = lock_pool(core);
	uint32_t count = take_all(core, pool, batch);

	spin_unlock(&pool->locked);
	mapping_unmap_batch(core, batch, count);
}

static void zero(struct ecotlb_emu_core *core, const struct held_range *range)
{
	each_page(page, core, &range->region) {
		uint64_t pte;

		page_lock(core, page);
		pte = page_at(core, page)->pte;
		if (pte & PTE_SWAPPED)
			copy_words(core->machine, swap_slot(core->machine, page), NULL);
		else if (pte & PTE_OWN)
			copy_words(core->machine, guest_frame(core->machine, pte_frame(pte)), NULL);
		page_unlock(core, page);
	}
	core->count[EMU_FRAMES_REUSED] += range->resident;
	charge(core, COST_ZERO, range->resident);
}

static bool reuse_mapping(struct ecotlb_emu_core *core, uint32_t pages, uint64_t kind,
			  uint64_t identity, struct ecotlb_emu_region *region)
{
	struct held_range range = { .kind = 0 };
	struct range_pool *pool;

	emu_disable_interrupts(core);
	pool = lock_pool(core);
	for (uint32_t i = pool->count; !range.kind && i-- > 0;) {
		const struct held_range *held = &pool->ranges[i];

		if (held->kind == kind && held->region.pages == pages &&
		    (!(kind & PTE_FILE) || held->region.identity == identity))
			range = take(core, pool, i);
	}
	spin_unlock(&pool->locked);
	charge(core, COST_REUSE, 1);
	if (kind & PTE_FILE)
		charge(core, COST_CALL, CALLS_FOR_FILE);
	else
		zero(core, &range);
	emu_enable_interrupts(core);
	*region = range.region;
	return range.kind;
}

const struct emu_policy emu_policy_reuse = {
	.label = { "reuse", "ecotlb run on linux: keep a freed range mapped, for the next mmap" },
	.hooks =
		&(const struct ecotlb_emu_scheme){
			.shoot = ecotlb_emu_shoot,
			.state_size = EMU_MAX_SPACES * sizeof(struct range_pool),
			.flags = ECOTLB_EMU_PCIDS | ECOTLB_EMU_BATCHED | ECOTLB_EMU_CONCURRENT |
				 ECOTLB_EMU_LINUX6_FAULTS },
	.keep_mapping = keep_mapping,
	.reuse_mapping = reuse_mapping,
	.unmap_kept = unmap_kept,
};
