/* SPDX-License-Identifier: MIT */
/* The peak resident set stays within 64 MiB and 5% of the program's own. */
#include "hazard.h"

#include <malloc.h>
#include <sys/prctl.h>

#define HUGE_SIZE (256 * MIB)
#define PARTS 6
#define PART (48 * MIB)

static void check_peak(uint64_t own)
{
	CHECK(read_status("VmHWM:") <= own + own / 20 + 64 * MIB);
}

static char *touch(char *memory, size_t length)
{
	CHECK(memory && memory != MAP_FAILED);
	for (size_t at = 0; at < length; at += page)
		memory[at] = 1;
	return memory;
}

static char *map_untouched(size_t length)
{
	return mmap(NULL, length, RW, ANON, -1, 0);
}

HAZARD(huge_block_makes_way_for_small_ones, 0)
{
	free(touch(malloc(HUGE_SIZE), HUGE_SIZE));
	for (size_t total = 0; total < HUGE_SIZE; total += 2000)
		touch(malloc(2000), 1);
	check_peak(HUGE_SIZE);
}

HAZARD(huge_block_makes_way_for_mappings, 0)
{
	free(touch(malloc(HUGE_SIZE), HUGE_SIZE));
	for (size_t total = 0; total < HUGE_SIZE; total += 64 * KIB)
		touch(map_untouched(64 * KIB), 64 * KIB);
	check_peak(HUGE_SIZE);
}

HAZARD(huge_mapping_makes_way_for_a_block, 0)
{
	CHECK(!munmap(touch(map_untouched(HUGE_SIZE), HUGE_SIZE), HUGE_SIZE));
	touch(malloc(HUGE_SIZE), HUGE_SIZE);
	check_peak(HUGE_SIZE);
}

/* No call announces this growth. */
HAZARD(huge_block_makes_way_for_first_touches, 0)
{
	char *later = map_untouched(HUGE_SIZE);

	free(touch(malloc(HUGE_SIZE), HUGE_SIZE));
	touch(later, HUGE_SIZE);
	check_peak(HUGE_SIZE);
}

static char *new_part(int kind)
{
	return kind == 0 ? malloc(PART) : kind == 1 ? calloc(PART, 1) : map_untouched(PART);
}

static void free_part(char *part, int kind)
{
	if (kind == 2)
		CHECK(!munmap(part, PART));
	else
		free(part);
}

/* Each new owner keeps a full range, and touches one page of it. */
static void sparse_owners_inherit_little(int kind)
{
	char *parts[PARTS];

	CHECK(!prctl(PR_SET_THP_DISABLE, 1L, 0L, 0L, 0L));
	for (int i = 0; i < PARTS; i++)
		parts[i] = touch(new_part(kind), PART);
	for (int i = 0; i < PARTS; i++)
		free_part(parts[i], kind);
	for (int i = 0; i < PARTS; i++)
		touch(new_part(kind), 1);
	for (size_t total = 0; total < PARTS * PART; total += 2000)
		touch(malloc(2000), 1);
	check_peak(PARTS * PART);
}

HAZARD(sparse_mallocs_inherit_little, 0)
{
	sparse_owners_inherit_little(0);
}

HAZARD(sparse_callocs_inherit_little, 0)
{
	sparse_owners_inherit_little(1);
}

HAZARD(sparse_mappings_inherit_little, 0)
{
	sparse_owners_inherit_little(2);
}

HAZARD(blocks_that_never_fit_do_not_pile_up, 0)
{
	size_t size = 200 * KIB;

	for (; size < HUGE_SIZE / 2; size += size / 8)
		free(touch(aligned_alloc(page, round_up(size, page)), size));
	check_peak(size);
}

HAZARD(explicit_hold_caps_blocks, 0)
{
	uint64_t before = read_status("RssAnon:");
	char *blocks[32];

	if (!getenv("ECOTLB_HOLD"))
		run_again_with("explicit_hold_caps_blocks", "ECOTLB_HOLD", "8M");
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		blocks[i] = touch(malloc(MIB), MIB);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		free(blocks[i]);
	CHECK(read_status("RssAnon:") <= before + 10 * MIB);
	CHECK(!reusing || read_status("RssAnon:") >= 6 * MIB);
}

HAZARD(allowance_gives_way_to_small_blocks, 0)
{
	for (int round = 0; round < 4; round++)
		free(touch(malloc(HUGE_SIZE), HUGE_SIZE));
	huge_block_makes_way_for_small_ones();
}

/* From then on, glibc takes shorter blocks from its heap. */
static void raise_mmap_threshold(size_t size)
{
	free(malloc(size));
	malloc_trim(0);
}

HAZARD(heap_blocks_make_way_for_a_mapped_one, 0)
{
	char *blocks[32];

	raise_mmap_threshold(9 * MIB);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		blocks[i] = touch(malloc(8 * MIB), 8 * MIB);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		free(blocks[i]);
	touch(malloc(200 * KIB), 200 * KIB);
	touch(malloc(HUGE_SIZE), HUGE_SIZE);
	check_peak(HUGE_SIZE);
}

HAZARD(block_at_the_top_does_not_pin_its_heap, DEFAULT_EPOCH)
{
	static char *small[20000];
	uint64_t before = read_status("RssAnon:");
	char *blocks[2];

	raise_mmap_threshold(MIB);
	for (size_t i = 0; i < ARRAY_SIZE(small); i++)
		small[i] = touch(malloc(2000), 1);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		blocks[i] = touch(malloc(512 * KIB), 512 * KIB);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		free(blocks[i]);
	for (size_t i = 0; i < ARRAY_SIZE(small); i++)
		free(small[i]);
	touch(malloc(512 * KIB), 512 * KIB);
	CHECK_EVENTUALLY(read_status("RssAnon:") < before + 4 * MIB);
}

HAZARD(realloc_fills_no_new_pages, 0)
{
	char *full = touch(malloc(PART), PART), *sparse = calloc(PART, 1);
	uint64_t before;

	CHECK(!prctl(PR_SET_THP_DISABLE, 1L, 0L, 0L, 0L));
	free(touch(malloc(2 * PART), 1));
	before = read_status("RssAnon:");
	CHECK(sparse = realloc(sparse, PART + PART / 2));
	CHECK(full = realloc(full, PART + PART / 2));
	CHECK(read_status("RssAnon:") < before + 4 * MIB);
	free(sparse);
	free(full);
}

HAZARD(freed_small_blocks_make_way_for_large_ones, 0)
{
	static char *small[HUGE_SIZE / 2048];

	raise_mmap_threshold(2 * MIB);
	for (size_t i = 0; i < ARRAY_SIZE(small); i++)
		small[i] = touch(malloc(2000), 1);
	touch(malloc(5000), 1);
	for (size_t i = 0; i < ARRAY_SIZE(small); i++)
		free(small[i]);
	for (size_t total = 0; total < HUGE_SIZE; total += MIB)
		touch(malloc(MIB), MIB);
	check_peak(HUGE_SIZE);
}
