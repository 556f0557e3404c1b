/* SPDX-License-Identifier: MIT */
/* The pager's event loop: wait, take faults and requests, fetch, evict. */
#include "far/loop.h"
#include "far/evict.h"
#include "far/fetch.h"
#include "far/kernel.h"
#include "far/logger.h"
#include "far/requests.h"
#include "sys/clock.h"

#include <linux/userfaultfd.h>
#include <unistd.h>

#define FAULTS_PER_READ 16
#define EXIT_TIMEOUT (50 * NS_PER_MS)

static _Atomic uint32_t busy_pagers; /* and not waiting for events */
static _Atomic pid_t pagers_process;

/* It runs before libnbd's, which was loaded later. */
__attribute__((destructor)) static void quiesce_at_exit(void)
{
	uint64_t deadline = os_now_ns() + EXIT_TIMEOUT;

	/* Pairs with wait_for(): a pager is seen at work, or sees this. */
	process_is_exiting = true;
	while (busy_pagers && pagers_process == getpid() && os_now_ns() < deadline)
		os_sleep_ns(50 * NS_PER_US);
}

static bool has_room_for_faults(const struct pager *pager)
{
	return pager->fetch_count - pager->hints + FAULTS_PER_READ <= MAX_FAULTS;
}

static void read_faults(struct pager *pager)
{
	struct uffd_msg messages[FAULTS_PER_READ] = { 0 };
	long length = os_syscall(SYS_read, pager->uffd, messages, sizeof(messages));

	for (long i = 0; i < length / (long)sizeof(*messages); i++) {
		uint64_t page = messages[i].arg.pagefault.address >> pager->shift;
		uint64_t flags = messages[i].arg.pagefault.flags;

		if (flags & UFFD_PAGEFAULT_FLAG_WP)
			fetch_add_write_fault(pager, page);
		else
			fetch_add_fault(pager, page, flags & UFFD_PAGEFAULT_FLAG_WRITE);
	}
}

/*
 * Time in a debugger, or after Ctrl-Z, is not the store's fault. So a timed wait is taken in
 * slices, and one that lasts far longer than was asked for counts only as that.
 */
static void wait_for(struct pager *pager, struct pollfd *events, unsigned count)
{
	uint64_t timeout = OS_NO_DEADLINE;

	if (pager->wake_at != OS_NO_DEADLINE)
		timeout = min_u64(time_slice(pager),
				  pager->wake_at - min_u64(pager->wake_at, pager_time(pager, 0)));
	busy_pagers--;
	kernel_wait(events, count, timeout);
	busy_pagers++; /* pairs with quiesce_at_exit() */
	pager->now = pager_time(pager, timeout);
	pager->time_lost = os_now_ns() - pager->now;
}

/* Writing on would destroy the new user's pages. What it has overwritten fails its checksum. */
static void renew_lease(struct pager *pager)
{
	wake_by(pager, lease_step(&pager->lease));
	if (!pager->lease.is_lost || pager->stopped)
		return;
	pager->stopped = true;
	wake_by(pager, 0); /* faults that wait for room now have it */
	pager_log(pager, "far store '%s': another user has taken it over; evicting no more",
		  pager->store.name);
}

static void poll_events(struct pager *pager)
{
	struct pollfd events[] = { { has_room_for_faults(pager) ? pager->uffd : -1, POLLIN, 0 },
				   { pager->wakeup_uffd, POLLIN, 0 },
				   { -1, 0, 0 } };
	struct store *store = &pager->store;
	struct uffd_msg wakeup;

	renew_lease(pager);
	wake_by(pager, store->kind->before_poll(store, &events[2]));
	wait_for(pager, events, ARRAY_SIZE(events));
	lease_fence(&pager->lease);
	store->kind->after_poll(store, &events[2]);
	if (events[0].revents)
		read_faults(pager);
	/* The load pairs with mailbox_call(), and makes the request visible. */
	if (events[1].revents &&
	    os_syscall(SYS_read, pager->wakeup_uffd, &wakeup, sizeof(wakeup)) > 0 &&
	    pager->mailbox.busy)
		request_begin(pager);
}

void loop_run(struct pager *pager)
{
	pagers_process = getpid();
	busy_pagers++;
	for (pager->wake_at = 0; !pager->quitting;) {
		poll_events(pager);
		pager->wake_at = OS_NO_DEADLINE;
		fetch_step(pager, request_resume);
		if (local_pages(pager) > pager->peak) {
			count(pager, FAR_PEAK_BYTES,
			      bytes_of(pager, local_pages(pager) - pager->peak));
			pager->peak = local_pages(pager);
		}
		evict_step(pager);
	}
	busy_pagers--;
}
