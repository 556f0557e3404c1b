/* SPDX-License-Identifier: MIT */
/*
 * PBZIP2 as ABIS's section 5.3 runs it: threads go through their parts of an input that is twice
 * the hard limit of its container, so each reclaims for itself.
 */
#include "emu/swap.h"
#include "emu/workload/workload.h"

enum {
	PAGE_NS
};

static void make_room(struct ecotlb_emu_core *core)
{
	if (core->machine->pools.resident >= config_of(core)->footprint / 2)
		swap_reclaim(core, RECLAIM_PAGES, false);
}

static void run(struct ecotlb_emu_core *core)
{
	struct ecotlb_emu_region input =
		map_for_all(core, ecotlb_emu_shared(core), config_of(core)->footprint, 0);
	uint32_t part = max_u64(input.pages / ecotlb_emu_cores(core), 1);

	for (uint32_t page = 0; core->id == 0 && page < config_of(core)->footprint; page++) {
		make_room(core);
		ecotlb_emu_store(core, &input, page, 0, page);
	}
	begin_counting(core);
	for (uint64_t op = 0; op < ecotlb_emu_ops(core); op++) {
		uint32_t page = (uint32_t)((core->id * part + op % part) % input.pages);
		uint64_t began = ecotlb_emu_now(core);

		make_room(core);
		expect_in(core, &input, page, ecotlb_emu_load(core, &input, page, 0), page);
		ecotlb_emu_pause(core, constant(core, PAGE_NS));
		ecotlb_emu_done(core, began);
	}
}

const struct emu_workload emu_workload_pbzip2 = {
	.label = { "pbzip2", "threads read an input that is twice their memory, and reclaim" },
	.body = { .run = run, .shared_size = sizeof(struct ecotlb_emu_region) },
	.footprint = 1024,
	.ops = 2000,
	.constants = { [PAGE_NS] = { "page_ns", 372000, "measured: pbzip2 -r -b5, for 4 KiB" } },
};
