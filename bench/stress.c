/* SPDX-License-Identifier: MIT */
/*
 * Where the library could cost more than it saves, as a program that knows nothing of it. Prints
 * the number of operations and a time in nanoseconds.
 *
 *   ecotlb-stress live N      replaces one of N live mappings at random; the time of each
 *   ecotlb-stress beside N    replaces one of the same 64 among them; the time of each
 *   ecotlb-stress threads N   N threads map, touch and unmap; the time of each
 *   ecotlb-stress tail N      N such cycles; their 99.9th percentile
 *   ecotlb-stress zero N      no call at all: zeroes one of N pages at random; the time of each
 *   ecotlb-stress burst N     N mappings are made and freed, twice; the time until RSS is back
 *   ecotlb-stress extra N     the same; in place of a time, the most RSS seen beyond what is live
 *   ecotlb-stress idle N      the same; the wake-ups of other threads, from 3 s after it
 */
#include "sys/call.h"
#include "sys/clock.h"
#include "sys/cpus.h"
#include "sys/memory.h"
#include "sys/spinners.h"
#include "util/samples.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#define DURATION_NS (400 * NS_PER_MS)

/* The library's fixed tables, and its thread. */
#define RSS_SLACK (2 * MIB)

static size_t page;
static pthread_barrier_t start;
static _Atomic uint64_t cycles, deadline;

static void *must(void *memory)
{
	if (!memory || memory == MAP_FAILED)
		err(1, "out of memory");
	return memory;
}

static char *map_and_touch(size_t length)
{
	return memset(must(mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
				-1, 0)),
		      1, 1);
}

static int report(uint64_t ops, double ns)
{
	return printf("%" PRIu64 " %f\n", ops, ns) < 0;
}

static int replace(size_t count, size_t chosen)
{
	char **all = must(calloc(count, sizeof(*all)));
	uint64_t ops = 0, began;

	/* Only what is mapped once the process is hot can be deferred. */
	munmap(map_and_touch(32 * MIB), 32 * MIB);
	for (size_t i = 0; i < count; i++)
		all[i] = map_and_touch(page);
	for (began = os_now_ns(); ops % 64 || os_now_ns() - began < DURATION_NS; ops++) {
		char **one =
			&all[(hash_mix(hash_mix(1, ops), 0) >> 32) % chosen * (count / chosen)];

		munmap(*one, page);
		*one = map_and_touch(page);
	}
	free(all);
	return report(ops, (double)(os_now_ns() - began) / (double)ops);
}

static int live(size_t count)
{
	return replace(count, count);
}

static int beside(size_t count)
{
	return replace(count, min_u64(count, 64));
}

static int zero(size_t count)
{
	char *all = memset(map_and_touch(count * page), 1, count * page);
	uint64_t ops = 0, began;

	for (began = os_now_ns(); ops % 64 || os_now_ns() - began < DURATION_NS; ops++) {
		memset(all + (hash_mix(hash_mix(1, ops), 0) >> 32) % count * page, 0, page);
		atomic_thread_fence(
			memory_order_seq_cst); /* as any lock would; it has no partner */
	}
	return report(ops, (double)(os_now_ns() - began) / (double)ops);
}

static void *cycle_until_deadline(void *unused)
{
	uint64_t mine = 0;

	pthread_barrier_wait(&start);
	for (; mine % 64 || os_now_ns() < deadline; mine++)
		munmap(map_and_touch(page), page);
	cycles += mine;
	return unused;
}

static int threads(size_t count)
{
	pthread_t *all = must(calloc(count, sizeof(*all)));
	uint64_t began;

	pthread_barrier_init(&start, NULL, (unsigned)count + 1);
	for (size_t i = 0; i < count; i++) {
		if (pthread_create(&all[i], NULL, cycle_until_deadline, NULL))
			errx(1, "cannot start a thread");
	}
	began = os_now_ns();
	deadline = began + DURATION_NS;
	pthread_barrier_wait(&start);
	for (size_t i = 0; i < count; i++)
		pthread_join(all[i], NULL);
	free(all);
	return report(cycles, (double)(os_now_ns() - began) / (double)cycles);
}

static int tail(size_t count)
{
	double *times = must(calloc(count, sizeof(*times))), slowest;

	for (size_t i = 0; i < count; i++) {
		uint64_t began = os_now_ns();

		munmap(map_and_touch(page), page);
		times[i] = (double)(os_now_ns() - began);
	}
	spread_of(times, count);
	slowest = times[count - 1 - count / 1000];
	free(times);
	return report(count, slowest);
}

static uint64_t resident(void)
{
	char text[128] = "";
	int fd = open("/proc/self/statm", O_RDONLY);

	if (read(fd, text, sizeof(text) - 1) <= 0 || close(fd))
		err(1, "/proc/self/statm");
	return strtoull(text + strcspn(text, " "), NULL, 10) * page;
}

/* The second round cannot reuse the first's ranges, so what is held adds to its peak. */
static uint64_t run_burst(size_t count, bool watch)
{
	const size_t share = 256 * MIB / max_u64(count, 1);
	char **all = memset(must(malloc(count * sizeof(*all))), 1, count * sizeof(*all));
	uint64_t before = resident(), began, most = before;

	for (size_t round = 0; round < 2; round++) {
		size_t length = round_up(share, page) + round * page;

		for (size_t i = 0; i < 2 * count; i++) {
			size_t live = i < count ? i + 1 : 2 * count - i - 1;

			if (i < count)
				all[i] = memset(map_and_touch(length), 1, length);
			else
				munmap(all[i - count], length);
			if (watch)
				most = max_u64(most + live * length, resident()) - live * length;
		}
	}
	for (began = os_now_ns();
	     resident() > before + RSS_SLACK && os_now_ns() - began < NS_PER_S;)
		os_sleep_ns(NS_PER_MS);
	free(all);
	return watch ? most - before : os_now_ns() - began;
}

static int burst(size_t count)
{
	return report(1, (double)run_burst(count, false));
}

static int extra(size_t count)
{
	return report(1, (double)run_burst(count, true));
}

static long sleeps_of_others(void)
{
	struct rusage all, mine;

	getrusage(RUSAGE_SELF, &all);
	getrusage(RUSAGE_THREAD, &mine);
	return all.ru_nvcsw - mine.ru_nvcsw;
}

static int idle(size_t count)
{
	long before;

	run_burst(count, false);
	/* The reclaimer ends after two idle seconds. */
	os_sleep_ns(3 * NS_PER_S);
	before = sleeps_of_others();
	os_sleep_ns(200 * NS_PER_MS);
	return report(1, (double)(sleeps_of_others() - before));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int (*run)(size_t count);
	} works[] = { { "live", live },	  { "beside", beside }, { "zero", zero }, { "tail", tail },
		      { "burst", burst }, { "extra", extra },	{ "idle", idle } };
	size_t count = argc > 2 ? strtoul(argv[2], NULL, 10) : 0;
	struct os_spinners *spinner;
	struct os_cpus cpus;

	page = os_page_size();
	if (count && !strcmp(argv[1], "threads"))
		return threads(count);
	if (os_allowed_cpus(&cpus) || cpus.count < 2 ||
	    !(spinner = os_spinners_start(cpus.id + 1, 1)))
		errx(1, "needs a thread on a second CPU");
	os_pin_thread(cpus.id[0]);
	os_spinners_set(spinner, 1);
	for (size_t i = 0; count && i < ARRAY_SIZE(works); i++) {
		if (!strcmp(argv[1], works[i].name))
			return works[i].run(count);
	}
	errx(2, "usage: ecotlb-stress live|beside|zero|threads|tail|burst|extra|idle N");
}
