/* SPDX-License-Identifier: MIT */
/*
 * What allocators do. Prints the number of operations and the nanoseconds that each took.
 *
 *   ecotlb-allocate malloc                   two threads take, write and free blocks
 *   ecotlb-allocate hooks                    the same, with the hooks in a preloaded jemalloc
 *   ecotlb-allocate madvise|discard|vector   every other page is dropped, beside a busy thread
 */
#include "sys/call.h"
#include "sys/clock.h"
#include "sys/cpus.h"
#include "sys/memory.h"
#include "sys/spinners.h"

#include <dlfcn.h>
#include <ecotlb/lazy.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define DURATION_NS (400 * NS_PER_MS)
#define POOL_PAGES 4096
#define VECTOR 64

static struct os_cpus cpus;
static size_t page;

/* Returns the number of blocks. */
static void *use_blocks(void *which)
{
	uint64_t blocks = 0, deadline = os_now_ns() + DURATION_NS;

	os_pin_thread(cpus.id[(uintptr_t)which]);
	for (; os_now_ns() < deadline; blocks++) {
		size_t size = 64 * KIB + (hash_mix(1, blocks) >> 32) % (192 * KIB);
		volatile char *block = malloc(size);

		if (!block)
			err(1, "malloc");
		for (size_t at = 0; at < size; at += page)
			block[at] = 1;
		free((void *)block);
	}
	return (void *)blocks;
}

static int time_blocks(void)
{
	void *theirs = NULL;
	pthread_t other;
	uint64_t blocks;

	if (pthread_create(&other, NULL, use_blocks, (void *)1))
		errx(1, "cannot start a thread");
	blocks = (uintptr_t)use_blocks(NULL);
	pthread_join(other, &theirs);
	blocks += (uintptr_t)theirs;
	printf("%" PRIu64 " %f\n", blocks, (double)DURATION_NS / (double)blocks);
	return 0;
}

static int time_hooks(void)
{
	struct ecotlb_lazy_stats stats = { .size = sizeof(stats) };

	if (ecotlb_jemalloc_install(dlsym(RTLD_DEFAULT, "mallctl")))
		err(1, "ecotlb_jemalloc_install");
	time_blocks();
	if (ecotlb_lazy_get_stats(&stats) || !stats.peak_held_bytes)
		errx(1, "the library held no discard");
	return 0;
}

static void drop_by_madvise(char *pool)
{
	for (size_t i = 0; i < POOL_PAGES; i++)
		madvise(pool + 2 * i * page, page, MADV_DONTNEED);
}

/* With the flush, so that every page is really gone; and with taking them back. */
static void drop_by_discard(char *pool)
{
	for (size_t i = 0; i < POOL_PAGES; i++)
		ecotlb_discard(pool + 2 * i * page, page);
	ecotlb_flush(0);
	for (size_t i = 0; i < POOL_PAGES; i++)
		ecotlb_take_back(pool + 2 * i * page, page);
}

static void drop_by_vector(char *pool)
{
	struct iovec vector[VECTOR];

	for (size_t i = 0; i < POOL_PAGES; i++) {
		vector[i % VECTOR] = (struct iovec){ pool + 2 * i * page, page };
		if (i % VECTOR == VECTOR - 1 &&
		    os_discard_ranges(vector, VECTOR) != VECTOR * page) {
			warnx("process_madvise is unavailable here, so this side is plain madvise");
			drop_by_madvise(pool);
			return;
		}
	}
}

/* Only the dropping is timed, and not the faults that bring the pages back. */
static int time_drops(void (*drop)(char *pool))
{
	struct os_spinners *spinner = os_spinners_start(cpus.id + 1, 1);
	char *pool = os_map(2 * page * POOL_PAGES);
	struct ecotlb_lazy_stats stats = { .size = sizeof(stats) };
	uint64_t pages = 0, spent = 0, began;

	if (!spinner || !pool || (drop == drop_by_discard && ecotlb_lazy_start(NULL)))
		err(1, "cannot set up");
	os_pin_thread(cpus.id[0]);
	os_spinners_set(spinner, 1);
	for (uint64_t deadline = os_now_ns() + DURATION_NS; os_now_ns() < deadline;
	     pages += POOL_PAGES) {
		for (volatile char *at = pool; at < pool + 2 * page * POOL_PAGES; at += 2 * page) {
			at[0] = 1;
			if (at[1]++)
				errx(1, "a page was not dropped");
		}
		began = os_now_ns();
		drop(pool);
		spent += os_now_ns() - began;
	}
	os_spinners_stop(spinner);
	if (drop == drop_by_discard && (ecotlb_lazy_get_stats(&stats) || !stats.batches))
		errx(1, "the library released no batch of discards");
	printf("%" PRIu64 " %f\n", pages, (double)spent / (double)pages);
	return 0;
}

int main(int argc, char **argv)
{
	const char *work = argc > 1 ? argv[1] : "";

	page = os_page_size();
	if (os_allowed_cpus(&cpus) || cpus.count < 2)
		errx(1, "needs two CPUs");
	if (!strcmp(work, "malloc"))
		return time_blocks();
	if (!strcmp(work, "hooks"))
		return time_hooks();
	if (!strcmp(work, "madvise"))
		return time_drops(drop_by_madvise);
	if (!strcmp(work, "discard"))
		return time_drops(drop_by_discard);
	if (!strcmp(work, "vector"))
		return time_drops(drop_by_vector);
	errx(2, "usage: ecotlb-allocate malloc|hooks|madvise|discard|vector");
}
