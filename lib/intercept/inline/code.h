/* SPDX-License-Identifier: MIT */
/* Finds the system calls in machine code that could change memory behind the hooks. */
#ifndef ECOTLB_INTERCEPT_INLINE_CODE_H
#define ECOTLB_INTERCEPT_INLINE_CODE_H

#include "util/base.h"

/* In rising order of harm. */
enum inline_use {
	INLINE_NONE,
	INLINE_MEMORY, /* a memory, lock or pinning call */
	INLINE_MOVE,   /* one that would lose far pages, or whose number is not known */
	INLINE_GIFT,   /* vmsplice(), after which even a freed block must keep its bytes */
};

/* The next bytes that could be a system call, or `end`. Most are parts of other instructions. */
const uint8_t *code_find_call(const uint8_t *from, const uint8_t *end);

/*
 * Decodes [from, end). Unless that is a whole function, it may be data or begin inside an
 * instruction, so there a call counts only if its number is seen to be loaded.
 */
enum inline_use code_check(const uint8_t *from, const uint8_t *end, bool is_function);

#endif
