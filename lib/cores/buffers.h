/* SPDX-License-Identifier: MIT */
/*
 * The memory that a call's arguments point to. Linux cannot take a TLB miss, so it gets copies, and
 * only the bytes that it changes are stored back.
 */
#ifndef ECOTLB_CORES_BUFFERS_H
#define ECOTLB_CORES_BUFFERS_H

#include "cores/run.h"

typedef long call_maker(long number, const uint64_t *args);

void buffers_init(void);
/* Has `make` make the call on copies. They are in `room` if that is not NULL, and must fit. */
long buffers_call(const struct call *call, call_maker *make, void *room);
/* Memory for the present call, which the next buffers_call() or buffers_reset() takes back. */
void *buffers_take(size_t size);
void buffers_reset(void);

#endif
