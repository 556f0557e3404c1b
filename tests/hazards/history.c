/* SPDX-License-Identifier: MIT */
/* Anonymous memory that is large, or was trimmed, guarded or reserved. */
#include "hazard.h"

#include <sys/prctl.h>

/* More than are closed in one batch. */
#define ROUNDS 200

static char *reserve(size_t length)
{
	char *memory = mmap(NULL, length, PROT_NONE, ANON, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

static void open_and_fill(char *memory, size_t length)
{
	CHECK(!mprotect(memory, length, RW) && is_filled(memory, length, 0));
	memset(memory, 1, length);
}

HAZARD(large_range_serves_a_shorter_one_and_grows, 0)
{
	char *first = map_filled(24 * MIB, 1), *second;

	unmap_deferred(first, 24 * MIB);
	second = map_filled(20 * MIB, 2);
	CHECK(!reusing || second == first);
	CHECK(mremap(second, 20 * MIB, 21 * MIB, MREMAP_MAYMOVE) != MAP_FAILED);
	drain();
	unmap_deferred(map_filled(24 * MIB, 3), 24 * MIB);
	unmap_deferred(map_filled(30 * MIB, 4), 30 * MIB);
}

HAZARD(trimmed_range_is_joined, 0)
{
	char *first = NULL;

	for (int round = 0; round < 4; round++) {
		char *memory = map(3 * MIB), *middle = memory + MIB;

		first = first ?: memory;
		CHECK(!reusing || memory == first);
		memset(memory, 1, 3 * MIB);
		unmap_deferred(memory, MIB);
		unmap_deferred(middle + MIB, MIB);
		CHECK(is_filled(middle, MIB, 1));
		unmap_deferred(middle, MIB);
	}
	CHECK(mremap(map(3 * MIB), 3 * MIB, 4 * MIB, MREMAP_MAYMOVE) != MAP_FAILED);
}

HAZARD(guard_does_not_survive, 0)
{
	const size_t length = 9 * page;

	for (int round = 0; round < 3; round++) {
		char *memory = map_filled(length, 1), *guard = memory + round % 2 * (length - page);

		CHECK(!mprotect(guard, page, PROT_NONE) && !is_readable(guard));
		unmap_deferred(memory, length);
	}
	map_filled(length, 2);
}

HAZARD(reservation_is_closed_and_zero, 0)
{
	uint64_t random = 1;

	for (int round = 0; round < 3 * ROUNDS; round++) {
		char *memory = reserve(16 * page);
		size_t first = 1 + next_random(&random) % 8, pages = 1 + next_random(&random) % 4;

		for (size_t i = 0; i < 16; i++)
			CHECK(!is_readable(memory + i * page));
		open_and_fill(memory + first * page, pages * page);
		/* What it opens later may have been open for the last owner. */
		if (round % 3 == 0)
			open_and_fill(memory + (first + pages++) * page, page);
		CHECK(!is_readable(memory + (first - 1) * page) &&
		      !is_readable(memory + (first + pages) * page));
		if (round % 5 == 0)
			CHECK(!mprotect(memory + first * page, page, PROT_NONE));
		CHECK(!munmap(memory, 16 * page));
		CHECK(!reusing || round % 5 == 0 || is_mapped(memory));
	}
}

/* As V8 does for WebAssembly. Some of the trimmed ends age out before the rest is freed. */
HAZARD(trimmed_reservation_is_whole_again, DEFAULT_EPOCH)
{
	const size_t end = 16 * page, length = GIB + end;
	char *all[60];

	for (int round = 0; round < 6; round++) {
		for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
			all[i] = reserve(length);
			CHECK(is_mapped(all[i]) && !is_readable(all[i] + end));
			CHECK(!munmap(all[i], end));
			open_and_fill(all[i] + end, 4 * page);
		}
		sleep_ms(round % 2 * 40);
		for (size_t i = 0; i < ARRAY_SIZE(all); i++)
			CHECK(!munmap(all[i] + end, GIB));
	}
}

/* Returns one that has been open, if the library is reusing. */
static char *reserve_again(size_t length, int advice)
{
	for (int round = 0; round < ROUNDS; round++) {
		char *memory = reserve(length);

		CHECK(!madvise(memory, length, advice));
		open_and_fill(memory + page, page);
		CHECK(!munmap(memory, length) && (!reusing || is_mapped(memory)));
	}
	return reserve(length);
}

HAZARD(dontfork_does_not_survive_in_a_reservation, 0)
{
	char *memory = reserve_again(8 * page, MADV_DONTFORK);
	pid_t child = fork();

	if (!child)
		_exit(!is_mapped(memory) || !is_mapped(memory + page));
	wait_for_success(child);
}

HAZARD(reused_reservation_can_be_remapped, 0)
{
	char *memory =
		mremap(reserve_again(8 * page, MADV_WILLNEED), 8 * page, 64 * page, MREMAP_MAYMOVE);

	CHECK(memory != MAP_FAILED && !is_readable(memory + page));
	open_and_fill(memory, 64 * page);
}

HAZARD(huge_reservation_is_held_as_nothing, 0)
{
	char *all[60];

	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		open_and_fill(all[i] = reserve(GIB), page);
	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		CHECK(!munmap(all[i], GIB) && is_mapped(all[i]) == reusing);
}

HAZARD(range_in_release_is_already_gone, SHORT_EPOCH)
{
	const size_t length = 128 * MIB;

	CHECK(!prctl(PR_SET_THP_DISABLE, 1L, 0L, 0L, 0L));
	for (unsigned round = 0; round < 6; round++) {
		char *memory = map_filled(length, 1), *part = memory + length - MIB;

		CHECK(!munmap(memory, length));
		sleep_ms(2 * round);
		if (round % 2)
			CHECK(mprotect(part, page, PROT_READ) == -1 && errno == ENOMEM);
		CHECK(mmap(part, MIB, RW, ANON | MAP_FIXED_NOREPLACE, -1, 0) == part);
		CHECK(is_filled(part, MIB, 0));
		memset(part, 2, MIB);
		CHECK_EVENTUALLY(!is_mapped(memory));
		CHECK(is_filled(part, MIB, 2) && !munmap(part, MIB));
	}
}

HAZARD(range_from_guarded_parts_can_be_remapped, 0)
{
	char *parts[2], *whole = mmap(NULL, 4 * MIB, RW, ANON, -1, 0);

	unmap_deferred(whole, 4 * MIB);
	for (int i = 0; i < 2; i++) {
		parts[i] = mmap(NULL, 2 * MIB, RW, ANON, -1, 0);
		CHECK(!mprotect(parts[i] + 2 * MIB - page, page, PROT_NONE));
	}
	for (int i = 0; i < 2; i++)
		parts[i][0] = 1;
	for (int i = 0; i < 2; i++)
		unmap_deferred(parts[i], 2 * MIB);
	CHECK(mremap(map(4 * MIB), 4 * MIB, 8 * MIB, MREMAP_MAYMOVE) != MAP_FAILED);
}
