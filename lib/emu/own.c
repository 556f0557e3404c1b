/* SPDX-License-Identifier: MIT */
/* The caller's sized structs: its scheme, its workload and its result. */
#include "emu/own.h"

#include <math.h>

#define KNOWN_FLAGS \
	(ECOTLB_EMU_PCIDS | ECOTLB_EMU_BATCHED | ECOTLB_EMU_CONCURRENT | ECOTLB_EMU_HARDWARE | \
	 ECOTLB_EMU_LINUX6_FAULTS | ECOTLB_EMU_BATCHED_RECLAIM | ECOTLB_EMU_ACCESS_BITS)

const char *own_policy_init(struct own_policy *own, const struct ecotlb_emu_scheme *theirs)
{
	struct ecotlb_emu_scheme *hooks = &own->hooks;

	if (api_copy_opts(hooks, sizeof(*hooks), theirs) || !hooks->shoot)
		return "a scheme needs its `size` and `shoot`, and no field of a later release";
	if (hooks->flags & ~(uint64_t)KNOWN_FLAGS)
		return "the scheme has a flag that this release does not know";
	if (hooks->move_lazily && (!hooks->flush_moved || !(hooks->flags & ECOTLB_EMU_BATCHED)))
		return "`move_lazily` needs `flush_moved` and ECOTLB_EMU_BATCHED";
	if (hooks->flags & ECOTLB_EMU_ACCESS_BITS &&
	    hooks->flags & (ECOTLB_EMU_BATCHED | ECOTLB_EMU_BATCHED_RECLAIM))
		return "ECOTLB_EMU_ACCESS_BITS cannot be combined with batches, which name no "
		       "pages";
	if (hooks->page_state_size > EMU_MAX_PAGE_STATE)
		return "`page_state_size` is over the limit of 128 bytes";
	if (hooks->state_size > GIB)
		return "`state_size` is over the limit of 1 GiB";
	own->policy =
		(struct emu_policy){ .label.name = hooks->name ?: "the scheme", .hooks = hooks };
	return NULL;
}

const char *own_workload_init(struct emu_workload *own, const struct ecotlb_emu_workload *theirs)
{
	*own = (struct emu_workload){ 0 };
	if (api_copy_opts(&own->body, sizeof(own->body), theirs) || !own->body.run)
		return "a workload needs its `size` and `run`, and no field of a later release";
	if (own->body.shared_size > GIB)
		return "`shared_size` is over the limit of 1 GiB";
	own->label.name = own->body.name ?: "the workload";
	return NULL;
}

void own_copy_result(const struct emu_result *all, struct ecotlb_emu_result *theirs)
{
	const struct ecotlb_emu_result ours = {
		.ops = all->ops,
		.op_ns = all->untimed ? NAN : all->op_ns.mean,
		.op_p50_ns = all->untimed ? NAN : all->op_ns.p50,
		.op_p99_ns = all->untimed ? NAN : all->op_ns.p99,
		.interrupts = all->count[EMU_INTERRUPTS],
		.sweeps = all->count[EMU_SWEEPS],
		.range_flushes = all->count[EMU_RANGE_FLUSHES],
		.full_flushes = all->count[EMU_FULL_FLUSHES],
		.tlb_misses = all->count[EMU_MISSES],
		.fallbacks = all->count[EMU_FALLBACKS],
		.stale_hits = all->count[EMU_STALE_HITS],
		.peak_held_bytes = all->peak_held_bytes,
		.rescued = all->count[EMU_RESCUED],
		.frames_reused = all->count[EMU_FRAMES_REUSED],
		.violations = all->count[EMU_VIOLATIONS],
	};

	api_copy_out(theirs, &ours, sizeof(ours));
}
