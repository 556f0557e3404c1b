/* SPDX-License-Identifier: MIT */
/* Starting and forking, and what the program does that holds for its whole process. */
#ifndef ECOTLB_LAZY_PROCESS_H
#define ECOTLB_LAZY_PROCESS_H

#include "lazy/counters.h"

/*
 * Reads the process's limits, which opens files, and sets what follows from them in lazy_config. A
 * `hold` or an `epoch` of 0 is the default. `tick`, if any, returns whether it needs another.
 */
void lazy_configure(uint64_t hold, uint64_t epoch, bool (*tick)(void));

/* The first empties the heaps, and they stay empty until the second. No lock is held meanwhile. */
void lazy_before_fork(void);
void lazy_after_fork(bool child);

/* The program has that many more threads. It starts with none counted. */
void lazy_saw_threads(int more);
/* Until the program has one thread again, it does without a reclaimer and holds nothing. */
void lazy_give_up_reclaimer(void);
/* Round a call that changes the user of every thread that libc knows of. */
void lazy_pause_reclaimer(bool pause);

/* From now on, every free goes to the kernel, for that reason. */
void lazy_pass_everything(enum lazy_counter reason);
/* While a thread has one, new memory must have no pages, so that the kernel places them. */
void lazy_saw_numa_policy(bool is_default);
void lazy_saw_file_lock(int fd);
void lazy_saw_resource_limit(void);

/* From now on it makes only the calls that any threaded program does, or with one thread none. */
void lazy_before_filter(void);

#endif
