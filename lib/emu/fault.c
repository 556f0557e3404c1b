/* SPDX-License-Identifier: MIT */
/* The page fault handler: first touches, swapping in, NUMA hints and copy-on-write. */
#include "emu/fault.h"
#include "emu/oracle.h"
#include "emu/pages.h"
#include "emu/pools.h"
#include "emu/tlb.h"
#include "emu/vtime.h"

/* fault_around_bytes of 64 KiB. */
#define AROUND_PAGES 16

static uint32_t home_node(struct ecotlb_emu_core *core, uint64_t pte)
{
	return pte & PTE_FAR ? core->machine->config.nodes - 1 : core->node;
}

static void copy_on_write(struct ecotlb_emu_core *core, uint32_t page, uint64_t pte)
{
	struct ecotlb_emu_change change = change_of_page(core, page, CHANGE_COPY);

	pte_change(core, page, PTE_PRESENT, 0);
	if (pte & PTE_PRESENT)
		pages_shoot_down(core, &change);
	page_move(core, page, home_node(core, pte), PTE_DIRTY);
}

/* Until Linux 5.13, do_numa_page() mapped the page first, so its migration had to unmap it again.
 */
static void map_and_unmap(struct ecotlb_emu_core *core, uint32_t page, uint64_t pte)
{
	struct ecotlb_emu_change change = change_of_page(core, page, CHANGE_MIGRATE);

	pte_install(core, page, pte_frame(pte), 0);
	pte_change(core, page, PTE_PRESENT, 0);
	pages_shoot_down(core, &change);
}

/* No TLB has the page: a lazy scan keeps it locked until its last sweep. */
static void handle_hinting_fault(struct ecotlb_emu_core *core, uint32_t page, uint64_t pte,
				 uint64_t set)
{
	struct emu_machine *machine = core->machine;
	struct page *it = page_at(core, page);
	/* It moves at the second fault in a row from one other node (LATR's section 2.1). */
	bool for_swap = it->armed_by, is_second = it->hinted_by == core->node + 1;

	core->count[EMU_RESCUED] += for_swap;
	it->hinted_by = for_swap ? it->hinted_by : (uint8_t)(core->node + 1);
	if (for_swap || !is_second ||
	    node_of_frame(machine, machine->host_table[pte_frame(pte)]) == core->node) {
		pte_install(core, page, pte_frame(pte), set);
		return;
	}
	if (!is_linux6(core))
		map_and_unmap(core, page, pte);
	page_move(core, page, core->node, set);
	core->count[EMU_MIGRATIONS]++;
}

static void fault_in(struct ecotlb_emu_core *core, uint32_t page, uint64_t pte, uint64_t set)
{
	struct emu_machine *machine = core->machine;
	uint64_t identity = page_at(core, page)->identity;
	uint32_t frame;

	if (pte & PTE_FILE && !(pte & PTE_SWAPPED)) {
		frame = pools_get_file_frame(core, identity - FILE_IDENTITY);
		if (set && pte & PTE_PRIVATE) {
			pte_change(core, page, PTE_FRAME, (uint64_t)frame << PTE_FRAME_SHIFT);
			copy_on_write(core, page, pte);
		} else {
			pte_install(core, page, frame, set);
		}
		return;
	}
	page_at(core, page)->hinted_by = 0;
	frame = pools_take_frame(core, home_node(core, pte), identity);
	copy_words(machine, guest_frame(machine, frame),
		   pte & PTE_SWAPPED ? swap_slot(machine, page) : NULL);
	charge(core, COST_WRITE, !!(pte & PTE_SWAPPED));
	pte_install(core, page, frame, set | PTE_OWN);
}

/* Returns whether the scheme has had the entry put in the TLB with no walk. */
static bool insert_directly(struct ecotlb_emu_core *core, uint32_t page)
{
	if (!hooks_of(core)->faulted ||
	    !hooks_of(core)->faulted(core, core->space, index_in_space(core, page)))
		return false;
	tlb_insert(core, page);
	return true;
}

/*
 * Linux's do_fault_around(): a read maps its neighbours in the file too, with their access bits
 * set. A real program's files are left out, since the emulator does not know where they end.
 */
static void fault_around(struct ecotlb_emu_core *core, uint32_t page, uint64_t pte)
{
	uint64_t offset = page_at(core, page)->identity - page;
	uint32_t first = page - page % AROUND_PAGES;

	for (uint32_t near = first; near < first + AROUND_PAGES; near++) {
		struct page *it = page_at(core, near);

		if (!page_try_lock(core, near))
			continue;
		if (!((it->pte ^ pte) & (PTE_MAPPING | PTE_PRESENT | PTE_OWN)) &&
		    it->identity - near == offset) {
			fault_in(core, near, it->pte, 0);
			if (!insert_directly(core, near))
				it->pte |= PTE_ACCESSED;
		}
		page_unlock(core, near);
	}
}

static enum fault_result resolve(struct ecotlb_emu_core *core, uint32_t page, bool store)
{
	uint64_t pte = page_at(core, page)->pte, set = store ? PTE_WRITABLE | PTE_DIRTY : 0;

	if (!(pte & PTE_MAPPED) || pte & PTE_NO_ACCESS || (store && !(pte & PTE_MAY_WRITE)))
		return FAULT_REFUSED;
	if (pte & PTE_PRESENT && (!store || pte & PTE_WRITABLE))
		return FAULT_RETRY;
	core->count[EMU_PAGE_FAULTS]++;
	if (pte & PTE_HINTED)
		handle_hinting_fault(core, page, pte, set);
	else if (!(pte & PTE_PRESENT))
		fault_in(core, page, pte, set);
	else if (pte & PTE_PRIVATE && !(pte & PTE_OWN))
		copy_on_write(core, page, pte);
	else
		pte_change(core, page, 0, set);
	if (!store && (pte & (PTE_FILE | PTE_OWN)) == PTE_FILE && !program_of(core))
		fault_around(core, page, pte);
	if (!insert_directly(core, page))
		return FAULT_RETRY;
	/* Once for all the pages of a fault (ABIS's section 4.1). */
	charge(core, COST_INSERT, 1);
	return FAULT_INSERTED;
}

enum fault_result fault_handle(struct ecotlb_emu_core *core, uint32_t page, bool store)
{
	/*
	 * The page's lock stands for Linux 6.4's lock on its mapping. mmap and mremap fill new
	 * entries without it, so cores that really run at the same time still need the space's.
	 */
	bool locks_space = !is_linux6(core) || !is_virtual(core);
	enum fault_result result;

	charge(core, COST_KPTI, core->machine->config.kpti);
	if (locks_space)
		space_lock(core, core->space, false);
	charge(core, COST_FAULT, 1);
	page_lock(core, page);
	result = resolve(core, page, store);
	page_unlock(core, page);
	if (locks_space)
		space_unlock(core, core->space, false);
	return result;
}
