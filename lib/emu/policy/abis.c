/* SPDX-License-Identifier: MIT */
/*
 * ABIS, from "Optimizing the TLB Shootdown Algorithm with Page Access Tracking", on Linux 4.5. A
 * walk sets the access bit, so while that is clear, the software entry knows who can have the page.
 */
#include "emu/policy/abis.h"
#include "emu/locks.h"
#include "emu/shootdown.h"
#include "emu/vtime.h"

/* Interrupts that an idle core takes singly, since its flush would make private pages look shared.
 */
#define MAX_IDLE_INTERRUPTS 4

/* The flush that ends a version may have come before the bit was cleared; not so the next. */
#define SAFE_GAP 2

/* Under its page's lock. */
struct software_entry {
	uint32_t version;
	uint16_t core;
	uint8_t state;
	bool accessed; /* as Linux would have seen the bit */
};

struct flush_version {
	_Atomic bool locked;
	_Atomic uint32_t version;
	uint32_t last_core; /* which has its cache line */
	uint64_t yet_to_flush[MASK_WORDS];
};

static struct software_entry *entry_of(struct ecotlb_emu_core *core, uint32_t page)
{
	return (struct software_entry *)core->machine->page_states + page;
}

static struct flush_version *version_of(struct ecotlb_emu_core *core, uint32_t space)
{
	return (struct flush_version *)ecotlb_emu_state(core) + space;
}

static uint32_t version_now(struct ecotlb_emu_core *core, uint32_t page)
{
	return version_of(core, page / core->machine->space_pages)->version;
}

/* The last core to flush starts the next version, for the cores that have the space then. */
static void flushed(struct ecotlb_emu_core *core, uint32_t space)
{
	struct flush_version *it = version_of(core, space);
	uint64_t left = 0;
	uint32_t last;

	spin_lock(core, &it->locked);
	last = it->last_core;
	it->last_core = core->id;
	it->yet_to_flush[core->id / 64] &= ~(1ULL << core->id % 64);
	for (int word = 0; word < MASK_WORDS; word++)
		left |= it->yet_to_flush[word];
	/* In this order: a core that loads the space after the new mask is read is of the new
	 * version. */
	it->version += !left;
	for (int word = 0; !left && word < MASK_WORDS; word++)
		it->yet_to_flush[word] = core->machine->spaces[space].loaded.words[word];
	spin_unlock(&it->locked);
	emu_spend(core, emu_line_ns(core, last));
}

enum abis_state abis_state_of(struct ecotlb_emu_core *core, uint32_t page, uint64_t pte)
{
	const struct software_entry *entry = entry_of(core, page);

	if (!(pte & PTE_PRESENT))
		return ABIS_UNCACHED;
	if (pte & PTE_ACCESSED)
		return ABIS_SHARED;
	return version_now(core, page) - entry->version >= SAFE_GAP ? ABIS_UNCACHED : entry->state;
}

/* Direct insertion: the faulting core gets the entry, and the bit stays clear. */
static bool faulted(struct ecotlb_emu_core *core, uint32_t space, uint32_t index)
{
	uint32_t page = page_in(core, space, index);
	struct software_entry *entry = entry_of(core, page);
	enum abis_state state = abis_state_of(core, page, page_at(core, page)->old_pte);
	bool alone = state == ABIS_UNCACHED || (state == ABIS_PRIVATE && entry->core == core->id);

	*entry = (struct software_entry){ version_now(core, page), (uint16_t)core->id,
					  alone ? ABIS_PRIVATE : ABIS_SHARED, true };
	return true;
}

static bool aged(struct ecotlb_emu_core *core, uint32_t space, uint32_t index, bool was_set)
{
	uint32_t page = page_in(core, space, index);
	struct software_entry *entry = entry_of(core, page);
	bool accessed = was_set || entry->accessed;

	if (was_set)
		*entry = (struct software_entry){ .version = version_now(core, page),
						  .state = ABIS_SHARED };
	entry->accessed = false;
	return accessed;
}

static void handle(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	handle_unversioned(core, change, MAX_IDLE_INTERRUPTS);
}

static void shoot(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	uint32_t targets[ECOTLB_EMU_MAX_CORES];
	struct core_mask holders = { 0 };
	bool shared = false;

	each_page(page, core, change) {
		struct software_entry *entry = entry_of(core, page);
		uint64_t old_pte = page_at(core, page)->old_pte;
		enum abis_state state = abis_state_of(core, page, old_pte);

		shared |= state == ABIS_SHARED;
		if (state == ABIS_PRIVATE)
			mask_add(&holders, entry->core);
		if (old_pte & PTE_PRESENT)
			*entry = (struct software_entry){ .state = ABIS_UNCACHED,
							  .accessed = entry->accessed ||
								      old_pte & PTE_ACCESSED };
	}
	for (int word = 0; word < MASK_WORDS; word++)
		holders.words[word] = (shared ? UINT64_MAX : holders.words[word]) &
				      core->machine->spaces[change->space].loaded.words[word];
	if (holders.words[core->id / 64] >> core->id % 64 & 1)
		ecotlb_emu_invalidate(core, change);
	ecotlb_emu_interrupt(core, change, targets, mask_others(core, &holders, targets), handle);
}

const struct emu_policy emu_policy_abis = {
	.label = { "abis", "interrupt only the cores that the access bits leave in doubt" },
	.hooks =
		&(const struct ecotlb_emu_scheme){
			.shoot = shoot,
			.state_size = EMU_MAX_SPACES * sizeof(struct flush_version),
			.flags = ECOTLB_EMU_ACCESS_BITS,
			.faulted = faulted,
			.aged = aged,
			.flushed = flushed,
			.page_state_size = sizeof(struct software_entry),
		},
};
