/* SPDX-License-Identifier: MIT */
/*
 * The oracle, and the accessors through which workloads meet it. It knows nothing of the schemes.
 * The first word of a frame is a stamp of the page and mapping that own it, and an access reads the
 * stamp through the same translation as its data. It also counts the TLB entries of each frame, so
 * that a frame freed too early is caught even if no access falls into the gap.
 */
#ifndef ECOTLB_EMU_ORACLE_H
#define ECOTLB_EMU_ORACLE_H

#include "emu/machine.h"

#define STAMP_PAGE_BITS 24
#define STAMP_FREE UINT64_MAX

struct frame {
	_Atomic uint64_t stamp;
	_Atomic uint64_t words[EMU_MAX_CORES];
};

/* For memory.c. `index` counts pages within the region. */
void oracle_mapped(struct emu_core *core, const struct emu_region *region, uint32_t index,
		   uint32_t frame);
void oracle_unmap_returned(struct emu_core *core, const struct emu_region *region);
void oracle_frame_freed(struct emu_core *core, uint32_t frame);

/* For the engine: a TLB entry was added (1) or dropped (-1). */
void oracle_count_entry(struct emu_core *core, uint32_t frame, int change);

void oracle_judge(struct emu_core *core, uint64_t wanted, uint64_t found);

static inline uint64_t stamp_of(const struct emu_region *region, uint32_t index)
{
	return region->generation << STAMP_PAGE_BITS | (region->first_page + index);
}

static inline struct frame *emu_touch(struct emu_core *core, const struct emu_region *region,
				      uint32_t index)
{
	struct emu_machine *machine = core->machine;
	uint32_t page = region->first_page + index;
	struct frame *frame = (void *)(machine->window + page * machine->page_size);
	/* The owner first: a hit is stale only if munmap had returned before it. */
	uint64_t owner = machine->owners[page];
	uint64_t found = frame->stamp;

	if (unlikely(found != stamp_of(region, index) || found != owner))
		oracle_judge(core, stamp_of(region, index), found);
	return frame;
}

static inline uint64_t emu_load(struct emu_core *core, const struct emu_region *region,
				uint32_t index, uint32_t word)
{
	/* Relaxed here and below: workloads order their accesses with emu_barrier(). */
	return atomic_load_explicit(&emu_touch(core, region, index)->words[word],
				    memory_order_relaxed);
}

static inline void emu_store(struct emu_core *core, const struct emu_region *region, uint32_t index,
			     uint32_t word, uint64_t value)
{
	atomic_store_explicit(&emu_touch(core, region, index)->words[word], value,
			      memory_order_relaxed);
}

/* A load that may fault, as after a free. Returns false if it did. */
bool emu_try_load(struct emu_core *core, const struct emu_region *region, uint32_t index,
		  uint32_t word);

/* Counts a lost write unless the frame that the page table names holds `value`. */
void emu_expect(struct emu_core *core, const struct emu_region *region, uint32_t index,
		uint32_t word, uint64_t value);

#endif
