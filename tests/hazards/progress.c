/* SPDX-License-Identifier: MIT */
/* A thread that is stopped, preempted or cancelled inside a hook delays nobody and loses nothing.
 */
#include "hazard.h"

#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/resource.h>

static sem_t stopped, resume;

static void stop_here(int signal)
{
	(void)signal;
	sem_post(&stopped);
	sem_wait(&resume);
}

/* As fast as it can, so that it is often inside a hook. */
static void *spin_in_hooks(void *cancel_type)
{
	pthread_setcanceltype((int)(intptr_t)cancel_type, NULL);
	for (;;) {
		munmap(mmap(NULL, page, RW, ANON, -1, 0), page);
		pthread_testcancel();
	}
	return NULL;
}

/* A garbage collector maps and unmaps while it has the other threads stopped in a handler. */
HAZARD(world_is_stopped_inside_a_hook, 0)
{
	char *freed = remote_address();
	pthread_t mutator = start_thread(spin_in_hooks, (void *)PTHREAD_CANCEL_DEFERRED);

	sem_init(&stopped, 0, 0);
	sem_init(&resume, 0, 0);
	handle(SIGUSR1, stop_here);
	for (int i = 0; i < 100; i++) {
		char *live = map_filled(page, 7);

		CHECK(mmap(freed, page, RW, ANON | MAP_FIXED, -1, 0) == freed);
		sleep_ms(1);
		CHECK(!munmap(freed, page));
		pthread_kill(mutator, SIGUSR1);
		sem_wait(&stopped);

		CHECK(mmap(freed, page, RW, ANON | MAP_FIXED, -1, 0) == freed);
		memset(freed, 8, page);
		CHECK(!mprotect(live, page, PROT_NONE));
		churn(5);

		sem_post(&resume);
		CHECK(!munmap(live, page));
		churn(5);
		drain();
		CHECK(is_filled(freed, page, 8));
	}
}

HAZARD(threads_are_cancelled_inside_a_hook, 0)
{
	for (intptr_t i = 0; i < 100; i++) {
		pthread_t thread = start_thread(spin_in_hooks, (void *)(i % 2));

		usleep(300);
		CHECK(!pthread_cancel(thread) && !pthread_join(thread, NULL));
		drain();
		unmap_deferred(map(2 * page), 2 * page);
	}
}

/* Takes the slow paths too: the range map changes, and batches are released. */
static void *change_mappings(void *unused)
{
	for (size_t turn = 0;; turn++) {
		size_t length = (1 + turn % 70) * page;
		char *memory = mmap(NULL, length, turn % 2 ? RW : PROT_READ, ANON, -1, 0);

		munmap(memory + page, length - page);
		munmap(memory, page);
	}
	return unused;
}

HAZARD(stopped_thread_loses_nothing, SHORT_EPOCH)
{
	static char *mappings[3000];
	pthread_t mutator = start_thread(change_mappings, NULL);

	handle(SIGUSR1, stop_here);
	for (int round = 0; round < 30; round++) {
		for (size_t i = 0; i < ARRAY_SIZE(mappings); i++)
			mappings[i] = mmap(NULL, 2 * page, RW, ANON, -1, 0);
		pthread_kill(mutator, SIGUSR1);
		sem_wait(&stopped);
		for (size_t i = 0; i < ARRAY_SIZE(mappings); i++)
			CHECK(!munmap(mappings[i], 2 * page));
		/* All of it goes back while the thread is still stopped. */
		for (size_t i = 0; i < ARRAY_SIZE(mappings); i++)
			CHECK_EVENTUALLY(!is_mapped(mappings[i]));
		sem_post(&resume);
	}
}

static long times_blocked(void)
{
	struct rusage usage;

	CHECK(!getrusage(RUSAGE_THREAD, &usage));
	return usage.ru_nvcsw;
}

/* On the kernel alone it would wait for the address-space lock, so there it only has to work. */
HAZARD(real_time_thread_does_not_wait_for_a_preempted_one, 0)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	CHECK(!sched_setaffinity(0, sizeof(one), &one));
	start_thread(spin_in_hooks, (void *)PTHREAD_CANCEL_DEFERRED);
	sleep_ms(20);
	skip_unless(!sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }),
		    "real-time priority");
	for (int round = 0; round < 300; round++) {
		long before = times_blocked();

		CHECK(!munmap(mmap(NULL, page, RW, ANON, -1, 0), page));
		/* The two threads first have to find a range each. */
		CHECK(!reusing || round < 100 || times_blocked() == before);
		usleep(200);
	}
}
