/* SPDX-License-Identifier: MIT */
/* NUMA balancing. Each core works on a part of the memory, and the parts go round, so pages follow.
 */
#include "emu/workload/workload.h"

/* Linux's fastest: scan_size_mb of 256 in each scan_period_min_ms of 1000, scanned at once. */
#define SCAN_NS_PER_PAGE (NS_PER_S / 65536)
#define PHASES 4
#define ACCESSES 8

enum {
	WORK_NS
};

static void run(struct ecotlb_emu_core *core)
{
	uint32_t pages = config_of(core)->footprint, cores = ecotlb_emu_cores(core);
	struct ecotlb_emu_region region = map_for_all(core, ecotlb_emu_shared(core), pages, 0);
	uint32_t part = max_u64(pages / cores, 1), written[EMU_MAX_FOOTPRINT] = { 0 };
	uint64_t ops_per_scan = max_u64(pages * SCAN_NS_PER_PAGE / constant(core, WORK_NS), 1);

	for (uint32_t page = core->id * part; page < min_u64((core->id + 1) * part, pages); page++)
		count_up(core, &region, page, &written[page]);
	ecotlb_emu_barrier(core);
	for (uint64_t op = 0, ops = ecotlb_emu_ops(core); op < ops; op++) {
		uint32_t first = (core->id + (uint32_t)(op * PHASES / ops) * (cores / 2)) % cores *
				 part % pages;
		uint64_t began = ecotlb_emu_now(core);

		for (int i = 0; i < ACCESSES; i++) {
			uint32_t page = first + ecotlb_emu_random(core, part);

			count_up(core, &region, page, &written[page]);
		}
		if (core->id == 0 && op % ops_per_scan == 0)
			ecotlb_emu_scan(core, region);
		ecotlb_emu_pause(core, constant(core, WORK_NS));
		ecotlb_emu_done(core, began);
	}
}

const struct emu_workload emu_workload_numa = {
	.label = { "numa", "NUMA balancing, while each core's pages keep changing" },
	.body = { .run = run, .shared_size = sizeof(struct ecotlb_emu_region) },
	.nodes = 2,
	.footprint = 256,
	.ops = 32000,
	.constants = { [WORK_NS] = { "work_ns", 20000, "assumed: for eight accesses" } },
};
