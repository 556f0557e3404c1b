/* SPDX-License-Identifier: MIT */
/* ABIS's anon-r-seq: each core reads through fresh memory. It shows what a scheme costs unused. */
#include "emu/workload/workload.h"

#define ALL_PAGES 16384

static void run(struct ecotlb_emu_core *core)
{
	struct ecotlb_emu_region region =
		ecotlb_emu_map(core, ALL_PAGES / ecotlb_emu_cores(core), 0, 0);

	for (uint64_t op = 0; op < ecotlb_emu_ops(core); op++) {
		uint64_t began = ecotlb_emu_now(core),
			 found = ecotlb_emu_load(core, &region, op % region.pages, 0);

		ecotlb_emu_done(core, began);
		expect_in(core, &region, op % region.pages, found, 0);
		ecotlb_emu_pause(core, 0);
	}
}

const struct emu_workload emu_workload_anon = {
	.label = { "anon", "sequential reads of fresh memory, with no shootdown" },
	.body.run = run,
};
