/* SPDX-License-Identifier: MIT */
/*
 * HATRIC, as ATTC compares with it. A TLB entry is tagged with the host entry that it came from,
 * and cache coherence on that drops it. The guest still sends interrupts.
 */
#include "emu/shootdown.h"
#include "emu/vtime.h"

#define ENTRIES_PER_LINE (CACHE_LINE / sizeof(uint64_t))

static bool is_from_line(const struct ecotlb_emu_core *core, const struct snoop *snoop,
			 const struct tlb_entry *entry, uint32_t page)
{
	(void)core;
	(void)page;
	return entry->guest_frame / ENTRIES_PER_LINE == snoop->key;
}

static void host_shoot(struct ecotlb_emu_core *core, const struct tlb_entry *old)
{
	emu_snoop_locking(
		core, &(struct snoop){ is_from_line, .key = old->guest_frame / ENTRIES_PER_LINE });
	charge(core, COST_UPDATE, 1);
}

const struct emu_policy emu_policy_hatric = {
	.label = { "hatric", "hardware for the host's changes, and interrupts for the guest's" },
	.hooks = &(const struct ecotlb_emu_scheme){ .shoot = ecotlb_emu_shoot,
						    .flags = ECOTLB_EMU_PCIDS |
							     ECOTLB_EMU_BATCHED_RECLAIM |
							     ECOTLB_EMU_HARDWARE },
	.host_shoot = host_shoot,
};
