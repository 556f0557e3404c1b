/* SPDX-License-Identifier: MIT */
/* The hooks run at the worst moments: in start-up, allocators, handlers, forks and cancellation. */
#include "hazard.h"

#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/time.h>

static bool early_calls_worked;

static void call_early(void)
{
	char *memory = mmap(NULL, 1, RW, ANON, -1, 0);

	early_calls_worked = memory != MAP_FAILED && !madvise(memory, 1, MADV_DONTNEED) &&
			     !munmap(memory, 1) && fcntl(-1, F_GETFL) == -1 && errno == EBADF;
}

__attribute__((section(".preinit_array"),
	       used)) static void (*const before_constructors)(void) = call_early;

HAZARD(hooks_work_before_constructors, 0)
{
	CHECK(early_calls_worked);
}

/* Runs `allocate` in this program again, with an allocator before or after our library. */
static void with_allocator(const char *allocator, const char *variable, const char *setting)
{
	const char *ours = getenv("LD_PRELOAD") ?: "";
	char preload[1024];

	for (int first = 0; first < 2; first++) {
		pid_t child = fork();

		if (child) {
			wait_for_success(child);
			continue;
		}
		snprintf(preload, sizeof(preload), "%s %s", first ? allocator : ours,
			 first ? ours : allocator);
		setenv("LD_PRELOAD", preload, 1);
		setenv(variable, setting, 1);
		CHECK(!execl("/proc/self/exe", "hazards", "--case", "allocate",
			     lazy ? "default" : "kernel", NULL));
	}
}

static void *allocate_blocks(void *seed)
{
	uint64_t random = (uintptr_t)seed << 32;
	char *blocks[16] = { 0 };
	size_t sizes[16];

	for (int i = 0; i < 1500; i++) {
		uint32_t at = next_random(&random) % 16;

		CHECK(!blocks[at] || is_filled(blocks[at], sizes[at], (int)at + 1));
		free(blocks[at]);
		sizes[at] = 1 + next_random(&random) % (i % 50 ? 64 * KIB : 6 * MIB);
		blocks[at] = calloc(1, sizes[at]);
		CHECK(blocks[at] && is_filled(blocks[at], sizes[at], 0));
		memset(blocks[at], (int)at + 1, sizes[at]);
		churn(1);
		if (i % 500 == 0)
			drain();
	}
	for (int i = 0; i < 16; i++)
		free(blocks[i]);
	return NULL;
}

HAZARD(allocate, SHORT_EPOCH)
{
	pthread_t other = start_thread(allocate_blocks, (void *)1);

	allocate_blocks((void *)2);
	pthread_join(other, NULL);
	CHECK(!lazy || count_threads() > 2);
}

HAZARD(jemalloc_in_both_orders, SHORT_EPOCH)
{
	skip_unless(*JEMALLOC, "jemalloc");
	with_allocator(JEMALLOC, "MALLOC_CONF", "retain:false,dirty_decay_ms:0,muzzy_decay_ms:0");
	with_allocator(JEMALLOC, "MALLOC_CONF", "background_thread:true");
}

HAZARD(mimalloc_in_both_orders, SHORT_EPOCH)
{
	skip_unless(*MIMALLOC, "mimalloc");
	with_allocator(MIMALLOC, "MIMALLOC_PURGE_DELAY", "0");
}

HAZARD(hooks_do_not_allocate, SHORT_EPOCH)
{
	with_allocator(TESTS_DIR "/plugins/libstrict-malloc.so", "UNUSED", "");
}

HAZARD(dlopen_during_churn, SHORT_EPOCH)
{
	churn_in_background();
	for (int i = 0; i < 300; i++) {
		/* Found only through this program's own run path, so the hook must keep its caller.
		 */
		void *plugin = dlopen("libplain.so", RTLD_NOW);

		CHECK(plugin && ((int (*)(void))dlsym(plugin, "answer"))() == 42 &&
		      !dlclose(plugin));
	}
}

HAZARD(constructor_waits_for_a_thread, 0)
{
	CHECK(dlopen("libthreaded.so", RTLD_NOW));
}

static void live_as_child(const char *inherited)
{
	char *memory;

	CHECK(is_filled(inherited, page, 9) && count_threads() == 1);
	unmap_promptly(map(page), page);
	warm_up();
	start_idle_thread();
	churn(50);
	memory = map(page);
	CHECK(!munmap(memory, page) && (!lazy || count_threads() == 3));
	CHECK_EVENTUALLY(!is_mapped(memory));
	_exit(0);
}

HAZARD(fork_during_churn, SHORT_EPOCH)
{
	char *inherited = map_filled(page, 9);

	churn_in_background();
	churn_in_background();
	for (int i = 0; i < 40; i++) {
		pid_t child = fork();

		if (!child)
			live_as_child(inherited);
		wait_for_success(child);
	}
}

HAZARD(fork_without_handlers_during_churn, SHORT_EPOCH)
{
	churn_in_background();
	for (int i = 0; i < 20; i++) {
		pid_t child = (pid_t)syscall(SYS_clone, (long)SIGCHLD, 0L, 0L, 0L, 0L);

		if (!child) {
			churn(50);
			_exit(0);
		}
		wait_for_success(child);
	}
}

HAZARD(fork_without_handlers_inherits_nothing_freed, 0)
{
	for (int by_syscall = 0; by_syscall < 2; by_syscall++) {
		char *freed = map(page);
		pid_t child;

		unmap_deferred(freed, page);
		child = by_syscall ? (pid_t)syscall(SYS_clone, (long)SIGCHLD, 0L, 0L, 0L, 0L)
				   : _Fork();
		if (!child)
			_exit(is_mapped(freed));
		wait_for_success(child);
	}
}

HAZARD(spawn_during_churn, SHORT_EPOCH)
{
	char *const argv[] = { "hazards", "--churn", "10", NULL };

	churn_in_background();
	for (int i = 0; i < 20; i++) {
		pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */

		if (!child) {
			execv("/proc/self/exe", argv);
			_exit(1);
		}
		wait_for_success(child);
		CHECK(!posix_spawn(&child, "/proc/self/exe", NULL, NULL, argv, environ));
		wait_for_success(child);
	}
}

/* A call that fails releases everything, and waits for the releases of others. */
static void release_and_wait(void)
{
	for (int i = 0; i < 300; i++) {
		char *memory = mmap(NULL, 64 * page, RW, ANON | MAP_POPULATE, -1, 0);

		CHECK(!munmap(memory, 64 * page));
		madvise(memory, 64 * page, MADV_WILLNEED);
		CHECK(mmap(NULL, SIZE_MAX / 4, RW, ANON, -1, 0) == MAP_FAILED);
	}
}

static void *release_for_ever(void *unused)
{
	for (;;)
		release_and_wait();
	return unused;
}

/* In such a child, libc's copy of the thread's id is the parent's. */
HAZARD(vfork_child_waits_for_a_release, SHORT_EPOCH)
{
	start_thread(release_for_ever, NULL);
	for (int i = 0; i < 10; i++) {
		pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */

		if (!child) {
			release_and_wait(); /* NOLINT(clang-analyzer-unix.Vfork) */
			_exit(0);
		}
		wait_for_success(child);
	}
}

HAZARD(daemon_works, ALONE)
{
	int ends[2];
	char done = 0;
	pid_t child;

	CHECK(!pipe(ends));
	child = fork();
	if (!child) {
		churn_in_background();
		CHECK(!daemon(1, 1));
		for (int fd = ends[1] + 1; fd < 1024; fd++)
			close(fd);
		warm_up();
		start_idle_thread();
		churn(10);
		unmap_deferred(map(page), page);
		_exit(write(ends[1], "y", 1) != 1);
	}
	wait_for_success(child);
	CHECK(!close(ends[1]) && read(ends[0], &done, 1) == 1);
}

static _Atomic int handled;
static char *_Atomic handlers_mapping;

static void map_in_handler(int signal)
{
	char *mine = map_filled(2 * page, signal), *old;

	CHECK(mmap(mine + page, page, RW, ANON | MAP_FIXED, -1, 0) == mine + page);
	old = atomic_exchange(&handlers_mapping, mine);
	CHECK(!old || (is_filled(old, page, signal) && is_filled(old + page, page, 0) &&
		       !munmap(old, 2 * page)));
	churn(1);
	handled++;
}

HAZARD(calls_from_a_signal_handler, SHORT_EPOCH)
{
	const struct timeval often = { 0, 400 };

	handle(SIGALRM, map_in_handler);
	churn_in_background();
	CHECK(!setitimer(ITIMER_REAL, &(struct itimerval){ often, often }, NULL));
	while (handled < 2500)
		churn(1);
}

static volatile bool in_child;

static void fork_in_handler(int signal)
{
	pid_t child = fork();

	(void)signal;
	in_child = !child;
	if (child)
		wait_for_success(child);
	handled++;
}

HAZARD(child_returns_into_an_interrupted_hook, ALONE)
{
	sigset_t all, before;

	/* The signal is for this thread alone. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	start_idle_thread();
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	handle(SIGALRM, fork_in_handler);
	for (int round = 0; round < 400 && !in_child; round++) {
		CHECK(!setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 200 },
				 NULL));
		while (handled == round)
			CHECK(!munmap(mmap(NULL, page, RW, ANON, -1, 0), page));
	}
	churn(5);
}

static void *wander(void *unused)
{
	cpu_set_t allowed, one;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int turn = 0, moves = 0; moves < 100; turn++) {
		CPU_ZERO(&one);
		CPU_SET(turn % CPU_SETSIZE, &one);
		if (CPU_ISSET(turn % CPU_SETSIZE, &allowed) &&
		    !sched_setaffinity(0, sizeof(one), &one)) {
			churn(20);
			moves++;
		}
	}
	return unused;
}

HAZARD(threads_move_and_are_preempted, SHORT_EPOCH)
{
	pthread_t threads[16];

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		threads[i] = start_thread(wander, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);
}

static pthread_key_t key;

static void free_in_destructor(void *memory)
{
	CHECK(is_filled(memory, page, 4) && !munmap(memory, page));
	churn(5);
	handled++;
}

static void *leave_to_destructor(void *unused)
{
	pthread_setspecific(key, map_filled(page, 4));
	return unused;
}

static void free_at_exit(void)
{
	free_in_destructor(handlers_mapping);
	CHECK(handled == 51);
}

HAZARD(calls_from_destructors_and_atexit, ALONE | SHORT_EPOCH)
{
	pthread_key_create(&key, free_in_destructor);
	for (int i = 0; i < 50; i++)
		pthread_join(start_thread(leave_to_destructor, NULL), NULL);
	churn_in_background();
	handlers_mapping = map_filled(page, 4);
	atexit(free_at_exit);
}
