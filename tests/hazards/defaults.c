/* SPDX-License-Identifier: MIT */
/* What is held, and for how long, when nothing is set. */
#include "hazard.h"

#include <sys/resource.h>

#define BLOCKS 16
#define BLOCK (12 * MIB)

static long faults(void)
{
	struct rusage usage;

	CHECK(!getrusage(RUSAGE_THREAD, &usage));
	return usage.ru_minflt;
}

/* Returns the share of the pages that faulted. */
static double use_blocks(size_t count, size_t size)
{
	long before = faults();
	char *blocks[BLOCKS];

	for (size_t i = 0; i < count; i++)
		CHECK(blocks[i] = malloc(size));
	for (size_t i = 0; i < count; i++)
		memset(blocks[i], 1, size);
	for (size_t i = 0; i < count; i++)
		free(blocks[i]);
	return (double)(faults() - before) * (double)page / (double)(count * size);
}

HAZARD(mappings_are_cold_until_hot, COLD)
{
	char *memory;

	for (int i = 0; i < 20 && !getenv("ECOTLB_MADVISE"); i++)
		unmap_promptly(map(page), page);
	CHECK(count_threads() == 2);
	CHECK_EVENTUALLY(churn(100),
			 !munmap(memory = map(page), page) && is_mapped(memory) == lazy);
}

HAZARD(files_are_closed_at_once_by_default, 0)
{
	write_file("data", page, 1);
	for (int i = 0, fd = open("data", O_RDONLY); i < 300; i++)
		unmap_promptly(map_file(fd, page, i % 2 ? MAP_SHARED : MAP_PRIVATE), page);
}

HAZARD(files_are_closed_at_once_with_one_thread, ALONE | FILES | DEFAULT_EPOCH)
{
	files_are_closed_at_once_by_default();
}

HAZARD(first_free_keeps_only_the_base_allowance, COLD)
{
	uint64_t before = read_status("RssAnon:");

	use_blocks(BLOCKS, BLOCK);
	CHECK(read_status("RssAnon:") < before + 34 * MIB);
}

HAZARD(allowance_grows_with_reuse_and_ends_with_idleness, DEFAULT_EPOCH)
{
	uint64_t before = read_status("RssAnon:");

	CHECK_EVENTUALLY(use_blocks(BLOCKS, BLOCK) < 0.1 || !reusing);
	CHECK(read_status("VmHWM:") < BLOCKS * BLOCK + 64 * MIB);
	CHECK_EVENTUALLY(read_status("RssAnon:") < before + 4 * MIB);
}

HAZARD(one_thread_keeps_at_most_64_mib, ALONE | DEFAULT_EPOCH)
{
	uint64_t before = read_status("RssAnon:");

	use_blocks(4, BLOCK);
	use_blocks(4, BLOCK);
	CHECK(use_blocks(4, BLOCK) < 0.1 || !reusing);
	for (int round = 0; round < 4; round++)
		use_blocks(BLOCKS, BLOCK);
	CHECK(read_status("RssAnon:") < before + 66 * MIB);
	churn(100);
	unmap_deferred(map(page), page);
	CHECK(count_threads() == 1);
}

/* Below a live block, glibc keeps what one thread frees, however much that is. */
HAZARD(one_thread_with_many_blocks_faults_as_on_glibc, ALONE | DEFAULT_EPOCH)
{
	static char *blocks[200];
	long before = 0;

	free(malloc(2 * MIB));
	for (int round = 0; round < 6; round++) {
		before = faults();
		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
			memset(blocks[i] = malloc(MIB), 1, MIB);
		CHECK(malloc(100 * KIB)); /* NOLINT(clang-analyzer-unix.Malloc) */
		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
			free(blocks[i]);
	}
	CHECK((size_t)(faults() - before) < 20 * MIB / page);
}

HAZARD(small_temporaries_leave_the_allowance_alone, 0)
{
	double share = 1;

	for (int round = 0; round < 4; round++) {
		share = use_blocks(BLOCKS, BLOCK);
		for (int i = 0; i < 100000; i++)
			free(malloc(4000));
	}
	CHECK(share < 0.1 || !reusing);
}

static void *use_many_blocks(void *unused)
{
	for (int round = 0; round < 4; round++)
		use_blocks(BLOCKS, BLOCK);
	return unused;
}

HAZARD(last_thread_keeps_at_most_64_mib, ALONE | DEFAULT_EPOCH)
{
	uint64_t before = read_status("RssAnon:");

	pthread_join(start_thread(use_many_blocks, NULL), NULL);
	CHECK(read_status("RssAnon:") < before + 66 * MIB);
	CHECK_EVENTUALLY(count_threads() == 1);
}

/* Code in the kernel can write to a page without marking it dirty, so none may be lazily freed. */
HAZARD(no_page_of_the_program_is_lazily_freed, DEFAULT_EPOCH)
{
	char text[4096] = "", *block, *memory;

	use_blocks(2, BLOCK);
	CHECK(!munmap(map_filled(4 * MIB, 1), 4 * MIB));
	block = malloc(BLOCK);
	memory = mmap(NULL, 4 * MIB, RW, ANON, -1, 0);
	CHECK(read(open("/proc/self/smaps_rollup", O_RDONLY), text, sizeof(text) - 1) > 0);
	CHECK(!strtol(strstr(text, "LazyFree:") + strlen("LazyFree:"), NULL, 10));
	CHECK(!munmap(memory, 4 * MIB));
	free(block);
}
