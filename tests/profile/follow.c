/* SPDX-License-Identifier: MIT */
/*
 * Work that calls for one piece of advice, beside a busy thread unless it is `alone`. With `fixed`,
 * it does the same work with the change that the advice asks for.
 *
 *   follow WORK COUNT [fixed | alone]
 */
#include "../check.h"
#include "sys/call.h"
#include "sys/cpus.h"
#include "sys/memory.h"
#include "sys/spinners.h"

#include <fcntl.h>
#include <linux/membarrier.h>
#include <linux/mempolicy.h>
#include <malloc.h>
#include <spawn.h>
#include <sys/wait.h>

#define RW (PROT_READ | PROT_WRITE)
#define ANON (MAP_PRIVATE | MAP_ANONYMOUS)
#define HUGE_PAGE (2 * MIB)
#define ADVICE_COLLAPSE 25
#define BUFFER (64 * KIB)

#define WORK __attribute__((noinline)) static void

static bool fixed;
static size_t page;
static int file;
static char *kept, *file_page;

static char *map(size_t size, int flags)
{
	char *memory = mmap(NULL, size, RW, ANON | flags, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

static char *touch(char *memory, size_t size)
{
	CHECK(memory);
	for (size_t at = 0; at < size; at += page)
		((volatile char *)memory)[at] = 1;
	return memory;
}

WORK unmap_buffer(void)
{
	CHECK(!munmap(touch(map(BUFFER, 0), BUFFER), BUFFER));
}

WORK unmap_large(void)
{
	CHECK(!munmap(touch(map(MIB, 0), MIB), MIB));
}

WORK unmap_shared(void)
{
	char *memory = mmap(NULL, BUFFER, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	CHECK(!munmap(touch(memory, BUFFER), BUFFER));
}

WORK unmap_file(void)
{
	static int self;
	volatile char *text = mmap(NULL, page, PROT_READ, MAP_SHARED,
				   self = self ?: open("/proc/self/exe", O_RDONLY), 0);

	CHECK(text != MAP_FAILED && text[1] == 'E' && !munmap((void *)text, page));
}

WORK unmap_data(void)
{
	volatile char *data = mmap(NULL, page, PROT_READ, MAP_SHARED, file, 0);

	CHECK(data != MAP_FAILED && !*data && !usleep(1) && !munmap((void *)data, page));
}

WORK unmap_directly(void)
{
	if (fixed)
		touch(kept, BUFFER);
	else
		CHECK(!syscall(SYS_munmap, touch(map(BUFFER, 0), BUFFER), BUFFER));
}

WORK discard(void)
{
	CHECK(!madvise(touch(kept, MIB / 4), MIB / 4, MADV_DONTNEED));
}

/* Larger than any mmap_threshold. */
WORK free_huge_block(void)
{
	free(touch(malloc(40 * MIB), MIB));
	__asm__ volatile(""); /* no tail call, so that this frame is on the stack */
}

WORK free_heap_top(void)
{
	char *volatile blocks[3];

	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		blocks[i] = touch(malloc(MIB), MIB);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		free(blocks[i]);
	__asm__ volatile("");
}

/* Too small for `ecotlb run` to hold. */
WORK free_small_blocks(void)
{
	char *volatile blocks[32];

	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		blocks[i] = touch(malloc(BUFFER / 2), BUFFER / 2);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		free(blocks[i]);
}

static void *use_stack(void *unused)
{
	char frame[4 * BUFFER];

	touch(frame, sizeof(frame));
	return unused;
}

WORK run_thread(void)
{
	pthread_t thread;

	if (fixed)
		use_stack(NULL);
	else
		CHECK(!pthread_create(&thread, NULL, use_stack, NULL) &&
		      !pthread_join(thread, NULL));
}

static void *await_others(void *barrier)
{
	pthread_barrier_wait(barrier);
	return NULL;
}

/* Their stacks are more than glibc keeps. */
WORK run_many_threads(void)
{
	pthread_barrier_t barrier;
	pthread_t threads[12];
	pthread_attr_t attributes;

	CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, 32 * MIB));
	CHECK(!pthread_barrier_init(&barrier, NULL, ARRAY_SIZE(threads)));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK(!pthread_create(&threads[i], &attributes, await_others, &barrier));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK(!pthread_join(threads[i], NULL));
}

WORK protect_code(void)
{
	static char *writable, *readable;

	if (!fixed) {
		CHECK(!mprotect(touch(kept, page), page, PROT_READ) && *kept);
		CHECK(!mprotect(kept, page, RW));
		return;
	}
	if (!writable) {
		int fd = memfd_create("twice", 0);

		CHECK(!ftruncate(fd, (off_t)page));
		writable = mmap(NULL, page, RW, MAP_SHARED, fd, 0);
		readable = mmap(NULL, page, PROT_READ, MAP_SHARED, fd, 0);
	}
	touch(writable, page);
	CHECK(*readable);
}

WORK protect_as_barrier(void)
{
	static bool registered;

	if (!fixed) {
		CHECK(!mprotect(touch(kept, page), page, PROT_NONE) && !mprotect(kept, page, RW));
		return;
	}
	registered = registered ||
		     !syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
	skip_unless(!syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0), "membarrier");
}

WORK protect_secret(void)
{
	for (int use = 0; use < 8; use++) {
		if (!fixed || use == 0)
			CHECK(!mprotect(kept, page, RW));
		touch(kept, page);
		if (!fixed || use == 7)
			CHECK(!mprotect(kept, page, PROT_NONE));
	}
}

WORK protect_region(void)
{
	static char *region;
	size_t size = fixed ? page : 16 * MIB;

	region = region ?: touch(map(16 * MIB, MAP_STACK), 16 * MIB);
	CHECK(!mprotect(touch(region, page), size, PROT_READ) && !mprotect(region, size, RW));
}

WORK zero_by_mapping(void)
{
	if (fixed)
		memset(kept, 0, BUFFER);
	else
		CHECK(mmap(kept, BUFFER, RW, ANON | MAP_FIXED, -1, 0) == kept);
	touch(kept, BUFFER);
}

static bool is_time_to_purge(void)
{
	static unsigned turn;

	return !fixed || ++turn % 20 == 0;
}

WORK trim(void)
{
	free(touch(malloc(BUFFER), BUFFER));
	if (is_time_to_purge())
		malloc_trim(0);
	__asm__ volatile("");
}

__attribute__((weak)) int mallctl(const char *name, void *old, size_t *old_size, void *new,
				  size_t size);

/* Here free trims the heap first. */
WORK trim_after_free(void)
{
	free_heap_top();
	malloc_trim(0);
}

WORK free_with_threshold(void)
{
	mallopt(M_MMAP_THRESHOLD, 128 * KIB);
	free(touch(malloc(MIB), MIB));
}

WORK populate_by_advice(void)
{
	char *memory = map(MIB, 0);

	CHECK(!madvise(memory, MIB, ADVICE_POPULATE_WRITE) && !munmap(memory, MIB));
}

WORK purge_jemalloc(void)
{
	free(touch(malloc(MIB), MIB));
	if (is_time_to_purge())
		CHECK(mallctl && !mallctl("arena.4096.purge", NULL, NULL, NULL, 0));
}

WORK allocate_zeros(void)
{
	char *block = fixed ? malloc(MIB) : calloc(MIB, 1);

	if (fixed)
		explicit_bzero(block, MIB);
	free(touch(block, MIB));
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Prints a dot for each time that it finds the lock taken. */
static void *want_lock(void *unused)
{
	for (;; usleep(200))
		CHECK(pthread_mutex_trylock(&lock) ? write(1, ".", 1) == 1
						   : !pthread_mutex_unlock(&lock));
	return unused;
}

WORK unmap_under_lock(void)
{
	static pthread_t other;
	int fd = memfd_create("batch", 0);
	char *batch;

	CHECK(other || !pthread_create(&other, NULL, want_lock, NULL));
	CHECK(!ftruncate(fd, 64 * MIB));
	/* Page faults would take so long that the frees were hardly worth fixing. */
	batch = mmap(NULL, 64 * MIB, RW, MAP_SHARED | MAP_POPULATE, fd, 0);
	CHECK(batch != MAP_FAILED && !close(fd));
	CHECK(!pthread_mutex_lock(&lock) && (fixed || !munmap(batch, 64 * MIB)));
	CHECK(!pthread_mutex_unlock(&lock) && (!fixed || !munmap(batch, 64 * MIB)));
}

WORK keep_new_block(void)
{
	touch(malloc(32 * MIB), 32 * MIB);
}

/* The reservation takes the freed address, so the next mapping has another. */
WORK come_back_elsewhere(void)
{
	char *memory = touch(map(BUFFER, 0), BUFFER);

	CHECK(!munmap(memory, BUFFER));
	CHECK(mmap(memory, BUFFER, PROT_NONE, ANON | MAP_FIXED_NOREPLACE, -1, 0) == memory);
}

WORK unmap_populated(void)
{
	CHECK(!munmap(map(MIB, MAP_POPULATE), MIB));
}

WORK unmap_placed(void)
{
	CHECK(!munmap(touch(mmap((void *)(64 * GIB), BUFFER, RW, ANON, -1, 0), BUFFER), BUFFER));
}

/* The range begins inside its mapping. */
WORK discard_shared(void)
{
	static char *memory;

	memory = memory ?: mmap(NULL, MIB, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK(!madvise(touch(memory + page, BUFFER), BUFFER, MADV_DONTNEED));
}

WORK resize(void)
{
	static char *memory;

	memory = touch(memory ?: map(BUFFER, 0), BUFFER);
	if (!fixed)
		memory = mremap(mremap(memory, BUFFER, page, 0), page, BUFFER, MREMAP_MAYMOVE);
	CHECK(memory != MAP_FAILED);
}

WORK read_first(void)
{
	char *fresh = map(page, fixed ? MAP_POPULATE : 0);

	CHECK(!*(volatile char *)fresh);
	touch(fresh, page);
}

WORK start_process(void)
{
	char *const command[] = { "true", NULL };
	pid_t child = 0;

	if (fixed) {
		CHECK(!posix_spawnp(&child, *command, NULL, NULL, command, environ));
	} else if (!(child = fork())) {
		execvp(*command, command);
		_exit(1);
	}
	touch(kept, MIB);
	CHECK(waitpid(child, NULL, 0) == child);
}

WORK read_file(void)
{
	char byte;

	if (fixed)
		CHECK(pread(file, &byte, 1, 0) == 1 &&
		      !posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED));
	else
		CHECK(*(volatile char *)file_page < 2 && !madvise(file_page, page, MADV_PAGEOUT));
}

WORK bind_memory(void)
{
	char *fresh = map(page, 0);

	if (!fixed)
		touch(fresh, page);
	skip_unless(!syscall(SYS_mbind, fresh, page, MPOL_PREFERRED, NULL, 0, MPOL_MF_MOVE),
		    "mbind");
	touch(fresh, page);
}

/* MADV_COLLAPSE stands for khugepaged, and both keep off memory that is marked. */
WORK collapse(void)
{
	char *huge = (char *)round_up((uintptr_t)map(2 * HUGE_PAGE, 0), HUGE_PAGE);

	CHECK(!madvise(huge, page, MADV_NOHUGEPAGE));
	touch(huge, page);
	CHECK(!madvise(huge, HUGE_PAGE, fixed ? MADV_NOHUGEPAGE : MADV_HUGEPAGE));
	skip_unless(!madvise(huge, HUGE_PAGE, ADVICE_COLLAPSE) || fixed, "MADV_COLLAPSE");
}

WORK write_file(void)
{
	if (fixed)
		CHECK(pwrite(file, "\1", 1, 0) == 1);
	else
		touch(file_page, page);
	CHECK(!fdatasync(file));
}

/* Another process writes it back. */
WORK dirty_file(void)
{
	touch(file_page, page);
}

static void *free_a_page(void *unused)
{
	CHECK(!munmap(touch(map(page, 0), page), page));
	return unused;
}

/* Between a free and its refaults, so many threads come and go that its slot is dealt again. */
WORK refault_late(void)
{
	char *region = (char *)round_up((uintptr_t)map(2 * HUGE_PAGE, 0), HUGE_PAGE);
	pthread_t thread;

	CHECK(!madvise(region, HUGE_PAGE, MADV_NOHUGEPAGE));
	CHECK(!madvise(touch(region, MIB), MIB, MADV_DONTNEED));
	for (int i = 0; i < 4500; i++) {
		CHECK(!pthread_create(&thread, NULL, free_a_page, NULL) &&
		      !pthread_join(thread, NULL));
		/* The profiler must have time to move on, and see no storm. */
		usleep(300);
	}
	CHECK(!madvise(touch(region + MIB, page), page, MADV_DONTNEED));
	touch(region, MIB);
}

WORK compute(void)
{
	for (volatile int i = 0; i < 100000; i++)
		;
}

static const struct {
	const char *name;
	void (*once)(void);
} works[] = {
	{ "munmap", unmap_buffer },
	{ "large", unmap_large },
	{ "shared", unmap_shared },
	{ "direct", unmap_directly },
	{ "madvise", discard },
	{ "block", free_huge_block },
	{ "heap", free_heap_top },
	{ "small", free_small_blocks },
	{ "threads", run_thread },
	{ "mprotect-code", protect_code },
	{ "mremap", resize },
	{ "copy-on-write", read_first },
	{ "fork", start_process },
	{ "reclaim", read_file },
	{ "migration", bind_memory },
	{ "huge-pages", collapse },
	{ "writeback", write_file },
	{ "dirty", dirty_file },
	{ "compute", compute },
	{ "late", refault_late },
	{ "file", unmap_file },
	{ "data", unmap_data },
	{ "stack-cache", run_many_threads },
	{ "mprotect-barrier", protect_as_barrier },
	{ "mprotect-guard", protect_secret },
	{ "mprotect-range", protect_region },
	{ "fixed-mmap", zero_by_mapping },
	{ "malloc-trim", trim },
	{ "trim-top", trim_after_free },
	{ "tuned", free_with_threshold },
	{ "advise-populate", populate_by_advice },
	{ "purge", purge_jemalloc },
	{ "jemalloc-calloc", allocate_zeros },
	{ "unlocked", unmap_under_lock },
	{ "keep", keep_new_block },
	{ "elsewhere", come_back_elsewhere },
	{ "populate", unmap_populated },
	{ "placed", unmap_placed },
	{ "discard-shared", discard_shared },
};

int main(int argc, char **argv)
{
	struct os_spinners *spinner = NULL;
	struct os_cpus cpus;
	size_t work = 0;

	CHECK(argc > 2);
	while (strcmp(argv[1], works[work].name) != 0)
		CHECK(++work < ARRAY_SIZE(works));
	page = os_page_size();
	fixed = argc > 3 && !strcmp(argv[3], "fixed");
	if (argc == 3 || fixed) {
		skip_unless(!os_allowed_cpus(&cpus) && cpus.count > 1, "a second CPU");
		CHECK(!os_pin_thread(cpus.id[0]) && (spinner = os_spinners_start(cpus.id + 1, 1)));
		os_spinners_set(spinner, 1);
	}
	kept = map(MIB, 0);
	file = open(TESTS_DIR, O_TMPFILE | O_RDWR, 0600);
	if (file >= 0 && write(file, "", 1) == 1 && !fsync(file))
		file_page = mmap(NULL, page, RW, MAP_SHARED, file, 0);
	for (long left = strtol(argv[2], NULL, 10); left; left--) {
		/* The kernel asks nothing of a CPU that the process has left. */
		if (spinner)
			os_spinners_await(spinner, 1);
		works[work].once();
	}
	_exit(0);
}
