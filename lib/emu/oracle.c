/* SPDX-License-Identifier: MIT */
#include "emu/oracle.h"

static struct frame *frame_at(struct emu_machine *machine, uint32_t frame)
{
	return (void *)(machine->frames + frame * machine->page_size);
}

void oracle_mapped(struct emu_core *core, const struct emu_region *region, uint32_t index,
		   uint32_t frame)
{
	struct emu_machine *machine = core->machine;
	uint64_t before =
		atomic_exchange(&frame_at(machine, frame)->stamp, stamp_of(region, index));

	if (before == STAMP_FREE)
		core->count[EMU_FRAMES_REUSED]++;
	else if (before) /* it still had an owner */
		core->count[EMU_VIOLATIONS]++;
	machine->owners[region->first_page + index] = stamp_of(region, index);
}

void oracle_unmap_returned(struct emu_core *core, const struct emu_region *region)
{
	for (uint32_t i = 0; i < region->pages; i++) {
		uint64_t stamp = stamp_of(region, i);

		/* Another core may have mapped the address already. */
		atomic_compare_exchange_strong(&core->machine->owners[region->first_page + i],
					       &stamp, 0);
	}
}

void oracle_frame_freed(struct emu_core *core, uint32_t frame)
{
	frame_at(core->machine, frame)->stamp = STAMP_FREE;
	if (core->machine->entries[frame])
		core->count[EMU_VIOLATIONS]++;
}

void oracle_count_entry(struct emu_core *core, uint32_t frame, int change)
{
	core->machine->entries[frame] += (uint32_t)change;
}

void oracle_judge(struct emu_core *core, uint64_t wanted, uint64_t found)
{
	bool same_page = !((wanted ^ found) & ((1U << STAMP_PAGE_BITS) - 1));

	/* A later mapping of the same page is what a use after free meets on any kernel. */
	if (found == wanted)
		core->count[EMU_STALE_HITS]++;
	else if (!same_page || found < wanted)
		core->count[EMU_VIOLATIONS]++;
}

bool emu_try_load(struct emu_core *core, const struct emu_region *region, uint32_t index,
		  uint32_t word)
{
	sigjmp_buf on_fault;

	if (sigsetjmp(on_fault, 0)) {
		core->on_fault = NULL;
		return false;
	}
	core->on_fault = &on_fault;
	emu_load(core, region, index, word);
	atomic_signal_fence(memory_order_seq_cst); /* for the engine's fault handler */
	core->on_fault = NULL;
	return true;
}

void emu_expect(struct emu_core *core, const struct emu_region *region, uint32_t index,
		uint32_t word, uint64_t value)
{
	uint32_t frame;

	if (!emu_walk(core->machine, region->first_page + index, &frame) ||
	    frame_at(core->machine, frame)->words[word] != value)
		core->count[EMU_VIOLATIONS]++;
}
