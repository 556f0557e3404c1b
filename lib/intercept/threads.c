/* SPDX-License-Identifier: MIT */
#include "intercept/threads.h"

#include "intercept/config.h"
#include "intercept/far/process.h"
#include "intercept/forks.h"
#include "intercept/next.h"
#include "lazy/process.h"
#include "sys/call.h"
#include "sys/clock.h"

#include <threads.h>

#define LAUNCHES 128

/* The kernel counts a thread for a moment after it can be joined. */
#define EXIT_NS NS_PER_MS

NEXT(pthread_create);
NEXT(thrd_create);

/* Carries a new thread's function to it. Not from malloc: free() would give the thread an arena. */
struct launch {
	_Atomic uintptr_t taken; /* in that generation */
	void *fn;
	void *arg;
};

static struct launch launches[LAUNCHES];
static pthread_key_t exit_key; /* its value is the generation in which the thread was counted */
static bool have_key;

int os_thread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*fn)(void *), void *arg)
{
	return NEXT_FUNCTION(pthread_create)(thread, attr, fn, arg);
}

static void count_down(void *generation)
{
	if ((uintptr_t)generation == forks_generation)
		lazy_saw_threads(-1);
}

void threads_before_exit(void)
{
	if (have_key)
		count_down(pthread_getspecific(exit_key));
}

void threads_init(void)
{
	static _Atomic bool begun;

	if (!WITH_FAR && !atomic_exchange(&begun, true))
		have_key = !pthread_key_create(&exit_key, count_down);
}

/* Counts the caller and the thread that it is about to start. NULL if they go uncounted. */
static struct launch *prepare_launch(void *fn, void *arg)
{
	struct launch *launch;
	bool is_counted;

	threads_init();
	if (!config_init() || !have_key)
		return NULL;
	is_counted = (uintptr_t)pthread_getspecific(exit_key) == forks_generation;
	if (!is_counted && pthread_setspecific(exit_key, (void *)forks_generation))
		return NULL;
	/* Acquires what the last user released in begin(). Each frees its own once it has a CPU. */
	for (unsigned i = 0; atomic_exchange(&(launch = &launches[i])->taken, forks_generation) ==
			     forks_generation;) {
		i = (i + 1) % LAUNCHES;
		if (!i)
			os_sleep_ns(50 * NS_PER_US);
	}
	launch->fn = fn;
	launch->arg = arg;
	lazy_saw_threads(is_counted ? 1 : 2);
	return launch;
}

static void *begin(struct launch *launch, void **arg)
{
	void *fn = launch->fn;

	*arg = launch->arg;
	launch->taken = 0; /* pairs with prepare_launch() */
	if (pthread_setspecific(exit_key, (void *)forks_generation))
		lazy_saw_threads(-1);
	return fn;
}

/* After a failure for lack of resources. */
static void give_up_ours(void)
{
	lazy_give_up_reclaimer();
	os_sleep_ns(EXIT_NS);
}

static void abandon(struct launch *launch)
{
	launch->taken = 0;
	lazy_saw_threads(-1);
}

static void *run_posix(void *launch)
{
	void *arg;
	void *(*fn)(void *) = begin(launch, &arg);

	return fn(arg);
}

HOOK int pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*fn)(void *),
			void *arg)
{
	struct launch *launch = prepare_launch(fn, arg);
	size_t size;
	void *stack;
	int error;

	/* libc keeps the thread's id at the top of its stack, and the kernel will not wait for it.
	 */
	if (WITH_FAR && attr && !pthread_attr_getstack(attr, &stack, &size))
		far_disown((uintptr_t)stack, size);
	if (!launch)
		return os_thread_create(thread, attr, fn, arg);
	error = os_thread_create(thread, attr, run_posix, launch);
	if (error == EAGAIN) {
		give_up_ours();
		error = os_thread_create(thread, attr, run_posix, launch);
	}
	if (error)
		abandon(launch);
	return error;
}

static int run_c11(void *launch)
{
	void *arg;
	thrd_start_t fn = begin(launch, &arg);

	return fn(arg);
}

HOOK int thrd_create(thrd_t *thread, thrd_start_t fn, void *arg)
{
	struct launch *launch = prepare_launch(fn, arg);
	int result;

	if (!launch)
		return NEXT_FUNCTION(thrd_create)(thread, fn, arg);
	result = NEXT_FUNCTION(thrd_create)(thread, run_c11, launch);
	if (result != thrd_success) {
		give_up_ours();
		result = NEXT_FUNCTION(thrd_create)(thread, run_c11, launch);
	}
	if (result != thrd_success)
		abandon(launch);
	return result;
}
