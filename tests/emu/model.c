/* SPDX-License-Identifier: MIT */
/* Each mechanism of the simulated kernel, in a workload that has nothing else. */
#include "../check.h"
#include "emu/config.h"
#include "emu/machine.h"
#include "emu/registry.h"

#define WAKE_NS (100 * NS_PER_US)

static struct emu_result simulate(const char *policy, void (*run)(struct ecotlb_emu_core *core))
{
	const struct emu_workload workload = { .label.name = "test", .body.run = run, .nodes = 2 };
	struct emu_costs costs;
	struct emu_config config = { emu_find(emu_engines, "sim"), emu_find(emu_policies, policy),
				     &workload, 2, .costs = &costs };
	struct emu_result result;

	emu_costs_init(&costs, "assumed");
	costs.value[COST_WAKE] = WAKE_NS;
	emu_fill_defaults(&config);
	CHECK(!emu_execute(&config, &result) && !result.count[EMU_VIOLATIONS]);
	return result;
}

/* Core 0 is in a munmap of 50 us when core 1 wants the lock. */
static void meet_munmap(struct ecotlb_emu_core *core, bool by_fault)
{
	struct ecotlb_emu_region region = ecotlb_emu_map(core, 512, 0, 0);

	ecotlb_emu_barrier(core);
	if (ecotlb_emu_id(core) == 0) {
		ecotlb_emu_unmap(core, region);
		return;
	}
	ecotlb_emu_pause(core, 5 * NS_PER_US);
	if (by_fault)
		ecotlb_emu_store(core, &region, 0, 0, 1);
	else
		ecotlb_emu_map(core, 1, 0, 0);
}

static void fault_meets_munmap(struct ecotlb_emu_core *core)
{
	meet_munmap(core, true);
}

static void mmap_meets_munmap(struct ecotlb_emu_core *core)
{
	meet_munmap(core, false);
}

static void read_file(struct ecotlb_emu_core *core)
{
	struct ecotlb_emu_region file;

	if (ecotlb_emu_id(core))
		return;
	file = ecotlb_emu_map(core, 64, ECOTLB_EMU_FILE, 0);
	for (uint32_t page = 0; page < file.pages; page++)
		ecotlb_emu_load(core, &file, page, 0);
	ecotlb_emu_unmap(core, file);
}

static unsigned scans;

/* The cores are on different nodes. */
static void scan_remote_page(struct ecotlb_emu_core *core)
{
	static struct ecotlb_emu_region page;

	if (ecotlb_emu_id(core) == 0) {
		page = ecotlb_emu_map(core, 1, 0, 0);
		ecotlb_emu_store(core, &page, 0, 0, 1);
	}
	ecotlb_emu_barrier(core);
	for (unsigned i = 0; ecotlb_emu_id(core) == 1 && i < scans; i++) {
		ecotlb_emu_scan(core, page);
		ecotlb_emu_load(core, &page, 0, 0);
	}
}

static void swap_dirty_pages(struct ecotlb_emu_core *core)
{
	struct ecotlb_emu_region region = ecotlb_emu_map(core, 4, 0, 0);

	for (uint32_t page = 0; ecotlb_emu_id(core) == 0 && page < region.pages; page++)
		ecotlb_emu_store(core, &region, page, 0, 1);
	for (int pass = 0; ecotlb_emu_id(core) == 0 && pass < 2; pass++)
		ecotlb_emu_swap(core, region);
	ecotlb_emu_barrier(core);
}

int main(void)
{
	/* A reader sleeps. A writer spins on a writer, and so sleeps only once munmap downgrades.
	 */
	CHECK(simulate("pcid", fault_meets_munmap).count[EMU_ASLEEP_NS] > WAKE_NS);
	CHECK(simulate("pcid", mmap_meets_munmap).count[EMU_ASLEEP_NS] == 0);
	CHECK(simulate("linux", fault_meets_munmap).count[EMU_ASLEEP_NS] == 0);
	CHECK(simulate("linux", mmap_meets_munmap).count[EMU_ASLEEP_NS] > WAKE_NS);

	CHECK(simulate("linux", read_file).count[EMU_PAGE_FAULTS] == 4);
	CHECK(simulate("abis", read_file).count[EMU_INTERRUPTS] == 0);

	for (scans = 1; scans <= 3; scans++)
		CHECK(simulate("pcid", scan_remote_page).count[EMU_MIGRATIONS] == (scans > 1));

	CHECK(simulate("ipi", swap_dirty_pages).count[EMU_INTERRUPTS] == 4);
	CHECK(simulate("ipi", swap_dirty_pages).count[EMU_RANGE_FLUSHES] == 0);
	return 0;
}
