/* SPDX-License-Identifier: MIT */
/*
 * The calls that make far memory, or act on it. Before one that we cannot follow, the range becomes
 * ordinary memory again. Each returns true if it has made the call, or failed it.
 */
#ifndef ECOTLB_INTERCEPT_FAR_MAPPINGS_H
#define ECOTLB_INTERCEPT_FAR_MAPPINGS_H

#include "vm/calls.h"

/* A new mapping becomes far if it has at least `smallest` bytes. */
bool far_mmap(const long args[6], size_t smallest, long *result);
bool far_call(struct vm_call call, const long args[6], long *result);

/* The same for the program's own calls, which the heap of blocks must hear of. */
long far_program_mmap(const long args[6], bool may_adopt);
bool far_program_call(struct vm_call call, const long args[6], long *result);

#endif
