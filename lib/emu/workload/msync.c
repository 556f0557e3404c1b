/* SPDX-License-Identifier: MIT */
/* ABIS's msync-mt: each thread writes its own part of a shared file mapping, and syncs it. */
#include "emu/workload/workload.h"

#define SYNCS_PER_MAPPING 16

static void run(struct ecotlb_emu_core *core)
{
	uint32_t pages = config_of(core)->pages, part = core->id;

	for (uint64_t left = ecotlb_emu_ops(core); left; part += ecotlb_emu_cores(core)) {
		struct ecotlb_emu_region region =
			ecotlb_emu_map(core, pages, ECOTLB_EMU_FILE,
				       part % (ECOTLB_EMU_FILE_PAGES / pages) * pages);

		for (int i = 0; left && i < SYNCS_PER_MAPPING; i++, left--) {
			uint64_t began = ecotlb_emu_now(core);

			for (uint32_t page = 0; page < pages; page++)
				ecotlb_emu_store(core, &region, page, own_word(core), left);
			ecotlb_emu_sync(core, region);
			ecotlb_emu_done(core, began);
			ecotlb_emu_pause(core, 0);
		}
		ecotlb_emu_unmap(core, region);
	}
}

const struct emu_workload emu_workload_msync = {
	.label = { "msync", "each core writes its part of a shared file, and syncs it" },
	.body.run = run,
	.on_each_core = true,
};
