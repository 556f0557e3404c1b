/* SPDX-License-Identifier: MIT */
/*
 * Counts the program's threads. A process with one has no shootdowns to save, and may need to be
 * alone (unshare, setns), so the reclaimer ends before the last but one does.
 */
#ifndef ECOTLB_INTERCEPT_THREADS_H
#define ECOTLB_INTERCEPT_THREADS_H

void threads_init(void);
/* For a thread that ends by the system call, which runs no destructor. */
void threads_before_exit(void);

#endif
