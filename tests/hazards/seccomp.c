/* SPDX-License-Identifier: MIT */
/* A filter may deny, or kill for, any call that the program does not make itself. */
#include "hazard.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/file.h>
#include <sys/prctl.h>

#define ALLOW(name) \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

/* On every thread. What is allowed is what work() does. */
static void confine(unsigned action, bool seen)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		ALLOW(mmap),
		ALLOW(munmap),
		ALLOW(mprotect),
		ALLOW(msync),
		ALLOW(brk),
		ALLOW(flock),
		ALLOW(write),
		ALLOW(clock_nanosleep),
		ALLOW(exit_group),
		/* pthread_create() */
		ALLOW(clone),
		ALLOW(clone3),
		ALLOW(exit),
		ALLOW(futex),
		ALLOW(rseq),
		ALLOW(set_robust_list),
		ALLOW(rt_sigaction),
		ALLOW(rt_sigprocmask),
		ALLOW(getrandom),
		BPF_STMT(BPF_RET | BPF_K, action),
	};
	struct sock_fprog filter = { ARRAY_SIZE(rules), rules };
	const long mode = SECCOMP_SET_MODE_FILTER, flags = SECCOMP_FILTER_FLAG_TSYNC;

	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L));
	skip_unless(!(seen ? syscall(SYS_seccomp, mode, flags, &filter)
			   : unseen(SYS_seccomp, mode, flags, (long)&filter, 0)),
		    "seccomp filters");
}

static _Atomic bool helper_runs;

static void *nap_for_ever(void *unused)
{
	for (helper_runs = true;;)
		sleep_ms(1000);
	return unused;
}

static void start_helper(void)
{
	start_thread(nap_for_ever, NULL);
	CHECK_EVENTUALLY(helper_runs);
}

static int open_data(void)
{
	write_file("data", page, 1);
	return open("data", O_RDONLY);
}

static void work(int fd)
{
	char *last;

	for (int round = 0; round < 10; round++) {
		char *file = map_file(fd, page, MAP_SHARED);

		churn(200);
		CHECK(!munmap(map_filled(MIB, 2), MIB));
		CHECK(is_filled(file, page, 1) && !munmap(file, page) && !flock(fd, LOCK_SH));
		sleep_ms(2);
	}
	/* Frees are still deferred, at least now and then, and still age out. */
	CHECK_EVENTUALLY(!munmap(last = map(page), page) && is_mapped(last) == lazy);
	CHECK_EVENTUALLY(!is_mapped(last));
	_exit(0);
}

HAZARD(denied_calls_are_survived, ALONE | SHORT_EPOCH | FILES)
{
	int fd = open_data();

	start_helper();
	CHECK(!munmap(map_file(fd, page, MAP_SHARED), page));
	confine(SECCOMP_RET_ERRNO | EPERM, false);
	work(fd);
}

HAZARD(own_filter_that_kills_before_any_thread, ALONE | SHORT_EPOCH | FILES)
{
	int fd = open_data();

	confine(SECCOMP_RET_KILL_PROCESS, true);
	start_helper();
	work(fd);
}

HAZARD(own_filter_that_kills_during_churn, ALONE | SHORT_EPOCH | FILES)
{
	int fd = open_data();

	start_helper();
	churn(5000);
	sleep_ms(20);
	churn(500);
	confine(SECCOMP_RET_KILL_PROCESS, true);
	work(fd);
}

HAZARD(unseen_filter_that_kills_needs_the_setting, ALONE | SHORT_EPOCH | FILES)
{
	int fd;

	if (!getenv("ECOTLB_MINIMAL_SYSCALLS"))
		run_again_with(__func__, "ECOTLB_MINIMAL_SYSCALLS", "1");
	fd = open_data();
	confine(SECCOMP_RET_KILL_PROCESS, false);
	start_helper();
	work(fd);
}

/* As a container's does, it allows every common call and comes from before the program. */
HAZARD(inherited_filter_keeps_the_gains, 0)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_madvise, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mincore, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	struct sock_fprog filter = { ARRAY_SIZE(rules), rules };
	char *memory;

	if (!getenv("CONFINED")) {
		skip_unless(!prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) &&
				    !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter),
			    "seccomp filters");
		run_again_with(__func__, "CONFINED", "1");
	}
	unmap_deferred(memory = map_filled(MIB, 1), MIB);
	CHECK(!reusing || map(MIB) == memory);
	churn(5000);
}
