/* SPDX-License-Identifier: MIT */
/*
 * Runs a command with the calls denied that a default container denies.
 *
 *   confine COMMAND [ARG...]
 */
#include "../check.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define DENY(value) \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)

int main(int argc, char **argv)
{
	struct sock_filter rules[] = {
		LOAD(nr),
		DENY(SYS_userfaultfd),
		DENY(SYS_bpf),
		DENY(SYS_process_madvise),
		DENY(SYS_perf_event_open),
		DENY(SYS_mbind),
		DENY(SYS_get_mempolicy),
		DENY(SYS_set_mempolicy),
		/* A container has no /dev/userfaultfd either, which is asked by this ioctl. */
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 3),
		LOAD(args[1]),
		DENY(_IO(0xAA, 0)),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { ARRAY_SIZE(rules), rules };

	CHECK(argc > 1 && !prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L));
	skip_unless(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), "seccomp filters");
	CHECK(!execvp(argv[1], argv + 1));
}
