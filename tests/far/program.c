/* SPDX-License-Identifier: MIT */
/* A program that knows nothing of ecotlb, to be run with --far and a budget of 4 MiB. */
#include "far_test.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define SIZE (16 * MIB)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define MODEL_PAGES 4096

static char *map(size_t size)
{
	char *memory = mmap(NULL, size, READ_WRITE, ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

/* Of memory that has been written all over. */
static bool is_far(const char *memory, size_t size)
{
	return resident_bytes(memory - (uintptr_t)memory % PAGE, size) <= size / 2;
}

static char *filled(uint64_t stamp)
{
	char *memory = map(SIZE);

	fill(memory, SIZE, stamp);
	CHECK(is_far(memory, SIZE));
	return memory;
}

static void push_out(void)
{
	CHECK(!munmap(filled(99), SIZE));
}

static void blocks(void)
{
	void *slabs[24], *aligned = NULL;
	char *grown = malloc(1000), *zeroed = calloc(SIZE / 8, 8);
	size_t resident = 0;

	for (size_t i = 0; i < ARRAY_SIZE(slabs); i++)
		fill(slabs[i] = malloc(MIB), MIB, i + 1);
	for (size_t i = 0; i < ARRAY_SIZE(slabs); i++) {
		CHECK(holds(slabs[i], MIB, i + 1) && malloc_usable_size(slabs[i]) >= MIB);
	}
	for (size_t i = 0; i < ARRAY_SIZE(slabs); i++) {
		resident += resident_bytes((char *)slabs[i] - (uintptr_t)slabs[i] % PAGE, MIB);
		free(slabs[i]);
	}
	CHECK(resident <= 12 * MIB && holds(zeroed, SIZE, 0));
	free(zeroed);

	/* As Memcached does with -L. */
	CHECK(!posix_memalign(&aligned, 2 * MIB, SIZE) && !((uintptr_t)aligned % (2 * MIB)));
	madvise(aligned, SIZE, MADV_HUGEPAGE);
	fill(aligned, SIZE, 1);
	CHECK(is_far(aligned, SIZE) && posix_memalign(&aligned, 24, SIZE) == EINVAL);

	fill(grown, 1000, 2);
	for (size_t size = 1000; size < SIZE; size = size * 4) {
		grown = realloc(grown, size * 4);
		CHECK(grown && holds(grown, size, 2));
		fill(grown, size * 4, 2);
	}
	CHECK(is_far(grown, SIZE) && (grown = realloc(grown, 2 * MIB)) && holds(grown, 2 * MIB, 2));
	CHECK((grown = realloc(grown, 64)) && holds(grown, 64, 2) && holds(aligned, SIZE, 1));
	free(grown);
	free(aligned);
}

static void system_calls(void)
{
	char *from = filled(1), *to = filled(2);
	int fd;

	closefrom(3);
	fd = open("copy", O_RDWR | O_CREAT, 0600);
	CHECK(fd == 3 && write(fd, from, SIZE) == SIZE && pread(fd, to, SIZE, 0) == SIZE);
	CHECK(holds(to, SIZE, 1) && holds(from, SIZE, 1) && is_far(to, SIZE));

	/* A file over far memory, and a mapping that fails, which must leave it alone. */
	CHECK(mmap(to + MIB, MIB, PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0) == to + MIB);
	CHECK(mmap(to, MIB, PROT_READ, MAP_SHARED | MAP_FIXED, 99, 0) == MAP_FAILED &&
	      errno == EBADF);
	push_out();
	CHECK(holds(to, MIB, 1) && holds(to + MIB, MIB, 1) &&
	      holds_from(to + 2 * MIB, 2 * MIB, MIB, 1));
	CHECK(munmap(from + 1, MIB) && errno == EINVAL && madvise(from + 1, MIB, MADV_DONTNEED));
	CHECK(mremap(from, MIB, 2 * MIB, 0) == MAP_FAILED && errno == ENOMEM &&
	      holds(from, SIZE, 1));
	CHECK(!munmap(from, MIB) && signal_from(from) == SIGSEGV);
}

static void remaps(void)
{
	char *memory = filled(1), *other = filled(2), *moved;

	moved = mremap(memory, SIZE, 2 * SIZE, MREMAP_MAYMOVE);
	CHECK(moved != MAP_FAILED && !resident_bytes(moved, MIB));
	CHECK(holds(moved, SIZE, 1) && holds(moved + SIZE, SIZE, 0));
	CHECK(mremap(moved, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, other) ==
	      other);
	CHECK(holds(other, SIZE, 1) && holds(moved, SIZE, 0) && is_far(other, SIZE));

	/* Far only in part: one mapping to the kernel alone, and so it must work. */
	CHECK(mmap(other + MIB, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) == other + MIB);
	moved = mremap(other, SIZE, 2 * SIZE, MREMAP_MAYMOVE);
	moved = moved == MAP_FAILED && errno == EFAULT ? other : moved;
	CHECK(holds(moved, MIB, 1) && holds(moved + MIB, PAGE, 0));
	CHECK(holds_from(moved + 2 * MIB, 2 * MIB, SIZE - 2 * MIB, 1));
}

/* Random calls on a part of the address space, against a record of what each page holds. */
static void *play(void *argument)
{
	uint64_t seed = (uint64_t)argument << 32, stamps[MODEL_PAGES] = { 0 };
	char *base = map(MODEL_PAGES * PAGE);

	for (int step = 0; step < 150; step++) {
		size_t count = 1 + next_random(&seed) % 600, length = count * PAGE;
		size_t at = next_random(&seed) % (MODEL_PAGES - count),
		       to = next_random(&seed) % (MODEL_PAGES - count);
		uint32_t roll = next_random(&seed) % 8;
		char *start = base + at * PAGE;

		for (size_t i = 0; roll > 3 && i < count; i++) {
			CHECK(holds(start + i * PAGE, PAGE, stamps[at + i]));
			fill(start + i * PAGE, PAGE, stamps[at + i] = ++seed);
		}
		if (roll == 0)
			CHECK(!madvise(start, length, MADV_DONTNEED));
		if (roll == 1)
			CHECK(mmap(start, length, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) ==
			      start);
		if (roll < 2)
			memset(stamps + at, 0, count * sizeof(*stamps));
		if (roll == 2)
			CHECK(!mprotect(start, length, PROT_NONE) &&
			      !mprotect(start, length, READ_WRITE));
		/* Page by page, since a range may lie in several mappings. */
		for (size_t i = 0; roll == 3 && i < count / 32 && at != to; i++) {
			char *target = base + (to + i) * PAGE;

			CHECK(mremap(start + i * PAGE, PAGE, PAGE,
				     MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP,
				     target) == target);
			stamps[to + i] = stamps[at + i];
			stamps[at + i] = 0;
		}
	}
	for (size_t i = 0; i < MODEL_PAGES; i++)
		CHECK(holds(base + i * PAGE, PAGE, stamps[i]));
	CHECK(!munmap(base, MODEL_PAGES * PAGE));
	return NULL;
}

/* The threads' own stacks are far too. */
static void random_calls(void)
{
	pthread_t threads[3];
	pthread_attr_t attr;

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		pthread_attr_init(&attr);
		pthread_attr_setstack(&attr, map(2 * MIB), 2 * MIB);
		CHECK(!pthread_create(&threads[i], &attr, play, (void *)(i + 1)));
	}
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK(!pthread_join(threads[i], NULL));
}

static pid_t raw_fork(void)
{
	return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

static void forks(void)
{
	pid_t (*const ways[])(void) = { fork, raw_fork };
	char *memory = filled(1), *block = malloc(SIZE);
	bool copied = !getenv("ECOTLB_DISABLE");

	fill(block, SIZE, 3);
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		pid_t child = ways[i]();

		if (child) {
			CHECK(holds(memory, SIZE, 1 + i));
			fill(memory, SIZE, 2 + i);
			CHECK(!status_of(child) && holds(memory, SIZE, 2 + i));
			continue;
		}
		/* The child's own memory may be far, but never in the parent's store. */
		if (ways[i] == fork)
			fill(map(2 * SIZE), 2 * SIZE, 7);
		if (copied) {
			CHECK(holds(memory, SIZE, 1 + i) && holds(block, SIZE, 3));
			fill(memory, SIZE, 9);
		} else {
			CHECK(signal_from(memory) == SIGSEGV &&
			      signal_from(block + SIZE - 1) == SIGSEGV);
		}
		free(block);
		execlp("true", "true", NULL);
		_exit(1);
	}
	CHECK(holds(block, SIZE, 3));
	AWAIT(is_far(memory, SIZE) && is_far(block, SIZE));
	free(block);
}

static void locks(void)
{
	char *locked = filled(1), *marked = filled(2), *rest = filled(3);

	skip_unless(!mlock(locked, 64 * KIB), "64 KiB of locked memory");
	CHECK(!madvise(marked, SIZE, MADV_WIPEONFORK));
	push_out();
	CHECK(resident_bytes(locked, 64 * KIB) == 64 * KIB && holds(locked, SIZE, 1));
	CHECK(resident_bytes(marked, SIZE) == SIZE && holds(marked, SIZE, 2));

	/* Whether or not the file system takes it. */
	close(open("direct", O_RDWR | O_CREAT | O_DIRECT, 0600));
	CHECK(holds(rest, SIZE, 3) && resident_bytes(rest, SIZE) == SIZE);
}

/* The store has 32 MiB. */
static void outgrows(void)
{
	char *fits = filled(1), *too_large = map(2 * SIZE);

	fill(too_large, 2 * SIZE, 2);
	CHECK(!is_far(too_large, 2 * SIZE) && holds(too_large, 2 * SIZE, 2));
	fits = mremap(fits, SIZE, 4 * SIZE, MREMAP_MAYMOVE);
	CHECK(fits != MAP_FAILED && holds(fits, SIZE, 1));
	for (int i = 0; i < 4; i++)
		push_out();
}

static void drops_rights(void)
{
	skip_unless(!geteuid(), "root");
	CHECK(!chdir("/") && !setuid(65534));
	CHECK(holds(filled(1), SIZE, 1));
	_exit(0);
}

const struct far_case program_cases[] = {
	{ "blocks", blocks },
	{ "system-calls", system_calls },
	{ "remaps", remaps },
	{ "random", random_calls },
	{ "forks", forks },
	{ "locks", locks },
	{ "outgrows", outgrows },
	{ "drops-rights", drops_rights },
	{ 0 },
};

int main(int argc, char **argv)
{
	return run_case(argc, argv, (const struct far_case *const[]){ program_cases, NULL });
}
