/* SPDX-License-Identifier: MIT */
/* The address-space lock in virtual time, where a waiter may sleep and must then be woken. */
#ifndef ECOTLB_EMU_RWSEM_H
#define ECOTLB_EMU_RWSEM_H

#include "emu/types.h"

void rwsem_lock(struct ecotlb_emu_core *core, struct rwsem *sem, bool write);
void rwsem_unlock(struct ecotlb_emu_core *core, struct rwsem *sem, bool write);
/* If the core is the writer, waiters treat it as a reader from now on. It still excludes them. */
void rwsem_downgrade(struct ecotlb_emu_core *core, struct rwsem *sem);

#endif
