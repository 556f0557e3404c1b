/* SPDX-License-Identifier: MIT */
/*
 * The microbenchmark of "LATR: Lazy Translation Coherence": one core maps, every core writes every
 * page, and only the free is timed. The other cores spin meanwhile, as idle ones would be skipped.
 */
#include "emu/workload/workload.h"

static void write_all(struct ecotlb_emu_core *core, const struct ecotlb_emu_region *region,
		      uint64_t value)
{
	for (uint32_t page = 0; page < region->pages; page++)
		ecotlb_emu_store(core, region, page, own_word(core), value);
}

static void run_munmap(struct ecotlb_emu_core *core)
{
	const struct emu_config *config = config_of(core);
	struct ecotlb_emu_region region, freed = { 0 };

	for (uint64_t op = 1, value, began; op <= config->ops; op++) {
		region = map_for_all(core, ecotlb_emu_shared(core), config->pages, 0);
		write_all(core, &region, op);
		/* After the next mapping has taken any frame that was freed too early. */
		for (uint32_t page = 0; config->read_after_free && page < freed.pages; page++)
			ecotlb_emu_try(core, &freed, page, own_word(core), &value, false);
		ecotlb_emu_barrier(core);
		freed = region;
		if (core->id)
			continue;
		for (uint32_t word = 0; word + 1 < core->machine->words; word++)
			expect_in(core, &region, region.pages - 1,
				  ecotlb_emu_load(core, &region, region.pages - 1, word), op);
		began = ecotlb_emu_now(core);
		ecotlb_emu_unmap(core, region);
		ecotlb_emu_done(core, began);
	}
}

/* Under a lazy madvise, the other cores go on writing to the old frames until they sweep. */
static void run_in_place(struct ecotlb_emu_core *core, bool protect)
{
	struct ecotlb_emu_region region =
		map_for_all(core, ecotlb_emu_shared(core), config_of(core)->pages, 0);

	for (uint64_t op = 1, began; op <= config_of(core)->ops; op++) {
		write_all(core, &region, op);
		ecotlb_emu_barrier(core);
		if (core->id == 0) {
			began = ecotlb_emu_now(core);
			if (protect)
				ecotlb_emu_protect(core, region, false);
			else
				ecotlb_emu_discard(core, region);
			ecotlb_emu_done(core, began);
			if (protect)
				ecotlb_emu_protect(core, region, true);
		}
		ecotlb_emu_barrier(core);
	}
}

static void run_madvise(struct ecotlb_emu_core *core)
{
	run_in_place(core, false);
}

static void run_mprotect(struct ecotlb_emu_core *core)
{
	run_in_place(core, true);
}

const struct emu_workload emu_workload_munmap = {
	.label = { "munmap", "one core maps, all write, and the munmap is timed" },
	.body = { .run = run_munmap, .shared_size = sizeof(struct ecotlb_emu_region) },
};

const struct emu_workload emu_workload_madvise = {
	.label = { "madvise", "the same with MADV_DONTNEED, on one mapping" },
	.body = { .run = run_madvise, .shared_size = sizeof(struct ecotlb_emu_region) },
};

const struct emu_workload emu_workload_mprotect = {
	.label = { "mprotect", "the same, making it read-only, which no scheme does lazily" },
	.body = { .run = run_mprotect, .shared_size = sizeof(struct ecotlb_emu_region) },
};
