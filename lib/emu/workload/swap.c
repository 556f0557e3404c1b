/* SPDX-License-Identifier: MIT */
/* A key-value store with half its memory. Core 0 also runs the swapper, between its requests. */
#include "emu/workload/workload.h"

#define KEY_BITS 11
#define PAGES (1U << KEY_BITS)
#define BUDGET (PAGES / 2)
#define WINDOW 128
#define REQUEST_NS (5 * NS_PER_US)
#define PERCENT_WRITES 10

struct store {
	struct ecotlb_emu_region region;
	uint32_t hand;
	_Atomic uint32_t finished;
};

static void run_swapper(struct ecotlb_emu_core *core, struct store *store)
{
	if (core->id == 0 && core->machine->pools.resident > BUDGET - WINDOW &&
	    ecotlb_emu_swap(core, ecotlb_emu_part(store->region, store->hand, WINDOW)))
		store->hand = (store->hand + WINDOW) % PAGES;
}

static void await_room(struct ecotlb_emu_core *core, struct store *store)
{
	while (core->machine->pools.resident >= BUDGET) {
		run_swapper(core, store);
		ecotlb_emu_pause(core, REQUEST_NS);
	}
}

static void run(struct ecotlb_emu_core *core)
{
	struct store *store = ecotlb_emu_shared(core);
	struct ecotlb_emu_region region = map_for_all(core, &store->region, PAGES, 0);
	uint32_t written[PAGES] = { 0 };

	for (uint32_t page = 0; core->id == 0 && page < PAGES; page++) {
		await_room(core, store);
		count_up(core, &region, page, &written[page]);
	}
	ecotlb_emu_barrier(core);
	for (uint64_t left = ecotlb_emu_ops(core); left; left--) {
		uint32_t page = skewed(core, KEY_BITS);
		uint64_t began = ecotlb_emu_now(core);

		await_room(core, store);
		if (ecotlb_emu_random(core, 100) < PERCENT_WRITES)
			count_up(core, &region, page, &written[page]);
		else
			ecotlb_emu_load(core, &region, page, own_word(core));
		ecotlb_emu_pause(core, REQUEST_NS);
		ecotlb_emu_done(core, began);
		run_swapper(core, store);
	}
	for (store->finished++; core->id == 0 && store->finished < ecotlb_emu_cores(core);
	     ecotlb_emu_pause(core, REQUEST_NS))
		run_swapper(core, store);
}

const struct emu_workload emu_workload_swap = {
	.label = { "swap", "skewed key-value requests, with half the memory" },
	.body = { .run = run, .shared_size = sizeof(struct store) },
	.ops = 20000,
};
