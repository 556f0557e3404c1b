/* SPDX-License-Identifier: MIT */
/* Maxima and bitmaps that threads share. Every access is sequentially consistent. */
#ifndef ECOTLB_UTIL_ATOMIC_H
#define ECOTLB_UTIL_ATOMIC_H

#include "util/base.h"

#include <stdatomic.h>

/* Returns by how much it rose. */
static inline uint64_t atomic_raise(_Atomic uint64_t *maximum, uint64_t value)
{
	uint64_t seen = *maximum;

	while (seen < value && !atomic_compare_exchange_weak(maximum, &seen, value))
		;
	return value - min_u64(seen, value);
}

static inline bool bitmap_test(_Atomic uint64_t *bitmap, uint32_t bit)
{
	return bitmap[bit / 64] >> (bit % 64) & 1;
}

static inline void bitmap_set(_Atomic uint64_t *bitmap, uint32_t bit)
{
	atomic_fetch_or(&bitmap[bit / 64], 1ULL << (bit % 64));
}

static inline void bitmap_clear(_Atomic uint64_t *bitmap, uint32_t bit)
{
	atomic_fetch_and(&bitmap[bit / 64], ~(1ULL << (bit % 64)));
}

/* Sets the word's lowest clear bit from `first` on, and returns it; or -1. */
static inline int bitmap_claim(_Atomic uint64_t *word, uint32_t first)
{
	for (uint64_t bits = *word, clear; (clear = ~bits >> first << first);) {
		if (atomic_compare_exchange_weak(word, &bits, bits | (clear & -clear)))
			return __builtin_ctzll(clear);
	}
	return -1;
}

#endif
