/* SPDX-License-Identifier: MIT */
/* ABIS's msync-mt: each thread writes its own part of a shared file mapping, and syncs it. */
#include "emu/workload/workload.h"

static void run(struct ecotlb_emu_core *core)
{
	uint32_t pages = config_of(core)->pages;
	struct ecotlb_emu_region region = ecotlb_emu_map(
		core, pages, ECOTLB_EMU_FILE, core->id % (ECOTLB_EMU_FILE_PAGES / pages) * pages);

	for (uint64_t left = ecotlb_emu_ops(core); left; left--) {
		uint64_t began = ecotlb_emu_now(core);

		for (uint32_t page = 0; page < pages; page++)
			ecotlb_emu_store(core, &region, page, own_word(core), left);
		ecotlb_emu_sync(core, region);
		ecotlb_emu_done(core, began);
		ecotlb_emu_pause(core, 0);
	}
}

const struct emu_workload emu_workload_msync = {
	.label = { "msync", "each core writes its part of a shared file, and syncs it" },
	.body.run = run,
};
