/* SPDX-License-Identifier: MIT */
/* The program's CPU time, which is that of all cores' processes. */
#ifndef ECOTLB_CORES_USAGE_H
#define ECOTLB_CORES_USAGE_H

#include "cores/run.h"

void usage_init(void);
/* The caller's thread is ending. */
void usage_add_ended(void);

long usage_clock_gettime(const struct call *call);
long usage_getrusage(const struct call *call);
long usage_times(const struct call *call);

#endif
