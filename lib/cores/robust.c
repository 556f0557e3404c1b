/* SPDX-License-Identifier: MIT */
#include "cores/robust.h"
#include "cores/thread.h"
#include "cores/user.h"

#include <linux/futex.h>

#define INHERITS_PRIORITY 1 /* a bit of a link */

static uintptr_t *lists;

void robust_init(void)
{
	lists = run_map_shared(MAX_THREADS * sizeof(*lists));
	os_syscall(SYS_get_robust_list, 0, lists, &(size_t){ 0 });
}

long robust_set_list(const struct call *call)
{
	lists[self->id] = call->arg[0];
	return 0;
}

static void release(uintptr_t link, long offset, pid_t owner)
{
	_Atomic uint32_t *word = (void *)((link & ~INHERITS_PRIORITY) + offset);
	uint32_t seen;

	if (!link || !user_open_words((uintptr_t)word, 0) ||
	    !user_read(&seen, (uintptr_t)word, sizeof(seen)))
		return;
	while ((seen & FUTEX_TID_MASK) == (uint32_t)owner &&
	       !atomic_compare_exchange_weak(word, &seen,
					     (seen & FUTEX_WAITERS) | FUTEX_OWNER_DIED))
		;
	if (!(link & INHERITS_PRIORITY))
		os_syscall(SYS_futex, word, FUTEX_WAKE, 1);
}

void robust_release(const struct ecotlb_emu_core *core)
{
	uintptr_t list = lists[core->id], link, next;
	struct robust_list_head head;

	lists[core->id] = 0;
	if (!list || !user_read(&head, list, sizeof(head)))
		return;
	link = (uintptr_t)head.list.next;
	for (int i = 0; i < ROBUST_LIST_LIMIT && link != list &&
			user_read(&next, link & ~INHERITS_PRIORITY, sizeof(next));
	     i++, link = next)
		release(link, head.futex_offset, core->pid);
	release((uintptr_t)head.list_op_pending, head.futex_offset, core->pid);
}

void robust_end_process(int status)
{
	if (!is_vfork_child) {
		thread_stop_others();
		for (uint32_t id = 0; id < self->machine->config.cores; id++)
			robust_release(&self->machine->cores[id]);
	}
	thread_end_process(status);
}
