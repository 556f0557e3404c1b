/* SPDX-License-Identifier: MIT */
/*
 * How much freed memory the process may keep: 32 MiB, plus as much as it has lately had released
 * and asked for again. That part never takes it past its own recent peak, and shrinks as it grows
 * by other means. Any calls may overlap, and the result is then a little off. Sizes are in bytes,
 * and `live` is what the program now has from the heaps.
 */
#ifndef ECOTLB_HEAP_ALLOWANCE_H
#define ECOTLB_HEAP_ALLOWANCE_H

#include "util/base.h"

#define BASE_ALLOWANCE (32 * MIB)

uint64_t allowance_now(uint64_t live);
/* The most that it has ever had beyond the base. */
uint64_t allowance_most_credit(void);

void allowance_saw_release(uint64_t bytes);
/* The program has taken that much of held pages, and that much of new ones. */
void allowance_saw_take(uint64_t reused, uint64_t fresh, uint64_t live);
/* It has asked for memory that the heaps do not serve. Returns whether the allowance fell. */
bool allowance_saw_growth(uint64_t bytes);

/* Once a second. Two calls with nothing between them leave only the base. */
void allowance_age(uint64_t live);

#endif
