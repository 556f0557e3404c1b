/* SPDX-License-Identifier: MIT */
/* How a core gets from the program into the runtime, and back: by real signals. */
#ifndef ECOTLB_CORES_TRAP_H
#define ECOTLB_CORES_TRAP_H

#include "cores/run.h"

/* The program's thread pointer, while the runtime has its own in place. */
extern uintptr_t trap_program_tls;

bool trap_is_available(void);
/* Calls `function` on the runtime's stack and thread pointer, and then traps each system call. */
void trap_start(void (*function)(void), long (*serve)(const struct call *call));
/* In a new core's process, and after a failed exec. They are inside a trap. */
void trap_attach(void);
void trap_take_signals(void);

#endif
