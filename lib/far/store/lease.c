/* SPDX-License-Identifier: MIT */
/*
 * The store's last page names its user, who rewrites it twice a second. A newcomer that finds a
 * name there watches it, and takes over only if it has stopped changing. NBD has no
 * compare-and-swap, so a user reads the page before each rewrite, and gives way if the name is no
 * longer its own. It writes no pages once its last rewrite is so old that it may have been
 * replaced, and gives up those in flight before the newcomer's wait is over.
 */
#include "far/store/lease.h"

#include "far/store/nbd.h"
#include "sys/clock.h"
#include "sys/memory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define MAGIC "ecotlb lease 1"
#define RENEWAL (500 * NS_PER_MS)
#define VALIDITY (5 * RENEWAL)
#define LONGEST_WRITE (5 * NS_PER_S) /* after that */
#define EXPIRY (VALIDITY + LONGEST_WRITE + RENEWAL)
#define NOTES 512
#define WATCH_INTERVAL (100 * NS_PER_MS)
#define CLAIM_TIME (10 * NS_PER_MS) /* for the claim of someone who came at the same moment */

struct record {
	char magic[16];
	uint64_t token; /* new in each rewrite, so that clones of one machine differ */
	uint64_t owner; /* 0 once it is released */
	uint64_t renewals;
};

/* It counts the time in suspend. */
static uint64_t real_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

/*
 * Each user notes its last token on its own machine. If that is still in the store, and the lock on
 * the URI is free, its user has ended. Nothing that a clone of the machine shares could show that.
 */
static void open_notes(struct lease *lease)
{
	const char *name = lease->store->name;
	struct stat file, network;
	char path[64];

	snprintf(path, sizeof(path), "/dev/shm/ecotlb-leases-%u", geteuid());
	lease->notes = (int)os_syscall(SYS_openat, AT_FDCWD, path,
				       O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (lease->notes >= 0 && !fstat(lease->notes, &file) && file.st_uid == geteuid() &&
	    !stat("/proc/thread-self/ns/net", &network))
		lease->scope = XXH3_64bits_withSeed(name, strlen(name), network.st_ino);
}

static uint64_t note(const struct lease *lease, long call, uint64_t token)
{
	token ^= lease->scope;
	if (lease->scope)
		os_syscall(call, lease->notes, &token, sizeof(token),
			   lease->scope % NOTES * sizeof(token));
	return token ^ lease->scope;
}

static uint64_t new_token(void)
{
	uint64_t token = 0;

	os_syscall(SYS_getrandom, &token, sizeof(token), 0);
	return (token ^ real_time()) ?: 1;
}

static struct record found(const struct lease *lease)
{
	struct record record = *(struct record *)lease->page;

	return memcmp(record.magic, MAGIC, sizeof(MAGIC)) ? (struct record){ 0 } : record;
}

/*
 * The process may have been stopped while the answer waited, so a late one proves nothing. A second
 * in a row means that the store is slow, and pages must still get through to it.
 */
static void on_renewed(struct lease *lease)
{
	uint64_t now = real_time();

	lease->valid_until = (lease->was_late ? now : lease->began) + VALIDITY;
	lease->was_late = now >= lease->began + RENEWAL;
	lease->has_abandoned = false;
}

/* An earlier record of our own is what a failed write leaves, or a server that has restarted. */
static bool is_anothers(const struct lease *lease, struct record record)
{
	return record.owner &&
	       (record.owner != lease->owner || record.renewals > lease->renewals ||
		(record.renewals == lease->renewals && record.token != lease->token));
}

static void on_done(struct transfer *transfer, int error)
{
	struct lease *lease = container_of(transfer, struct lease, transfer);

	lease->error = error;
	transfer->done = NULL;
	if (!error && transfer->write)
		on_renewed(lease);
	if (error || transfer->write || !lease->is_held)
		return;
	lease->is_lost = is_anothers(lease, found(lease));
	lease->must_write = !lease->is_lost;
}

static void begin(struct lease *lease, bool write)
{
	size_t page = os_page_size();

	/* A renewal is only as recent as the read that allowed it. */
	if (!write || !lease->is_held)
		lease->began = real_time();
	if (write) {
		lease->token = note(lease, SYS_pwrite64, new_token());
		*(struct record *)memset(lease->page, 0, page) =
			(struct record){ MAGIC, lease->token, lease->owner, ++lease->renewals };
	}
	lease->transfer =
		(struct transfer){ .data = lease->page,
				   .offset = (lease->store->size & -LEASE_BYTES) - LEASE_BYTES,
				   .length = page,
				   .write = write,
				   .lasting = write && !lease->is_held,
				   .done = on_done };
	lease->store->kind->submit(lease->store, &lease->transfer);
}

static bool is_idle(const void *lease)
{
	return !((const struct lease *)lease)->transfer.done;
}

/* A store that fails now and then must not be refused for it. */
static int transfer_now(struct lease *lease, bool write)
{
	uint64_t deadline = real_time() + lease->store->timeout;

	for (;;) {
		begin(lease, write);
		store_wait(lease->store, is_idle, lease, OS_NO_DEADLINE);
		if (!lease->error || real_time() >= deadline)
			return lease->error ? -EIO : 0;
		os_sleep_ns(CLAIM_TIME);
	}
}

static int in_use(struct lease *lease)
{
	return give_reason(&lease->store->last_error, -EBUSY,
			   "it is in use, from another container or machine or by another URI");
}

static int await_expiry(struct lease *lease)
{
	int error = transfer_now(lease, false);
	struct record first = found(lease);
	bool has_ended = first.token == note(lease, SYS_pread64, 0);

	for (uint64_t waited = 0; !error && found(lease).owner && !has_ended;
	     waited += WATCH_INTERVAL) {
		if (found(lease).owner != first.owner || found(lease).renewals != first.renewals)
			return in_use(lease);
		if (waited >= EXPIRY)
			break;
		os_sleep_ns(WATCH_INTERVAL);
		error = transfer_now(lease, false);
	}
	return error;
}

int lease_open(struct lease *lease, struct store *store, bool take)
{
	int error;

	lease->store = store;
	lease->page = os_map(os_page_size());
	if (!lease->page)
		return give_reason(&store->last_error, -ENOMEM, "out of address space");
	lease->owner = new_token();
	open_notes(lease);
	error = await_expiry(lease);
	if (error || !take)
		return error;
	error = transfer_now(lease, true);
	os_sleep_ns(CLAIM_TIME);
	error = error ?: transfer_now(lease, false);
	if (!error && found(lease).owner != lease->owner)
		return found(lease).owner ? in_use(lease)
					  : give_reason(&store->last_error, -EIO,
							"it does not keep what is written to it");
	lease->is_held = !error;
	return error;
}

uint64_t lease_step(struct lease *lease)
{
	bool write = lease->must_write;

	if (!lease->is_held || lease->is_lost || process_is_exiting)
		return OS_NO_DEADLINE;
	if (!is_idle(lease))
		return *lease->store->now + RENEWAL / 2; /* for lease_fence() */
	if (write || *lease->store->now >= lease->due) {
		lease->must_write = false;
		lease->due = *lease->store->now + RENEWAL;
		begin(lease, write);
	}
	return lease->due;
}

void lease_fence(struct lease *lease)
{
	if (!lease->is_held || lease->has_abandoned || process_is_exiting ||
	    real_time() < lease->valid_until + LONGEST_WRITE)
		return;
	lease->has_abandoned = true;
	nbd_store_abandon_writes(lease->store);
}

/* By the real clock, since the pager's stands still while the process is stopped. */
bool lease_allows_writes(const struct lease *lease)
{
	return !lease->is_lost &&
	       (!lease->is_held || process_is_exiting || real_time() < lease->valid_until);
}

void lease_release(struct lease *lease)
{
	if (!lease->is_held || process_is_exiting || !lease->store->nbd ||
	    !store_wait(lease->store, is_idle, lease, RENEWAL) || lease->is_lost)
		return;
	lease->owner = 0;
	begin(lease, true);
}

void lease_free(struct lease *lease)
{
	os_unmap(lease->page, os_page_size());
}
