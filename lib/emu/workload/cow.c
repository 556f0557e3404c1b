/* SPDX-License-Identifier: MIT */
/* ABIS's cow-mt: each thread reads and then writes the pages of its own private file mapping. */
#include "emu/workload/workload.h"

static void run(struct ecotlb_emu_core *core)
{
	for (uint64_t left = ecotlb_emu_ops(core); left;) {
		struct ecotlb_emu_region region = ecotlb_emu_map(
			core, config_of(core)->pages, ECOTLB_EMU_FILE | ECOTLB_EMU_PRIVATE, 0);

		for (uint32_t page = 0; left && page < region.pages; page++, left--) {
			uint64_t began = ecotlb_emu_now(core);

			count_up(core, &region, page, &(uint32_t){ 0 });
			ecotlb_emu_done(core, began);
			ecotlb_emu_pause(core, 0);
		}
		ecotlb_emu_unmap(core, region);
	}
}

const struct emu_workload emu_workload_cow = {
	.label = { "cow", "each core reads, then writes, a private mapping of a file" },
	.body.run = run,
	.on_each_core = true,
	.pages = 16,
	.ops = 10000,
};
