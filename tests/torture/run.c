/* SPDX-License-Identifier: MIT */
/*
 * An unmodified program for the hooks of `ecotlb run`, all under ThreadSanitizer. Threads hand
 * stamped mappings to each other, change and free parts of them, share one arena, ask for freed
 * addresses, and come and go. A range that has two owners shows as a wrong stamp or a fault.
 *
 *   run-torture [STEPS [SEED]]
 */
#include "../check.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#define THREADS 4
#define SLOTS 16
#define ARENA_PAGES 64
#define RW (PROT_READ | PROT_WRITE)
#define ANON (MAP_PRIVATE | MAP_ANONYMOUS)

struct stamp {
	size_t pages;
	uint64_t value;
};

static struct stamp *_Atomic slots[SLOTS];
static char *arena, *remote;
static uint64_t steps;
static size_t page;
static int file;

static struct stamp *at(void *base, size_t pages)
{
	return (struct stamp *)((char *)base + pages * page);
}

static struct stamp *make(void *address, int flags, uint64_t *random)
{
	struct stamp stamp = { 1 + next_random(random) % 3, *random };
	void *base = mmap(address, stamp.pages * page, RW, ANON | flags, -1, 0);

	CHECK(base != MAP_FAILED);
	for (size_t i = 0; i < stamp.pages; i++) {
		CHECK(!at(base, i)->pages && !at(base, i)->value);
		*at(base, i) = stamp;
	}
	return base;
}

static void destroy(struct stamp *base, uint32_t roll)
{
	struct stamp stamp = *base;
	size_t pages = stamp.pages;

	CHECK(stamp.value && at(base, pages - 1)->value == stamp.value);
	if (roll % 8 == 0)
		CHECK(!mprotect(base, page, PROT_READ));
	if (roll % 7 == 0 && pages > 1)
		CHECK(!munmap(at(base, --pages), page) && base->value == stamp.value);
	CHECK(!munmap(base, pages * page));
}

/* Each thread has every fourth page of one mapping. */
static void use_arena(unsigned self, uint32_t roll)
{
	struct stamp *mine = at(arena, roll / 4 % (ARENA_PAGES / THREADS) * THREADS + self);

	CHECK(!mine->value);
	mine->value = 1;
	if (roll % 4 == 0)
		CHECK(!madvise(mine, page, MADV_DONTDUMP) && mine->value == 1);
	if (roll % 4 == 1)
		CHECK(mmap(mine, page, RW, ANON | MAP_FIXED, -1, 0) == mine);
	else
		CHECK(!madvise(mine, page, MADV_DONTNEED));
}

/* Large ranges are cut and joined, and reservations are closed by whichever thread comes next. */
static void use_history(uint32_t roll)
{
	bool reserved = roll % 2;
	size_t pages = reserved ? 8 : 70 + roll / 2 % (roll % 8 ? 64 : 8192);
	char *base = mmap(NULL, pages * page, reserved ? PROT_NONE : RW, ANON, -1, 0);
	struct stamp *used = at(base, 1 + roll / 128 % 4);

	CHECK(base != MAP_FAILED && !munmap(base, page));
	CHECK(!reserved || !mprotect(used, page, RW));
	CHECK(!used->value++ && used->value == 1);
	CHECK(!munmap(base + page, (pages - 1) * page));
}

static void read_file(void)
{
	const char *text = mmap(NULL, page, PROT_READ, MAP_SHARED, file, 0);

	CHECK(text != MAP_FAILED && text[1] == 'E' && !munmap((void *)text, page));
}

static void *brief(void *seed)
{
	uint64_t random = (uintptr_t)seed;

	destroy(make(NULL, 0, &random), 1);
	return NULL;
}

static void *run(void *seed)
{
	static _Atomic unsigned started;
	unsigned self = started++ % THREADS;
	uint64_t random = (uintptr_t)seed;
	pthread_t thread;

	for (uint64_t step = 0; step < steps; step++) {
		uint32_t roll = next_random(&random) % 1000, more = next_random(&random);
		struct stamp *old;

		if (roll < 100) {
			use_history(more);
		} else if (roll < 300) {
			destroy(make(NULL, 0, &random), more);
		} else if (roll < 700) {
			old = atomic_exchange(&slots[more % SLOTS], make(NULL, 0, &random));
			if (old)
				destroy(old, more / SLOTS);
		} else if (roll < 800) {
			/* It was freed last time, and may be in another thread's release now. */
			destroy(make(at(remote, self * 4), MAP_FIXED_NOREPLACE, &random), more);
		} else if (roll < 900) {
			use_arena(self, more);
		} else if (roll < 997) {
			read_file();
		} else {
			CHECK(!pthread_create(&thread, NULL, brief, (void *)hash_of(more)) &&
			      !pthread_join(thread, NULL));
		}
	}
	return NULL;
}

int main(int argc, char **argv)
{
	uint64_t seed = argc > 2 ? strtoull(argv[2], NULL, 0) : 1;
	pthread_t threads[THREADS];

	steps = argc > 1 ? strtoull(argv[1], NULL, 0) : 4000;
	page = (size_t)getpagesize();
	file = open("/proc/self/exe", O_RDONLY);
	arena = mmap(NULL, ARENA_PAGES * page, RW, ANON, -1, 0);
	/* Far from where the kernel puts anything unasked, and within the sanitizer's range. */
	remote = arena - 16 * GIB;
	printf("seed %lu\n", seed);
	/* The reclaimer ends between the rounds, or waits for the next. */
	for (uint64_t round = 0; round < 24; round++) {
		steps = round == 4 ? steps / 100 : steps;
		for (uint64_t i = 0; i < THREADS; i++)
			CHECK(!pthread_create(&threads[i], NULL, run,
					      (void *)hash_mix(seed, (round * THREADS + i) << 8)));
		for (int i = 0; i < THREADS; i++)
			pthread_join(threads[i], NULL);
	}
	puts("done");
	return fflush(stdout);
}
