/* SPDX-License-Identifier: MIT */
/* A mutex for code that may not call libc. */
#ifndef ECOTLB_SYS_LOCK_H
#define ECOTLB_SYS_LOCK_H

#include "util/base.h"

#include <stdatomic.h>

/* Zero is unlocked. */
struct lock {
	_Atomic uint32_t state;
};

void lock_acquire(struct lock *lock);
bool lock_try(struct lock *lock);
void lock_release(struct lock *lock);

#endif
