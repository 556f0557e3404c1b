/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_EMU_LRU_H
#define ECOTLB_EMU_LRU_H

#include "emu/types.h"

/* These put a page at the end of a list, unless it is on one. */
void lru_activate(struct ecotlb_emu_core *core, uint32_t page);
void lru_deactivate(struct ecotlb_emu_core *core, uint32_t page);
/*
 * Takes the oldest active page while that list is the longer, and otherwise the oldest inactive
 * one. Returns NO_PAGE if both are empty. The page may have been freed since it was listed.
 */
uint32_t lru_take(struct ecotlb_emu_core *core, uint32_t space, bool *active);

#endif
