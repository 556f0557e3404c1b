/* SPDX-License-Identifier: MIT */
/* Brings pages to their addresses: for faults, hints, pins and forks. */
#include "far/fetch.h"
#include "far/kernel.h"
#include "far/logger.h"
#include "far/pages.h"
#include "far/spans.h"
#include "util/units.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define LOOK_AHEAD ((uint64_t)LONG_READS * LONGEST_RUN)
#define READS_FOR_FAULTS 16 /* which reading ahead leaves alone */
#define WIDEST_WINDOW 1024
#define MISMATCH_PAUSE (25 * NS_PER_MS) /* it doubles, to about 2 s in all */

enum outcome {
	WAITING,
	DONE,
	FAILED
};

/* Returns how many it could. The rest are as they were. */
static uint64_t install(struct pager *pager, struct span run, const char *data, bool clean)
{
	uint64_t done = 0;

	for (uint64_t most = span_pages(run); done < span_pages(run);) {
		long filled = kernel_fill(pager, run.start + done, data + bytes_of(pager, done),
					  min_u64(most, span_pages(run) - done), clean);

		if (filled == -ENOENT && most > 1) { /* the run is in two mappings */
			most = 1;
			continue;
		}
		if (filled <= 0) {
			(void)give_reason(&pager->store.last_error, 0, "cannot map it: %s",
					  os_error_text((int)-filled));
			pager->pages[run.slot + done].failed = true;
			backoff_fail(pager, &pager->read_backoff);
			break;
		}
		for (; filled--; done++) {
			page_set(pager, run.slot + done, PAGE_RESIDENT);
			pager->pages[run.slot + done].clean = clean;
		}
	}
	pager->last_arrival = pager->now;
	wake_by(pager, 0);
	return done;
}

bool fetch_rescue(struct pager *pager, struct span piece, bool writable)
{
	const struct page *page = &pager->pages[piece.slot];
	uint64_t rescued = install(pager, (struct span){ piece.start, piece.start + 1, piece.slot },
				   staged_data(pager, page), page->clean && !writable);

	count(pager, FAR_RESCUED, rescued);
	return rescued;
}

static bool is_damaged(const struct page *page)
{
	return page->mismatches == MAX_MISMATCHES;
}

/* A fault on a protected page costs a flush, so one that is likely to be written is not. */
static bool is_worth_protecting(const struct pager *pager, const struct request *read, uint32_t at)
{
	return pager->tracks_writes && !read->writable && !pager->pages[read->slot + at].rewritten;
}

/* Installs the read's pages [first, end), in runs that are protected alike. */
static void install_read(struct pager *pager, const struct request *read, uint32_t first,
			 uint32_t end)
{
	for (uint32_t at = first; first < end; first = at) {
		bool clean = is_worth_protecting(pager, read, first);

		while (at < end && is_worth_protecting(pager, read, at) == clean)
			at++;
		count(pager, FAR_FETCHED,
		      install(pager,
			      (struct span){ read->page + first, read->page + at,
					     read->slot + first },
			      (char *)read->transfer.data + bytes_of(pager, first), clean));
	}
}

/* Looks for a good copy of a damaged page. It is rare, so the pager waits. */
static bool read_good_copy(struct pager *pager, struct request *read, uint32_t at)
{
	struct transfer one = { .data = (char *)read->transfer.data + bytes_of(pager, at),
				.offset = read->transfer.offset + bytes_of(pager, at),
				.length = bytes_of(pager, 1) };

	for (int tried = 0; tried < MAX_COPIES && store_has_copies(&pager->store); tried++) {
		if (copies_read(&pager->copies, &pager->store, one) &&
		    page_checksum(pager, one.data) == pager->pages[read->slot + at].checksum) {
			if (!pager->warned_of_damage)
				pager_log(pager, "far memory: a replica has damaged or lost pages; "
						 "reading them from another");
			/* So its next eviction mends every copy. */
			return pager->warned_of_damage = read->writable = true;
		}
		copies_close(&pager->copies);
		pager->copies.index = (pager->copies.index + 1) % MAX_COPIES;
	}
	return false;
}

static void install_intact(struct pager *pager, struct request *read)
{
	const char *data = read->transfer.data;
	uint32_t first = 0;

	for (uint32_t at = 0; at < read->pages; at++) {
		struct page *page = &pager->pages[read->slot + at];

		if (page_checksum(pager, data + bytes_of(pager, at)) == page->checksum ||
		    read_good_copy(pager, read, at))
			continue;
		page->mismatches++;
		page->failed = true;
		pager->read_backoff.until = pager->now + min_u64(MISMATCH_PAUSE << page->mismatches,
								 pager->config.deadline / 16);
		install_read(pager, read, first, at);
		first = at + 1;
	}
	install_read(pager, read, first, read->pages);
}

static void on_read(struct transfer *transfer, int error)
{
	struct request *read = container_of(transfer, struct request, transfer);
	struct pager *pager = read->pager;

	if (error) {
		count(pager, FAR_ERRORS, 1);
		backoff_fail(pager, &pager->read_backoff);
		for (uint32_t i = 0; i < read->pages; i++)
			pager->pages[read->slot + i].failed = true;
	} else {
		pager->read_backoff.pause = 0;
		pager->last_answer = pager->now;
		install_intact(pager, read);
	}
	pages_cancel_read(pager, read);
	transfer->done = NULL;
}

/* The first few have long buffers. Returns MAX_READS if all are in use. */
static uint32_t free_read(const struct pager *pager, bool is_long)
{
	uint32_t index = is_long ? 0 : LONG_READS;

	while (index < MAX_READS && pager->read[index].transfer.done)
		index++;
	return index;
}

static void begin_read(struct pager *pager, struct span run, bool writable)
{
	uint32_t index = free_read(pager, span_pages(run) > 1);
	uint32_t long_ones = min_u64(index, LONG_READS);
	struct request *read = &pager->read[index];

	if (index == MAX_READS)
		return;
	read->pager = pager;
	read->writable = writable;
	read->page = run.start;
	read->slot = (uint32_t)run.slot;
	read->pages = index < LONG_READS ? (uint32_t)span_pages(run) : 1;
	for (uint32_t i = 0; i < read->pages; i++)
		page_set(pager, run.slot + i, PAGE_FETCHING);
	read->transfer = (struct transfer){
		.data = pager->buffers +
			bytes_of(pager, long_ones * LONGEST_RUN + index - long_ones),
		.offset = bytes_of(pager, location_of(pager, run.slot)),
		.length = bytes_of(pager, read->pages),
		.done = on_read,
	};
	count(pager, FAR_READS, 1);
	pager->store.kind->submit(&pager->store, &read->transfer);
}

/* How many more pages may be local. A hint leaves some for faults. */
static uint64_t room_for(const struct pager *pager, enum fetch_kind kind)
{
	uint64_t ceiling =
		pager->ceiling + held_excess(pager) - (kind == FETCH_HINT ? pager->slack / 2 : 0);

	if (is_paused(pager) || pager->over_budget)
		return UINT64_MAX;
	return ceiling - min_u64(ceiling, local_pages(pager));
}

/* Whether one transfer can have both slots' pages, `distance` apart. */
static bool is_alike(const struct pager *pager, uint64_t slot, int64_t distance)
{
	const struct page *page = &pager->pages[slot], *other = page + distance;

	/* A second try is for one page, lest a bad neighbour fail it. */
	return other->state == page->state && !page->failed && !other->failed &&
	       location_of(pager, slot + distance) == location_of(pager, slot) + distance;
}

/* Cuts the piece to the pages that are like its first. */
static struct span run_of(const struct pager *pager, struct span piece, uint64_t most)
{
	uint64_t pages = 1;

	most = min_u64(min_u64(most, longest_run(pager)), span_pages(piece));
	while (pages < most && is_alike(pager, piece.slot, (int64_t)pages))
		pages++;
	piece.end = piece.start + pages;
	return piece;
}

/* Reading ahead */

/* A range keeps several reads in flight. */
static void read_ahead(struct pager *pager, const struct fetch *fetch)
{
	each_span(piece, pager, fetch->start, min_u64(fetch->end, fetch->start + LOOK_AHEAD))
	{
		for (struct span rest = piece; span_pages(rest); rest.start++, rest.slot++) {
			const struct page *page = &pager->pages[rest.slot];

			if (page->state != PAGE_REMOTE || page->failed)
				continue;
			if (pager->read_backoff.pause ||
			    room_for(pager, fetch->kind) < LONGEST_RUN ||
			    free_read(pager, true) >= LONG_READS)
				return;
			begin_read(pager, run_of(pager, rest, LONGEST_RUN), fetch->writable);
		}
	}
}

/*
 * Up to `most` like pages from the stream's next step on, in its direction. Empty past the end of
 * its span, since a scan of one mapping says nothing about the next.
 */
static struct span next_run(const struct pager *pager, const struct stream *stream, uint64_t most)
{
	uint64_t page = stream->last + stream->next * stream->stride;
	struct span run = spans_first(pager, page, page + (stream->stride == 1 ? most : 1));
	uint64_t low = min_u64(page, stream->last), end = max_u64(page, stream->last) + 1;
	struct span below;
	int64_t more = 0;

	if (span_pages(spans_first(pager, low, end)) != end - low)
		return (struct span){ 0 };
	if (stream->stride != -1)
		return run_of(pager, run, most);
	for (below = spans_first(pager, page + 1 - most, page + 1); below.end <= page;)
		below = spans_first(pager, below.end, page + 1);
	while ((uint64_t)more + 1 < span_pages(below) && is_alike(pager, run.slot, -more - 1))
		more++;
	return (struct span){ page - more, page + 1, run.slot - more };
}

/* Returns false if it has to wait. */
static bool bring_ahead(struct pager *pager, const struct stream *stream, struct span run)
{
	const struct page *page = &pager->pages[run.slot];
	/* A run with the faulting page may use the faults' room, or a scan would take it singly. */
	uint64_t room = room_for(pager, stream->next ? FETCH_HINT : FETCH_FAULT);
	uint32_t reads = span_pages(run) > 1 ? LONG_READS : MAX_READS - READS_FOR_FAULTS;

	if (page->state != PAGE_EMPTY && (page->state != PAGE_REMOTE || page->failed))
		return true;
	if (room < span_pages(run))
		return false;
	if (page->state == PAGE_EMPTY)
		return install(pager, run, pager->zeros, false);
	if (free_read(pager, span_pages(run) > 1) >= reads)
		return false;
	begin_read(pager, run, stream->writes);
	return true;
}

static void follow(struct pager *pager, struct stream *stream)
{
	/* Waiting for this much of the window keeps the reads long. */
	uint32_t most = (uint32_t)min_u64(longest_run(pager), stream->window / 2);

	while (most && stream->next + most <= stream->window && !pager->read_backoff.pause) {
		struct span run = next_run(pager, stream, most);

		if (!span_pages(run))
			stream->window = 0;
		else if (bring_ahead(pager, stream, run))
			stream->next += (uint32_t)span_pages(run);
		else
			return;
	}
}

/* Fetching what is waited for */

/*
 * Waiting behind other transfers is not the store's failure. So a page is given up when its own
 * reads have failed for the deadline, or when the store has answered nothing for that long.
 */
static bool is_overdue(struct pager *pager, struct fetch *fetch, const struct page *page)
{
	uint64_t answered = max_u64(pager->last_answer, pager->store.connected_at), since;

	fetch->since = fetch->since ?: pager->now;
	since = max_u64(fetch->since, answered);
	if (!page->failed)
		fetch->since = since;
	else if (page->state != PAGE_FETCHING)
		since = fetch->since;
	wake_by(pager, since + pager->config.deadline);
	return pager->now >= since + pager->config.deadline;
}

/* Works on the first page of the piece, which is not resident. Returns false if it cannot be had.
 */
static bool fetch_first_page(struct pager *pager, struct fetch *fetch, struct span piece)
{
	const struct page *page = &pager->pages[piece.slot];
	uint64_t room = room_for(pager, fetch->kind);

	if (page->state == PAGE_LOST || is_damaged(page))
		return false;
	/* A rescue never waits: it is the way out when writes fail, and staging has its own limit.
	 */
	if (!room && !is_staged(page) && page->state != PAGE_FETCHING) {
		pager->starved = true;
		fetch->since = 0;
		return true;
	}
	if (is_overdue(pager, fetch, page))
		return false;
	if (page->state == PAGE_FETCHING)
		read_ahead(pager, fetch);
	else if (is_staged(page))
		fetch_rescue(pager, piece, fetch->writable);
	else if (page->state == PAGE_EMPTY)
		install(pager, run_of(pager, piece, room), pager->zeros, false);
	else if (backoff_is_over(pager, &pager->read_backoff))
		begin_read(pager, run_of(pager, piece, room), fetch->writable);
	return true;
}

/* Moves the fetch to its first page that needs work. */
static struct span skip_done(struct pager *pager, struct fetch *fetch)
{
	each_span(piece, pager, fetch->start, fetch->end)
	{
		for (uint64_t at = 0; at < span_pages(piece); at++) {
			const struct group *group = &pager->groups[(piece.slot + at) / GROUP_PAGES];
			enum page_state state;

			if (fetch->kind == FETCH_ALL && group->used == group->resident) {
				at += rest_of_group(piece.slot + at) - 1;
				continue;
			}
			state = pager->pages[piece.slot + at].state;
			if (state == PAGE_RESIDENT || (fetch->kind == FETCH_ALL &&
						       (state == PAGE_EMPTY || state == PAGE_LOST)))
				continue;
			if (fetch->start != piece.start + at)
				fetch->since = 0;
			fetch->start = piece.start + at;
			return spans_first(pager, fetch->start, fetch->end);
		}
	}
	return (struct span){ 0 };
}

static void report_loss(struct pager *pager, struct span piece, const char *consequence)
{
	bool damaged = pager->pages[piece.slot].mismatches;

	if (pager->pages[piece.slot].state == PAGE_LOST ||
	    (pager->last_loss && pager->now < pager->last_loss + NS_PER_S))
		return;
	pager->last_loss = pager->now;
	if (damaged)
		pager_log(pager, "far store '%s': the page at %p failed its checksum; %s",
			  pager->store.name, address_of(pager, piece.start), consequence);
	else
		pager_log(pager, "far store '%s': the page at %p did not come within %s (%s); %s",
			  pager->store.name, address_of(pager, piece.start),
			  unit_format(UNIT_TIME, pager->config.deadline).text,
			  *pager->store.last_error.text ? pager->store.last_error.text
							: "no answer",
			  consequence);
}

/* The kernel then raises the signal itself, with the address, and fails system calls. */
static void poison_page(struct pager *pager, struct span piece)
{
	if (pager->pages[piece.slot].state != PAGE_LOST) {
		report_loss(pager, piece, "raising SIGBUS");
		pages_cancel_reads(pager, piece.start, piece.start + 1);
		page_set(pager, piece.slot, PAGE_LOST);
		count(pager, FAR_LOST, 1);
	}
	if (os_failed(kernel_map_empty_file(pager, address_of(pager, piece.start),
					    bytes_of(pager, 1), PROT_READ | PROT_WRITE, MAP_FIXED)))
		kill(getpid(), SIGBUS);
	kernel_wake(pager, piece.start, piece.start + 1);
}

static enum outcome serve(struct pager *pager, struct fetch *fetch)
{
	struct span piece = skip_done(pager, fetch);

	if (!span_pages(piece)) {
		/* Filling a page wakes its threads, but it may have been unmapped instead. */
		if (fetch->kind == FETCH_FAULT &&
		    !span_pages(spans_first(pager, fetch->start, fetch->end)))
			kernel_wake(pager, fetch->start, fetch->end);
		return DONE;
	}
	if (fetch_first_page(pager, fetch, piece))
		return fetch->kind == FETCH_FAULT && pager->pages[piece.slot].state == PAGE_RESIDENT
			       ? DONE
			       : WAITING;
	if (fetch->kind == FETCH_FAULT)
		poison_page(pager, piece);
	else if (fetch->kind != FETCH_HINT)
		report_loss(pager, piece, "the call fails");
	return FAILED;
}

/* Better to go over the budget than to hang, or to lose a page that we still have. */
static void check_starvation(struct pager *pager)
{
	pager->starved_since = pager->starved ? pager->starved_since ?: pager->now : 0;
	if (!pager->starved)
		return;
	/* The next drop is not due before an epoch. */
	if (pager->now < pager->starved_since + pager->config.epoch + pager->config.deadline) {
		wake_by(pager, pager->starved_since + pager->config.epoch + pager->config.deadline);
		return;
	}
	pager_log(pager,
		  "far store '%s': no page could be written for %s (%s); going over the budget "
		  "until one can",
		  pager->store.name, unit_format(UNIT_TIME, pager->config.deadline).text,
		  *pager->store.last_error.text ? pager->store.last_error.text : "no answer");
	pager->over_budget = true;
	wake_by(pager, 0);
}

void fetch_step(struct pager *pager, void (*on_done)(struct pager *pager, int error))
{
	uint32_t kept = 0;

	for (struct stream *it = pager->missing.all; it < pager->missing.all + STREAMS; it++)
		follow(pager, it);
	pager->starved = false;
	for (uint32_t i = 0; i < pager->fetch_count; i++) {
		struct fetch fetch = pager->fetches[i];
		enum outcome outcome = serve(pager, &fetch);

		if (outcome == WAITING)
			pager->fetches[kept++] = fetch;
		else if (fetch.kind == FETCH_HINT)
			pager->hints--;
		else if (fetch.kind != FETCH_FAULT)
			on_done(pager, outcome == DONE ? 0 : -EIO);
	}
	pager->fetch_count = kept;
	check_starvation(pager);
}

void fetch_add(struct pager *pager, enum fetch_kind kind, uint64_t start, uint64_t end)
{
	pager->hints += kind == FETCH_HINT;
	pager->fetches[pager->fetch_count++] =
		(struct fetch){ start, end, 0, kind, kind == FETCH_PIN };
}

static bool is_resident(const struct pager *pager, uint64_t page)
{
	struct span piece = spans_first(pager, page, page + 1);

	return span_pages(piece) && pager->pages[piece.slot].state == PAGE_RESIDENT;
}

void fetch_add_fault(struct pager *pager, uint64_t page, bool is_write)
{
	count(pager, FAR_FAULTS, 1);
	streams_add(&pager->missing, page, (uint32_t)min_u64(WIDEST_WINDOW, pager->budget / 8))
		->writes = is_write;
	if (!is_resident(pager, page))
		pager->fetches[pager->fetch_count++] =
			(struct fetch){ page, page + 1, 0, FETCH_FAULT, is_write };
	/* It has come meanwhile, and this fails; or a call that we did not see has discarded it. */
	else if (kernel_fill(pager, page, pager->zeros, 1, false) < 0)
		kernel_wake(pager, page, page + 1);
	else
		pages_dirty(pager, page, page + 1, false);
}

void fetch_add_write_fault(struct pager *pager, uint64_t page)
{
	struct stream *stream;
	uint64_t pages, start;

	if (!is_resident(pager, page)) {
		fetch_add_fault(pager, page, true);
		return;
	}
	count(pager, FAR_FAULTS, 1);
	/* A scan that writes gets many pages for one fault and one flush. */
	stream = streams_add(&pager->written, page, LONGEST_RUN);
	pages = llabs(stream->stride) == 1 ? stream->window ?: 1 : 1;
	start = stream->stride < 0 ? page + 1 - pages : page;
	stream->next = (uint32_t)pages;
	/* The range must be ours alone: the program may write-protect its own memory next to it. */
	if (pages > 1 && spans_cover(pager, start, start + pages)) {
		pages_dirty(pager, start, start + pages, true);
		if (!kernel_unprotect(pager, start, start + pages))
			return;
	}
	pages_dirty(pager, page, page + 1, true);
	if (kernel_unprotect(pager, page, page + 1))
		kernel_wake(pager, page, page + 1);
}
