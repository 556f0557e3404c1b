/* SPDX-License-Identifier: MIT */
/* Under the hooks and with no decay, no block of any size loses a byte, and calloc gives zeros. */
#include "../check.h"

#include <ecotlb/lazy.h>
#include <jemalloc/jemalloc.h>
#include <pthread.h>
#include <sys/wait.h>

#define BLOCKS 32
#define STEPS 4000

const char *malloc_conf = "dirty_decay_ms:0,muzzy_decay_ms:0";

static bool holds(const char *block, size_t size, char mark)
{
	return *block == mark && !memcmp(block, block + 1, size - 1);
}

static void *churn(void *seed)
{
	uint64_t random = (uintptr_t)seed;
	char *blocks[BLOCKS] = { 0 };
	size_t sizes[BLOCKS] = { 0 };

	/* A guard must neither block a free nor make it fail. */
	CHECK(!ecotlb_read_lock());
	for (int step = 0; step < STEPS; step++) {
		uint32_t at = next_random(&random) % BLOCKS;
		size_t size = 1 + next_random(&random) % (step % 200 ? 300 * KIB : 12 * MIB);

		CHECK(!blocks[at] || holds(blocks[at], sizes[at], (char)(1 + at)));
		free(blocks[at]);
		blocks[at] = calloc(1, sizes[at] = size);
		CHECK(blocks[at] && holds(blocks[at], size, 0));
		memset(blocks[at], (int)(1 + at), size);
	}
	for (int at = 0; at < BLOCKS; at++)
		free(blocks[at]);
	CHECK(!ecotlb_read_unlock());
	return NULL;
}

static extent_hooks_t *hooks_of(const void *block)
{
	extent_hooks_t *hooks;
	unsigned arena;
	char name[64];

	CHECK(!mallctl("arenas.lookup", &arena, &(size_t){ sizeof(arena) }, &block, sizeof(block)));
	snprintf(name, sizeof(name), "arena.%u.extent_hooks", arena);
	CHECK(!mallctl(name, &hooks, &(size_t){ sizeof(void *) }, NULL, 0));
	return hooks;
}

static bool commit_anything(extent_hooks_t *hooks, void *extent, size_t size, size_t offset,
			    size_t length, unsigned arena)
{
	return !(hooks && extent && size >= offset + length && arena != MALLCTL_ARENAS_ALL);
}

/* As under vm.overcommit_memory=2. */
static void check_refusal(extent_hooks_t *usual)
{
	static extent_hooks_t strict;
	extent_hooks_t *hooks = &strict;

	strict = *usual;
	strict.commit = commit_anything;
	CHECK(!mallctl("arena.0.extent_hooks", NULL, NULL, &hooks, sizeof(void *)));
	CHECK(ecotlb_jemalloc_install(mallctl) == -ENOTSUP);
	CHECK(!mallctl("arena.0.extent_hooks", NULL, NULL, &usual, sizeof(void *)));
}

/* A start allocates, and that may purge. */
static void restart_often(void)
{
	void *blocks[256] = { 0 };
	uint64_t random = 1;

	for (int step = 0; step < 80000; step++) {
		void **block = &blocks[next_random(&random) % ARRAY_SIZE(blocks)];

		free(*block);
		*block = malloc(1 + next_random(&random) % 30000);
		CHECK(step % 10 || (!ecotlb_lazy_stop() && !ecotlb_lazy_start(NULL)));
	}
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		free(blocks[i]);
}

int main(void)
{
	struct ecotlb_lazy_stats stats = { .size = sizeof(stats) };
	char *early = calloc(1, MIB), *oversize;
	extent_hooks_t *usual = hooks_of(early);
	pthread_t other;
	int status;

	check_refusal(usual);
	CHECK(!ecotlb_jemalloc_install(mallctl) && ecotlb_jemalloc_install(mallctl) == -EEXIST);
	oversize = calloc(64, MIB);
	CHECK(hooks_of(early) != usual && hooks_of(oversize) == hooks_of(early));
	CHECK(hooks_of(early)->decommit && !hooks_of(early)->purge_forced);
	free(early);
	free(oversize);
	CHECK(!pthread_create(&other, NULL, churn, (void *)1));
	churn((void *)2);
	if (!fork())
		_exit(churn((void *)3) != NULL);
	pthread_join(other, NULL);
	CHECK(wait(&status) > 0 && !status);
	CHECK(!ecotlb_lazy_get_stats(&stats) && stats.peak_held_bytes && stats.batches < STEPS / 2);
	restart_often();
	return 0;
}
