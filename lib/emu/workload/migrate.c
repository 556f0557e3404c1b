/* SPDX-License-Identifier: MIT */
/*
 * ABIS's migrate: a program reads a read-only mapping and then spins, while another core moves that
 * memory to its own node. The paper reads 32 GB, which takes seconds, so a page is some context
 * switches old when its turn comes.
 */
#include "emu/workload/workload.h"

#define PAGES EMU_MAX_PAGES
#define SWITCHES 3

/* The last core is the program. */
static void read_all(struct ecotlb_emu_core *core, const struct ecotlb_emu_region *region)
{
	for (uint32_t page = 0; core->id + 1 == ecotlb_emu_cores(core) && page < PAGES; page++)
		expect_in(core, region, page, ecotlb_emu_load(core, region, page, 0), 0);
}

static void run(struct ecotlb_emu_core *core)
{
	uint32_t step = config_of(core)->pages;

	for (uint64_t left = config_of(core)->ops; left;) {
		struct ecotlb_emu_region region =
			map_for_all(core, ecotlb_emu_shared(core), PAGES, ECOTLB_EMU_FAR);

		if (core->id == 0)
			ecotlb_emu_protect(core, region, false);
		ecotlb_emu_barrier(core);
		read_all(core, &region);
		switch_together(core, SWITCHES);
		for (uint32_t page = 0; left && page < PAGES; page += step, left--) {
			uint64_t began = ecotlb_emu_now(core);

			if (core->id)
				continue;
			ecotlb_emu_migrate(core, ecotlb_emu_part(region, page, step), 0, false);
			ecotlb_emu_done(core, began);
		}
		ecotlb_emu_barrier(core);
		read_all(core, &region);
		ecotlb_emu_barrier(core);
		if (core->id == 0)
			ecotlb_emu_unmap(core, region);
	}
}

const struct emu_workload emu_workload_migrate = {
	.label = { "migrate", "one core moves the pages that another used a while ago" },
	.body = { .run = run, .shared_size = sizeof(struct ecotlb_emu_region) },
	.nodes = 2,
};
