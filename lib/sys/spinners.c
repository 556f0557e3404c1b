/* SPDX-License-Identifier: MIT */
#include "sys/spinners.h"

#include "sys/call.h"
#include "sys/clock.h"
#include "sys/cpus.h"

#include <linux/futex.h>
#include <stdalign.h>
#include <stdlib.h>

#define STARVED_NS (5 * NS_PER_S)
/* As for a lock. After a long sleep, a CPU is in a deeper idle state. */
#define SHORT_SLEEP_NS (20 * NS_PER_US)

enum order {
	SLEEP,
	SPIN,
	END
};

struct spinner {
	alignas(CACHE_LINE) _Atomic uint32_t order;
	_Atomic uint32_t doing;
	pthread_t thread;
	alignas(CACHE_LINE) _Atomic uint64_t beats;
};

struct os_spinners {
	unsigned count;
	struct spinner all[];
};

static void *obey(void *argument)
{
	struct spinner *self = argument;
	uint64_t beats = 0;

	for (uint32_t order; (order = self->order) != END;) {
		self->doing = order;
		/* No pause instruction: a hypervisor takes that as a cue to deschedule the CPU. */
		while (self->order == order) {
			/* Relaxed: it is only a sign of life. */
			atomic_store_explicit(&self->beats, ++beats, memory_order_relaxed);
			if (order == SLEEP)
				os_futex_wait(&self->order, SLEEP, OS_NO_DEADLINE);
		}
	}
	return NULL;
}

static void command(struct spinner *spinner, enum order order)
{
	spinner->order = order;
	os_futex_wake(&spinner->order);
}

static int start_one(struct spinner *spinner, int cpu)
{
	pthread_attr_t attr;
	cpu_set_t set;
	int error;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	pthread_attr_init(&attr);
	error = pthread_attr_setaffinity_np(&attr, sizeof(set), &set)
			?: pthread_create(&spinner->thread, &attr, obey, spinner);
	pthread_attr_destroy(&attr);
	return -error;
}

struct os_spinners *os_spinners_start(const int *cpus, unsigned count)
{
	size_t size = sizeof(struct os_spinners) + count * sizeof(struct spinner);
	struct os_spinners *spinners = aligned_alloc(CACHE_LINE, size);

	if (!spinners)
		return NULL;
	memset(spinners, 0, size);
	for (; spinners->count < count; spinners->count++) {
		int error = start_one(&spinners->all[spinners->count], cpus[spinners->count]);

		if (error) {
			os_spinners_stop(spinners);
			return api_null(error);
		}
	}
	return spinners;
}

void os_spinners_set(struct os_spinners *spinners, unsigned busy)
{
	for (unsigned i = 0; i < spinners->count; i++)
		command(&spinners->all[i], i < busy ? SPIN : SLEEP);
	for (unsigned i = 0; i < spinners->count; i++) {
		while (spinners->all[i].doing != spinners->all[i].order)
			os_sleep_ns(50 * NS_PER_US);
	}
	/* For those that have stopped to reach their idle loop, where flushes skip them. */
	os_sleep_ns(200 * NS_PER_US);
}

int os_spinners_await(struct os_spinners *spinners, unsigned busy)
{
	uint64_t deadline = os_now_ns() + STARVED_NS;

	for (unsigned i = 0; i < busy; i++) {
		for (uint64_t before = spinners->all[i].beats; spinners->all[i].beats == before;) {
			if (os_now_ns() > deadline)
				return -EBUSY;
		}
	}
	return 0;
}

static bool await_order(const struct spinner *spinner, uint64_t deadline)
{
	while (spinner->doing != spinner->order) {
		if (os_now_ns() > deadline)
			return false;
	}
	return true;
}

long os_spinners_time_waking(struct os_spinners *spinners)
{
	struct spinner *spinner = spinners->all;
	uint64_t deadline = os_now_ns() + STARVED_NS;

	/* It tries again, with a longer wait, if the thread had not yet fallen asleep. */
	for (uint64_t wait = SHORT_SLEEP_NS;; wait *= 2) {
		uint64_t began = os_now_ns() + wait, ns;
		long woken;

		while (os_now_ns() < began)
			;
		began = os_now_ns();
		spinner->order = SPIN;
		woken = os_syscall(SYS_futex, &spinner->order, FUTEX_WAKE_PRIVATE, 1);
		await_order(spinner, deadline);
		ns = os_now_ns() - began;
		spinner->order = SLEEP;
		if (!await_order(spinner, deadline) || began > deadline)
			return -EBUSY;
		if (woken > 0)
			return (long)ns;
	}
}

void os_spinners_stop(struct os_spinners *spinners)
{
	for (unsigned i = 0; i < spinners->count; i++) {
		command(&spinners->all[i], END);
		pthread_join(spinners->all[i].thread, NULL);
	}
	free(spinners);
}
