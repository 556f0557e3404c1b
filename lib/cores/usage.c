/* SPDX-License-Identifier: MIT */
#include "cores/usage.h"
#include "cores/buffers.h"
#include "cores/supervisor.h"
#include "cores/thread.h"
#include "cores/user.h"
#include "sys/clock.h"

#include <sys/resource.h>

#define NS_PER_CLOCK_TICK (10 * NS_PER_MS)

/* The low bits of a CPU clock's number. The rest is the complement of a pid. */
enum {
	SAMPLED,
	SAMPLED_IN_USER,
	EXACT,
	CLOCKS,
	OF_THREAD = 4,
	CLOCK_BITS = 3
};

static _Atomic uint64_t *ended;

void usage_init(void)
{
	ended = run_map_shared(CLOCKS * sizeof(*ended));
}

static uint64_t time_of(pid_t pid, int clock)
{
	struct timespec time = { 0 };

	os_syscall(SYS_clock_gettime, ~(unsigned)pid << CLOCK_BITS | clock, &time);
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

void usage_add_ended(void)
{
	for (int clock = 0; clock < CLOCKS; clock++)
		ended[clock] += time_of(0, clock);
}

static uint64_t total(int clock)
{
	uint64_t ns = ended[clock];

	for (uint32_t id = 0; id < self->machine->config.cores; id++)
		ns += self->machine->cores[id].pid > 0
			      ? time_of(self->machine->cores[id].pid, clock)
			      : 0;
	return ns;
}

long usage_clock_gettime(const struct call *call)
{
	int clock = (int)call->arg[0];
	struct call plain = *call;
	struct timespec time;

	if (clock < 0 && clock & OF_THREAD && thread_find(~(clock >> CLOCK_BITS)))
		plain.arg[0] = clock & ~OF_THREAD;
	if (clock != CLOCK_PROCESS_CPUTIME_ID)
		return buffers_call(&plain, thread_call, NULL);
	time = os_timespec(total(EXACT));
	return user_write(call->arg[1], &time, sizeof(time)) ? 0 : -EFAULT;
}

/* The time in the program, and the time in Linux. */
static void split(uint64_t ns[2])
{
	ns[0] = total(SAMPLED_IN_USER);
	ns[1] = max_u64(total(SAMPLED), ns[0]) - ns[0];
}

long usage_getrusage(const struct call *call)
{
	long error = (int)call->arg[0] == RUSAGE_CHILDREN ? supervisor_call(call)
							  : buffers_call(call, thread_call, NULL);
	struct timeval times[2];
	uint64_t ns[2];

	if (error || (int)call->arg[0] != RUSAGE_SELF)
		return error;
	split(ns);
	for (int i = 0; i < 2; i++)
		times[i] = (struct timeval){ (time_t)(ns[i] / NS_PER_S),
					     (long)(ns[i] % NS_PER_S / NS_PER_US) };
	return user_write(call->arg[1], times, sizeof(times)) ? 0 : -EFAULT;
}

long usage_times(const struct call *call)
{
	long result = supervisor_call(call);
	uint64_t ns[2];

	split(ns);
	if (call->arg[0])
		user_write(call->arg[0],
			   (clock_t[]){ ns[0] / NS_PER_CLOCK_TICK, ns[1] / NS_PER_CLOCK_TICK },
			   2 * sizeof(clock_t));
	return result;
}
