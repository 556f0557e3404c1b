/* SPDX-License-Identifier: MIT */
/*
 * The oracle knows nothing of the schemes, and checks three things.
 *
 * Accesses. A frame's first word is a stamp: its mapping, its place there, and which fill of
 * that place it is. Each access reads the stamp, and so finds a frame that has been reused.
 *
 * Entries. Whenever one goes, or its core stops running its space, its frame must not have been
 * freed, nor a shootdown of its page have returned. That catches a mistake that no access met.
 *
 * Writes. Workloads read theirs back, and at the end the disk must have those to the file.
 *
 * A real program's bytes carry no stamps, so only its entries are checked.
 */
#include "emu/oracle.h"
#include "emu/core.h"

#define STAMP_FREE UINT64_MAX
#define FILL_COUNT_BITS 16

static void record(struct ecotlb_emu_core *core, enum emu_violation_kind kind, uint32_t page)
{
	struct emu_machine *machine = core->machine;
	uint64_t index = machine->violations->count++;
	bool in_space = page != NO_PAGE && kind != VIOLATION_UNWRITTEN;

	core->count[EMU_VIOLATIONS]++;
	if (index < EMU_KEPT_VIOLATIONS)
		machine->violations->first[index] = (struct emu_violation){
			kind, core->id, in_space ? page / machine->space_pages : core->space,
			in_space ? page % machine->space_pages : page,
			ecotlb_emu_now(core) - machine->began
		};
}

uint64_t oracle_new_stamp(struct ecotlb_emu_core *core, uint64_t identity)
{
	return identity << FILL_COUNT_BITS | core->machine->fill_count++ % (1U << FILL_COUNT_BITS);
}

void oracle_frame_taken(struct ecotlb_emu_core *core, uint32_t frame, uint64_t stamp)
{
	volatile uint64_t *place = host_frame(core->machine, frame);

	core->count[EMU_FRAMES_REUSED] += core->machine->generations[frame] != 0;
	if (program_of(core))
		return;
	if (*place && *place != STAMP_FREE)
		record(core, VIOLATION_BAD_FREE, NO_PAGE);
	*place = stamp;
}

void oracle_frame_freed(struct ecotlb_emu_core *core, uint32_t frame)
{
	volatile uint64_t *place = host_frame(core->machine, frame);

	if (!program_of(core)) {
		if (*place == STAMP_FREE)
			record(core, VIOLATION_BAD_FREE, NO_PAGE);
		*place = STAMP_FREE;
	}
	core->machine->generations[frame]++;
	core->machine->revocations++;
}

void oracle_shot_down(struct ecotlb_emu_core *core, uint32_t page)
{
	struct page *it = page_at(core, page);

	/* Entries from before the serial wrapped go unchecked. */
	if (it->old_pte & PTE_PRESENT && pte_serial(it->old_pte) < pte_serial(it->pte)) {
		it->revoked = pte_serial(it->old_pte) + 1;
		core->machine->revocations++;
	}
}

enum emu_violation_kind oracle_judge_entry(const struct ecotlb_emu_core *core,
					   const struct tlb_entry *entry)
{
	if (entry->generation != core->machine->generations[entry->frame])
		return VIOLATION_FREED_FRAME;
	return entry->serial < page_at(core, entry->tag - 1)->revoked ? VIOLATION_REVOKED_ENTRY
								      : NO_VIOLATION;
}

void oracle_check_entry(struct ecotlb_emu_core *core, const struct tlb_entry *entry)
{
	uint32_t page = entry->tag - 1;
	enum emu_violation_kind kind;

	if (!core->live || page / core->machine->space_pages != core->space)
		return;
	kind = oracle_judge_entry(core, entry);
	if (kind != NO_VIOLATION)
		record(core, kind, page);
}

/* A program blocks often, with a large TLB, so that is not searched if nothing can be wrong. */
void oracle_suspend(struct ecotlb_emu_core *core)
{
	/* Read first: each one is counted after it is made. */
	uint64_t revocations = core->machine->revocations;

	if (core->live && core->cached[core->space] &&
	    (!program_of(core) || revocations != core->revocations_seen)) {
		for (uint32_t i = 0; i < core->machine->config.tlb_entries; i++) {
			if (core->tlb[i].tag)
				oracle_check_entry(core, &core->tlb[i]);
		}
		core->revocations_seen = revocations;
	}
	core->live = false;
}

void oracle_check_written(struct ecotlb_emu_core *core, uint32_t index)
{
	const struct emu_machine *machine = core->machine;

	for (uint32_t word = 1; word < machine->words; word++) {
		if (guest_frame(machine, machine->file[index].frame)[word] !=
		    machine->disk[(size_t)index * machine->words + word])
			record(core, VIOLATION_UNWRITTEN, index);
	}
}

void oracle_audit(struct ecotlb_emu_core *core)
{
	const struct emu_machine *machine = core->machine;
	bool dirty[ECOTLB_EMU_FILE_PAGES] = { false };

	for (const struct page *page = machine->page_table;
	     page < machine->page_table + machine->pages; page++) {
		if ((page->pte & (PTE_MAPPED | PTE_FILE | PTE_DIRTY | PTE_PRIVATE)) ==
		    (PTE_MAPPED | PTE_FILE | PTE_DIRTY))
			dirty[page->identity - FILE_IDENTITY] = true;
	}
	for (uint32_t index = 0; index < ECOTLB_EMU_FILE_PAGES; index++) {
		if (machine->file[index].frame && !dirty[index])
			oracle_check_written(core, index);
	}
}

/* Accesses */

void oracle_check_value(struct ecotlb_emu_core *core, uint32_t page, uint64_t found,
			uint64_t written)
{
	emu_disable_interrupts(core);
	if (found != written)
		record(core, VIOLATION_WRONG_VALUE, page);
	emu_enable_interrupts(core);
}

void ecotlb_emu_expect(struct ecotlb_emu_core *core, uint64_t found, uint64_t written)
{
	oracle_check_value(core, NO_PAGE, found, written);
}

/* It is stale only if the entry that led to it is still there, with the page no longer its. */
void oracle_check_access(struct ecotlb_emu_core *core, const struct ecotlb_emu_region *region,
			 uint32_t index, uint64_t stamp, const struct tlb_entry *entry)
{
	uint32_t page = page_in(core, region->space, region->first + index);

	if (stamp >> FILL_COUNT_BITS == region->identity + index)
		core->count[EMU_STALE_HITS] +=
			entry && host_frame(core->machine, entry->frame)[0] == stamp &&
			region->owners[index] != stamp;
	/* After a free, a later mapping of the address is what any kernel would show. */
	else if (stamp == STAMP_FREE || !core->on_fault ||
		 page_at(core, page)->identity == region->identity + index)
		record(core, VIOLATION_WRONG_FRAME, page);
}
