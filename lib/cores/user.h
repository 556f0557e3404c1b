/* SPDX-License-Identifier: MIT */
/* Accesses to the program's memory, by the program and by the runtime. All go through the TLB. */
#ifndef ECOTLB_CORES_USER_H
#define ECOTLB_CORES_USER_H

#include "cores/run.h"

void user_init(void);

/*
 * Serves a real SIGSEGV or SIGBUS. Returns false if the program has earned a signal, which is then
 * in `info`. `program` has its registers, which `fault` has too unless the runtime made the access.
 */
bool user_fault(siginfo_t *info, const ucontext_t *fault, const ucontext_t *program);

static inline bool user_read(void *to, uintptr_t from, size_t size)
{
	return !gate_copy(to, (const void *)from, size);
}

static inline bool user_write(uintptr_t to, const void *from, size_t size)
{
	return !gate_copy((void *)to, from, size);
}

/* Returns the string's size, -EFAULT, or -ENAMETOOLONG. */
long user_read_string(char *to, uintptr_t from, size_t size);
/* Reads within one page, past the TLB. What is not mapped reads as zeros. */
void user_peek(void *to, uintptr_t from, size_t size);
/* The bytes from the first that a store would fault on. */
size_t user_unwritable(uintptr_t start, size_t size);
/* Whether a load would succeed. It touches nothing. */
bool user_is_readable(uintptr_t address);
/* Opens both words for Linux, until the core next serves an interrupt. The second may be 0. */
bool user_open_words(uintptr_t first, uintptr_t second);

#endif
