/* SPDX-License-Identifier: MIT */
/* What the files of the preload library offer each other. */
#ifndef ECOTLB_PRELOAD_PRELOAD_H
#define ECOTLB_PRELOAD_PRELOAD_H

#include "lazy/lazy.h"

#define HOOK __attribute__((visibility("default")))
#define HOOK_ALIAS(target) __attribute__((visibility("default"), alias(#target)))

/* start.c */

/* Sets the library up if need be. NULL while that is under way. Not for the memory hooks. */
const struct lazy_config *preload_config(void);

/* From the constructor, or from the mmap hook if that comes first. */
void preload_first_mapping(void);
extern _Atomic bool preload_mapped;

/* next.c */

enum hidden {
	NEXT_DLMOPEN,
	NEXT_DLOPEN,
	NEXT_FORK,
	NEXT_PTHREAD_CREATE,
	NEXT_SETCANCELTYPE,
	NEXT_THRD_CREATE,
	HIDDEN
};

/* The function that a hook hides. Not for the memory hooks. */
void *next_function(enum hidden which);
void next_init(void);

/* watch.c */

void watch_init(void);
/* Before and after any system call that the program makes through us. */
void watch_before(long number, const long args[6]);
void watch_after(long number, const long args[6], long result);

/* libraries.c */

void libraries_scan(void);

/* threads.c */

void threads_init(void);
void threads_note_exit(void);
bool threads_started(void);

#endif
