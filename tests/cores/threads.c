/* SPDX-License-Identifier: MIT */
/* Threads and signals. */
#include "cases.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/time.h>

#define THREADS 70

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int handled;
static _Atomic pid_t handled_by;

static void *count(void *barrier)
{
	static int total;
	int *result = calloc(1, sizeof(*result));

	pthread_barrier_wait(barrier);
	for (int i = 0; i < 100; i++) {
		pthread_mutex_lock(&mutex);
		*result = ++total;
		pthread_mutex_unlock(&mutex);
	}
	CHECK(gettid() != getpid());
	return result;
}

CASE(many_threads_meet_and_are_joined)
{
	pthread_barrier_t *barrier = malloc(sizeof(*barrier));
	pthread_t threads[THREADS];
	int most = 0;

	CHECK(!pthread_barrier_init(barrier, NULL, THREADS));
	for (int i = 0; i < THREADS; i++)
		threads[i] = start(count, barrier);
	for (int i = 0; i < THREADS; i++)
		most = (int)max_u64(most, *(int *)join(threads[i]));
	CHECK(most == THREADS * 100);
}

static void *give_pid(void *unused)
{
	(void)unused;
	return (void *)(intptr_t)getpid();
}

CASE(more_threads_than_cores_come_and_go)
{
	for (int i = 0; i < 300; i++)
		CHECK((intptr_t)join(start(give_pid, NULL)) == getpid());
}

static void *outlive(void *first)
{
	join(*(pthread_t *)first);
	exit(0);
}

CASE(first_thread_ends_before_the_rest)
{
	static pthread_t first;

	first = pthread_self();
	start(outlive, &first);
	pthread_exit(NULL);
}

static void note(int signal)
{
	volatile double third = 1.0 / signal;

	handled_by = gettid();
	handled += third > 0;
}

static void handle(int signal, int flags)
{
	CHECK(!sigaction(signal, &(struct sigaction){ .sa_handler = note, .sa_flags = flags },
			 NULL));
}

static sigset_t block(int signal)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, signal);
	CHECK(!pthread_sigmask(SIG_BLOCK, &set, NULL));
	return set;
}

static void *read_byte(void *fd)
{
	return (void *)(read(*(int *)fd, &(char){ 0 }, 1) < 0 ? (intptr_t)errno : 0);
}

CASE(signal_interrupts_or_restarts_a_call)
{
	for (int flags = 0, ends[2]; flags <= SA_RESTART; flags += SA_RESTART) {
		pthread_t reader;

		CHECK(!pipe(ends));
		handle(SIGUSR1, flags);
		reader = start(read_byte, ends);
		for (handled = 0;
		     handled < (flags ? 3 : 0) || (!flags && pthread_tryjoin_np(reader, NULL));
		     usleep(2000))
			pthread_kill(reader, SIGUSR1);
		CHECK(handled && handled_by != getpid());
		CHECK(!flags || (write(ends[1], "", 1) == 1 && !join(reader)));
	}
}

CASE(cancellation_unwinds_a_blocked_thread)
{
	int ends[2];
	pthread_t reader;

	CHECK(!pipe(ends));
	reader = start(read_byte, ends);
	CHECK(!usleep(20000) && !pthread_cancel(reader) && join(reader) == PTHREAD_CANCELED);
}

static void *await_signal(void *set)
{
	siginfo_t info;

	CHECK(sigwaitinfo(set, &info) == SIGTERM);
	return (void *)(intptr_t)info.si_pid;
}

CASE(signal_from_outside_finds_its_thread)
{
	sigset_t set = block(SIGTERM), pending;
	pthread_t waiter = start(await_signal, &set);
	pid_t child = fork();

	if (!child)
		_exit(kill(getppid(), SIGTERM));
	CHECK((intptr_t)join(waiter) == child && !status_of(child));
	CHECK(sigtimedwait(&set, NULL, &(struct timespec){ .tv_nsec = 1000 }) == -1 &&
	      errno == EAGAIN);
	handle(SIGTERM, 0);
	CHECK(!kill(getpid(), SIGTERM) && !sigpending(&pending) && sigismember(&pending, SIGTERM) &&
	      !handled);
	sigemptyset(&pending);
	CHECK(ppoll(NULL, 0, NULL, &pending) == -1 && errno == EINTR && handled == 1);
	CHECK(!raise(SIGTERM) && handled == 1 && !pthread_sigmask(SIG_UNBLOCK, &set, NULL) &&
	      handled == 2);
}

static void *set_timer(void *unused)
{
	block(SIGALRM);
	CHECK(!setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 500 }, { 0, 500 } }, NULL));
	return unused;
}

CASE(timer_interrupts_computation_and_keeps_its_registers)
{
	double sum = 0;
	long rounds = 0;

	handle(SIGALRM, 0);
	join(start(set_timer, NULL));
	for (; handled < 50; rounds++)
		sum += 0.5;
	CHECK(sum * 2 == (double)rounds && handled_by == getpid());
}

/* The emulator's own signals have these numbers too. */
CASE(every_signal_is_the_programs)
{
	int ends[2];

	for (int signal = 1; signal <= SIGRTMAX; signal++) {
		if (signal == SIGKILL || signal == SIGSTOP ||
		    (signal > SIGSYS && signal < SIGRTMIN))
			continue;
		handle(signal, 0);
		handled = 0;
		CHECK(!raise(signal) && handled == 1);
	}
	CHECK(!pipe(ends) && !close(ends[0]) && write(ends[1], "", 1) == -1 && errno == EPIPE &&
	      handled == 2);
}

static void *send_all(void *fd)
{
	CHECK(write(*(int *)fd, map(256), 256 * PAGE) == 256 * PAGE);
	return NULL;
}

CASE(ticks_and_interrupts_disturb_no_call)
{
	char buffer[PAGE];
	pthread_t writer;
	int ends[2];

	CHECK(!pipe(ends));
	writer = start(send_all, &ends[1]);
	for (int i = 0; i < 256; i++) {
		CHECK(!munmap(memset(map(1), 1, 1), PAGE) && read(ends[0], buffer, PAGE) == PAGE);
		CHECK(i % 32 || !poll(NULL, 0, 5));
	}
	join(writer);
}

static void on_overflow(int signal)
{
	stack_t now;

	_exit(signal != SIGSEGV || sigaltstack(NULL, &now) || now.ss_flags != SS_ONSTACK);
}

static int recurse(const volatile char *above) /* NOLINT(misc-no-recursion) */
{
	volatile char frame[1000] = { *above };

	return *frame ? 0 : recurse(frame) + *frame;
}

static void *overflow(void *unused)
{
	CHECK(!sigaltstack(&(stack_t){ map(16), 0, 16 * PAGE }, NULL));
	CHECK(!sigaction(SIGSEGV,
			 &(struct sigaction){ .sa_handler = on_overflow, .sa_flags = SA_ONSTACK },
			 NULL));
	CHECK(recurse("") < 0);
	return unused;
}

CASE(overflow_is_handled_on_the_alternate_stack)
{
	join(start(overflow, NULL));
}

static int descend(int depth) /* NOLINT(misc-no-recursion) */
{
	volatile char frame[PAGE] = { 1 };

	return depth ? descend(depth - 1) + *frame : 0;
}

CASE(first_stack_grows_to_a_raised_limit)
{
	struct rlimit limit;

	CHECK(!getrlimit(RLIMIT_STACK, &limit));
	limit.rlim_cur = min_u64(limit.rlim_max, 32 * MIB);
	CHECK(!setrlimit(RLIMIT_STACK, &limit) && descend((int)(limit.rlim_cur / PAGE * 3 / 4)));
}

static void lower_limit(void *unused)
{
	(void)unused;
	CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 77, 777 }));
}

static void compute(void *unused)
{
	struct timespec used;

	(void)unused;
	do {
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	} while (used.tv_nsec < 50000000);
}

CASE(threads_share_limits_time_and_the_command_line)
{
	struct rlimit limit;
	struct rusage usage;
	char line[PAGE];

	helper_call(lower_limit, NULL);
	CHECK(!getrlimit(RLIMIT_NOFILE, &limit) && limit.rlim_cur == 77);
	helper_call(compute, NULL);
	CHECK(clock() >= CLOCKS_PER_SEC / 20 && !getrusage(RUSAGE_SELF, &usage));
	CHECK(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec ||
	      usage.ru_utime.tv_usec + usage.ru_stime.tv_usec > 10000);
	CHECK(read(open("/proc/self/cmdline", O_RDONLY), line, sizeof(line)) > 0 &&
	      strstr(line, "cores-cases"));
}

CASE(user_changes_in_every_thread)
{
	uid_t user = getuid() ?: 65534;

	helper_call(compute, NULL);
	CHECK(!setuid(user) && !munmap(memset(map(1), 1, 1), PAGE));
	CHECK((intptr_t)join(start(give_pid, NULL)) == getpid() && geteuid() == user && !alarm(0));
}
