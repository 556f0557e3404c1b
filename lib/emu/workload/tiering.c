/* SPDX-License-Identifier: MIT */
/*
 * Section 3.4 of ATTC. A guest's pages start in NVM, and one that is used enough moves to DRAM,
 * which has room for 95% of them. A quarter of the moves are the guest's, and the rest the host's.
 */
#include "emu/workload/workload.h"

#define PERCENT_IN_DRAM 95
#define DRAM 0
#define THRESHOLD 10 /* its Table 2 */
#define PERCENT_BY_GUEST 25
#define ACCESSES 4

enum {
	WORK_NS
};

struct tiers {
	struct ecotlb_emu_region region;
	_Atomic uint32_t promotions;
	_Atomic uint32_t uses[EMU_MAX_FOOTPRINT];
	_Atomic uint32_t
		in_dram[EMU_MAX_FOOTPRINT]; /* 1 more than the page; the oldest makes way */
};

static void move(struct ecotlb_emu_core *core, struct tiers *tiers, uint32_t page, uint32_t node)
{
	ecotlb_emu_migrate(core, ecotlb_emu_part(tiers->region, page, 1), node,
			   ecotlb_emu_random(core, 100) >= PERCENT_BY_GUEST && in_guest(core));
}

static void promote(struct ecotlb_emu_core *core, struct tiers *tiers, uint32_t page)
{
	uint32_t dram_pages = tiers->region.pages * PERCENT_IN_DRAM / 100;
	uint32_t old = atomic_exchange(&tiers->in_dram[tiers->promotions++ % dram_pages], page + 1);

	if (old) {
		move(core, tiers, old - 1, config_of(core)->nodes - 1);
		tiers->uses[old - 1] = 0;
	}
	move(core, tiers, page, DRAM);
}

static void run(struct ecotlb_emu_core *core)
{
	struct tiers *tiers = ecotlb_emu_shared(core);
	struct ecotlb_emu_region region =
		map_for_all(core, &tiers->region, config_of(core)->footprint, ECOTLB_EMU_FAR);
	uint32_t written[EMU_MAX_FOOTPRINT] = { 0 };

	for (uint64_t left = ecotlb_emu_ops(core); left; left--) {
		uint64_t began = ecotlb_emu_now(core);

		for (int i = 0; i < ACCESSES; i++) {
			uint32_t page = ecotlb_emu_random(core, region.pages);

			count_up(core, &region, page, &written[page]);
			if (++tiers->uses[page] == THRESHOLD)
				promote(core, tiers, page);
		}
		ecotlb_emu_pause(core, constant(core, WORK_NS));
		ecotlb_emu_done(core, began);
	}
}

const struct emu_workload emu_workload_tiering = {
	.label = { "tiering", "a guest and its host move pages between DRAM and NVM" },
	.body = { .run = run, .shared_size = sizeof(struct tiers), .guest = true },
	.nodes = 2,
	.footprint = 512,
	.ops = 5000,
	.constants = { [WORK_NS] = { "work_ns", 5000, "assumed: for four accesses" } },
};
