/* SPDX-License-Identifier: MIT */
/* Plants mistakes in the emulator's schemes. The oracle must catch each, and pass the right one. */
#include "check.h"
#include "emu/machine.h"

#define OPS 2000

static void free_at_once(struct emu_core *core, const struct emu_region *region)
{
	emu_engine(core)->invalidate(core, region->first_page, region->pages);
	emu_reclaim(core, region->first_page, region->pages);
}

static void never_free(struct emu_core *core, const struct emu_region *region)
{
	emu_engine(core)->invalidate(core, region->first_page, region->pages);
}

static void free_lazily(struct emu_core *core, const struct emu_region *region)
{
	if (!emu_free_lazily(core, region))
		emu_free_now(core, region);
}

static void sweep_without_invalidating(struct emu_core *core)
{
	struct ecotlb_core_ops ops = { .complete = core->ring_ops.complete, .ctx = core };

	ecotlb_ring_sweep(core->machine->ring, core->id, &ops);
}

/* Negative if the run fails. */
static int64_t violations(struct emu_policy policy, bool read_after_free)
{
	const struct emu_config config = {
		.engine = container_of(*emu_engines, const struct emu_engine, part),
		.policy = &policy,
		.workload = container_of(*emu_workloads, const struct emu_workload, part),
		.cores = 2,
		.pages = 1,
		.slots = 2048,
		.ops = OPS,
		.tick_ns = 200 * NS_PER_US,
		.slice_ns = 200 * NS_PER_US,
		.read_after_free = read_after_free,
	};
	struct emu_result result;

	policy.part.name = "the planted scheme";
	return emu_run(&config, &result) ? -1 : (int64_t)result.count[EMU_VIOLATIONS];
}

int main(void)
{
	CHECK(violations((struct emu_policy){ .unmap = free_lazily, .tick = emu_sweep }, true) ==
	      0);
	/* With no stale access, only the entry that is left shows it; each access then adds one. */
	CHECK(violations((struct emu_policy){ .unmap = free_at_once }, false) == OPS);
	CHECK(violations((struct emu_policy){ .unmap = free_at_once }, true) > OPS);
	CHECK(violations((struct emu_policy){ .unmap = free_lazily,
					      .tick = sweep_without_invalidating },
			 false) > 0);
	CHECK(violations((struct emu_policy){ .unmap = never_free }, false) < 0);
	return 0;
}
