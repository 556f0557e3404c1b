/* SPDX-License-Identifier: MIT */
/* The program must not be able to tell that there is one more thread. */
#include "hazard.h"

#include <dirent.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <threads.h>

HAZARD(one_thread_stays_one, ALONE)
{
	churn(100);
	unmap_promptly(map(page), page);
	CHECK(count_threads() == 1);
}

static int defer_one_in_c11(void *unused)
{
	defer_one(unused);
	return 7;
}

HAZARD(alone_again_after_threads_end, ALONE)
{
	int result = 0;
	thrd_t thread;

	for (int i = 0; i < 20; i++) {
		pthread_join(start_thread(defer_one, NULL), NULL);
		unmap_promptly(map(page), page);
	}
	CHECK(thrd_create(&thread, defer_one_in_c11, NULL) == thrd_success);
	CHECK(thrd_join(thread, &result) == thrd_success && result == 7);

	/* The kernel itself counts a thread for a moment after it is joined. */
	CHECK_EVENTUALLY(count_threads() == 1);
	result = unshare(CLONE_NEWUSER);
	CHECK(!result || errno != EINVAL);
	skip_unless(!result, "user namespaces");
}

HAZARD(alone_again_after_a_thread_per_task, ALONE)
{
	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < 200; i++)
			pthread_join(start_thread(defer_one, NULL), NULL);
		unmap_promptly(map(page), page);
		if (!round)
			CHECK_EVENTUALLY(count_threads() == 1);
	}
	/* It succeeds only in a process with one thread, and then does nothing. */
	CHECK_EVENTUALLY(count_threads() <= 1 + lazy);
	CHECK(!unshare(CLONE_THREAD));
}

static void *do_nothing(void *unused)
{
	return unused;
}

HAZARD(worker_after_many_idle_threads_is_deferred, ALONE)
{
	for (int i = 0; i < 30; i++) {
		CHECK_EVENTUALLY(count_threads() == 1);
		pthread_join(start_thread(do_nothing, NULL), NULL);
	}
	pthread_join(start_thread(defer_one, NULL), NULL);
}

static void *outlive_main(void *unused)
{
	sleep_ms(20);
	churn(100);
	return unused;
}

HAZARD(process_ends_with_its_last_thread, ALONE)
{
	start_thread(outlive_main, NULL);
	start_thread(outlive_main, NULL);
	defer_one(NULL);
	pthread_exit(NULL);
}

static long status_of(int tid, const char *field, int base)
{
	char path[64], text[4096] = "", *at;
	int fd;

	snprintf(path, sizeof(path), "/proc/self/task/%d/status", tid);
	fd = open(path, O_RDONLY);
	/* A thread that has been joined may be listed for a moment, and then be gone. */
	CHECK(read(fd, text, sizeof(text) - 1) > 0 || syscall(SYS_tgkill, getpid(), tid, 0));
	close(fd);
	at = strstr(text, field);
	return at ? (long)strtoull(at + strlen(field), NULL, base) : -1;
}

/* Returns 0 if there is none. */
static int find_reclaimer(void)
{
	DIR *tasks = opendir("/proc/self/task");
	int found = 0;

	CHECK(tasks);
	for (struct dirent *entry; (entry = readdir(tasks));) {
		int tid = (int)strtol(entry->d_name, NULL, 10);

		if (tid && status_of(tid, "Name:\tecotlb-reclai", 10) >= 0)
			found = tid;
	}
	closedir(tasks);
	return found;
}

static int reclaimer(void)
{
	CHECK_EVENTUALLY(!lazy || find_reclaimer());
	return find_reclaimer();
}

HAZARD(reclaimer_takes_no_signal, ALONE)
{
	sigset_t set;
	int signal;

	/* Blocked only once the reclaimer exists, so it cannot merely inherit this. */
	pthread_join(start_thread(defer_one, NULL), NULL);
	start_idle_thread();
	defer_one(NULL);
	for (signal = 1; reclaimer() && signal <= SIGRTMAX; signal++)
		CHECK((status_of(reclaimer(), "SigBlk:", 16) >> (signal - 1) & 1) ||
		      signal == SIGKILL || signal == SIGSTOP ||
		      (signal > SIGSYS && signal < SIGRTMIN));
	/* The caller's own mask is as it was, and libc's broadcast still gets through. */
	CHECK(!pthread_sigmask(SIG_BLOCK, NULL, &set) && !sigismember(&set, SIGTERM));
	CHECK(!setgid(getgid()));
}

HAZARD(library_keeps_no_descriptor, ALONE | SHORT_EPOCH)
{
	char *memory;

	for (int fd = 3; fd < 1024; fd++)
		close(fd);
	start_idle_thread();
	churn(3000);
	for (int fd = 3; fd < 1024; fd++)
		CHECK(close(fd) == -1);
	memory = map(page);
	CHECK(!munmap(memory, page));
	CHECK_EVENTUALLY(!is_mapped(memory));
}

HAZARD(reclaimer_is_not_real_time, ALONE)
{
	skip_unless(!sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }),
		    "real-time priority");
	start_idle_thread();
	defer_one(NULL);
	CHECK(!lazy || sched_getscheduler(reclaimer()) == SCHED_OTHER);
}

HAZARD(reclaimer_ends_when_idle_and_comes_back, SHORT_EPOCH)
{
	char *memory;

	CHECK(count_threads() == 2);
	churn(1000);
	CHECK_EVENTUALLY(count_threads() == 2);
	CHECK(!munmap(memory = map(page), page) && count_threads() == 2 + lazy);
	CHECK_EVENTUALLY(!is_mapped(memory));
}

/* libc changes the user of each thread that it knows of. */
HAZARD(reclaimer_loses_rights_with_the_program, 0)
{
	defer_one(NULL);
	skip_unless(!geteuid() && !setuid(65534), "root");
	defer_one(NULL);
	CHECK(!lazy || status_of(reclaimer(), "Uid:", 10) == 65534);
}

HAZARD(reclaimer_gives_way_under_a_thread_limit, ALONE)
{
	/* The limit does not bind root, and in a namespace it counts only this process. */
	skip_unless(leave_root() && !unshare(CLONE_NEWUSER), "user namespaces");
	CHECK(!setrlimit(RLIMIT_NPROC, &(struct rlimit){ 3, 3 }));
	start_idle_thread();
	start_idle_thread();
	churn(10);
	CHECK(count_threads() == 3);
}

static void *free_with_own_descriptors(void *unused)
{
	CHECK(!unshare(CLONE_FILES));
	churn(10);
	return unused;
}

HAZARD(reclaimer_keeps_no_descriptors_of_an_ended_thread, 0)
{
	int ends[2];
	char byte;

	CHECK(!pipe2(ends, O_NONBLOCK));
	pthread_join(start_thread(free_with_own_descriptors, NULL), NULL);
	CHECK(!close(ends[1]));
	CHECK_EVENTUALLY(churn(1), read(ends[0], &byte, 1) == 0);
}

HAZARD(reclaimer_leaves_room_for_a_child, ALONE)
{
	skip_unless(leave_root() && !unshare(CLONE_NEWUSER), "user namespaces");
	pthread_join(start_thread(defer_one, NULL), NULL);
	CHECK_EVENTUALLY(count_threads() == 1);
	CHECK(!setrlimit(RLIMIT_NPROC, &(struct rlimit){ 3, 3 }));
	start_idle_thread();
	churn(10);
	drain();
}
