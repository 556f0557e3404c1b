/* SPDX-License-Identifier: MIT */
/* Signal frames on the program's stacks, laid out as Linux does, so that unwinders can read them.
 */
#ifndef ECOTLB_CORES_FRAME_H
#define ECOTLB_CORES_FRAME_H

#include "cores/run.h"

#define ACTION_HAS_RESTORER 0x04000000
#define STACK_AUTODISARM (1U << 31)

/* As rt_sigaction takes it. */
struct action {
	uintptr_t handler;
	uint64_t flags;
	uintptr_t restorer;
	uint64_t mask;
};

/* The thread's alternate stack, as the program set it. */
extern stack_t frame_stack;

/* Has the program enter the handler, and return to `mask`. False if its stack has no room. */
bool frame_push(ucontext_t *context, const struct action *action, const siginfo_t *info,
		uint64_t mask);
bool frame_pop(ucontext_t *context, uint64_t *mask);
long frame_sigaltstack(const struct call *call);

#endif
