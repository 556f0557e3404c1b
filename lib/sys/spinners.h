/* SPDX-License-Identifier: MIT */
/* Threads that keep other CPUs busy in this process, so that a flush has to interrupt them. */
#ifndef ECOTLB_SYS_SPINNERS_H
#define ECOTLB_SYS_SPINNERS_H

struct os_spinners;

/* Starts one on each of `cpus`, asleep. Returns NULL with errno. */
struct os_spinners *os_spinners_start(const int *cpus, unsigned count);
/* Returns once the first `busy` of them spin, and the rest have stopped. */
void os_spinners_set(struct os_spinners *spinners, unsigned busy);
/* Returns as those are seen on their CPUs, which other work may have taken. -EBUSY if never. */
int os_spinners_await(struct os_spinners *spinners, unsigned busy);
/* All must have stopped. Returns the nanoseconds from waking the first until it runs, or -EBUSY. */
long os_spinners_time_waking(struct os_spinners *spinners);
void os_spinners_stop(struct os_spinners *spinners);

#endif
