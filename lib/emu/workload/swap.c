/* SPDX-License-Identifier: MIT */
/*
 * Memcached as ecoTLB's section 6.4 runs it, with half of its memory. The last core is kswapd's,
 * and the others serve requests. Its client, mutilate, draws keys evenly, and sends a connection's
 * next request when the last is answered. Even a get writes, to the item's reference count.
 */
#include "emu/swap.h"
#include "emu/workload/workload.h"

#define MAX_CONNECTIONS 64
#define KSWAPD_POLL_NS (10 * NS_PER_US)

enum {
	REQUEST_NS,
	BUSY_PAGES,
	CONNECTIONS,
	RESERVE_PER_MILLE
};

struct store {
	struct ecotlb_emu_region items, heap;
	_Atomic uint32_t finished;
};

static uint32_t pages_over_limit(struct ecotlb_emu_core *core)
{
	uint32_t resident = core->machine->pools.resident,
		 limit = config_of(core)->footprint / 2 + constant(core, BUSY_PAGES);

	return resident - min_u64(resident, limit);
}

/* Returns whether memory was over the limit. */
static bool run_kswapd(struct ecotlb_emu_core *core)
{
	uint32_t over = pages_over_limit(core);

	if (over)
		swap_reclaim(core, (uint32_t)round_up(over, RECLAIM_PAGES), true);
	ecotlb_emu_pause(core, over && !core->swap.serial ? 0 : KSWAPD_POLL_NS);
	return over;
}

/* Of a large store, only the first pages are checked for lost writes. */
static void write_item(struct ecotlb_emu_core *core, const struct store *store, uint32_t page,
		       uint32_t *written)
{
	if (page < EMU_MAX_FOOTPRINT)
		count_up(core, &store->items, page, &written[page]);
	else
		ecotlb_emu_store(core, &store->items, page, own_word(core), 1);
}

/* A little over half of the pages are written. The rest start in swap, as zeros. */
static void fill(struct ecotlb_emu_core *core, const struct store *store, uint32_t *written)
{
	for (uint32_t page = 0; page < store->items.pages; page++) {
		if (!pages_over_limit(core))
			write_item(core, store, page, written);
		else
			page_at(core, store->items.first + page)->pte |= PTE_OWN | PTE_SWAPPED;
	}
}

/*
 * Linux reclaims for a soft limit only while the machine is short of memory. If kswapd falls
 * behind, free memory reaches the lowest watermark, and a fault then reclaims for itself: see
 * __alloc_pages_slowpath(). The paper does not say whether that happened.
 */
static void serve(struct ecotlb_emu_core *core, const struct store *store, uint32_t *written)
{
	uint32_t page = ecotlb_emu_random(core, store->items.pages);
	uint32_t reserve = store->items.pages / 2 * constant(core, RESERVE_PER_MILLE) / 1000;

	for (uint32_t busy = 0; busy < store->heap.pages; busy++)
		ecotlb_emu_load(core, &store->heap, busy, 0);
	if (page_at(core, store->items.first + page)->pte & PTE_SWAPPED &&
	    pages_over_limit(core) > reserve)
		swap_reclaim(core, RECLAIM_PAGES, false);
	write_item(core, store, page, written);
	compute_about(core, constant(core, REQUEST_NS));
}

static void run(struct ecotlb_emu_core *core)
{
	struct store *store = ecotlb_emu_shared(core);
	const struct emu_config *config = config_of(core);
	uint32_t servers = max_u64(config->cores - 1, 1), written[EMU_MAX_FOOTPRINT] = { 0 };
	uint32_t connections = min_u64(constant(core, CONNECTIONS), MAX_CONNECTIONS) ?: 1;
	bool is_kswapd = core->id + 1 == config->cores;
	uint64_t sent[MAX_CONNECTIONS];

	map_for_all(core, &store->items, config->footprint, 0);
	map_for_all(core, &store->heap, constant(core, BUSY_PAGES), 0);
	if (core->id == 0)
		fill(core, store, written);
	ecotlb_emu_barrier(core);
	while (is_kswapd && run_kswapd(core))
		;
	begin_counting(core);
	for (uint32_t i = 0; i < connections; i++)
		sent[i] = ecotlb_emu_now(core);
	for (uint64_t op = core->id; core->id < servers && op < config->ops; op += servers) {
		uint64_t *oldest = &sent[op / servers % connections];

		serve(core, store, written);
		ecotlb_emu_done(core, *oldest);
		*oldest = ecotlb_emu_now(core);
		if (is_kswapd)
			run_kswapd(core);
	}
	store->finished += core->id < servers;
	while (is_kswapd && store->finished < servers)
		run_kswapd(core);
}

const struct emu_workload emu_workload_swap = {
	.label = { "swap", "key-value requests that queue, while kswapd keeps half the memory" },
	.body = { .run = run, .shared_size = sizeof(struct store) },
	.footprint = 2048,
	.ops = 20000,
	.constants = {
		[REQUEST_NS] = { "request_ns", 7300, "measured: Memcached's CPU time for a get" },
		[BUSY_PAGES] = { "busy_pages", 74, "measured: the pages that one get uses" },
		[CONNECTIONS] = { "connections", 4, "assumed: for each thread" },
		[RESERVE_PER_MILLE] = { "reserve_per_mille", 32, "assumed: 32 MB between the watermarks, for 1 GB" },
	},
};
