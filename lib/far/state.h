/* SPDX-License-Identifier: MIT */
/*
 * The pager's state. A range that is adopted gets a run of the store's slots, and each slot has a
 * record. Ranges are in page numbers.
 *
 *                  touched (rescued)
 *              .------------+----------.
 *              v            |          |
 *   EMPTY -> RESIDENT -> ARMED <-> WRITING -> REMOTE <-> FETCHING -> RESIDENT
 *     ^                     |   failed          |
 *     '------ all zero -----'                   '-> LOST
 *
 * Only a RESIDENT page is at its address. An ARMED one has been moved to the staging area, where
 * nothing can write to it, so no write is lost: a thread that wants the page faults, and a page
 * that the kernel or a device holds has been put back (pins.c).
 *
 * A page stays WRITING until the store has flushed it, since it may lose the write until then.
 *
 * A page that is fetched for reading is write-protected, and stays clean until a write faults. A
 * clean page goes from ARMED straight to REMOTE.
 */
#ifndef ECOTLB_FAR_STATE_H
#define ECOTLB_FAR_STATE_H

#include "far/radix.h"
#include "far/slots.h"
#include "far/store/copies.h"
#include "far/store/lease.h"
#include "far/store/store.h"
#include "far/streams.h"
#include "sys/clock.h"
#include "sys/rights.h"
#include "sys/thread.h"

/* One page table's worth, since mremap() flushes once for each table that it touches. */
#define WINDOW_PAGES 512
#define WINDOWS 64
#define PLACES ((uint64_t)WINDOWS * WINDOW_PAGES)
#define GROUP_PAGES 512

#define LONGEST_RUN 64 /* pages in one transfer */
#define MAX_WRITES 32
#define LONG_READS 7 /* so that all buffers fit in a huge page of 2 MiB */
#define MAX_READS (LONG_READS + 64)
_Static_assert(MAX_READS + MAX_WRITES <= STORE_QUEUE_DEPTH, "a store must take every transfer");
#define MAX_FAULTS 512
#define MAX_HINTS 64
#define SLICES_PER_DEADLINE 8

/* Pages that lie on neighbouring slots of the store. */
struct span {
	uint64_t start;
	uint64_t end;
	uint64_t slot;
};

enum page_state {
	PAGE_EMPTY,
	PAGE_RESIDENT,
	PAGE_ARMED,
	PAGE_WRITING,
	PAGE_REMOTE,
	PAGE_FETCHING,
	PAGE_LOST,
	PAGE_STATES
};

struct page {
	union {
		uint32_t place;	   /* in the staging area, while armed or writing */
		uint32_t checksum; /* otherwise: of what the store has */
	};
	uint16_t pins;
	uint16_t state : 3;
	/* These three describe the slot, and so outlast a rescue or an unmap. */
	uint16_t in_write : 1;	/* two writes to one slot never race */
	uint16_t in_doubt : 1;	/* a write got no answer, and may yet land */
	uint16_t relocated : 1; /* see location_of() */

	uint16_t clean : 1;
	uint16_t rewritten : 1;	 /* since its last fetch, so it is not worth protecting */
	uint16_t held : 1;	 /* resident, and found unfit for eviction a short while ago */
	uint16_t checked : 1;	 /* staged in the second area: see pins.c */
	uint16_t failed : 1;	 /* its last read did */
	uint16_t mismatches : 3; /* reads in a row that failed the checksum */
};

/* The good copy of a page may be out of reach for a moment. */
#define MAX_MISMATCHES 7

/* Lets a walk skip the untouched parts of a large range. */
struct group {
	uint16_t resident;
	uint16_t used; /* not empty */
};

struct window {
	uint64_t base; /* the page number that its first place stands for */
	uint64_t end;  /* of what has been moved */
	uint64_t due;
	uint32_t pages; /* moved here */
	uint32_t armed; /* of those */
	uint32_t writes;
	uint64_t epoch; /* the store's, at its first write that awaits a flush; or 0 */
	uint32_t cursor;
	uint32_t fillers; /* see pins.c */
	bool has_checked;
	uint32_t slots[WINDOW_PAGES];
	uint32_t checksums[WINDOW_PAGES]; /* of what the store has; the records have the places */
};

struct request {
	struct transfer transfer; /* in use while it has `done` */
	struct pager *pager;
	union {
		uint64_t page; /* where a read goes */
		uint32_t place;
	};
	uint32_t slot;
	uint32_t pages;			 /* 0 for a read that has been cancelled */
	bool writable;			 /* the pages of a read are about to be written */
	uint32_t checksums[LONGEST_RUN]; /* of a write */
};

enum fetch_kind {
	FETCH_FAULT,
	FETCH_HINT,
	FETCH_PIN,
	FETCH_ALL /* all but empty pages, whatever the budget */
};

/* A range that is waiting to be made resident. */
struct fetch {
	uint64_t start, end; /* what is left */
	uint64_t since;	     /* when its first page was first tried, or 0 */
	enum fetch_kind kind;
	bool writable;
};

/* Failures in a row lengthen the pause before the next try. */
struct backoff {
	uint64_t until;
	uint64_t pause;
};

struct mailbox {
	_Atomic uint32_t lock;
	_Atomic uint32_t busy;
	enum pager_request request;
	long args[PAGER_ARGS];
	long result;
	struct ecotlb_far_stats stats;
};

struct pager {
	struct pager_config config;
	struct far_counters own_counters;
	unsigned shift;
	uint64_t now; /* it stands still while the process is stopped */
	uint64_t time_lost;
	uint64_t wake_at;
	bool user_mode_only;
	bool tracks_writes;
	bool migrates; /* see pins.c */
	_Atomic bool quitting;

	/* pager.c, mailbox.c and logger.c */
	struct os_helper thread, logger;
	int uffd, wakeup_uffd;
	int move_uffd; /* negative if the kernel cannot tell which pages are pinned */
	int empty_file;
	char *wakeup_page; /* see mailbox.c */
	struct mailbox mailbox;
	_Atomic uint32_t log_state;
	struct far_reason message;
	struct os_rights rights;

	struct store store;
	struct lease lease;
	struct copies copies;
	uint64_t slots;
	struct page *pages;
	struct group *groups;
	uint32_t *locations;		/* of relocated slots */
	uint64_t in_state[PAGE_STATES]; /* the count of empty ones means nothing */
	uint64_t pinned;
	uint64_t held, held_since;
	uint64_t check_ns; /* spent on finding those */
	bool warned_of_doubt, warned_of_pins, warned_of_damage;

	/* The budget, in pages. */
	uint64_t budget;
	uint64_t slack;	  /* for pages on their way out */
	uint64_t ceiling; /* their sum, unless we are coming down from more */
	uint64_t peak;
	uint64_t starved_since;
	bool starved;
	bool over_budget;
	bool stopped;
	unsigned forks; /* under way; these and the next pause eviction too */
	bool disowning;

	/* evict.c */
	char *staging, *staging_area;
	char *checked_staging, *checked_area;
	bool staging_lost;
	uint64_t hand;
	uint64_t staged, fillers;
	uint32_t first_window, windows;
	uint32_t window_pages;
	uint32_t writes, pages_in_writes;
	bool evicting;
	bool window_open;
	struct backoff arm_backoff, write_backoff;
	struct request write[MAX_WRITES];
	struct transfer flush;
	uint32_t windows_in_flush;
	struct window window[WINDOWS];

	/* fetch.c */
	char *buffers, *buffer_area;
	const char *zeros;
	uint32_t fetch_count, hints;
	struct backoff read_backoff;
	uint64_t last_arrival, last_loss;
	uint64_t last_answer;		 /* when the store last carried out a transfer */
	struct streams missing, written; /* of each kind of fault */
	struct request read[MAX_READS];
	struct fetch fetches[MAX_FAULTS + MAX_HINTS + 1];

	struct radix spans; /* see spans.c */
	uint32_t span_serial;
	struct free_slots unused;
};

static inline uint64_t span_pages(struct span span)
{
	return span.end - span.start;
}

static inline char *address_of(const struct pager *pager, uint64_t page)
{
	return (char *)(uintptr_t)(page << pager->shift);
}

static inline size_t bytes_of(const struct pager *pager, uint64_t pages)
{
	return pages << pager->shift;
}

/* The pages that a range touches. Saturates. */
static inline struct span range_of(const struct pager *pager, uintptr_t start, size_t length)
{
	uintptr_t last = start + min_u64(length, ~start) - 1;

	return (struct span){ start >> pager->shift,
			      length ? (last >> pager->shift) + 1 : start >> pager->shift, 0 };
}

static inline char *staged_at(const struct pager *pager, uint32_t place)
{
	return pager->staging + bytes_of(pager, place);
}

static inline char *checked_at(const struct pager *pager, uint32_t place)
{
	return pager->checked_staging + bytes_of(pager, place);
}

/* The contents of a page that is armed or being written. */
static inline char *staged_data(const struct pager *pager, const struct page *page)
{
	return page->checked ? checked_at(pager, page->place) : staged_at(pager, page->place);
}

static inline bool is_staged(const struct page *page)
{
	return page->state == PAGE_ARMED || page->state == PAGE_WRITING;
}

static inline bool is_armed_at(const struct pager *pager, uint64_t slot, uint32_t place)
{
	return slot < pager->slots && pager->pages[slot].state == PAGE_ARMED &&
	       pager->pages[slot].place == place;
}

/* Where a slot's page is in the store, in pages. */
static inline uint64_t location_of(const struct pager *pager, uint64_t slot)
{
	return pager->pages[slot].relocated ? pager->locations[slot] : slot;
}

static inline uint64_t local_pages(const struct pager *pager)
{
	return pager->in_state[PAGE_RESIDENT] + pager->in_state[PAGE_FETCHING] + pager->staged;
}

/* What is held past half of the budget comes on top of it, or nothing else would have room. */
static inline uint64_t held_excess(const struct pager *pager)
{
	return pager->held - min_u64(pager->held, pager->budget / 2);
}

static inline uint64_t longest_run(const struct pager *pager)
{
	return min_u64(LONGEST_RUN, pager->store.largest >> pager->shift);
}

static inline bool moves_windows(const struct pager *pager)
{
	return pager->config.evict == ECOTLB_FAR_LAZY || pager->config.evict == ECOTLB_FAR_BATCHED;
}

static inline bool is_paused(const struct pager *pager)
{
	return pager->stopped || pager->forks || pager->disowning;
}

static inline void count(struct pager *pager, enum far_counter which, uint64_t amount)
{
	far_count(pager->config.counters, which, amount);
}

static inline uint64_t time_slice(const struct pager *pager)
{
	return pager->config.deadline / SLICES_PER_DEADLINE;
}

/* Its clock afresh, after a wait for up to `timeout`. Any more than a slice over that was a stop.
 */
static inline uint64_t pager_time(const struct pager *pager, uint64_t timeout)
{
	uint64_t now = os_now_ns() - pager->time_lost;

	return timeout == OS_NO_DEADLINE ? now
					 : min_u64(now, pager->now + timeout + time_slice(pager));
}

static inline void wake_by(struct pager *pager, uint64_t time)
{
	pager->wake_at = min_u64(pager->wake_at, time);
}

#endif
