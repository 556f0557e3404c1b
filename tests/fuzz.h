/* SPDX-License-Identifier: MIT */
/* A text for a fuzzer to damage, from a seed. */
#ifndef ECOTLB_TESTS_FUZZ_H
#define ECOTLB_TESTS_FUZZ_H

#include "check.h"

#define ROOM 65536

static uint64_t seed;
static char text[ROOM];
static size_t length;

static inline size_t below(size_t limit)
{
	return limit ? next_random(&seed) % limit : 0;
}

static inline void splice_in(size_t at, size_t cut, const char *piece)
{
	size_t more = strlen(piece);

	cut = min_u64(cut, length - at);
	if (length - cut + more >= ROOM / 2)
		return;
	memmove(text + at + more, text + at + cut, length - at - cut + 1);
	for (size_t i = 0; i < more; i++)
		text[at + i] = piece[i];
	length += more - cut;
}

#endif
