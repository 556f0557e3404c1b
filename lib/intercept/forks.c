/* SPDX-License-Identifier: MIT */
#include "intercept/forks.h"

#include "intercept/far/process.h"
#include "intercept/inline/scan.h"
#include "intercept/next.h"
#include "lazy/process.h"
#include "sys/call.h"

#include <sched.h>
#include <stdarg.h>
#include <unistd.h>

NEXT(_Fork);
NEXT(clone);
NEXT(__register_atfork);

uintptr_t forks_generation = 1;

typedef void handler(void);

void before_fork(void)
{
	lazy_before_fork();
	if (WITH_FAR)
		far_before_fork();
}

void after_fork(bool child)
{
	int saved = errno;

	if (WITH_FAR)
		far_after_fork(child);
	lazy_after_fork(child);
	if (child) {
		scan_in_child();
		forks_generation++;
	}
	errno = saved;
}

static void in_parent(void)
{
	after_fork(false);
}

static void in_child(void)
{
	after_fork(true);
}

static int add_handlers(handler *prepare, handler *parent, handler *child, void *owner)
{
	int (*next)(handler *, handler *, handler *, void *) =
		next_function(&next___register_atfork);

	return next ? next(prepare, parent, child, owner) : ENOSYS;
}

void forks_init(void)
{
	static _Atomic bool done;

	if (!atomic_exchange(&done, true))
		add_handlers(before_fork, in_parent, in_child, NULL);
}

/* Ours are added first. So they run last before a fork and first after it, and others may free. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier): pthread_atfork() calls it */
HOOK int __register_atfork(handler *prepare, handler *parent, handler *child, void *owner)
{
	forks_init();
	return add_handlers(prepare, parent, child, owner);
}

HOOK pid_t _Fork(void) /* NOLINT(bugprone-reserved-identifier) */
{
	pid_t (*next)(void) = next_function(&next__Fork);
	pid_t child;

	if (WITH_FAR && os_to_libc(far_fork_error()))
		return -1;
	before_fork();
	child = next ? next() : (pid_t)os_to_libc(-ENOSYS);
	after_fork(!child);
	return child;
}

struct launch {
	int (*fn)(void *);
	void *arg;
};

/* It has a copy of its parent's stack, where `launch` is. */
static int begin_child(void *argument)
{
	const struct launch *launch = argument;
	int status;

	after_fork(true);
	status = launch->fn(launch->arg);
	/* Returning ends only this thread, and a pager's would keep the process alive. */
	if (WITH_FAR && far_running())
		_exit(status);
	return status;
}

HOOK int clone(int (*fn)(void *), void *stack, int flags, void *arg, ...)
{
	__typeof__(clone) *next = NEXT_FUNCTION(clone);
	struct launch launch = { fn, arg };
	pid_t *parents_id, *childs_id;
	va_list more;
	void *tls;
	int child;

	va_start(more, arg);
	parents_id = va_arg(more, pid_t *);
	tls = va_arg(more, void *);
	childs_id = va_arg(more, pid_t *);
	va_end(more);
	if (WITH_FAR && flags & CLONE_VM && flags & CLONE_CHILD_CLEARTID)
		far_disown((uintptr_t)childs_id, sizeof(*childs_id));
	if (flags & CLONE_VM || !fn)
		return next(fn, stack, flags, arg, parents_id, tls, childs_id);
	if (WITH_FAR && os_to_libc(far_fork_error()))
		return -1;
	before_fork();
	/* With thread-local data of its own, it cannot run our code. */
	child = flags & CLONE_SETTLS
			? next(fn, stack, flags, arg, parents_id, tls, childs_id)
			: next(begin_child, stack, flags, &launch, parents_id, tls, childs_id);
	after_fork(false);
	return child;
}
