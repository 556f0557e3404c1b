/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_EMU_CORE_H
#define ECOTLB_EMU_CORE_H

#include "emu/types.h"

_Noreturn void emu_fail(struct ecotlb_emu_core *core, const char *format, ...) PRINTF_LIKE(2, 3);
/* Fails the run if there is no such space. */
void emu_check_space(struct ecotlb_emu_core *core, uint32_t space);
void emu_check_change(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change);
/* From the engine, at any instruction. Served at once unless interrupts are disabled. */
void emu_raise(struct ecotlb_emu_core *core, enum emu_event event);
/* Runs the handlers of what is pending. Interrupts are disabled. */
void emu_serve(struct ecotlb_emu_core *core);
/* For the work of the hardware, the oracle and the program, which enters no kernel. */
void emu_disable_interrupts(struct ecotlb_emu_core *core);
void emu_enable_interrupts(struct ecotlb_emu_core *core);
/* Interrupts are disabled from the one to the other. */
void emu_enter_kernel(struct ecotlb_emu_core *core);
void emu_leave_kernel(struct ecotlb_emu_core *core);
/*
 * One turn of a wait. Serves what is pending, even while interrupts are disabled. In virtual time
 * the turn lasts until emu_wake() of the channel, or an interrupt.
 */
void emu_wait(struct ecotlb_emu_core *core, const volatile void *channel);
/* Turns that end by that time. */
void emu_wait_until(struct ecotlb_emu_core *core, uint64_t ns);
void emu_wait_for(struct ecotlb_emu_core *core, const volatile void *channel, uint64_t until_ns);
/* Where a race is possible: in lock-step, the other cores go first. */
void emu_race_point(struct ecotlb_emu_core *core);
/* A barrier for after the workload, which none of the workload's can be mistaken for. */
void emu_closing_barrier(struct ecotlb_emu_core *core);

/* In lock-step: passes the turn to the next core, and waits for it to come back. */
void emu_give_turn(struct ecotlb_emu_core *core);
void emu_await_turn(struct ecotlb_emu_core *core);

#endif
