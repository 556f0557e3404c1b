/* SPDX-License-Identifier: MIT */
/*
 * The thread that ages what is held. It exists only while there is something to age, and never in a
 * program with one thread. Callers have their signals blocked, and hold no lock of a heap.
 */
#ifndef ECOTLB_LAZY_RECLAIMER_H
#define ECOTLB_LAZY_RECLAIMER_H

#include "util/base.h"

enum reclaimer_mode {
	RECLAIMER_ALONE,   /* the program has one thread */
	RECLAIMER_AGES,	   /* it runs when it is needed */
	RECLAIMER_REFUSED, /* it cannot */
};

/* These two take no lock. */
enum reclaimer_mode reclaimer_mode(void);
bool reclaimer_is_kept(void);

/* `tick` returns whether anything is left to age. */
void reclaimer_init(bool (*tick)(void));
void reclaimer_in_child(void);

/* After holding anything. The mode may be RECLAIMER_REFUSED afterwards. */
void reclaimer_wake(void);

/*
 * The program has that many more threads. Returns whether it now has one, and had more. With its
 * second, the reclaimer starts only if it `is_needed`.
 */
bool reclaimer_saw_threads(int more, bool is_needed);
/* Round a call that changes every thread that libc knows of. These nest. */
void reclaimer_pause(void);
void reclaimer_resume(void);
/* Gives its place to the program's own threads, until only one is left. */
void reclaimer_refuse(void);
/* For good, since nothing will be held again. It blocks signals itself. */
void reclaimer_end(void);
/* From now on it starts with the program's second thread, and sleeps where it would have ended. */
void reclaimer_keep(void);

#endif
