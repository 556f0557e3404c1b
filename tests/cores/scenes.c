/* SPDX-License-Identifier: MIT */
/* What run.sh watches from outside. */
#include "cases.h"

#include <sys/shm.h>

static void store_seven(void *page)
{
	*(volatile char *)page = '7';
}

/* Without malloc, whose own calls would flush the TLB. */
static void print(char digit)
{
	CHECK(write(STDOUT_FILENO, &digit, 1) == 1);
}

static NOINLINE void read_freed(void *page)
{
	print(*(volatile char *)page); /* the stale line */
}

static NOINLINE void copy_freed(void *page)
{
	static volatile size_t size = 64;
	char copy[64];

	memcpy(copy, page, size); /* the stale copy */
	print(*copy);
}

static void sleep_briefly(void *unused)
{
	(void)unused;
	usleep(1000);
}

/* The second use comes after a sleep, which is a context switch. */
SCENE(use_after_free)
{
	char *pages = map(2);

	helper_call(store_seven, pages);
	helper_call(store_seven, pages + PAGE);
	CHECK(!munmap(pages, 2 * PAGE));
	helper_call(read_freed, pages);
	helper_call(copy_freed, pages + PAGE);
	helper_call(sleep_briefly, NULL);
	helper_call(read_freed, pages);
}

static void sleep_by(void *time)
{
	*(struct timespec *)time = (struct timespec){ .tv_nsec = 1 };
	CHECK(!nanosleep(time, NULL));
}

/* The argument of a call ends just before a page that was discarded. */
SCENE(beside_a_free)
{
	char *pages = map(2);

	helper_call(store_seven, pages + PAGE);
	CHECK(!madvise(pages + PAGE, PAGE, MADV_DONTNEED));
	helper_call(sleep_by, pages + PAGE - sizeof(struct timespec));
}

static void *sleep_on(void *page)
{
	store_seven(page);
	pause();
	return NULL;
}

static long inline_munmap(char *page)
{
	long result = SYS_munmap;

	__asm__ volatile("syscall"
			 : "+a"(result)
			 : "D"(page), "S"(3 * PAGE)
			 : "rcx", "r11", "memory");
	return result;
}

/* Moves the caller to the last CPU that it may use, or to the first. */
static void pin(void *to_last)
{
	cpu_set_t allowed, one;
	int chosen = -1;

	CHECK(!sched_getaffinity(0, sizeof(allowed), &allowed));
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		chosen = CPU_ISSET(cpu, &allowed) && (to_last || chosen < 0) ? cpu : chosen;
	CPU_ZERO(&one);
	CPU_SET(chosen, &one);
	CHECK(!sched_setaffinity(0, sizeof(one), &one));
}

/* 1,000 frees of three pages, while a second thread is "running" or "blocked". */
SCENE(frees)
{
	bool running = !strcmp(argument, "running");

	if (running) {
		helper_call(pin, "last");
		pin(NULL);
	}
	if (!running)
		CHECK(start(sleep_on, map(1)) && !usleep(100000));
	for (int i = 0; i < 1000; i++) {
		char *pages = memset(map(3), 1, 3 * PAGE);

		if (running)
			helper_call(store_seven, pages);
		CHECK(!inline_munmap(pages));
	}
}

static void *touch_share(void *index)
{
	const size_t pages = strtoul(argument, NULL, 10) * MIB / PAGE / 64;
	uintptr_t *memory = (uintptr_t *)map(pages);

	for (size_t i = 0; i < pages; i++)
		memory[i * PAGE / sizeof(*memory)] = i ^ (uintptr_t)index;
	for (size_t i = 0; i < pages; i += 61)
		CHECK(memory[i * PAGE / sizeof(*memory)] == (i ^ (uintptr_t)index));
	return memory;
}

/* 64 threads touch that many MiB. */
SCENE(touch)
{
	pthread_t threads[64];

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		threads[i] = start(touch_share, (void *)(i << 32));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		join(threads[i]);
}

static void *churn(void *unused)
{
	dprintf(STDOUT_FILENO, "%d\n", gettid());
	for (;;)
		munmap(memset(map(1), 1, 1), PAGE);
	return unused;
}

/* Prints the ids of three threads that never end. */
SCENE(endless)
{
	start(churn, NULL);
	start(churn, NULL);
	churn(NULL);
}

static void *end_as_asked(void *unused)
{
	if (!strcmp(argument, "exit"))
		exit(7);
	if (!strcmp(argument, "abort"))
		abort();
	if (!strcmp(argument, "io_uring_setup"))
		syscall(SYS_io_uring_setup, 8, map(1));
	if (!strcmp(argument, "shmat"))
		shmat(0, NULL, 0);
	if (!strcmp(argument, "mmap"))
		CHECK(mmap((void *)(1ULL << 45), PAGE, RW, ANON | MAP_FIXED, -1, 0));
	if (!strcmp(argument, "execve"))
		execl("/bin/true", "true", NULL);
	if (!strcmp(argument, "sysfs"))
		syscall(SYS_sysfs, 2, 0, map(1));
	while (!strcmp(argument, "clone"))
		start(sleep_on, map(1));
	return unused;
}

SCENE(ends_by)
{
	join(start(end_as_asked, NULL));
}
