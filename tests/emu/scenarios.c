/* SPDX-License-Identifier: MIT */
/*
 * The papers' worked examples, step by step in lock-step with no timer; and cases that only a
 * scheme with a planted mistake fails. Prints the violations.
 *
 *   scenarios NAME ENGINE
 */
#include "../check.h"
#include "emu/config.h"
#include "emu/core.h"
#include "emu/machine.h"
#include "emu/policy/abis.h"
#include "emu/registry.h"
#include "emu/swap.h"
#include "emu/tlb.h"

/* One step: these cores act, and then all meet. */
#define ON(cores) \
	for (int once = 1; once; once = 0, ecotlb_emu_barrier(core)) \
		if ((cores) >> core->id & 1)
#define CORE(id) (1U << (id))
#define ALL UINT32_MAX
#define SCENARIO(name) static void name(struct ecotlb_emu_core *core)

struct fixture {
	struct ecotlb_emu_region a, b;
	_Atomic bool go;
};

#define A (((struct fixture *)ecotlb_emu_shared(core))->a)
#define B (((struct fixture *)ecotlb_emu_shared(core))->b)
#define GO (((struct fixture *)ecotlb_emu_shared(core))->go)
#define COUNT(id, what) (core->machine->cores[id].count[EMU_##what])
#define HELD (core->machine->pools.held_states)

static uint32_t page_of(struct ecotlb_emu_core *core, struct ecotlb_emu_region region)
{
	return page_in(core, region.space, region.first);
}

static uint64_t pte_of(struct ecotlb_emu_core *core, struct ecotlb_emu_region region)
{
	return page_at(core, page_of(core, region))->pte;
}

static bool caches(struct ecotlb_emu_core *core, uint32_t id, struct ecotlb_emu_region region)
{
	return tlb_find(&core->machine->cores[id], page_of(core, region));
}

static bool can(struct ecotlb_emu_core *core, struct ecotlb_emu_region region, bool store)
{
	return ecotlb_emu_try(core, &region, 0, 0, &(uint64_t){ 7 }, store);
}

static void tick(struct ecotlb_emu_core *core)
{
	emu_raise(core, EMU_TICK);
}

static void map_both(struct ecotlb_emu_core *core, unsigned flags, uint32_t touchers)
{
	ON(CORE(0)) {
		A = ecotlb_emu_map(core, 1, flags, 0);
		B = ecotlb_emu_map(core, 1, flags, 1);
	}
	ON(touchers)
		CHECK(can(core, A, true) && can(core, B, true));
}

/* ecoTLB */

SCENARIO(ecotlb_4)
{
	map_both(core, ECOTLB_EMU_FILE, ALL);
	ON(CORE(0))
		ecotlb_emu_unmap(core, A);
	ON(CORE(1)) { /* phase 1, and then 2 */
		CHECK(can(core, A, false) && COUNT(1, STALE_HITS) == 1);
		ecotlb_emu_switch(core, 0);
		CHECK(!can(core, A, false) && HELD == 1);
	}
	ON(CORE(2)) { /* still in phase 1; the disk gets its write */
		ecotlb_emu_store(core, &A, 0, 2, 42);
		CHECK(!COUNT(0, WRITTEN_BACK) && !core->machine->disk[3]);
		ecotlb_emu_switch(core, 0);
		CHECK(!HELD && core->machine->disk[3] == 42);
	}
	ON(ALL)
		CHECK(!can(core, A, true) && !COUNT(0, INTERRUPTS));
}

/* Cores 0, 1 and 2 are the figure's 2, 1 and 5. */
SCENARIO(ecotlb_5)
{
	map_both(core, 0, ALL);
	ON(CORE(0)) {
		/* A change that only core 2 has yet to hear of. */
		struct ecotlb_state state = { .start = 1 << 20, .end = 1 << 20 };
		uint32_t targets[3];

		ecotlb_ring_announce(core->machine->ring, 0, &state, &(struct ecotlb_core_ops){ 0 },
				     targets);
		ecotlb_ring_apply(core->machine->ring, 1, &state, &(struct ecotlb_core_ops){ 0 });
		ecotlb_emu_unmap(core, A);
		CHECK(!caches(core, 0, A) && caches(core, 0, B) && caches(core, 1, A));
	}
	ON(ALL) /* a tick is no epoch for a free */
		tick(core);
	ON(CORE(1)) {
		CHECK(caches(core, 1, A));
		ecotlb_emu_switch(core, 0);
		CHECK(!caches(core, 1, A) && caches(core, 1, B) && !COUNT(1, FULL_FLUSHES) && HELD);
	}
	ON(CORE(2)) {
		ecotlb_emu_switch(core, 0);
		CHECK(!caches(core, 2, B) && COUNT(2, FULL_FLUSHES) == 1 && !HELD);
	}
}

SCENARIO(ecotlb_6)
{
	bool lazy = hooks_of(core)->free_lazily;

	map_both(core, 0, ALL);
	ON(CORE(0))
		ecotlb_emu_unmap(core, A);
	ON(ALL) {
		ecotlb_emu_switch(core, 0);
		CHECK(!caches(core, core->id, A) && caches(core, core->id, B) == lazy);
		CHECK(COUNT(core->id, FULL_FLUSHES) == !lazy);
	}
}

static void begin_epoch(struct ecotlb_emu_core *core)
{
	ON(CORE(0)) {
		A = ecotlb_emu_map(core, 2, 0, 0);
		B = ecotlb_emu_part(A, 1, 1);
	}
	ON(ALL) {
		ecotlb_emu_store(core, &A, 0, core->id, 5);
		ecotlb_emu_store(core, &A, 1, core->id, 6);
	}
	ON(CORE(0)) /* the first pass leaves both inactive, yet in every TLB */
		CHECK(ecotlb_emu_swap(core, A) && ecotlb_emu_swap(core, A) &&
		      !ecotlb_emu_swap(core, A));
}

SCENARIO(ecotlb_7)
{
	begin_epoch(core);
	ON(CORE(1)) {
		tick(core);
		CHECK(COUNT(1, FULL_FLUSHES) == 1 && ecotlb_emu_load(core, &A, 1, 1) == 6);
	}
	ON(CORE(0)) {
		ecotlb_emu_pause(core, 0);
		CHECK(!COUNT(0, SWAPPED_OUT));
	}
	ON(CORE(2))
		tick(core);
	ON(CORE(0)) {
		ecotlb_emu_pause(core, 0);
		CHECK(pte_of(core, A) & PTE_SWAPPED && pte_of(core, B) & PTE_PRESENT);
		CHECK(COUNT(0, RESCUED) == 1 && COUNT(0, SWAPPED_OUT) == 1 &&
		      !COUNT(0, INTERRUPTS));
	}
	ON(ALL)
		CHECK(ecotlb_emu_load(core, &A, 0, core->id) == 5);
}

/* LATR */

/* Core 2 is on the other node. */
SCENARIO(latr_3)
{
	map_both(core, 0, CORE(0));
	ON(CORE(1) | CORE(2))
		CHECK(can(core, A, false));
	ON(CORE(0)) {
		page_at(core, page_of(core, A))->hinted_by = 2; /* it has faulted there before */
		ecotlb_emu_scan(core, A);
		CHECK(pte_of(core, A) & PTE_PRESENT && caches(core, 0, A) && can(core, A, true));
	}
	ON(CORE(2)) { /* the first sweeper */
		tick(core);
		CHECK(pte_of(core, A) & PTE_HINTED && !caches(core, 2, A) && caches(core, 1, A));
	}
	ON(CORE(0))
		tick(core);
	ON(CORE(1) | CORE(2)) {
		if (core->id ==
		    2) { /* its fault waits for the last, whose write moves with the page */
			CHECK(ecotlb_emu_load(core, &A, 0, 1) == 9 && GO &&
			      COUNT(2, MIGRATIONS) == 1);
		} else {
			ecotlb_emu_pause(core, 50 * NS_PER_US);
			ecotlb_emu_store(core, &A, 0, 1, 9);
			GO = true;
			tick(core);
		}
	}
	/* The scan interrupts nobody. The migration is Linux's own (section 3), which does. */
	CHECK(!COUNT(0, INTERRUPTS) && COUNT(2, SHOOTDOWNS) == 1 && COUNT(2, INTERRUPTS) == 2);
}

SCENARIO(latr_5)
{
	map_both(core, 0, ALL);
	ON(CORE(3)) /* it is in no mask */
		ecotlb_emu_switch(core, 1);
	ON(CORE(0))
		ecotlb_emu_unmap(core, A);
	ON(CORE(1)) {
		CHECK(caches(core, 1, A));
		tick(core);
		CHECK(!caches(core, 1, A) && caches(core, 1, B) && HELD);
	}
	ON(CORE(2)) {
		tick(core);
		CHECK(!caches(core, 2, A) && !HELD && !COUNT(0, INTERRUPTS));
	}
}

SCENARIO(no_versions)
{
	map_both(core, 0, ALL);
	ON(CORE(0))
		ecotlb_emu_unmap(core, A);
	ON(CORE(1))
		ecotlb_emu_unmap(core, B);
	ON(ALL) {
		tick(core);
		CHECK(!COUNT(core->id, FULL_FLUSHES) && !can(core, A, false) &&
		      !can(core, B, false));
	}
}

SCENARIO(protect_after_discard)
{
	map_both(core, 0, ALL);
	ON(CORE(0)) {
		ecotlb_emu_discard(core, A);
		ecotlb_emu_protect(core, A, false);
	}
	CHECK(!can(core, A, true));
}

/* Linux */

SCENARIO(idle_core)
{
	bool pcids = has_pcids(core);

	map_both(core, 0, ALL);
	ON(ALL) {
		if (core->id == 1) {
			ecotlb_emu_idle(core, 100 * NS_PER_US);
		} else {
			ecotlb_emu_pause(core, 10 * NS_PER_US);
			ecotlb_emu_unmap(core, A);
			ecotlb_emu_unmap(core, B);
		}
	}
	CHECK(COUNT(0, INTERRUPTS) == !pcids && COUNT(1, FULL_FLUSHES) == 1 &&
	      !can(core, B, false));
}

SCENARIO(six_pcids)
{
	map_both(core, 0, ALL);
	for (uint32_t others = 5; others <= 6; others++) {
		for (uint32_t space = 1; space <= others; space++)
			ecotlb_emu_switch(core, space);
		ecotlb_emu_switch(core, 0);
		CHECK(caches(core, core->id, A) == (others == 5 && has_pcids(core)));
	}
}

/* ABIS */

static enum abis_state state_of_page(struct ecotlb_emu_core *core, struct ecotlb_emu_region region)
{
	return abis_state_of(core, page_of(core, region), pte_of(core, region));
}

SCENARIO(abis_states)
{
	map_both(core, ECOTLB_EMU_FILE, CORE(1));
	ON(ALL)
		CHECK(state_of_page(core, A) == ABIS_PRIVATE && caches(core, 1, A) &&
		      !(pte_of(core, A) & PTE_ACCESSED));
	ON(CORE(0)) { /* only its one holder is interrupted, and nobody the second time */
		ecotlb_emu_sync(core, A);
		CHECK(COUNT(0, INTERRUPTS) == 1 && state_of_page(core, A) == ABIS_UNCACHED);
		ecotlb_emu_unmap(core, A);
		CHECK(COUNT(0, INTERRUPTS) == 1);
	}
	ON(CORE(2))
		CHECK(can(core, B, false) && state_of_page(core, B) == ABIS_SHARED);
	ON(CORE(0)) {
		ecotlb_emu_unmap(core, B);
		CHECK(COUNT(0, INTERRUPTS) == 3);
	}
}

SCENARIO(abis_versions)
{
	map_both(core, 0, CORE(0));
	ON(CORE(0)) { /* the software bit gives a page that no walk has seen its second chance */
		ecotlb_emu_swap(core, B);
		CHECK(pte_of(core, B) & PTE_PRESENT);
	}
	ON(ALL)
		CHECK(can(core, A, false));
	ON(CORE(0))
		ecotlb_emu_swap(core, A);
	ON(ALL)
		CHECK(state_of_page(core, A) == ABIS_SHARED);
	for (int i = 0; i < 3; i++) {
		ON(ALL)
			ecotlb_emu_switch(core, 0);
	}
	ON(CORE(0)) {
		ecotlb_emu_swap(core, A);
		CHECK(pte_of(core, A) & PTE_SWAPPED && !COUNT(0, INTERRUPTS));
	}
}

/* ATTC. With 4 sets, the second VM's first page shares a set with the first's. */

SCENARIO(attc_6)
{
	ON(CORE(2)) {
		ecotlb_emu_switch(core, 1);
		B = ecotlb_emu_map(core, 1, 0, 0);
	}
	ON(CORE(0))
		A = ecotlb_emu_map(core, 1, 0, 0);
	ON(ALL)
		CHECK(can(core, core->id == 2 ? B : A, true));
	ON(CORE(0)) { /* the guest's side */
		ecotlb_emu_protect(core, A, false);
		CHECK(!caches(core, 1, A) && !caches(core, 2, B)); /* that one by its partial tag */
	}
	ON(CORE(2)) /* but the other VM keeps its place in the set */
		CHECK(can(core, B, false) && COUNT(2, ATLB_HITS) == 1);
	ON(CORE(1)) {
		uint64_t hits = COUNT(1, ATLB_HITS);

		CHECK(!can(core, A, true) && can(core, A, false) && COUNT(1, ATLB_HITS) == hits);
	}
	ON(CORE(0)) { /* the host's side */
		ecotlb_emu_migrate(core, A, 1, true);
		CHECK(!caches(core, 1, A) && COUNT(0, HOST_MIGRATIONS) == 1);
	}
	ON(CORE(1))
		CHECK(ecotlb_emu_load(core, &A, 0, 0) == 7);
	CHECK(!COUNT(0, INTERRUPTS) && !COUNT(core->id, FULL_FLUSHES));
}

SCENARIO(host_remap)
{
	bool by_hardware = policy_of(core)->host_shoot;

	ON(CORE(0))
		A = ecotlb_emu_map(core, 16, 0, 0);
	ON(ALL) {
		for (uint32_t page = 0; page < A.pages; page++)
			ecotlb_emu_load(core, &A, page, 0);
	}
	ON(CORE(0))
		ecotlb_emu_migrate(core, ecotlb_emu_part(A, 0, 1), 1, true);
	CHECK(!caches(core, core->id, A) &&
	      caches(core, core->id, ecotlb_emu_part(A, 15, 1)) == by_hardware);
	CHECK(COUNT(0, INTERRUPTS) == (by_hardware ? 0 : 2));
}

/* Cases that catch the planted mistakes */

SCENARIO(last_sweep)
{
	map_both(core, 0, ALL);
	ON(CORE(0))
		ecotlb_emu_unmap(core, A);
	ON(CORE(1))
		ecotlb_emu_switch(core, 0);
	ON(CORE(0)) {
		B = ecotlb_emu_map(core, 1, 0, 0);
		can(core, B, true);
	}
	ON(CORE(2))
		can(core, A, false);
}

SCENARIO(version_gap)
{
	map_both(core, 0, ALL);
	ON(CORE(0)) {
		ecotlb_emu_unmap(core, A);
		ecotlb_emu_protect(core, B, false);
	}
	ON(ALL)
		ecotlb_emu_switch(core, 0);
}

/* Each page is first touched just as the swapper has looked at its access bit. */
SCENARIO(recheck)
{
	begin_epoch(core);
	ON(ALL)
		tick(core);
	ON(ALL) {
		if (core->id == 0) {
			GO = true;
			ecotlb_emu_pause(core, 0);
		}
		while (core->id == 1 && !GO)
			ecotlb_emu_pause(core, 0);
		if (core->id == 1)
			ecotlb_emu_store(core, &A, 0, 1, 8);
	}
	CHECK(COUNT(0, RESCUED) || pte_of(core, A) & PTE_SWAPPED);
}

/* Core 1 flushes for a version, and only then caches the page. */
SCENARIO(gap_of_one)
{
	ON(CORE(0)) {
		A = ecotlb_emu_map(core, 1, 0, 0);
		can(core, A, true);
	}
	ON(CORE(2))
		ecotlb_emu_switch(core, 0);
	ON(CORE(1)) {
		ecotlb_emu_switch(core, 0);
		can(core, A, false);
	}
	ON(CORE(0)) {
		ecotlb_emu_swap(core, A);
		ecotlb_emu_switch(core, 0);
		ecotlb_emu_swap(core, A);
	}
}

/* Eight frames share the inverse table's one set. */
SCENARIO(inverse_eviction)
{
	ON(CORE(0))
		A = ecotlb_emu_map(core, 8, 0, 0);
	ON(CORE(1)) {
		for (uint32_t page = 0; page < A.pages; page++)
			ecotlb_emu_load(core, &A, page, 0);
	}
	ON(CORE(0))
		ecotlb_emu_migrate(core, A, 1, true);
}

/* Today's kernels */

SCENARIO(batched_migration)
{
	ON(CORE(0))
		A = ecotlb_emu_map(core, 8, 0, 0);
	ON(CORE(0)) {
		for (uint32_t page = 0; page < A.pages; page++)
			ecotlb_emu_store(core, &A, page, 0, 1);
		ecotlb_emu_migrate(core, A, 1, false);
	}
	CHECK(COUNT(0, MIGRATIONS) == 8);
	CHECK(COUNT(0, SHOOTDOWNS) == (hooks_of(core)->flags & ECOTLB_EMU_BATCHED ? 1 : 8));
}

SCENARIO(global_asid)
{
	map_both(core, 0, ALL);
	ON(CORE(0))
		ecotlb_emu_unmap(core, A);
	CHECK(!caches(core, core->id, A) && caches(core, core->id, B));
	CHECK(COUNT(0, INTERRUPTS) == (ecotlb_emu_cores(core) < 4 ? 2 : 0));
}

/* The old frame can be read until the program changes the page. */
SCENARIO(lazy_move)
{
	map_both(core, 0, CORE(0));
	ON(CORE(0))
		ecotlb_emu_protect(core, A, false);
	ON(CORE(1))
		can(core, A, false);
	ON(CORE(0)) {
		ecotlb_emu_migrate(core, A, 1, false);
		CHECK(COUNT(0, MIGRATIONS) == 1 && COUNT(0, SHOOTDOWNS) == 1);
		CHECK(caches(core, 1, A) && HELD);
		ecotlb_emu_sync(core, A);
	}
	ON(CORE(1))
		ecotlb_emu_switch(core, 0);
	CHECK(COUNT(1, VIOLATIONS) || (!caches(core, 1, A) && !HELD));
}

SCENARIO(reused_range)
{
	map_both(core, 0, ALL);
	ON(CORE(0)) {
		ecotlb_emu_unmap(core, A);
		CHECK(ecotlb_emu_map(core, 2, 0, 0).first != A.first);
		CHECK(ecotlb_emu_map(core, 1, 0, 0).first == A.first);
	}
	CHECK(caches(core, core->id, A) && ecotlb_emu_load(core, &A, 0, 0) == 0);
	CHECK(!COUNT(0, SHOOTDOWNS));
}

/* The oldest page goes first, and an inactive one that is used again is spared. */
SCENARIO(two_lists)
{
	ON(CORE(0))
		A = ecotlb_emu_map(core, 4, 0, 0);
	ON(CORE(0)) {
		for (uint32_t page = 0; page < A.pages; page++)
			ecotlb_emu_store(core, &A, page, 0, 1);
		swap_reclaim(core, 1, true);
		CHECK(pte_of(core, A) & PTE_SWAPPED);
		ecotlb_emu_switch(core, 0);
		can(core, ecotlb_emu_part(A, 1, 1), false);
		swap_reclaim(core, 1, true);
		CHECK(pte_of(core, ecotlb_emu_part(A, 1, 1)) & PTE_PRESENT);
		CHECK(pte_of(core, ecotlb_emu_part(A, 2, 1)) & PTE_SWAPPED);
	}
}

static const struct scenario {
	const char *name;
	void (*run)(struct ecotlb_emu_core *core);
	const char *policies[3];
	struct emu_config config;
} scenarios[] = {
	{ "ecotlb-figure-4", ecotlb_4, { "ecotlb" }, { .cores = 3 } },
	{ "ecotlb-figure-5", ecotlb_5, { "ecotlb" }, { .cores = 3 } },
	{ "ecotlb-figure-6",
	  ecotlb_6,
	  { "ecotlb", "pcid" },
	  { .cores = 2, .kpti = true, .no_invpcid = true } },
	{ "ecotlb-figure-7", ecotlb_7, { "ecotlb" }, { .cores = 3 } },
	{ "latr-figure-3", latr_3, { "latr", "ecotlb" }, { .cores = 3 } },
	{ "latr-figure-5", latr_5, { "latr" }, { .cores = 4 } },
	{ "no-versions", no_versions, { "latr" }, { .cores = 2 } },
	{ "protect-after-discard", protect_after_discard, { "latr", "ecotlb" }, { .cores = 2 } },
	{ "idle-core", idle_core, { "ipi", "pcid" }, { .cores = 2 } },
	{ "six-pcids", six_pcids, { "ipi", "pcid" }, { .cores = 2 } },
	{ "abis-states", abis_states, { "abis" }, { .cores = 3 } },
	{ "abis-versions", abis_versions, { "abis" }, { .cores = 3 } },
	{ "attc-figure-6", attc_6, { "attc" }, { .cores = 3, .atlb_sets = 4 } },
	{ "host-remap", host_remap, { "pcid", "hatric" }, { .cores = 3 } },
	{ "batched-migration", batched_migration, { "linux", "pcid" }, { .cores = 2 } },
	{ "local-asid", global_asid, { "invlpgb" }, { .cores = 3 } },
	{ "global-asid", global_asid, { "invlpgb" }, { .cores = 4 } },
	{ "lazy-move", lazy_move, { "luf" }, { .cores = 2 } },
	{ "reused-range", reused_range, { "reuse" }, { .cores = 2 } },
	{ "two-lists", two_lists, { "ipi" }, { .cores = 2 } },
	{ "last-sweep", last_sweep, { "ecotlb" }, { .cores = 3 } },
	{ "version-gap", version_gap, { "ecotlb" }, { .cores = 2 } },
	{ "recheck", recheck, { "ecotlb" }, { .cores = 2 } },
	{ "gap-of-one", gap_of_one, { "abis" }, { .cores = 3 } },
	{ "inverse-eviction", inverse_eviction, { "attc" }, { .cores = 3, .invtbl_sets = 1 } },
};

static uint64_t run_scenario(const struct scenario *scenario, const char *policy,
			     const struct emu_engine *engine)
{
	const struct emu_workload workload = { { scenario->name, "" },
					       .body = { .run = scenario->run,
							 .shared_size = sizeof(struct fixture),
							 .spaces = 8,
							 .guest = true } };
	struct emu_config config = scenario->config;
	struct emu_result result;

	config.engine = engine;
	config.policy = emu_find(emu_policies, policy);
	config.workload = &workload;
	config.nodes = 2;
	config.lock_step = true;
	config.tick_ns = EMU_MAX_TICK_NS;
	config.slice_ns = 1024 * EMU_MAX_TICK_NS;
	config.slots = 64;
	emu_fill_defaults(&config);
	printf("%s under %s: ", scenario->name, policy);
	CHECK(!emu_execute(&config, &result));
	printf("%lu violations\n", result.count[EMU_VIOLATIONS]);
	return result.count[EMU_VIOLATIONS];
}

int main(int argc, char **argv)
{
	const struct emu_engine *engine = argc == 3 ? emu_find(emu_engines, argv[2]) : NULL;
	uint64_t violations = 0, runs = 0;

	CHECK(engine);
	skip_unless(!engine->why_unavailable || !engine->why_unavailable(), argv[2]);
	for (const struct scenario *scenario = scenarios;
	     scenario < scenarios + ARRAY_SIZE(scenarios); scenario++) {
		for (int i = 0; scenario->policies[i] &&
				(!strcmp(argv[1], "all") || !strcmp(argv[1], scenario->name));
		     i++, runs++)
			violations += run_scenario(scenario, scenario->policies[i], engine);
	}
	return violations || !runs;
}
