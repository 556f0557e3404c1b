/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_EMU_POOLS_H
#define ECOTLB_EMU_POOLS_H

#include "emu/types.h"

/* These two wait while all is held. */
uint32_t pools_take_addresses(struct ecotlb_emu_core *core, uint32_t space, uint32_t pages);
uint32_t pools_take_frame(struct ecotlb_emu_core *core, uint32_t node, uint64_t identity);
/* Takes these very ones, which must be unmapped. Without `wait`, fails if any is held. */
bool pools_claim_addresses(struct ecotlb_emu_core *core, uint32_t page, uint32_t pages, bool wait);
uint32_t pools_take_host_frame(struct ecotlb_emu_core *core, uint32_t node, uint64_t stamp);
void pools_free_addresses(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change);
void pools_free_frame(struct ecotlb_emu_core *core, uint32_t frame);
void pools_free_host_frame(struct ecotlb_emu_core *core, uint32_t frame);
uint32_t pools_get_file_frame(struct ecotlb_emu_core *core, uint32_t index);
void pools_put_file_frame(struct ecotlb_emu_core *core, uint32_t index);
void pools_write_back(struct ecotlb_emu_core *core, uint32_t index);
void pools_update_peak(struct ecotlb_emu_core *core);

static inline uint32_t node_of_frame(const struct emu_machine *machine, uint32_t frame)
{
	return frame / machine->frame_count;
}

/* The pool that a guest's frame came from. */
static inline struct frame_pool *pool_of(struct emu_machine *machine, uint32_t frame)
{
	return &machine->pools.nodes[node_of_frame(machine, machine->host_table[frame])];
}

#endif
