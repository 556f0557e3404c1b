/* SPDX-License-Identifier: MIT */
/* Every way to make a child with a copy of the memory. It must get nothing that is held. */
#ifndef ECOTLB_INTERCEPT_FORKS_H
#define ECOTLB_INTERCEPT_FORKS_H

#include "util/base.h"

/* Never 0, and higher in a child than in its parent. */
extern uintptr_t forks_generation;

void forks_init(void);
/* Round a fork that runs no handlers. */
void before_fork(void);
void after_fork(bool child);

#endif
