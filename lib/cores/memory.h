/* SPDX-License-Identifier: MIT */
/* The program's calls on its address space, as calls to the emulator's kernel. */
#ifndef ECOTLB_CORES_MEMORY_H
#define ECOTLB_CORES_MEMORY_H

#include "cores/run.h"

/* The TLBs cover this many pages from the program's break, of which the first are for brk. */
#define WINDOW_SIZE (256 * GIB)
#define HEAP_SIZE (32 * GIB)

void memory_init(uintptr_t initial_break);

/* mmap, munmap, madvise, mprotect, mremap, brk or msync. */
long memory_call(const struct call *call);
long memory_mincore(const struct call *call);
/* Before fcntl() takes a record lock. */
void memory_note_locking(int fd);
/* Waits for the lazy frees, if one may keep a file open for writing, which an exec would refuse. */
void memory_close_written_files(void);

/* In a forked child, while the other cores are stopped: makes each mapping a real one. */
void memory_to_linux(void);

#endif
