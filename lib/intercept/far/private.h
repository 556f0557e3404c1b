/* SPDX-License-Identifier: MIT */
/*
 * The heap of the pager's thread, for libnbd. The program's allocator will not do: its memory may
 * be far, and a thread may be waiting for the pager with that allocator's lock held.
 */
#ifndef ECOTLB_INTERCEPT_FAR_PRIVATE_H
#define ECOTLB_INTERCEPT_FAR_PRIVATE_H

#include "util/base.h"

/* Set while a thread's malloc() must take no lock of the program's, and no far memory. */
extern THREAD_LOCAL bool heap_is_private;

void *private_allocate(size_t alignment, size_t size);
/* 0 if it is not from this heap. */
size_t private_size_of(const void *memory);
void private_free(void *memory);
void private_in_child(void);

#endif
