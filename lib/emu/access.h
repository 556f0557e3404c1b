/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_EMU_ACCESS_H
#define ECOTLB_EMU_ACCESS_H

#include "emu/types.h"

/* For the engine, when an access finds no entry. It does not return if the access is refused. */
void emu_take_miss(struct ecotlb_emu_core *core, uint32_t page, bool store);
/* The same, but it returns false if the access is refused. */
bool emu_try_miss(struct ecotlb_emu_core *core, uint32_t page, bool store);

/* The two halves of a load or store. A workload that was compiled with those inline calls them. */
ECOTLB_API volatile uint64_t *ecotlb_emu_reach(struct ecotlb_emu_core *core,
					       const struct ecotlb_emu_region *region,
					       uint32_t index, bool store);
ECOTLB_API void ecotlb_emu_judge(struct ecotlb_emu_core *core,
				 const struct ecotlb_emu_region *region, uint32_t index,
				 uint64_t stamp);

#endif
