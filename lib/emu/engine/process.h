/* SPDX-License-Identifier: MIT */
/*
 * Cores as pinned processes, with signals for interrupts and ticks. Threads would not do: they
 * share protections, so each local invalidation would be a real shootdown.
 */
#ifndef ECOTLB_EMU_ENGINE_PROCESS_H
#define ECOTLB_EMU_ENGINE_PROCESS_H

#include "emu/types.h"

#include <signal.h>

#define MAX_PROCESSES 256

#define PROCESS_ENGINE \
	.basis = "emulated", .max_cores = MAX_PROCESSES, .interrupt = process_interrupt, \
	.relax = process_relax, .now = process_now, .fail = process_end

/* In a core's process, for its signal handlers. */
extern struct ecotlb_emu_core *process_core;

/* `prepare` runs in each core's process, before the core starts. */
int process_run(struct emu_machine *machine, void (*prepare)(struct ecotlb_emu_core *core));
void process_interrupt(struct ecotlb_emu_core *core, uint32_t target, double delay_ns);
void process_relax(struct ecotlb_emu_core *core);
uint64_t process_now(struct ecotlb_emu_core *core);
void process_end(struct ecotlb_emu_core *core);

static inline int process_cpu(const struct emu_machine *machine, uint32_t core)
{
	return machine->cpus.id[core % machine->cpus.count];
}

/* Handlers nest and block nothing, since the core disables interrupts with a flag. */
void process_handle(int signal, void (*handler)(int, siginfo_t *, void *));

/* Logs that `call` failed with errno, and ends the core, and so the run. */
_Noreturn void process_fail(const char *call);
/* The same if `result` is a negative errno. Otherwise it returns that. */
long process_check(const char *call, long result);

#endif
