/* SPDX-License-Identifier: MIT */
/*
 * The program's signals. Its actions, masks and pending signals are kept here, in shared memory,
 * and Linux knows nothing of them. The supervisor takes those that come from outside.
 */
#ifndef ECOTLB_CORES_SIGNALS_H
#define ECOTLB_CORES_SIGNALS_H

#include "cores/frame.h"

#define TO_PROCESS MAX_THREADS

/* Takes over the real actions and mask. */
void signals_init(void);
/* Takes over the blocked signals that an exec has left pending. */
void signals_take_pending(void);
/* Hands them back, before an exec or in a forked child. The caller sets the mask that it returns.
 */
uint64_t signals_to_linux(bool with_handlers);

uint64_t signals_mask(void);
/* A new core starts with a mask, and one that ends takes no more signals. */
void signals_attach(uint64_t mask);
void signals_detach(void);
struct action signals_action(int signal);

/* To a core's thread, or TO_PROCESS. Returns 0, -EAGAIN, or -EBUSY to be called again. */
int signals_try_send(uint32_t target, const siginfo_t *info);
int signals_send(uint32_t target, const siginfo_t *info);
/* For a fault, which cannot be blocked or ignored. */
void signals_force(ucontext_t *context, const siginfo_t *info);

/* Replaces the mask until the call has returned, or has been interrupted by a handler. */
void signals_wait_with(uint64_t mask);
/* Gives the program a call's result, if there is a call, and enters the handlers that are due. */
void signals_return(ucontext_t *context, const struct call *call, long result);

long signals_sigaction(const struct call *call);
long signals_sigprocmask(const struct call *call);
long signals_sigpending(const struct call *call);
long signals_sigtimedwait(const struct call *call);
long signals_sigreturn(const struct call *call);

#endif
