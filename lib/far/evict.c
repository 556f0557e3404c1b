/* SPDX-License-Identifier: MIT */
/*
 * Eviction, after section 4.2 of "ecoTLB: Eventually Consistent TLBs". A clock hand goes round the
 * addresses. Moving a window of pages aside costs one flush, and stands in for clearing their
 * access bits. What is still there an epoch later is written out, and dropped with one more flush.
 *
 * The baselines write what they move at once. Two of them move one page at a time. They drop in the
 * same batches, so they pay one flush a page, as the kernel does.
 */
#include "far/evict.h"
#include "far/fetch.h"
#include "far/kernel.h"
#include "far/logger.h"
#include "far/pages.h"
#include "far/pins.h"
#include "far/spans.h"

#define STAGED_WINDOWS 4
#define MAX_PAGES_IN_WRITES 256
#define MAX_FILLERS (2 * WINDOW_PAGES)
#define WRITES_PER_STEP 4
#define READ_IDLE_TIME (100 * NS_PER_MS)

static bool is_lazy(const struct pager *pager)
{
	return pager->config.evict == ECOTLB_FAR_LAZY;
}

static uint32_t nth_window(const struct pager *pager, uint32_t n)
{
	return (pager->first_window + n) % WINDOWS;
}

/* Arming */

static bool is_victim(const struct page *page)
{
	return page->state == PAGE_RESIDENT && !page->pins && !page->held;
}

/* Moves the hand to the next victim. The caller knows that there is one. */
static void find_victim(struct pager *pager)
{
	for (;; pager->hand = 0) {
		each_span(piece, pager, pager->hand, UINT64_MAX)
		{
			for (uint64_t at = 0; at < span_pages(piece); at++) {
				uint64_t slot = piece.slot + at;

				if (!pager->groups[slot / GROUP_PAGES].resident) {
					at += rest_of_group(slot) - 1;
				} else if (is_victim(&pager->pages[slot])) {
					pager->hand = piece.start + at;
					return;
				}
			}
		}
	}
}

/* The end of what one call can move: from the hand, up to `most` victims and the holes between. */
static uint64_t end_of_run(const struct pager *pager, uint64_t limit, uint32_t most)
{
	uint64_t end = pager->hand, at = pager->hand;

	each_span(piece, pager, pager->hand, limit)
	{
		if (piece.start != at)
			break;
		for (; at < piece.end; at++) {
			const struct page *page = &pager->pages[piece.slot + (at - piece.start)];

			if (page->pins || page->held || page->state == PAGE_LOST || !most)
				return end;
			if (page->state == PAGE_RESIDENT) {
				end = at + 1;
				most--;
			}
		}
	}
	return end;
}

/* A failed move may have unmapped its target, which the program could then be given. */
static void repair_staging(struct pager *pager, char *target, size_t length)
{
	/* Only our empty file fails this way. */
	if (os_syscall(SYS_madvise, target, 1, ADVICE_POPULATE_READ) == -EFAULT ||
	    !os_failed(
		    kernel_map_empty_file(pager, target, length, PROT_READ, MAP_FIXED_NOREPLACE)))
		return;
	pager->stopped = pager->staging_lost = true;
	pager_log(pager, "far memory: the staging area is lost; evicting no more");
}

/* Records that the resident pages of the range have gone to the window's places. */
static void set_armed(struct pager *pager, uint32_t place, struct span range, bool checked)
{
	struct window *window = &pager->window[place / WINDOW_PAGES];

	each_span(piece, pager, range.start, range.end)
	{
		for (uint64_t slot = piece.slot; slot < piece.slot + span_pages(piece);
		     slot++, place++) {
			struct page *page = &pager->pages[slot];

			if (page->state != PAGE_RESIDENT)
				continue;
			window->slots[place % WINDOW_PAGES] = (uint32_t)slot;
			window->checksums[place % WINDOW_PAGES] = page->checksum;
			page->place = place;
			page->checked = checked;
			page_set(pager, slot, PAGE_ARMED);
			window->pages++;
			pager->staged++;
		}
	}
	window->has_checked |= checked;
	window->due = is_lazy(pager) ? pager_time(pager, 0) + pager->config.epoch : 0;
	pager->arm_backoff.pause = 0;
	count(pager, FAR_FLUSHES, 1);
}

static void stage_by_mremap(struct pager *pager, uint32_t place, struct span range)
{
	size_t length = bytes_of(pager, span_pages(range));
	long result = os_syscall(SYS_mremap, address_of(pager, range.start), length, length,
				 MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP,
				 staged_at(pager, place));
	int prot;

	if (os_failed(result)) {
		(void)give_reason(&pager->store.last_error, 0, "mremap: %s",
				  os_error_text((int)-result));
		repair_staging(pager, staged_at(pager, place), length);
		backoff_fail(pager, &pager->arm_backoff);
		return;
	}
	prot = pins_protection_of(staged_at(pager, place));
	/* It may have been PROT_NONE. Otherwise this changes nothing, and does not flush. */
	os_syscall(SYS_mprotect, result, length, PROT_READ | PROT_WRITE);
	set_armed(pager, place, range, false);
	pins_check(pager, place, place + (uint32_t)span_pages(range), prot);
}

/* Whether the range has no hole, and no page that could do without the check for pins. */
static bool is_dense_and_dirty(const struct pager *pager, struct span range)
{
	each_span(piece, pager, range.start, range.end)
	{
		for (uint64_t slot = piece.slot; slot < piece.slot + span_pages(piece); slot++) {
			if (pager->pages[slot].state != PAGE_RESIDENT ||
			    !pins_need_check(pager, &pager->pages[slot]))
				return false;
		}
	}
	return true;
}

/* Returns the end of what it has dealt with. */
static uint64_t stage(struct pager *pager, uint32_t index, struct span range)
{
	uint32_t place = index * WINDOW_PAGES + (uint32_t)(range.start - pager->window[index].base);
	/* Then one call both stages the pages and checks them. */
	uint64_t moved = !pins_migrate(pager) && is_dense_and_dirty(pager, range)
				 ? kernel_move(pager, checked_at(pager, place),
					       address_of(pager, range.start), span_pages(range))
				 : 0;

	if (moved) {
		range.end = range.start + moved;
		set_armed(pager, place, range, true);
	} else {
		stage_by_mremap(pager, place, range);
	}
	return range.end;
}

/* Returns false if every window is taken. */
static bool open_window(struct pager *pager)
{
	struct window *last = &pager->window[nth_window(pager, pager->windows - 1 + WINDOWS)];

	/* A place is used once, so the hand must not have come round. */
	if (pager->window_open && pager->hand >= last->end &&
	    pager->hand < last->base + WINDOW_PAGES && last->pages < pager->window_pages)
		return true;
	pager->window_open = pager->windows < WINDOWS;
	if (pager->window_open)
		pager->window[nth_window(pager, pager->windows++)] =
			(struct window){ .base = pager->hand & -(uint64_t)WINDOW_PAGES };
	return pager->window_open;
}

/*
 * Reads wait behind a burst of writes. So while pages are coming in, they go out at the same rate,
 * and the way down to the low watermark waits until reads pause.
 */
static bool is_time_to_write(struct pager *pager)
{
	const uint64_t *pages = pager->in_state;

	if (process_is_exiting)
		return pager->starved;
	if (pager->config.evict == ECOTLB_FAR_BATCHED && pages[PAGE_ARMED])
		return true;
	if (pages[PAGE_RESIDENT] + pages[PAGE_ARMED] > pager->budget || pager->starved ||
	    local_pages(pager) + pager->slack / 4 >= pager->ceiling)
		return true;
	if (pager->now < pager->last_arrival + READ_IDLE_TIME)
		wake_by(pager, pager->last_arrival + READ_IDLE_TIME);
	return pager->now >= pager->last_arrival + READ_IDLE_TIME;
}

static bool may_write(struct pager *pager)
{
	return is_time_to_write(pager) &&
	       pager->writes < (pager->config.evict == ECOTLB_FAR_SYNC ? 1 : MAX_WRITES) &&
	       pager->pages_in_writes < MAX_PAGES_IN_WRITES;
}

/* Between the watermarks: from above the budget, down to a window below it. */
static bool needs_victims(struct pager *pager)
{
	uint64_t resident = pager->in_state[PAGE_RESIDENT];
	uint64_t mark =
		pager->budget + held_excess(pager) - (pager->evicting ? pager->window_pages : 0);

	/* However much is pinned, a page that has just come must have a chance to be used. */
	mark = max_u64(mark, pager->pinned + pager->held + pager->window_pages / 4);
	pager->evicting = !is_paused(pager) && resident > mark;
	pager->window_open &= pager->evicting;
	return pager->evicting && pager->staged < (uint64_t)STAGED_WINDOWS * pager->window_pages &&
	       pager->fillers < MAX_FILLERS &&
	       (is_lazy(pager) || (may_write(pager) && !pager->in_state[PAGE_ARMED])) &&
	       backoff_is_over(pager, &pager->arm_backoff);
}

static void arm(struct pager *pager)
{
	struct window *window;
	uint64_t start, end;
	uint32_t index;

	find_victim(pager);
	if (!open_window(pager))
		return;
	index = nth_window(pager, pager->windows - 1);
	window = &pager->window[index];
	start = pager->hand;
	end = end_of_run(pager, window->base + WINDOW_PAGES,
			 moves_windows(pager) ? pager->window_pages - window->pages : 1);
	/* mprotect() may have split the mapping. */
	while (end > start && !kernel_is_ours(pager, start, end))
		end = start + (end - start) / 2;
	if (end > start)
		end = stage(pager, index, (struct span){ start, end, 0 });
	else /* unmapped by a call that we did not see */
		pages_forget(pager, start, ++end);
	pager->hand = window->end = end;
	wake_by(pager, 0);
}

/* Writing */

/* Ends the write of a page that is still at that place. */
static void settle(struct pager *pager, uint32_t slot, uint32_t place, int error)
{
	const struct page *page = &pager->pages[slot];

	if (page->state != PAGE_WRITING || page->place != place) /* rescued, or given up */
		return;
	page_set(pager, slot, error ? PAGE_ARMED : PAGE_REMOTE);
	count(pager, FAR_EVICTED, !error);
}

static void end_transfer(struct pager *pager, struct transfer *transfer, int error)
{
	if (error) {
		count(pager, FAR_ERRORS, 1);
		backoff_fail(pager, &pager->write_backoff);
	} else if (transfer->flush || !pager->store.needs_flush) {
		pager->write_backoff.pause = pager->starved_since = 0;
	}
	pager->last_answer = error ? pager->last_answer : pager->now;
	transfer->done = NULL;
	wake_by(pager, 0);
}

static void on_written(struct transfer *transfer, int error)
{
	struct request *write = container_of(transfer, struct request, transfer);
	struct pager *pager = write->pager;
	struct window *window = &pager->window[write->place / WINDOW_PAGES];

	for (uint32_t i = 0; i < write->pages; i++) {
		uint32_t *checksum = &window->checksums[write->place % WINDOW_PAGES + i];
		struct page *page = &pager->pages[write->slot + i];

		page->in_write = false;
		page->in_doubt = error == STORE_UNANSWERED;
		/* It seems not to have changed, so protecting it may pay next time. */
		page->rewritten &= error || *checksum != write->checksums[i];
		*checksum = write->checksums[i];
		if (error || !pager->store.needs_flush)
			settle(pager, write->slot + i, write->place + i, error);
	}
	if (!error && pager->store.needs_flush && !window->epoch)
		window->epoch = pager->store.epoch;
	window->writes--;
	pager->pages_in_writes -= write->pages;
	pager->writes--;
	end_transfer(pager, transfer, error);
}

/* A flush says nothing of what was sent before a broken connection, or a flush that failed. */
static void on_flushed(struct transfer *transfer, int error)
{
	struct pager *pager = container_of(transfer, struct pager, flush);

	for (uint32_t n = 0; n < pager->windows_in_flush; n++) {
		uint32_t index = nth_window(pager, n);
		struct window *window = &pager->window[index];

		for (uint32_t at = 0; window->epoch && at < WINDOW_PAGES; at++)
			settle(pager, window->slots[at], index * WINDOW_PAGES + at,
			       error || window->epoch != pager->store.epoch);
		window->epoch = 0;
	}
	pager->store.epoch += error != 0;
	end_transfer(pager, transfer, error);
}

static bool is_zero(const struct pager *pager, const struct page *page)
{
	return !memcmp(staged_data(pager, page), pager->zeros, bytes_of(pager, 1));
}

/* Whether the page that is `n` after the first of a write can be part of it. */
static bool can_join(struct pager *pager, uint32_t slot, uint32_t n)
{
	const struct page *first = &pager->pages[slot], *page = first + n;

	return is_armed_at(pager, slot + n, first->place + n) && !page->in_write && !page->clean &&
	       page->checked == first->checked && !is_zero(pager, page) &&
	       (!page->in_doubt || page_relocate(pager, slot + n)) &&
	       location_of(pager, slot + n) == location_of(pager, slot) + n;
}

/* With the pages that follow it, both here and in the store. */
static void write_from(struct pager *pager, uint32_t slot, uint32_t place)
{
	uint64_t most = moves_windows(pager)
				? min_u64(longest_run(pager), WINDOW_PAGES - place % WINDOW_PAGES)
				: 1;
	struct window *window = &pager->window[place / WINDOW_PAGES];
	struct request *write = pager->write;
	char *data = staged_data(pager, &pager->pages[slot]);
	uint32_t pages = 0;

	while (write->transfer.done)
		write++;
	do {
		write->checksums[pages] = page_checksum(pager, data + bytes_of(pager, pages));
		page_set(pager, slot + pages, PAGE_WRITING);
		pager->pages[slot + pages++].in_write = true;
	} while (pages < most && can_join(pager, slot, pages));
	write->pager = pager;
	write->slot = slot;
	write->place = place;
	write->pages = pages;
	write->transfer = (struct transfer){ .data = data,
					     .offset = bytes_of(pager, location_of(pager, slot)),
					     .length = bytes_of(pager, pages),
					     .write = true,
					     .done = on_written };
	if (pager->store.needs_flush && !window->epoch)
		window->epoch = pager->store.epoch;
	window->writes++;
	pager->pages_in_writes += pages;
	pager->writes++;
	count(pager, FAR_WRITES, 1);
	pager->store.kind->submit(&pager->store, &write->transfer);
}

/* Its place in the store is unsafe, and there is no other. */
static void keep_local(struct pager *pager, uint32_t slot, uint64_t address)
{
	struct span piece = spans_first(pager, address, address + 1);

	if (!pager->warned_of_doubt)
		pager_log(pager,
			  "far store '%s': it left writes unanswered, and has no spare room; their "
			  "pages stay local",
			  pager->store.name);
	pager->warned_of_doubt = true;
	/* After an mremap() it is elsewhere, and stays staged until it is touched. */
	if (span_pages(piece) && piece.slot == slot && fetch_rescue(pager, piece, true))
		page_hold(pager, slot);
}

/* Returns whether it began a write. */
static bool write_one(struct pager *pager, uint32_t index)
{
	struct window *window = &pager->window[index];

	for (uint32_t tried = 0; window->armed && tried < WINDOW_PAGES; tried++) {
		uint32_t at = window->cursor++ % WINDOW_PAGES, place = index * WINDOW_PAGES + at;
		uint32_t slot = window->slots[at];
		const struct page *page = &pager->pages[slot];

		if (!is_armed_at(pager, slot, place))
			continue;
		if (page->clean || is_zero(pager, page)) {
			count(pager, FAR_EVICTED, 1);
			count(pager, FAR_ZERO_PAGES, !page->clean);
			page_set(pager, slot, page->clean ? PAGE_REMOTE : PAGE_EMPTY);
			pager->starved_since = 0;
		} else if (page->in_doubt && !page_relocate(pager, slot)) {
			keep_local(pager, slot, window->base + at);
		} else if (!page->in_write) {
			write_from(pager, slot, place);
			return true;
		}
	}
	return false;
}

static bool write_next(struct pager *pager)
{
	if (!pager->in_state[PAGE_ARMED] || !may_write(pager) ||
	    !lease_allows_writes(&pager->lease) || !backoff_is_over(pager, &pager->write_backoff))
		return false;
	for (uint32_t n = 0; n < pager->windows; n++) {
		const struct window *window = &pager->window[nth_window(pager, n)];

		if (window->armed && pager->now < window->due)
			wake_by(pager, window->due);
		else if (write_one(pager, nth_window(pager, n)))
			return true;
	}
	return false;
}

/* Dropping */

static void drop(struct pager *pager)
{
	uint32_t closed = pager->windows - pager->window_open, done = 0;
	uint64_t pages = 0;
	bool unflushed = false;

	for (; done < closed && pager->first_window + done < WINDOWS; done++) {
		const struct window *window = &pager->window[pager->first_window + done];

		/* Those that have been flushed do not wait for the next. */
		if (window->armed || window->writes ||
		    (window->epoch && pages && !unflushed && pager->windows_in_flush))
			break;
		unflushed |= window->epoch != 0;
		pages += window->pages;
	}
	/* A few pages wait for the next window's, to share its flush. */
	if (!done || pager->staging_lost || pager->flush.done ||
	    (!pager->windows_in_flush && pages < pager->window_pages / 2 && done < pager->windows &&
	     pager->first_window + done < WINDOWS && pager->windows < WINDOWS && !pager->starved &&
	     pager->fillers < MAX_FILLERS))
		return;
	if (unflushed) {
		pager->windows_in_flush = done;
		pager->flush = (struct transfer){ .flush = true, .done = on_flushed };
		pager->store.kind->submit(&pager->store, &pager->flush);
		return;
	}
	if (os_failed(kernel_map_empty_file(
		    pager, staged_at(pager, pager->first_window * WINDOW_PAGES),
		    bytes_of(pager, (uint64_t)done * WINDOW_PAGES), PROT_READ, MAP_FIXED))) {
		wake_by(pager, pager->now + NS_PER_MS);
		return;
	}
	count(pager, FAR_FLUSHES, 1);
	pins_drop(pager, pager->first_window, done);
	pager->first_window = nth_window(pager, done);
	pager->windows -= done;
	pager->windows_in_flush = 0;
	pager->staged -= pages;
	if (pages && pager->over_budget)
		pager->ceiling = local_pages(pager) + pages;
	pager->over_budget &= !pages;
	/* Half of what is freed goes to faults, and half to getting back within the budget. */
	pager->ceiling = max_u64(pager->ceiling - pages / 2, pager->budget + pager->slack);
	wake_by(pager, 0);
}

void evict_step(struct pager *pager)
{
	uint64_t before = pager->pages_in_writes + pager->in_state[PAGE_REMOTE];

	pages_release_held(pager);
	/* A step is short, so that faults do not wait behind it. */
	for (int i = 0; i < WRITES_PER_STEP; i++) {
		if (needs_victims(pager))
			arm(pager);
		if (!write_next(pager))
			break;
		wake_by(pager, 0);
		if (pager->pages_in_writes + pager->in_state[PAGE_REMOTE] >=
		    before + LONGEST_RUN / 2)
			break;
	}
	drop(pager);
}
