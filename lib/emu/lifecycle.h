/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_EMU_LIFECYCLE_H
#define ECOTLB_EMU_LIFECYCLE_H

#include "emu/types.h"

/* All that a core does, from start to end. An engine calls it on each. */
/* Has the core run space 0. It stays in the kernel. */
void emu_core_start(struct ecotlb_emu_core *core);
void emu_core_main(struct ecotlb_emu_core *core);

#endif
