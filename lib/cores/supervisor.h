/* SPDX-License-Identifier: MIT */
/*
 * A real thread of the first core's process, which runs none of the program. It takes the signals
 * that come from outside, makes the calls that concern the whole process, and ends the run.
 */
#ifndef ECOTLB_CORES_SUPERVISOR_H
#define ECOTLB_CORES_SUPERVISOR_H

#include "cores/run.h"

void supervisor_start(void);
/* Has it make a call that does not block. */
long supervisor_call(const struct call *call);
/* wait4 or waitid. */
long supervisor_wait(const struct call *call);
/* For a signal from outside that has reached the first core. */
void supervisor_pass_on(int signal);

/*
 * Every process that a core starts is a child of the first. Its end must be told from that of a
 * core, so Linux is to store the pid of a forked child here, if it is not the first core's own.
 */
_Atomic pid_t *supervisor_expect_child(const struct call *call);
void supervisor_count_cores(int more);
bool supervisor_is_alone(void);
/* For the first core's exec: ends the other threads, and waits until nothing is left of them. */
void supervisor_end_others(void);
/* Brings the report up to date. */
void supervisor_report(void);

#endif
