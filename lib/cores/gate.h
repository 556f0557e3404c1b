/* SPDX-License-Identifier: MIT */
/* What the runtime needs in x86-64 assembly. */
#ifndef ECOTLB_CORES_GATE_H
#define ECOTLB_CORES_GATE_H

#include "util/base.h"

#include <ucontext.h>

#define PAGE ((uint64_t)4096)

/* As in Linux, results that no program sees. */
#define CALL_INTERRUPTED (-512) /* restarted unless a handler without SA_RESTART runs */
#define CALL_NOT_BEGUN (-513)	/* always restarted */
#define CALL_RETURNED (-514)	/* the registers are complete */

/* A system call of the program's. */
struct call {
	long number;
	uint64_t arg[6];
	ucontext_t *context;
};

/* Makes the call unless `*woken` is set, now or by the time that gate_interrupt() is called. */
long gate_call(long number, const uint64_t *args, const _Atomic uint32_t *woken);
void gate_interrupt(ucontext_t *context);

/* These return the bytes that they did not reach, if gate_give_up() ended a fault of theirs. */
size_t gate_copy(void *to, const void *from, size_t size);
size_t gate_probe_store(uintptr_t word);
/* False if the fault is in neither. */
bool gate_give_up(ucontext_t *context);

/* The only code whose system call always reaches Linux. */
void gate_sigreturn(void);
#define GATE_SIGRETURN_SIZE 8

void gate_on_stack(void (*function)(void), void *top);

/* The thread pointer. The first call chooses how to reach it. */
void gate_init(void);
uintptr_t gate_swap_tls(uintptr_t tls);

#endif
