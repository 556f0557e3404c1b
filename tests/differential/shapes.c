/* SPDX-License-Identifier: MIT */
/* Large, trimmed, guarded and reserved mappings, and blocks of malloc's. */
#include "differential.h"

#include <sys/mman.h>

#define RW (PROT_READ | PROT_WRITE)
#define SLOTS 4

/* A mapping is made of units, and only their first and last words are looked at. */
#define UNIT (64 * KIB)

struct shape {
	char *base;
	size_t length;
	bool is_block;
};

static _Thread_local struct {
	struct shape shapes[SLOTS];
	uint64_t random;
	int scratch;
} self;

static size_t below(size_t limit)
{
	return next_random(&self.random) % limit;
}

/* Reads a word and then writes it, through system calls that report a fault. */
static uint64_t exchange(char *address, bool write)
{
	uint64_t word = 1, stamp = self.random;

	if (pwrite(self.scratch, address, sizeof(word), 0) > 0)
		CHECK(pread(self.scratch, &word, sizeof(word), 0) > 0);
	CHECK(!write || pwrite(self.scratch, &stamp, sizeof(stamp), 0) > 0);
	return word + (write && pread(self.scratch, address, sizeof(stamp), 0) > 0);
}

static uint64_t visit(const struct shape *shape)
{
	uint64_t hash = 0;

	for (size_t at = 0; at < shape->length; at += UNIT) {
		char *last = shape->base + min_u64(at + UNIT, shape->length) - sizeof(hash);

		hash = hash_mix(hash + 1, exchange(shape->base + at, below(4)));
		hash = hash_mix(hash + 1, exchange(last, below(4)));
	}
	return hash;
}

static void protect_part(const struct shape *shape, int prot)
{
	size_t units = shape->length / UNIT,
	       first = below(3) ? below(2) * (units - 1) : below(units);

	CHECK(!mprotect(shape->base + first * UNIT, (1 + below(min_u64(units - first, 2))) * UNIT,
			prot));
}

static void trim(struct shape *shape)
{
	size_t head = below(2) * UNIT, tail = below(2) * UNIT;

	if (head + tail >= shape->length)
		return;
	CHECK(!head || !munmap(shape->base, head));
	CHECK(!tail || !munmap(shape->base + shape->length - tail, tail));
	shape->base += head;
	shape->length -= head + tail;
}

static void make_mapping(struct shape *shape)
{
	bool reserved = below(2);
	size_t length = (reserved ? 6 : 2 + below(14)) * UNIT;

	*shape = (struct shape){ mmap(NULL, length, reserved ? PROT_NONE : RW,
				      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
				 length, false };
	CHECK(shape->base != MAP_FAILED);
	if (!below(3))
		trim(shape);
	if (reserved || !below(3))
		protect_part(shape, reserved ? RW : PROT_NONE);
}

/* Only calloc() says what new bytes hold, so the others are filled. */
static void make_or_resize_block(struct shape *shape)
{
	size_t length = 2 * UNIT + below(12 * UNIT / 8) * 8, kept = min_u64(shape->length, length);
	size_t how = shape->length ? 0 : below(4), alignment = 64UL << below(8);
	char *base;

	CHECK(length >= 2 * UNIT);
	base = how == 0	  ? realloc(shape->base, length)
	       : how == 1 ? malloc(length)
	       : how == 2 ? aligned_alloc(alignment, round_up(length, alignment))
			  : calloc(length, 1);
	CHECK(base && (how != 2 || !((uintptr_t)base % alignment)));
	if (how != 3)
		memset(base + kept, 3, length - kept);
	*shape = (struct shape){ base, length, true };
}

static void destroy(struct shape *shape)
{
	if (shape->is_block)
		free(shape->base);
	else
		CHECK(!munmap(shape->base, shape->length));
	*shape = (struct shape){ 0 };
}

uint64_t play_shape(uint32_t choice, int scratch)
{
	struct shape *shape = &self.shapes[choice % SLOTS];

	self.random = (uint64_t)choice << 16;
	self.scratch = scratch;
	if (shape->length && below(4)) {
		uint64_t hash = visit(shape);

		destroy(shape);
		return hash;
	}
	if (shape->is_block || (!shape->length && !below(3)))
		make_or_resize_block(shape);
	else if (!shape->length)
		make_mapping(shape);
	else if (below(4))
		protect_part(shape, below(3) ? RW : below(2) ? PROT_NONE : PROT_READ);
	else
		trim(shape);
	return visit(shape);
}
