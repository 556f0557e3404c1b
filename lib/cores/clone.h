/* SPDX-License-Identifier: MIT */
/* Threads and children. A thread is a core. A forked child gets a real copy, and runs on Linux. */
#ifndef ECOTLB_CORES_CLONE_H
#define ECOTLB_CORES_CLONE_H

#include "cores/run.h"

/* What a child of vfork has asked of PR_SET_PDEATHSIG, which takes effect at its exec. */
extern int clone_death_signal;

/* `machine_size` is for a forked child, which unmaps it. */
void clone_init(size_t machine_size);
/* clone, fork or vfork. */
long clone_call(const struct call *call);
_Noreturn void clone_exit(const struct call *call);
long clone_set_tid_address(const struct call *call);
/* Linux forgets that a core is to die with the program when the core's user changes. */
void clone_bind_to_program(void);

#endif
