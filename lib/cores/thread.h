/* SPDX-License-Identifier: MIT */
/*
 * A thread as a core: its interrupts and ticks, and its calls to Linux. Nothing interrupts such a
 * call for the emulator's sake. Another core does the caller's kernel work meanwhile, on the shared
 * tables, and makes it idle if Linux has put it to sleep.
 */
#ifndef ECOTLB_CORES_THREAD_H
#define ECOTLB_CORES_THREAD_H

#include "cores/run.h"

/* The engine as it runs a program. */
const struct emu_engine *thread_engine(const struct emu_engine *engine);
void thread_init(void);

/* An idle core with no process yet, or NULL if there are too many. Linux is to set its `pid`. */
struct ecotlb_emu_core *thread_reserve(void);
/* In that process: becomes the core. */
void thread_attach(struct ecotlb_emu_core *core);
/* Leaves the core idle for good. */
void thread_detach(void);
/* Frees a core that is idle, or whose process has gone. False if it went in the middle of work. */
bool thread_release(struct ecotlb_emu_core *core);
struct ecotlb_emu_core *thread_find(pid_t tid);

/* Serves what is pending, and waits while another core has stopped the rest. */
void thread_poll(void);
/* Makes each core idle that is asleep in Linux, and gives it its tick. */
void thread_visit_others(void);

/* Between these, the core may block, and must leave the TLB and the program's memory alone. */
void thread_enter_linux(void);
void thread_leave_linux(void);
/* A call between those two, which thread_wake() interrupts. */
long thread_call(long number, const uint64_t *args);
/* Has the core look for signals. */
void thread_wake(struct ecotlb_emu_core *core);
bool thread_take_wake(void);

/* These two are the emulator's own doing, and count as nothing. Neither may wait under a lock. */
void thread_stop_others(void);
void thread_resume_others(void);
/* Makes the call in every core's process. A `value` is copied, and goes as the third argument. */
long thread_call_everywhere(struct call call, const void *value, size_t size);

/* After a call has changed the pages: each entry that is left will fault at its next use. */
void thread_mark_stale(uint32_t first, uint32_t pages, enum freeing_call call);
bool thread_entry_is_current(const struct tlb_entry *entry);

/* Ends the program with a status as from wait(). */
_Noreturn void thread_end_process(int status);
/* Adds up the cores' counts. */
void thread_sum(const struct emu_machine *machine, struct emu_result *result);

#endif
