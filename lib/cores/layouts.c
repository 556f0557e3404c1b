/* SPDX-License-Identifier: MIT */
#include "cores/layouts.h"
#include "cores/user.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/socket.h>

#define SMALL 32    /* as a time, a timer, a limit or a lock */
#define LARGE 160   /* as struct stat, rusage, siginfo or a socket's address */
#define LARGEST 400 /* as struct utsname or statx */

#define CALL(name, letters) [SYS_##name] = letters

/*
 * A letter for each argument. Beside those of `enum layout_kind`, these are all CHANGEABLE: 't',
 * 'l' and 'L' of the three sizes above, 'n' of the next argument's size, and 'c' as size_of() says.
 * A call that is not here has only numbers, or fails with EFAULT and so ends the run.
 */
/* clang-format off */
static const char table[][7] = {
	CALL(read, "-o"), CALL(pread64, "-o"), CALL(readv, "-V"), CALL(preadv, "-V"),
	CALL(preadv2, "-V"), CALL(write, "-i"), CALL(pwrite64, "-i"), CALL(writev, "-v"),
	CALL(pwritev, "-v"), CALL(pwritev2, "-v"), CALL(sendfile, "--t"), CALL(splice, "-t-t"),
	CALL(copy_file_range, "-t-t"), CALL(getdents, "-o"), CALL(getdents64, "-o"),
	CALL(getrandom, "o"), CALL(pipe, "t"), CALL(pipe2, "t"), CALL(ioctl, "--c"), CALL(fcntl, "--c"),

	CALL(open, "s"), CALL(openat, "-s"), CALL(openat2, "-sn"), CALL(creat, "s"), CALL(stat, "sl"),
	CALL(lstat, "sl"), CALL(fstat, "-l"), CALL(newfstatat, "-sl"), CALL(statx, "-s--L"),
	CALL(statfs, "sl"), CALL(fstatfs, "-l"), CALL(access, "s"), CALL(faccessat, "-s"),
	CALL(faccessat2, "-s"), CALL(truncate, "s"), CALL(getcwd, "o"), CALL(chdir, "s"),
	CALL(chroot, "s"), CALL(rename, "ss"), CALL(renameat, "-s-s"), CALL(renameat2, "-s-s"),
	CALL(mkdir, "s"), CALL(mkdirat, "-s"), CALL(rmdir, "s"), CALL(link, "ss"), CALL(linkat, "-s-s"),
	CALL(unlink, "s"), CALL(unlinkat, "-s"), CALL(symlink, "ss"), CALL(symlinkat, "s-s"),
	CALL(readlink, "so"), CALL(readlinkat, "-so"), CALL(chmod, "s"), CALL(fchmodat, "-s"),
	CALL(chown, "s"), CALL(lchown, "s"), CALL(fchownat, "-s"), CALL(mknod, "s"),
	CALL(mknodat, "-s"), CALL(utime, "st"), CALL(utimes, "st"), CALL(futimesat, "-st"),
	CALL(utimensat, "-st"), CALL(memfd_create, "s"), CALL(inotify_add_watch, "-s"),
	CALL(setxattr, "ssn"), CALL(lsetxattr, "ssn"), CALL(fsetxattr, "-sn"), CALL(getxattr, "sso"),
	CALL(lgetxattr, "sso"), CALL(fgetxattr, "-so"), CALL(listxattr, "so"), CALL(llistxattr, "so"),
	CALL(flistxattr, "-o"), CALL(removexattr, "ss"), CALL(lremovexattr, "ss"),
	CALL(fremovexattr, "-s"), CALL(landlock_create_ruleset, "n"), CALL(landlock_add_rule, "--t"),

	CALL(socketpair, "---t"), CALL(bind, "-n"), CALL(connect, "-n"), CALL(accept, "-lt"),
	CALL(accept4, "-lt"), CALL(getsockname, "-lt"), CALL(getpeername, "-lt"),
	CALL(sendto, "-i--n"), CALL(recvfrom, "-o--lt"), CALL(sendmsg, "-m"), CALL(recvmsg, "-M"),
	CALL(setsockopt, "---n"), CALL(getsockopt, "---ct"),

	CALL(poll, "c"), CALL(ppoll, "c-t"), CALL(select, "-ccct"), CALL(pselect6, "-ccct"),
	CALL(epoll_ctl, "---t"), CALL(epoll_wait, "-o"), CALL(epoll_pwait, "-o"),
	CALL(epoll_pwait2, "-o-t"), CALL(nanosleep, "tt"), CALL(clock_nanosleep, "--tt"),
	CALL(wait4, "-t-l"), CALL(waitid, "--l-l"),

	CALL(time, "t"), CALL(gettimeofday, "tt"), CALL(clock_gettime, "-t"), CALL(clock_getres, "-t"),
	CALL(getitimer, "-t"), CALL(setitimer, "-tt"), CALL(timer_create, "-lt"),
	CALL(timer_settime, "--tt"), CALL(timer_gettime, "-t"), CALL(timerfd_settime, "--tt"),
	CALL(timerfd_gettime, "-t"), CALL(times, "t"), CALL(getrusage, "-l"),

	CALL(uname, "L"), CALL(sysinfo, "l"), CALL(getcpu, "tt"), CALL(getrlimit, "-t"),
	CALL(prlimit64, "--tt"), CALL(getgroups, "-c"), CALL(setgroups, "-c"), CALL(getresuid, "ttt"),
	CALL(getresgid, "ttt"), CALL(capget, "tt"), CALL(capset, "tt"), CALL(prctl, "-c"),
	CALL(arch_prctl, "-c"), CALL(sched_getaffinity, "--c"), CALL(sched_setaffinity, "--c"),
	CALL(sched_getparam, "-t"), CALL(sched_setparam, "-t"), CALL(sched_setscheduler, "--t"),
	CALL(sched_rr_get_interval, "-t"), CALL(sched_getattr, "-l"), CALL(sched_setattr, "-l"),
	CALL(get_mempolicy, "tc"), CALL(set_mempolicy, "-c"), CALL(rt_sigqueueinfo, "--l"),
	CALL(rt_tgsigqueueinfo, "---l"), CALL(pidfd_send_signal, "--l"),

	CALL(semop, "-c"), CALL(semtimedop, "-c-t"), CALL(semctl, "---c"), CALL(msgsnd, "-c"),
	CALL(msgrcv, "-c"), CALL(msgctl, "--l"), CALL(shmctl, "--l"), CALL(mq_open, "s--l"),
	CALL(mq_unlink, "s"), CALL(mq_timedsend, "-i--t"), CALL(mq_timedreceive, "-o-tt"),
	CALL(mq_getsetattr, "-ll"),
};
/* clang-format on */

/* 0 if the argument is a number in this form of the call. */
static size_t size_of(const struct call *call)
{
	const uint64_t *arg = call->arg;
	uint32_t second = (uint32_t)arg[1], length = 0;

	switch (call->number) {
	case SYS_ioctl:
		if (!user_is_readable(arg[2]))
			return 0;
		/* Those of terminals and of all descriptors are small. */
		return _IOC_TYPE(second) == 'T' ? LARGE : UNKNOWN_SIZE;
	case SYS_fcntl:
		return (second >= F_GETLK && second <= F_SETLKW) || second == F_SETOWN_EX ||
				       second == F_GETOWN_EX ||
				       (second >= F_OFD_GETLK && second <= F_OFD_SETLKW)
			       ? SMALL
			       : 0;
	case SYS_getsockopt:
		user_read(&length, arg[4], sizeof(length));
		return length;
	case SYS_poll:
	case SYS_ppoll:
		return second * sizeof(uint64_t);
	case SYS_select:
	case SYS_pselect6:
		return round_up((uint32_t)arg[0], 64) / CHAR_BIT;
	case SYS_getgroups:
	case SYS_setgroups:
		return (uint32_t)arg[0] * sizeof(gid_t);
	case SYS_prctl:
		return (int)arg[0] == PR_SET_NAME || (int)arg[0] == PR_GET_NAME ||
				       (int)arg[0] == PR_GET_PDEATHSIG ||
				       (int)arg[0] == PR_GET_CHILD_SUBREAPER
			       ? SMALL
			       : 0;
	case SYS_sched_getaffinity:
	case SYS_sched_setaffinity:
		return second;
	case SYS_get_mempolicy:
	case SYS_set_mempolicy:
		return round_up(arg[2], 64) / CHAR_BIT;
	case SYS_semop:
	case SYS_semtimedop:
		return (uint32_t)arg[2] * sizeof(struct sembuf);
	case SYS_semctl:
		return (int)arg[2] == SETVAL				? 0
		       : (int)arg[2] == GETALL || (int)arg[2] == SETALL ? 16 * PAGE
									: LARGE;
	case SYS_msgsnd:
	case SYS_msgrcv:
		return sizeof(long) + arg[2];
	default:
		return user_is_readable(arg[1]) ? SMALL : 0;
	}
}

static char letter_of(const struct call *call, int index)
{
	return (size_t)call->number < ARRAY_SIZE(table) ? table[call->number][index] ?: NUMBER
							: NUMBER;
}

struct layout layout_of(const struct call *call, int index)
{
	bool has_events = call->number == SYS_epoll_wait || call->number == SYS_epoll_pwait ||
			  call->number == SYS_epoll_pwait2;
	size_t unit = has_events ? sizeof(struct epoll_event) : 1;
	uint64_t length = index < 5 ? call->arg[index + 1] : 0;
	char letter = letter_of(call, index);

	/* A stream then skips the bytes, and writes none. */
	if (call->number == SYS_recvfrom && call->arg[3] & MSG_TRUNC && letter == BYTES_OUT)
		letter = 'n';
	switch (letter) {
	case 't':
	case 'l':
	case 'L':
		return (struct layout){ CHANGEABLE,
					letter == 't'	? SMALL
					: letter == 'l' ? LARGE
							: LARGEST,
					1 };
	case 'n':
		return (struct layout){ CHANGEABLE, (uint32_t)length, 1 };
	case CHANGEABLE:
		length = size_of(call);
		return (struct layout){ length ? CHANGEABLE : NUMBER, length, 1 };
	default:
		return (struct layout){ letter, has_events ? (uint32_t)length * unit : length,
					unit };
	}
}

bool layout_is_complete(const struct call *call)
{
	return call->number != SYS_ioctl && call->number != SYS_setsockopt &&
	       call->number != SYS_getsockopt;
}
