/* SPDX-License-Identifier: MIT */
/* Apache with mpm_event: for each request, a thread maps the file, reads it and unmaps it. */
#include "emu/workload/workload.h"

/* The rest of a request. With the mapping, 12 cores then make the papers' 80,000 a second or so. */
#define OTHER_WORK_NS (100 * NS_PER_US)

static void run(struct ecotlb_emu_core *core)
{
	uint32_t pages = config_of(core)->pages;

	for (uint64_t left = ecotlb_emu_ops(core); left; left--) {
		uint64_t began = ecotlb_emu_now(core);
		struct ecotlb_emu_region file;

		/* Unevenly, or the cores would fall into step. */
		ecotlb_emu_pause(core, OTHER_WORK_NS / 2 + ecotlb_emu_random(core, OTHER_WORK_NS));
		file = ecotlb_emu_map(core, pages, ECOTLB_EMU_FILE,
				      ecotlb_emu_random(core, ECOTLB_EMU_FILE_PAGES / pages) *
					      pages);
		for (uint32_t page = 0; page < file.pages; page++)
			ecotlb_emu_load(core, &file, page, 0);
		ecotlb_emu_unmap(core, file);
		ecotlb_emu_done(core, began);
	}
}

const struct emu_workload emu_workload_web = {
	.label = { "web", "each core maps, reads and unmaps a 10 KB file for each request" },
	.body.run = run,
	.on_each_core = true,
	.pages = 3,
};
