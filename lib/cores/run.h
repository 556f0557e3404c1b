/* SPDX-License-Identifier: MIT */
/*
 * What all cores of a run have in common: its memory, its descriptors and its end. Each core is a
 * process, so a static variable of the runtime is the core's own, and starts as its creator's.
 */
#ifndef ECOTLB_CORES_RUN_H
#define ECOTLB_CORES_RUN_H

#include "cores/gate.h"
#include "cores/report.h"
#include "emu/engine/process.h"
#include "sys/call.h"

#include <sys/wait.h>

#define self process_core

/* Real signals. The program's own are kept in signals.c, so it can use these numbers too. */
#define KICK_SIGNAL SIGURG   /* brings a core from the program into the runtime */
#define WAKE_SIGNAL 32	     /* interrupts a core's call to Linux */
#define SUPERVISOR_SIGNAL 33 /* a request, or the end of a core's process */

#define signal_bit(number) (1ULL << ((number)-1))

extern struct cores_report *report;
extern pid_t run_pid; /* of the first core, which is the program's */
/* This core is a child of vfork, with descriptors, signal actions and a pid of its own. */
extern bool is_vfork_child;

void run_init(struct cores_report *its_report);
/* Zeroed memory, which the cores share or each has a copy of. They end the run if there is none. */
void *run_map_shared(size_t size);
void *run_map_private(size_t size);

/* A duplicate that the program cannot close and is unlikely to meet, or a negative errno. */
int run_keep_descriptor(int fd);
/* The same, but it closes the original, and passes on a negative errno. */
int run_hide_descriptor(long fd);
void run_close_descriptor(int fd);
/* The lowest of those descriptors from `fd` on, or UINT_MAX. */
unsigned run_next_descriptor(unsigned fd);
/* In a forked child: lets go of all of the above that is shared, and of `last_fd` last. */
void run_leave(int last_fd);

static inline long run_call(long number, const uint64_t *args)
{
	return os_syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

/* A spin lock that needs no core. */
bool run_try_lock(_Atomic bool *lock);
void run_lock(_Atomic bool *lock);

void run_set_supervisor(pid_t tid);
void run_wake_supervisor(void);
/* Has the supervisor end every core, and then the process, with a status as from wait(). */
_Noreturn void run_end(int status);
bool run_has_ended(int *status);
/* Ends this process alone with such a status. */
_Noreturn void run_exit(int status);

/* Keeps the first message for the launcher, or prints it. */
void run_log_failure(const char *message);
_Noreturn void run_fail(const char *format, ...) PRINTF_LIKE(1, 2);
/* `detail` follows the call's name, and may be empty. */
_Noreturn void run_refuse(const struct call *call, const char *detail);

#endif
