/* SPDX-License-Identifier: MIT */
/* Robust mutexes. Linux marks those of a thread that ends, but cannot reach them behind a TLB. */
#ifndef ECOTLB_CORES_ROBUST_H
#define ECOTLB_CORES_ROBUST_H

#include "cores/run.h"

void robust_init(void);
long robust_set_list(const struct call *call);
void robust_release(const struct ecotlb_emu_core *core);
/* Releases every thread's, and ends the program with a status as from wait(). */
_Noreturn void robust_end_process(int status);

#endif
