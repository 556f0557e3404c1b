/* SPDX-License-Identifier: MIT */
/*
 * How other threads send requests to the pager. It has a table of descriptors to itself, so it
 * cannot be woken through a pipe. It watches a wakeup page instead, on which MADV_DONTNEED raises a
 * userfaultfd event.
 */
#include "far/mailbox.h"
#include "sys/clock.h"
#include "sys/thread.h"

enum lock {
	UNLOCKED,
	LOCKED,
	CONTENDED
};

void mailbox_reply(struct pager *pager, long result)
{
	pager->mailbox.result = result;
	pager->mailbox.busy = false; /* pairs with mailbox_wait() */
	os_futex_wake(&pager->mailbox.busy);
}

long mailbox_wait(struct mailbox *mailbox)
{
	while (mailbox->busy) /* pairs with mailbox_reply() */
		os_futex_wait(&mailbox->busy, true, OS_NO_DEADLINE);
	return mailbox->result;
}

static long wake_pager(struct pager *pager)
{
	long error = os_syscall(SYS_madvise, pager->wakeup_page, 1, MADV_DONTNEED);

	if (error != -EINVAL)
		return error;
	os_syscall(SYS_munlock, pager->wakeup_page, 1); /* after mlockall() */
	return os_syscall(SYS_madvise, pager->wakeup_page, 1, MADV_DONTNEED);
}

long mailbox_call(struct pager *pager, enum pager_request request, const long args[PAGER_ARGS],
		  struct ecotlb_far_stats *stats)
{
	struct mailbox *mailbox = &pager->mailbox;
	/* A handler that made a call of its own would wait for us. */
	uint64_t signals = os_block_signals();
	uint32_t unlocked = UNLOCKED;
	long result;

	/* Pairs with the exchange below, in the thread that had the mailbox. */
	if (!atomic_compare_exchange_strong(&mailbox->lock, &unlocked, LOCKED)) {
		while (atomic_exchange(&mailbox->lock, CONTENDED) != UNLOCKED)
			os_futex_wait(&mailbox->lock, CONTENDED, OS_NO_DEADLINE);
	}
	mailbox->request = request;
	memcpy(mailbox->args, args, sizeof(mailbox->args));
	mailbox->busy = true; /* pairs with poll_events() */
	result = pager->quitting ? -ESHUTDOWN : wake_pager(pager) ?: mailbox_wait(mailbox);
	if (stats)
		*stats = mailbox->stats;
	if (atomic_exchange(&mailbox->lock, UNLOCKED) == CONTENDED)
		os_futex_wake(&mailbox->lock);
	os_restore_signals(signals);
	return result;
}
