/* SPDX-License-Identifier: MIT */
/* Large blocks of glibc's malloc. */
#include "hazard.h"

#include <linux/mempolicy.h>
#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

/* glibc maps the first block of this size, and the base allowance has room for it. */
#define MAPPED (20 * MIB)

static char *allocate(size_t size, int byte)
{
	char *block = malloc(size);

	CHECK(block);
	return memset(block, byte, size);
}

/* Returns the address as a number, since the pointer is no longer one to use. */
static uintptr_t release(void *block)
{
	volatile uintptr_t address = (uintptr_t)block;

	free(block);
	return address; /* NOLINT(clang-analyzer-unix.Malloc) */
}

static char *first_page(char *block)
{
	return (char *)round_up((uintptr_t)block, page);
}

static bool lingers(uintptr_t address)
{
	return is_mapped((void *)round_up(address, page));
}

HAZARD(block_is_held_and_reused, 0)
{
	uintptr_t first = release(allocate(MAPPED, 1));
	char *second;

	CHECK(lingers(first) == reusing);
	second = malloc(MAPPED - MIB);
	CHECK(!reusing || (uintptr_t)second == first);
	free(second);
}

HAZARD(block_serves_a_slightly_larger_request, 0)
{
	uintptr_t first = release(allocate(16 * MIB - 15000, 1));
	char *second = malloc(16 * MIB - 100);

	CHECK(!reusing ||
	      ((uintptr_t)second == first && resident_bytes(first_page(second), MIB) == MIB));
	free(second);
}

HAZARD(block_ages_out, DEFAULT_EPOCH)
{
	uintptr_t address = release(allocate(MAPPED, 1));

	CHECK_EVENTUALLY(!lingers(address));
}

HAZARD(heap_is_trimmed_later, DEFAULT_EPOCH)
{
	uint64_t before = read_status("RssAnon:");
	char *blocks[8];

	for (int round = 0; round < 3; round++) {
		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
			blocks[i] = allocate(4 * MIB, 1);
		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
			free(blocks[i]);
	}
	CHECK_EVENTUALLY(read_status("RssAnon:") < before + 4 * MIB);
}

HAZARD(calloc_of_a_held_block_is_zero, 0)
{
	static const size_t sizes[] = { 200 * KIB + 1, 3 * MIB - 7, MAPPED, MAPPED + 9 * MIB };

	/* Twice, because glibc takes the smaller ones from its heap the second time. */
	for (size_t i = 0; i < 2 * ARRAY_SIZE(sizes); i++) {
		size_t size = sizes[i % ARRAY_SIZE(sizes)];
		uintptr_t held = release(allocate(min_u64(size, MAPPED) + 5000, 1));
		char *block = calloc(size, 1);

		CHECK(block && is_filled(block, size, 0));
		CHECK(!reusing || size > MAPPED || (uintptr_t)block == held);
		memset(block, 2, size);
	}
}

HAZARD(calloc_of_a_sparse_block_stays_sparse, 0)
{
	CHECK(!prctl(PR_SET_THP_DISABLE, 1L, 0L, 0L, 0L));
	for (size_t round = 0; round < 20; round++) {
		char *block = calloc(256 * MIB, 1);

		CHECK(block && !block[round * 8 * MIB] && !block[(round + 1) * 8 * MIB]);
		block[(round + 1) * 8 * MIB] = 1;
		CHECK(resident_bytes(first_page(block), 255 * MIB) < MIB);
		free(block);
	}
}

HAZARD(realloc_keeps_its_bytes, SHORT_EPOCH)
{
	uint64_t random = 1;
	size_t size = 1;
	char *block = allocate(size, 1);

	for (int byte = 1; byte < 200; byte++) {
		size_t next = 1 + next_random(&random) % (KIB << next_random(&random) % 14);

		free(allocate(next + next_random(&random) % next, 0xff));
		block = realloc(block, next);
		CHECK(block && is_filled(block, min_u64(size, next), byte));
		memset(block, byte + 1, size = next);
	}
	free(block);
}

HAZARD(alignment_is_kept, 0)
{
	void *block;

	for (size_t alignment = 16; alignment <= 4 * MIB; alignment *= 4) {
		uintptr_t held;

		free(allocate(MIB, 1));
		CHECK(!posix_memalign(&block, alignment, MIB) && !((uintptr_t)block % alignment));
		held = release(block);
		block = aligned_alloc(alignment, MIB);
		CHECK(block && !((uintptr_t)block % alignment));
		CHECK(!reusing || alignment < page || (uintptr_t)block == held);
		CHECK(!(release(memalign(alignment, MIB)) % alignment));
		CHECK(!(release(valloc(MIB)) % page));
	}
	CHECK(posix_memalign(&block, 24, MIB) == EINVAL &&
	      posix_memalign(&block, 4, MIB) == EINVAL);
}

HAZARD(impossible_sizes_fail, 0)
{
	volatile size_t huge = SIZE_MAX / 2 + 2;
	char *volatile block = allocate(MIB, 1);
	void *unset = NULL;

	free(allocate(MIB, 2));
	errno = 0;
	CHECK(!calloc(huge, 2) && errno == ENOMEM);
	errno = 0;
	CHECK(!malloc(huge) && errno == ENOMEM);
	CHECK(posix_memalign(&unset, 64, huge) == ENOMEM && !unset);
	errno = 0;
	CHECK(!realloc(block, huge) && errno == ENOMEM && is_filled(block, MIB, 1));
	errno = EDOM;
	free(block);
	CHECK(errno == EDOM);
}

HAZARD(failed_allocation_releases_what_is_held, 0)
{
	uint64_t size = read_status("VmSize:");
	struct rlimit limit = { size + 1400 * MIB, RLIM_INFINITY };

	free(malloc(512 * MIB));
	CHECK(!unseen(SYS_prlimit64, 0, RLIMIT_AS, (long)&limit, 0));
	CHECK(release(malloc(1200 * MIB)));
}

HAZARD(changed_block_is_freed_at_once, 0)
{
	for (int change = 0; change < 5; change++) {
		char *block = allocate(2 * MAPPED, 1), *part = first_page(block) + MIB;

		if (change == 0)
			CHECK(!mprotect(part, page, PROT_NONE));
		else if (change == 1)
			CHECK(!mlock(part, page));
		else if (change == 2)
			CHECK(!madvise(part, page, MADV_DONTFORK));
		else if (change == 3)
			CHECK(mmap(part, page, PROT_READ, ANON | MAP_FIXED, -1, 0) == part);
		else
			syscall(SYS_mbind, part, page, MPOL_LOCAL, NULL, 0L, 0L);
		CHECK(!lingers(release(block)));
	}
	CHECK(lingers(release(allocate(2 * MAPPED, 1))) == reusing);
}

HAZARD(change_follows_a_block_that_moves, 0)
{
	char *block = allocate(MAPPED, 1);

	CHECK(!madvise(first_page(block) - page, MAPPED + page, MADV_DONTFORK));
	block = realloc(block, 2 * MAPPED);
	CHECK(block && !lingers(release(block)));
}

HAZARD(huge_pages_do_not_swell_the_next_owner, 0)
{
	char *block = malloc(MAPPED);

	skip_unless(!madvise(first_page(block), MAPPED - page, MADV_HUGEPAGE),
		    "transparent huge pages");
	CHECK(lingers(release(block)) == reusing);
	block = malloc(MAPPED);
	block[MAPPED / 2] = 1;
	CHECK(!reusing || resident_bytes(first_page(block), MAPPED - page) < MIB);
	free(block);
}

HAZARD(double_free_aborts, 0)
{
	for (int again = 0; again < 2; again++) {
		pid_t child = fork();
		int status = 0;

		if (!child) {
			void *block;

			start_idle_thread();
			CHECK(!setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 }) && !close(2));
			/* From then on, glibc takes shorter blocks from its heap. */
			free(malloc(MIB));
			block = allocate(200 * KIB, 1);
			allocate(200 * KIB, 1);
			block = (void *)release(block);
			if (again)
				block = (void *)release(allocate(200 * KIB, 1));
			free(block);
			_exit(0);
		}
		CHECK(waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGABRT);
	}
}

HAZARD(usable_size_is_usable, SHORT_EPOCH)
{
	for (int round = 0; round < 20; round++) {
		char *block;
		size_t usable;

		free(allocate(2 * MIB, 1));
		block = malloc(MIB + MIB / 4);
		usable = malloc_usable_size(block);
		CHECK(usable > MIB);
		memset(block, 2, usable);
		sleep_ms(6);
		CHECK(is_filled(block, usable, 2));
		free(block);
	}
}

HAZARD(blocks_are_split_merged_and_grown_in_place, 0)
{
	uintptr_t whole = release(allocate(MAPPED, 1));
	char *low = allocate(MAPPED / 4, 2), *high = allocate(MAPPED / 4, 3);

	CHECK(!reusing || ((uintptr_t)low == whole && (uintptr_t)high < whole + MAPPED));
	free(high);
	low = realloc(low, MAPPED + MIB);
	CHECK(low && is_filled(low, MAPPED / 4, 2) && (!reusing || (uintptr_t)low == whole));
	CHECK(!reusing || resident_bytes(first_page(low), MAPPED - page) == MAPPED - page);
	free(low);
}

static size_t count_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	size_t lines = 0;

	for (int letter; (letter = getc(maps)) != EOF;)
		lines += letter == '\n';
	fclose(maps);
	return lines;
}

HAZARD(growing_blocks_stay_few_mappings, 0)
{
	static char *blocks[100];
	size_t before = count_mappings();

	for (size_t size = 128 * KIB; size < 2 * MIB; size += 16 * KIB) {
		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++) {
			CHECK((blocks[i] = realloc(blocks[i], size)));
			CHECK(size == 128 * KIB || blocks[i][size - 16 * KIB - 1] == (char)i);
			blocks[i][size - 1] = (char)i;
		}
	}
	CHECK(count_mappings() < before + 3 * ARRAY_SIZE(blocks));
}

HAZARD(blocks_are_held_though_glibc_has_much_room, 0)
{
	static char *small[1000];

	for (size_t i = 0; i < ARRAY_SIZE(small); i++)
		small[i] = malloc(64 * KIB);
	for (size_t i = 0; i < ARRAY_SIZE(small) - 1; i++)
		free(small[i]);
	CHECK(lingers(release(allocate(4 * MAPPED, 1))) == reusing);
}

HAZARD(block_that_shrinks_to_little_moves_to_glibc, 0)
{
	char *block = realloc(allocate(MIB, 1), 100);

	CHECK(block && is_filled(block, 100, 1) && (!reusing || malloc_usable_size(block) < 200));
	free(block);
}

HAZARD(mallinfo_counts_what_is_in_use, 0)
{
	struct mallinfo2 info = mallinfo2();
	size_t before = info.hblkhd + info.uordblks;

	for (int round = 0; round < 3; round++) {
		char *block = allocate(MIB, 1);

		info = mallinfo2();
		CHECK(info.hblkhd + info.uordblks - before - MIB <= 2 * page);
		free(block);
		info = mallinfo2();
		CHECK(info.hblkhd + info.uordblks - before <= page);
	}
}

HAZARD(tuned_malloc_is_left_alone, 0)
{
	char *early = allocate(MAPPED, 1), *block;

	CHECK(mallopt(M_PERTURB, 0x55));
	CHECK(!lingers(release(early)));
	block = malloc(MIB);
	/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult) */
	CHECK(block && is_filled(block, MIB, 0xaa));
	free(block);
}

HAZARD(malloc_trim_releases_what_is_held, 0)
{
	uintptr_t address = release(allocate(MAPPED, 1));

	CHECK((malloc_trim(0) || !reusing) && !lingers(address));
}

static void *churn_blocks(void *seed)
{
	for (uint64_t random = (uintptr_t)seed;;) {
		size_t size = 128 * KIB + next_random(&random) % MIB;
		char *block = allocate(size, (int)(size % 251));

		CHECK(is_filled(block, size, (int)(size % 251)));
		free(block);
	}
	return NULL;
}

HAZARD(fork_while_blocks_churn, SHORT_EPOCH)
{
	start_thread(churn_blocks, (void *)1000);
	start_thread(churn_blocks, (void *)2000);
	for (int round = 0; round < 30; round++) {
		char *mine;
		pid_t child;

		free(allocate(2 * MIB, 1));
		mine = allocate(MIB + page, 2);
		child = fork();
		if (!child)
			start_idle_thread();
		CHECK(is_filled(mine, MIB + page, 2));
		free(mine);
		CHECK(is_filled(mine = calloc(MIB, 1), MIB, 0));
		free(mine);
		if (!child)
			_exit(0);
		wait_for_success(child);
	}
}

HAZARD(calloc_is_zero_up_to_its_usable_size, 0)
{
	char *block;

	free(allocate(MAPPED, 1));
	block = calloc(MAPPED - 4 * MIB + 100, 1);
	CHECK(block && is_filled(block, malloc_usable_size(block), 0));
}

static void *free_by_realloc(void *block)
{
	void *volatile first, *volatile second;

	/* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI) */
	CHECK(!realloc(block, 0));
	first = malloc(64);
	second = malloc(64);
	CHECK(first != second);
	return NULL;
}

/* With that variable, glibc counts as another allocator. It is a new thread's first call. */
HAZARD(realloc_to_nothing_frees_once, 0)
{
	if (!getenv("MALLOC_PERTURB_"))
		run_again_with("realloc_to_nothing_frees_once", "MALLOC_PERTURB_", "1");
	CHECK(!pthread_join(start_thread(free_by_realloc, malloc(64)), NULL));
}

#ifdef __x86_64__
void old_cfree(void *block);
__asm__(".symver old_cfree, cfree@GLIBC_2.2.5");

HAZARD(cfree_of_an_old_program_ends_a_reuse, 0)
{
	char *block;

	free(malloc(4 * MIB));
	malloc_trim(0);
	free(allocate(2 * MIB, 1));
	old_cfree(allocate(MIB + page, 2));
	block = allocate(2 * MIB, 3);
	malloc_trim(0);
	CHECK(is_filled(block, 2 * MIB, 3));
	free(block);
}
#endif
