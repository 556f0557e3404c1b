/* SPDX-License-Identifier: MIT */
/* A workload's accesses, where the inline load and store are not enough. */
#include "emu/access.h"
#include "emu/core.h"
#include "emu/fault.h"
#include "emu/oracle.h"
#include "emu/tlb.h"

volatile uint64_t *ecotlb_emu_reach(struct ecotlb_emu_core *core,
				    const struct ecotlb_emu_region *region, uint32_t index,
				    bool store)
{
	uint32_t page = page_in(core, region->space, region->first + index);
	const struct tlb_entry *entry;

	while (!(entry = tlb_find(core, page)) || (store && !entry->writable))
		emu_take_miss(core, page, store);
	return host_frame(core->machine, entry->frame);
}

/* Returns false if the access may not be made. */
static bool take_fault(struct ecotlb_emu_core *core, uint32_t page, bool store)
{
	enum fault_result result;

	if (core->on_entry)
		core->on_entry(core);
	do {
		result = fault_handle(core, page, store);
	} while (result == FAULT_RETRY && !tlb_fill(core, page, store, true));
	if (core->on_return)
		core->on_return(core);
	return result != FAULT_REFUSED;
}

bool emu_try_miss(struct ecotlb_emu_core *core, uint32_t page, bool store)
{
	bool allowed;

	emu_disable_interrupts(core);
	if (page / core->machine->space_pages != core->space)
		emu_fail(core, "it touched a space that it is not running");
	allowed = tlb_fill(core, page, store, false) || take_fault(core, page, store);
	core->count[allowed ? EMU_MISSES : EMU_FAULTS]++;
	emu_enable_interrupts(core);
	return allowed;
}

void emu_take_miss(struct ecotlb_emu_core *core, uint32_t page, bool store)
{
	if (emu_try_miss(core, page, store))
		return;
	if (core->on_fault)
		siglongjmp(*core->on_fault, 1);
	emu_fail(core, "the workload touched a page that is %s",
		 store ? "not writable" : "not mapped");
}

void ecotlb_emu_judge(struct ecotlb_emu_core *core, const struct ecotlb_emu_region *region,
		      uint32_t index, uint64_t stamp)
{
	emu_disable_interrupts(core);
	oracle_check_access(core, region, index, stamp,
			    tlb_find(core, page_in(core, region->space, region->first + index)));
	emu_enable_interrupts(core);
}

/* On real cores, a hit is a plain access through the window. */
static volatile uint64_t *frame_of(struct ecotlb_emu_core *core,
				   const struct ecotlb_emu_region *region, uint32_t page,
				   bool store)
{
	return region->base ? (volatile uint64_t *)(region->base + (size_t)page * region->page_size)
			    : ecotlb_emu_reach(core, region, page, store);
}

static void check_stamp(struct ecotlb_emu_core *core, const struct ecotlb_emu_region *region,
			uint32_t page, uint64_t stamp)
{
	if (stamp != region->owners[page] || stamp >> 16 != region->identity + page)
		ecotlb_emu_judge(core, region, page, stamp);
}

uint64_t ecotlb_emu_load(struct ecotlb_emu_core *core, const struct ecotlb_emu_region *region,
			 uint32_t page, uint32_t word)
{
	volatile uint64_t *frame = frame_of(core, region, page, false);
	uint64_t value = frame[1 + word];

	check_stamp(core, region, page, frame[0]);
	return value;
}

void ecotlb_emu_store(struct ecotlb_emu_core *core, const struct ecotlb_emu_region *region,
		      uint32_t page, uint32_t word, uint64_t value)
{
	volatile uint64_t *frame = frame_of(core, region, page, true);

	frame[1 + word] = value;
	check_stamp(core, region, page, frame[0]);
}

bool ecotlb_emu_try(struct ecotlb_emu_core *core, const struct ecotlb_emu_region *region,
		    uint32_t page, uint32_t word, uint64_t *value, bool store)
{
	sigjmp_buf on_fault;

	if (region->space != core->space || page >= region->pages ||
	    word + 1 >= core->machine->words)
		emu_fail(core, "there is no such page or word in the space that it is running");
	if (sigsetjmp(on_fault, 0)) {
		core->on_fault = NULL;
		return false;
	}
	core->on_fault = &on_fault;
	if (store)
		ecotlb_emu_store(core, region, page, word, *value);
	else
		*value = ecotlb_emu_load(core, region, page, word);
	core->on_fault = NULL;
	return true;
}
