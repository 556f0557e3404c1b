/* SPDX-License-Identifier: MIT */
/* In place of task.c, for the preload libraries. */
#include "sys/features.h"
#include "sys/memory.h"
#include "sys/task.h"

#include <linux/futex.h>
#include <sched.h>

#define STACK_SIZE (128 * KIB)
/* For libc's description of a thread, and for the rest of each library's thread-local data. */
#define TLS_MARGIN (64 * KIB)
/* As many descriptors as select() can name. */
#define USUAL_DESCRIPTORS 1024

/* Those of pthread_create(), which a seccomp filter may insist on. */
#define THREAD_FLAGS \
	(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | \
	 CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)

extern char __libc_single_threaded __attribute__((weak)); /* NOLINT(bugprone-reserved-identifier) */

/* At the top of the new stack. */
struct launch {
	void *(*fn)(void *);
	void *arg;
	long flags;
	long padding;
};

static int begin(void *argument)
{
	const struct launch *launch = argument;
	long policy = os_optional(SYS_sched_getscheduler, 0) & ~SCHED_RESET_ON_FORK;

	if (policy == SCHED_FIFO || policy == SCHED_RR)
		(void)os_optional(SYS_sched_setscheduler, 0, SCHED_OTHER,
				  &(struct sched_param){ 0 });
	/* A copy of a descriptor would keep its locks alive, and its pipe open. */
	if (!(launch->flags & CLONE_FILES) && os_optional(NR_CLOSE_RANGE, 0, UINT32_MAX)) {
		for (int fd = 0; fd < USUAL_DESCRIPTORS; fd++)
			os_syscall(SYS_close, fd);
	}
	launch->fn(launch->arg);
	return (int)os_syscall(SYS_exit, 0);
}

/* As pthread_create() does, since a filter may allow only the call that the program makes. */
static long clone_as_libc(struct os_task *task, struct launch *launch, char *tls)
{
	uintptr_t tid = (uintptr_t)&task->tid;
	long result = -ENOSYS;

#ifdef __x86_64__
	uint64_t args[8] = { launch->flags,
			     0,
			     tid,
			     tid,
			     0,
			     (uintptr_t)task->memory,
			     (char *)launch - task->memory,
			     (uintptr_t)tls };

	/* The new thread starts with its stack pointer at `launch`. */
	__asm__ volatile("syscall; test %%eax, %%eax; jnz 1f;"
			 "xor %%ebp, %%ebp; mov %%rsp, %%rdi; call *%%rdx; 1:"
			 : "=a"(result)
			 : "0"((long)NR_CLONE3), "D"(args), "S"(sizeof(args)), "d"(begin)
			 : "rcx", "r11", "memory", "cc");
#endif
	if (result == -ENOSYS || result == -EPERM) {
		int saved = errno;

		result = clone(begin, launch, (int)launch->flags, launch, tid, tls, tid);
		result = result < 0 ? -errno : result;
		errno = saved;
	}
	return result;
}

static size_t distance(const void *a, const void *b)
{
	return max_u64((uintptr_t)a, (uintptr_t)b) - min_u64((uintptr_t)a, (uintptr_t)b);
}

/* How far from the thread pointer our variables and errno may lie. */
static size_t tls_reach(void)
{
	static THREAD_LOCAL char ours;
	const void *self = (void *)pthread_self();

	return round_up(max_u64(distance(self, &ours), distance(self, &errno)), TLS_MARGIN) +
	       TLS_MARGIN;
}

static int start(struct os_task *task, struct launch how)
{
	struct launch *launch;
	char *tls;
	long tid;

	task->memory = task->memory ?: os_map(STACK_SIZE + 2 * tls_reach());
	if (!task->memory)
		return -ENOMEM;
	launch = (struct launch *)(task->memory + STACK_SIZE) - 1;
	*launch = how;
	tls = task->memory + STACK_SIZE + tls_reach();
	*(char **)tls = tls; /* x86-64 finds the thread pointer there */
	tid = clone_as_libc(task, launch, tls);
	return tid < 0 ? (int)tid : 0;
}

int os_task_start(struct os_task *task, void *(*fn)(void *), void *arg)
{
	return start(task, (struct launch){ fn, arg, THREAD_FLAGS, 0 });
}

void os_task_join(struct os_task *task)
{
	/* The kernel clears the word as the thread ends, and wakes it as a shared futex. */
	for (uint32_t tid; (tid = task->tid);)
		os_syscall(SYS_futex, &task->tid, FUTEX_WAIT, tid);
}

int os_with_own_descriptors(void *(*fn)(void *), void *arg)
{
	struct os_task task = { 0 };
	int error;

	if (&__libc_single_threaded && __libc_single_threaded) {
		fn(arg);
		return 0;
	}
	error = start(&task, (struct launch){ fn, arg, THREAD_FLAGS & ~CLONE_FILES, 0 });
	os_task_join(&task);
	os_unmap(task.memory, STACK_SIZE + 2 * tls_reach());
	return error;
}
