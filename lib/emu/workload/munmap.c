/* SPDX-License-Identifier: MIT */
/*
 * The microbenchmark of "LATR: Lazy Translation Coherence": one core maps, every core writes every
 * page, and only the munmap is timed. The other cores spin meanwhile, as idle ones would be
 * skipped.
 */
#include "emu/oracle.h"

static uint64_t value_of(const struct emu_core *core, const struct emu_region *region,
			 uint32_t writer)
{
	return hash_mix(core->machine->config.seed + writer, region->generation);
}

static void check_and_unmap(struct emu_core *core, const struct emu_region *region)
{
	uint64_t began;

	for (uint32_t page = 0; page < region->pages; page++) {
		for (uint32_t writer = 0; writer < core->machine->config.cores; writer++)
			emu_expect(core, region, page, writer, value_of(core, region, writer));
	}
	began = emu_now(core);
	emu_unmap(core, region);
	emu_record_op(core, emu_now(core) - began);
}

static void run(struct emu_core *core)
{
	const struct emu_config *config = &core->machine->config;
	struct emu_region *shared = core->machine->workload;
	struct emu_region region, freed = { 0 };

	for (uint64_t op = 0; op < config->ops; op++) {
		if (core->id == 0)
			*shared = emu_map(core);
		emu_barrier(core);
		region = *shared;
		for (uint32_t page = 0; page < region.pages; page++)
			emu_store(core, &region, page, core->id, value_of(core, &region, core->id));
		/* After the next mapping, which takes any frame that was freed too early. */
		for (uint32_t page = 0; config->read_after_free && page < freed.pages; page++)
			emu_try_load(core, &freed, page, core->id);
		emu_barrier(core);
		if (core->id == 0)
			check_and_unmap(core, &region);
		freed = region;
	}
}

const struct emu_workload emu_workload_munmap = {
	.part = { "munmap", "one core maps, all write, and the munmap is timed" },
	.shared_size = sizeof(struct emu_region),
	.run = run,
};
