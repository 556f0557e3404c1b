/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_EMU_ACCESS_H
#define ECOTLB_EMU_ACCESS_H

#include "emu/types.h"

/* For the engine, when an access finds no entry. It does not return if the access is refused. */
void emu_take_miss(struct ecotlb_emu_core *core, uint32_t page, bool store);
/* The same, but it returns false if the access is refused. */
bool emu_try_miss(struct ecotlb_emu_core *core, uint32_t page, bool store);

#endif
