/* SPDX-License-Identifier: MIT */
/* The records of pages, their slots, and the budget that they count against. */
#include "far/pages.h"
#include "far/spans.h"

#include <xxhash.h>

#define SHORTEST_PAUSE (100 * NS_PER_US)
#define LONGEST_PAUSE (100 * NS_PER_MS)
#define HOLD_TIME (10 * NS_PER_MS)
#define HOLD_TIME_PER_PAGE (20 * NS_PER_US)
#define HOLD_PER_CHECK 10 /* so that checking held pages again takes a tenth of the time */

void page_set(struct pager *pager, uint64_t slot, enum page_state state)
{
	struct group *group = &pager->groups[slot / GROUP_PAGES];
	struct page *page = &pager->pages[slot];

	if (page->state == PAGE_ARMED)
		pager->window[page->place / WINDOW_PAGES].armed--;
	if (state == PAGE_ARMED)
		pager->window[page->place / WINDOW_PAGES].armed++;
	group->resident += (state == PAGE_RESIDENT) - (page->state == PAGE_RESIDENT);
	group->used += (state != PAGE_EMPTY) - (page->state != PAGE_EMPTY);
	pager->in_state[page->state]--;
	pager->in_state[state]++;
	if (is_staged(page) && state != PAGE_ARMED && state != PAGE_WRITING)
		page->checksum = pager->window[page->place / WINDOW_PAGES]
					 .checksums[page->place % WINDOW_PAGES];
	page->state = state;
	pager->held -= page->held;
	page->held = false;
	if (state == PAGE_EMPTY || state == PAGE_RESIDENT)
		page->failed = page->mismatches = 0;
	if (state == PAGE_EMPTY)
		page->clean = page->rewritten = false;
}

void page_hold(struct pager *pager, uint64_t slot)
{
	if (!pager->held++)
		pager->held_since = pager->now;
	pager->pages[slot].held = true;
}

void pages_release_held(struct pager *pager)
{
	uint64_t due = pager->held_since + HOLD_TIME +
		       max_u64(pager->held * HOLD_TIME_PER_PAGE, pager->check_ns * HOLD_PER_CHECK);

	/* Within the budget, nothing is gained by it. */
	if (!pager->held || pager->in_state[PAGE_RESIDENT] + pager->window_pages <= pager->budget)
		return;
	if (pager->now < due) {
		wake_by(pager, due);
		return;
	}
	pager->held_since = pager->now;
	pager->check_ns = 0;
	for (uint64_t slot = 0, left = pager->held; left; slot++) {
		struct page *page = &pager->pages[slot];

		if (!pager->groups[slot / GROUP_PAGES].resident) {
			slot += rest_of_group(slot) - 1;
		} else if (page->held) {
			left--;
			page->held = page->in_doubt && !pager->unused.count;
			pager->held -= !page->held;
		}
	}
}

/* The old place is never used again, so it does not matter when the unanswered write lands. */
bool page_relocate(struct pager *pager, uint64_t slot)
{
	while (pager->unused.count) {
		uint64_t spare = slots_take(&pager->unused, 1).start;

		/* A write for the spare slot's last owner may still land too. */
		if (pager->pages[spare].in_doubt || pager->pages[spare].in_write)
			continue;
		pager->locations[slot] = (uint32_t)location_of(pager, spare);
		pager->pages[slot].relocated = true;
		pager->pages[slot].in_doubt = false;
		return true;
	}
	return false;
}

void pages_dirty(struct pager *pager, uint64_t start, uint64_t end, bool rewritten)
{
	each_span(piece, pager, start, end)
	{
		for (uint64_t slot = piece.slot; slot < piece.slot + span_pages(piece); slot++) {
			struct page *page = &pager->pages[slot];

			if (!pager->groups[slot / GROUP_PAGES].resident) {
				slot += rest_of_group(slot) - 1;
			} else if (page->state == PAGE_RESIDENT && page->clean) {
				page->clean = false;
				page->rewritten = rewritten;
			}
		}
	}
}

uint32_t page_checksum(const struct pager *pager, const void *data)
{
	return (uint32_t)XXH3_64bits(data, bytes_of(pager, 1));
}

bool pages_have_room(struct pager *pager, uint64_t count)
{
	return count <= pager->unused.count &&
	       spans_reserve(pager, slots_runs_for(&pager->unused, count));
}

void pages_adopt(struct pager *pager, uint64_t start, uint64_t end)
{
	while (start < end) {
		struct slot_run run = slots_take(&pager->unused, end - start);

		spans_add(pager, (struct span){ start, start + run.end - run.start, run.start });
		start += run.end - run.start;
	}
}

void pages_cancel_read(struct pager *pager, struct request *read)
{
	for (uint32_t i = 0; i < read->pages; i++) {
		if (pager->pages[read->slot + i].state == PAGE_FETCHING)
			page_set(pager, read->slot + i, PAGE_REMOTE);
	}
	read->pages = 0;
	wake_by(pager, 0);
}

void pages_cancel_reads(struct pager *pager, uint64_t start, uint64_t end)
{
	for (struct request *read = pager->read; read < pager->read + MAX_READS; read++) {
		if (read->pages && read->page < end && read->page + read->pages > start)
			pages_cancel_read(pager, read);
	}
}

void pages_empty(struct pager *pager, struct span piece)
{
	pages_cancel_reads(pager, piece.start, piece.end);
	for (uint64_t slot = piece.slot; slot < piece.slot + span_pages(piece); slot++) {
		if (!pager->groups[slot / GROUP_PAGES].used)
			slot += rest_of_group(slot) - 1;
		else if (pager->pages[slot].state != PAGE_EMPTY)
			page_set(pager, slot, PAGE_EMPTY);
	}
}

void pages_forget(struct pager *pager, uint64_t start, uint64_t end)
{
	each_span(piece, pager, start, end)
	{
		pages_empty(pager, piece);
		spans_cut(pager, piece);
		slots_put(&pager->unused,
			  (struct slot_run){ piece.slot, piece.slot + span_pages(piece) });
	}
}

void pages_move(struct pager *pager, uint64_t start, uint64_t end, uint64_t to)
{
	pages_cancel_reads(pager, start, end);
	each_span(piece, pager, start, end)
	{
		spans_cut(pager, piece);
		spans_add(pager, (struct span){ piece.start - start + to, piece.end - start + to,
						piece.slot });
	}
}

void budget_set(struct pager *pager, uint64_t pages)
{
	pager->budget = pages;
	pager->window_pages = (uint32_t)min_u64(WINDOW_PAGES, max_u64(pages / 8, 1));
	pager->slack = min_u64(pages / 32, WINDOW_PAGES) + pager->window_pages;
	budget_resume(pager);
}

void budget_resume(struct pager *pager)
{
	pager->ceiling = max_u64(pager->budget + pager->slack, local_pages(pager));
}

void backoff_fail(struct pager *pager, struct backoff *backoff)
{
	/* Requests that were in flight together fail as one. */
	if (pager->now >= backoff->until)
		backoff->pause = min_u64(max_u64(2 * backoff->pause, SHORTEST_PAUSE),
					 min_u64(LONGEST_PAUSE, pager->config.deadline / 16));
	backoff->until = pager->now + backoff->pause;
	wake_by(pager, backoff->until);
}

bool backoff_is_over(struct pager *pager, const struct backoff *backoff)
{
	if (pager->now < backoff->until)
		wake_by(pager, backoff->until);
	return pager->now >= backoff->until;
}
