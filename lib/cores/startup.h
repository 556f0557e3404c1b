/* SPDX-License-Identifier: MIT */
/*
 * The memory that the program had when the runtime started: its libraries, its static data and its
 * first stack. The cores share it, and it is in no TLB, since the runtime and the scheme need it.
 */
#ifndef ECOTLB_CORES_STARTUP_H
#define ECOTLB_CORES_STARTUP_H

#include "cores/run.h"
#include "util/range.h"

/* Comes before the runtime maps anything. Returns 0 or a negative errno, -EBUSY with threads. */
int startup_read(void);
/* A private copy of the caller's thread-local data. Returns its thread pointer. */
uintptr_t startup_copy_tls(void);
/* These two must not run on the program's stack. The second is for a forked child. */
void startup_share(void);
void startup_unshare(void);

/* After a change of RLIMIT_STACK. */
void startup_grow_stack(uint64_t limit);
/* munmap, mprotect or a discarding madvise. */
long startup_change(const struct call *call, struct range range);
/* False if `place->address` is in no code here. */
bool startup_find_code(struct code_place *place);

#endif
