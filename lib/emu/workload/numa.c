/* SPDX-License-Identifier: MIT */
/* NUMA balancing. Each core works on a part of the memory, and the parts go round, so pages follow.
 */
#include "emu/workload/workload.h"

#define PAGES 1024
#define SCAN_PAGES 32
#define OPS_PER_SCAN 16
#define PHASES 4
#define ACCESSES 8
#define WORK_NS (20 * NS_PER_US)

static void run(struct ecotlb_emu_core *core)
{
	struct ecotlb_emu_region region = map_for_all(core, ecotlb_emu_shared(core), PAGES, 0);
	uint32_t cores = ecotlb_emu_cores(core), part = max_u64(PAGES / cores, 1),
		 written[PAGES] = { 0 };

	for (uint64_t op = 0, ops = ecotlb_emu_ops(core); op < ops; op++) {
		uint32_t first = (core->id + (uint32_t)(op * PHASES / ops) * (cores / 2)) % cores *
				 part % PAGES;
		uint64_t began = ecotlb_emu_now(core);

		for (int i = 0; i < ACCESSES; i++) {
			uint32_t page = first + ecotlb_emu_random(core, part);

			count_up(core, &region, page, &written[page]);
		}
		if (core->id == 0 && op % OPS_PER_SCAN == 0)
			ecotlb_emu_scan(core,
					ecotlb_emu_part(region,
							op / OPS_PER_SCAN * SCAN_PAGES % PAGES,
							SCAN_PAGES));
		ecotlb_emu_pause(core, WORK_NS);
		ecotlb_emu_done(core, began);
	}
}

const struct emu_workload emu_workload_numa = {
	.label = { "numa", "NUMA balancing, while each core's pages keep changing" },
	.body = { .run = run, .shared_size = sizeof(struct ecotlb_emu_region) },
	.nodes = 2,
};
