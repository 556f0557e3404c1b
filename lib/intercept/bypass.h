/* SPDX-License-Identifier: MIT */
/*
 * Code that uses libc's memory functions without passing our hooks. It may change a range unseen,
 * or be a watcher, such as the registration cache of MPI or UCX, which must see each free before
 * the addresses are used again. From then on nothing is held, and the hooks call what they hide.
 */
#ifndef ECOTLB_INTERCEPT_BYPASS_H
#define ECOTLB_INTERCEPT_BYPASS_H

#include "util/base.h"

extern _Atomic bool bypassed;

void bypass_begin(void);
/* Looks for a library after ours that has memory functions of its own. */
void bypass_find_interposer(void);
/* The program is making these pages writable and executable, perhaps to patch those functions. */
void bypass_check_patch(uintptr_t start, size_t length);

/* The kernel or a device may go on using pages, whatever becomes of their mapping. */
void bypass_saw_page_pins(void);
/* The same, of memory that it is given. Blocks are in use until such a library is done with them.
 */
void bypass_saw_pinning_library(void);

#endif
