/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_EMU_LOCKS_H
#define ECOTLB_EMU_LOCKS_H

#include "emu/types.h"

void spin_lock(struct ecotlb_emu_core *core, _Atomic bool *lock);
void spin_unlock(_Atomic bool *lock);
void rw_lock(struct ecotlb_emu_core *core, _Atomic uint32_t *lock, bool write);
void rw_unlock(struct ecotlb_emu_core *core, _Atomic uint32_t *lock, bool write);
void page_lock(struct ecotlb_emu_core *core, uint32_t page);
bool page_try_lock(struct ecotlb_emu_core *core, uint32_t page);
void page_unlock(struct ecotlb_emu_core *core, uint32_t page);

#endif
