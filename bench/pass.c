/* SPDX-License-Identifier: MIT */
/*
 * What the hooks add to calls that pass through. Short blocks of hooked calls take turns with
 * blocks of libc's own, in one process. The memory is untouched, so that no shootdown hides the
 * cost. Prints the number of pairs, and the median ratio of their times.
 *
 *   ecotlb-pass WORK
 */
#include "sys/call.h"
#include "sys/clock.h"
#include "sys/cpus.h"
#include "sys/memory.h"
#include "sys/spinners.h"
#include "util/samples.h"

#include <dlfcn.h>
#include <err.h>
#include <stdio.h>

#define PAIRS 500
#define BLOCK 128

struct calls {
	typeof(mmap) *mmap;
	typeof(munmap) *munmap;
	typeof(mprotect) *mprotect;
	typeof(madvise) *madvise;
};

static size_t page;
static void *untouched;
static int file;

static int map_shared(const struct calls *calls, int turn)
{
	(void)turn;
	return calls->munmap(calls->mmap(NULL, page, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
			     page);
}

static int map_file(const struct calls *calls, int turn)
{
	(void)turn;
	return calls->munmap(calls->mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0),
			     page);
}

static int map_file_to_read(const struct calls *calls, int turn)
{
	(void)turn;
	return calls->munmap(calls->mmap(NULL, page, PROT_READ, MAP_SHARED, file, 0), page);
}

static int protect(const struct calls *calls, int turn)
{
	return calls->mprotect(untouched, page, turn % 2 ? PROT_READ | PROT_WRITE : PROT_READ);
}

static int advise(const struct calls *calls, int turn)
{
	(void)turn;
	return calls->madvise(untouched, page, MADV_DONTNEED);
}

static const struct {
	const char *name;
	int (*run)(const struct calls *calls, int turn);
	bool with_frees; /* so that something is always held */
} works[] = {
	{ "munmap", map_shared, false },
	{ "file", map_file, false },
	{ "file-read", map_file_to_read, false },
	{ "mprotect", protect, false },
	{ "madvise", advise, false },
	{ "madvise-with-frees", advise, true },
};

static double time_block(int (*work)(const struct calls *, int), const struct calls *calls)
{
	uint64_t began = os_now_ns();

	for (int turn = 0; turn < BLOCK; turn++) {
		if (work(calls, turn))
			err(1, "a call failed");
	}
	return (double)(os_now_ns() - began);
}

/* The library hooks the public names, even on libc's handle, but not these aliases. */
static void *libc_own(const char *name)
{
	char alias[16];
	void *own;

	snprintf(alias, sizeof(alias), "__%s", name);
	own = dlsym(RTLD_DEFAULT, alias);
	if (!own)
		errx(1, "libc has no %s", alias);
	return own;
}

static void free_a_page(void)
{
	munmap(mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), page);
}

int main(int argc, char **argv)
{
	const struct calls sides[] = {
		{ libc_own("mmap"), libc_own("munmap"), libc_own("mprotect"), libc_own("madvise") },
		{ mmap, munmap, mprotect, madvise },
	};
	size_t work = 0;
	struct os_spinners *spinner;
	double ratios[PAIRS];
	struct os_cpus cpus;

	while (argc == 2 && work < ARRAY_SIZE(works) && strcmp(argv[1], works[work].name) != 0)
		work++;
	if (argc != 2 || work == ARRAY_SIZE(works))
		errx(2, "usage: ecotlb-pass WORK");
	if (sides[0].mmap == sides[1].mmap || sides[0].munmap == sides[1].munmap ||
	    sides[0].mprotect == sides[1].mprotect || sides[0].madvise == sides[1].madvise)
		errx(1, "both sides are the same functions; run this under 'ecotlb run'");
	if (os_allowed_cpus(&cpus) || cpus.count < 2 ||
	    !(spinner = os_spinners_start(cpus.id + 1, 1)))
		errx(1, "needs a thread on a second CPU");
	os_pin_thread(cpus.id[0]);
	os_spinners_set(spinner, 1);
	page = os_page_size();
	file = fileno(tmpfile() ?: stdin);
	untouched = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	/* This makes the library hot, as its counts then show. It is released before the timing. */
	for (int i = 0; i < 200; i++)
		free_a_page();
	os_sleep_ns(100 * NS_PER_MS);

	for (int pair = 0; pair < PAIRS; pair++) {
		double ns[2];

		if (works[work].with_frees)
			free_a_page();
		for (int i = pair; i < pair + 2; i++)
			ns[i % 2] = time_block(works[work].run, &sides[i % 2]);
		ratios[pair] = ns[1] / ns[0];
	}
	return printf("%d %f\n", PAIRS, spread_of(ratios, PAIRS).p50) < 0;
}
