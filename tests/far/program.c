/* SPDX-License-Identifier: MIT */
/* A program that knows nothing of ecotlb, to be run with --far and a budget of 4 MiB. */
#include "far_test.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <malloc.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <ucontext.h>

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

	/* Over a range that has a hole, where a new mapping would go next. */
	memory = map(16 * SIZE);
	CHECK(!munmap(memory, 8 * SIZE));
	CHECK(mmap(memory, 16 * SIZE, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0) == memory);

	/* Far only in part. */
	CHECK(mmap(other + MIB, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) == other + MIB);
	moved = mremap(other, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, moved);
	/* Or, before Linux 6.17, fail as a whole: its parts have not merged again. */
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

static void play_by_number(int number)
{
	play((void *)(intptr_t)number);
}

/* As a coroutine, whose stack is far. */
static void *play_on_far_stack(void *number)
{
	ucontext_t outer, inner;

	getcontext(&inner);
	inner.uc_stack = (stack_t){ .ss_sp = map(2 * MIB), .ss_size = 2 * MIB };
	inner.uc_link = &outer;
	makecontext(&inner, (void (*)(void))play_by_number, 1, (int)(intptr_t)number);
	CHECK(!swapcontext(&outer, &inner));
	return NULL;
}

static void random_calls(void)
{
	pthread_t threads[3];

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK(!pthread_create(&threads[i], NULL, play_on_far_stack, (void *)(i + 1)));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK(!pthread_join(threads[i], NULL));
}

static void *end_with_lock(void *mutex)
{
	CHECK(!pthread_mutex_lock(mutex));
	push_out();
	return NULL;
}

static void thread_ends(void)
{
	char *stack = filled(1);
	pthread_mutex_t *mutex = (void *)filled(2);
	pthread_mutexattr_t robust;
	pthread_attr_t attr;
	pthread_t thread;

	pthread_mutexattr_init(&robust);
	pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(mutex, &robust);
	pthread_attr_init(&attr);
	pthread_attr_setstack(&attr, stack, MIB);
	CHECK(!pthread_create(&thread, &attr, end_with_lock, mutex) && !pthread_join(thread, NULL));
	CHECK(pthread_mutex_trylock(mutex) == EOWNERDEAD && resident_bytes(stack, MIB) == MIB);
}

static void *lock_and_unlock(void *mutex)
{
	CHECK(!pthread_mutex_lock(mutex) && !pthread_mutex_unlock(mutex));
	return NULL;
}

/* The kernel hands such a mutex over by writing to it, and will not wait for its page. */
static void inherits_priority(void)
{
	pthread_mutex_t *mutex = (void *)filled(1);
	pthread_mutexattr_t attr;
	pthread_t thread;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setprotocol(&attr, PTHREAD_PRIO_INHERIT);
	CHECK(!pthread_mutex_init(mutex, &attr) && !pthread_mutex_lock(mutex));
	push_out();
	CHECK(!pthread_create(&thread, NULL, lock_and_unlock, mutex));
	AWAIT(*(volatile unsigned *)mutex & FUTEX_WAITERS);
	push_out();
	CHECK(!pthread_mutex_unlock(mutex) && !pthread_join(thread, NULL));
	CHECK(holds_from((char *)mutex + PAGE, PAGE, SIZE - PAGE, 1));
}

static ssize_t check_at_flush(void *memory, const char *data, size_t length)
{
	(void)data;
	CHECK(holds(memory, SIZE, 1) && is_far(memory, SIZE));
	fill(memory, SIZE, 2);
	CHECK(is_far(memory, SIZE) && holds(memory, SIZE, 2));
	return (ssize_t)length;
}

/* Streams are flushed after every library's destructor has run. */
static void keeps_budget_at_exit(void)
{
	FILE *last =
		fopencookie(filled(1), "w", (cookie_io_functions_t){ .write = check_at_flush });

	CHECK(last && fputc('.', last) == '.');
}

static void reuses_blocks(void)
{
	char *volatile block = malloc(MIB);
	uintptr_t first = (uintptr_t)block;

	fill(block, MIB, 1);
	free(block);
	block = malloc(MIB);
	CHECK((uintptr_t)block == first && resident_bytes(block, MIB) == MIB);
	free(block);
	block = calloc(1, MIB);
	CHECK((uintptr_t)block == first && holds(block, MIB, 0));

	/* One that the program has changed is not as good as new. */
	CHECK(!mprotect(block, PAGE, PROT_NONE));
	free(block);
	block = malloc(MIB);
	fill(block, MIB, 2);
	AWAIT((push_out(), is_far(block, MIB)));
	CHECK(holds(block, MIB, 2));
	free(block);
}

/* For tests that fail a server meanwhile: it works from making `started` until there is `stop`. */
static void works_until_stopped(void)
{
	char *memory = filled(1), *cold = filled(2), path[PATH_MAX];
	double longest = 0;
	struct timespec before, after;

	snprintf(path, sizeof(path), "%s/started", getenv("TMPDIR"));
	CHECK(!close(open(path, O_WRONLY | O_CREAT, 0600)));
	snprintf(path, sizeof(path), "%s/stop", getenv("TMPDIR"));
	for (uint64_t stamp = 1, last = 2; last; stamp++, last -= !access(path, F_OK)) {
		for (size_t at = 0; at < SIZE; at += PAGE) {
			clock_gettime(CLOCK_MONOTONIC, &before);
			CHECK(holds_from(memory + at, stamp == 1 ? at : 0, PAGE, stamp));
			fill(memory + at, PAGE, stamp + 1);
			clock_gettime(CLOCK_MONOTONIC, &after);
			longest = fmax(longest,
				       (double)(after.tv_sec - before.tv_sec) +
					       (double)(after.tv_nsec - before.tv_nsec) / 1e9);
		}
	}
	CHECK(holds(cold, SIZE, 2) && is_far(memory, SIZE));
	printf("longest stall: %.3f s\n", longest);
}

static int check_in_child(void *memory)
{
	fill(map(SIZE), SIZE, 5);
	return !holds(memory, SIZE, 1);
}

/* Ways round the usual hooks. */
static void detours(void)
{
	static char stack[64 * KIB];
	__typeof__(madvise) *unhooked;
	char *memory;
	pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */

	if (!child)
		_exit(setuid(getuid())); /* NOLINT(clang-analyzer-unix.Vfork): as programs do */
	CHECK(!status_of(child));
	memory = filled(1);
	CHECK(!status_of(clone(check_in_child, stack + sizeof(stack), SIGCHLD, memory)));

	CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, 64 }));
	push_out();
	CHECK(holds(memory, SIZE, 1) && !setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, 64 }));

	unhooked = dlsym(dlopen("libc.so.6", RTLD_NOW), "madvise");
	CHECK(!unhooked(memory, SIZE, MADV_DONTNEED) && holds(memory, SIZE, 0));
}

static pid_t raw_fork(void)
{
	return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

static void forks(void)
{
	pid_t (*const ways[])(void) = { fork, raw_fork };
	char *memory = filled(1), *block = malloc(SIZE);

	fill(block, SIZE, 3);
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		pid_t child = ways[i]();

		/* The test has said that there is no room for the child's copy. */
		if (getenv("ECOTLB_DISABLE")) {
			CHECK(child < 0 && errno == ENOMEM && holds(memory, SIZE, 1));
			continue;
		}
		if (child) {
			CHECK(holds(memory, SIZE, 1 + i));
			fill(memory, SIZE, 2 + i);
			CHECK(!status_of(child) && holds(memory, SIZE, 2 + i));
			continue;
		}
		/* The child's own memory may be far, but never in the parent's store. */
		if (ways[i] == fork)
			fill(map(2 * SIZE), 2 * SIZE, 7);
		CHECK(holds(memory, SIZE, 1 + i) && holds(block, SIZE, 3));
		fill(memory, SIZE, 9);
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

	/* This runs as on a kernel that cannot tell which pages are pinned. */
	skip_unless(!close(open("direct", O_RDWR | O_CREAT | O_DIRECT, 0600)),
		    "a file system with O_DIRECT");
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

static void large(void)
{
	char *memory = map(8 * SIZE);

	fill(memory, 8 * SIZE, 1);
	CHECK(holds(memory, 8 * SIZE, 1));
}

static void drops_rights(void)
{
	skip_unless(!geteuid(), "root");
	CHECK(!chdir("/") && !setuid(65534));
	CHECK(holds(filled(1), SIZE, 1));
	_exit(0);
}

static void works_without_rights(void)
{
	skip_unless(!geteuid(), "root");
	CHECK(!chmod("..", 0777) && !setuid(65534));
	works_until_stopped();
	exit(0); /* it can no longer remove its folder */
}

const struct far_case program_cases[] = {
	{ "blocks", blocks },
	{ "system-calls", system_calls },
	{ "remaps", remaps },
	{ "random", random_calls },
	{ "forks", forks },
	{ "locks", locks },
	{ "thread-ends", thread_ends },
	{ "priority", inherits_priority },
	{ "exit", keeps_budget_at_exit },
	{ "reuse", reuses_blocks },
	{ "large", large },
	{ "works", works_until_stopped },
	{ "works-as-nobody", works_without_rights },
	{ "detours", detours },
	{ "outgrows", outgrows },
	{ "drops-rights", drops_rights },
	{ 0 },
};

int main(int argc, char **argv)
{
	return run_case(argc, argv,
			(const struct far_case *const[]){ program_cases, holder_cases,
							  process_cases, NULL });
}
