/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_EMU_PAGES_H
#define ECOTLB_EMU_PAGES_H

#include "emu/locks.h"

void space_lock(struct ecotlb_emu_core *core, uint32_t space, bool write);
void space_unlock(struct ecotlb_emu_core *core, uint32_t space, bool write);
void pages_check_region(struct ecotlb_emu_core *core, const struct ecotlb_emu_region *region);
/* With the space locked: charges for the call, and locks the pages. */
struct ecotlb_emu_change pages_lock(struct ecotlb_emu_core *core,
				    const struct ecotlb_emu_region *region, enum change_kind kind);
/* Checks the region, enters the kernel and locks the space and the pages. */
struct ecotlb_emu_change pages_begin(struct ecotlb_emu_core *core,
				     const struct ecotlb_emu_region *region, enum change_kind kind);
void pages_unlock(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change);
/* Undoes the rest. */
void pages_end(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change);
/* Returns the entry as it was. */
uint64_t pte_change(struct ecotlb_emu_core *core, uint32_t page, uint64_t clear, uint64_t set);
/* Makes an absent page present, with that frame. */
void pte_install(struct ecotlb_emu_core *core, uint32_t page, uint32_t frame, uint64_t set);
/* Calls the scheme. The second also tells the oracle, so all of its pages must be locked. */
void pages_shoot(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change);
void pages_shoot_down(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change);
/* Adds a frame to those that the change's release will free. */
void pages_hold_frame(struct ecotlb_emu_core *core, struct ecotlb_emu_change *change,
		      uint32_t frame);
/* Copies an absent page to a new frame, and installs that. Returns the old frame. */
uint32_t page_copy(struct ecotlb_emu_core *core, uint32_t page, uint32_t node, uint64_t set);
/* The same for a page that no TLB has, so that the old frame can go. */
void page_move(struct ecotlb_emu_core *core, uint32_t page, uint32_t node, uint64_t set);

#endif
