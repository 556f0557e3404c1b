/* SPDX-License-Identifier: MIT */
/*
 * A scheme of one's own, checked by the oracle: each core keeps its frees, and one shootdown of the
 * whole TLB pays for them all.
 *
 *   cc emu_scheme.c -lecotlb
 */
#include <ecotlb/emu.h>
#include <inttypes.h>
#include <stdio.h>

#define CORES 4
#define BATCH 16

struct batch {
	unsigned count;
	struct ecotlb_emu_change frees[BATCH];
};

static void shoot(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	uint32_t targets[ECOTLB_EMU_MAX_CORES];

	ecotlb_emu_invalidate(core, change);
	ecotlb_emu_interrupt(core, change, targets, ecotlb_emu_loaded(core, change->space, targets),
			     ecotlb_emu_invalidate);
}

static void flush(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	ecotlb_emu_flush(core, change->space);
}

/* All of a batch is of one space, since a switch empties it. */
static void empty_batch(struct ecotlb_emu_core *core)
{
	struct batch *mine = (struct batch *)ecotlb_emu_state(core) + ecotlb_emu_id(core),
		     taken = *mine;
	uint32_t targets[ECOTLB_EMU_MAX_CORES];

	if (!taken.count)
		return;
	mine->count = 0;
	flush(core, taken.frees);
	ecotlb_emu_interrupt(core, taken.frees, targets,
			     ecotlb_emu_loaded(core, taken.frees->space, targets), flush);
	for (unsigned i = 0; i < taken.count; i++)
		ecotlb_emu_release(core, &taken.frees[i]);
}

static bool free_lazily(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	struct batch *mine = (struct batch *)ecotlb_emu_state(core) + ecotlb_emu_id(core);

	ecotlb_emu_invalidate(core, change);
	mine->frees[mine->count++] = *change;
	if (mine->count == BATCH)
		empty_batch(core);
	return true;
}

int main(void)
{
	const struct ecotlb_emu_scheme scheme = { .size = sizeof(scheme),
						  .name = "batched",
						  .shoot = shoot,
						  .free_lazily = free_lazily,
						  .context_switch = empty_batch,
						  .state_size = CORES * sizeof(struct batch) };
	struct ecotlb_emu_opts opts = {
		.size = sizeof(opts), .own_scheme = &scheme, .workload = "random", .cores = CORES
	};
	struct ecotlb_emu_result result = { .size = sizeof(result) };

	if (ecotlb_emu_run(&opts, &result))
		return 1;
	printf("%" PRIu64 " interrupts, %" PRIu64 " frames reused and %" PRIu64
	       " violations, emulated\n",
	       result.interrupts, result.frames_reused, result.violations);
	return result.violations || !result.frames_reused;
}
