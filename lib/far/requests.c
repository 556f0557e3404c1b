/* SPDX-License-Identifier: MIT */
/*
 * What other threads ask of the pager. It makes their munmap() and mremap() calls itself, so that
 * no fault or eviction comes between such a call and our record of it.
 */
#include "far/requests.h"
#include "far/fetch.h"
#include "far/kernel.h"
#include "far/logger.h"
#include "far/mailbox.h"
#include "far/pages.h"
#include "far/spans.h"

#include <stdlib.h>

#define PENDING LONG_MIN /* as a result: request_resume() gives it */
#define MAX_PINS UINT16_MAX

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `page` */
#define each_page(page, pager, range) \
	each_span(piece, pager, (range).start, \
		  (range).end) for (struct page *page = &(pager)->pages[piece.slot]; \
				    page < &(pager)->pages[piece.slot + span_pages(piece)]; \
				    page++)
/* NOLINTEND(bugprone-macro-parentheses) */

static const struct span everything = { 0, UINT64_MAX, 0 };

static long advise(struct pager *pager, struct span range, int advice)
{
	return os_syscall(SYS_madvise, address_of(pager, range.start),
			  bytes_of(pager, span_pages(range)), advice);
}

static long advise_far(struct pager *pager, struct span range, int advice)
{
	long error = 0;

	each_span(piece, pager, range.start, range.end) error =
		advise(pager, piece, advice) ?: error;
	return error;
}

/* A child would read a missing page as zeros, so it gets far memory only when all of it is
 * resident. */
static long register_range(struct pager *pager, struct span range)
{
	long error = kernel_register(pager, range.start, range.end);

	if (error)
		return error;
	advise(pager, range, MADV_NOHUGEPAGE);
	/* Under mlockall() it has pages already, which we would take for holes. */
	error = advise(pager, range, MADV_DONTNEED)
			?: pager->forks ? 0
					: advise(pager, range, MADV_DONTFORK);
	if (error)
		kernel_unregister(pager, range.start, range.end);
	return error;
}

/* Cutting takes records and runs of slots. Moving takes a record for each piece. */
static bool has_room(struct pager *pager, struct span range, bool to_move)
{
	uint32_t pieces = 0;

	each_span(piece, pager, range.start, range.end) pieces++;
	return spans_reserve(pager, 4 + (to_move ? pieces : 0)) &&
	       pager->unused.run_count + pieces + 4 <= MAX_SLOT_RUNS;
}

static long adopt(struct pager *pager, struct span range)
{
	long error;

	if (range.end > RADIX_END >> pager->shift || !has_room(pager, range, false))
		return -ENOSPC;
	/* Whatever we had there was unmapped by a call that we did not see. */
	pages_forget(pager, range.start, range.end);
	error = pages_have_room(pager, span_pages(range)) ? register_range(pager, range) : -ENOSPC;
	if (!error)
		pages_adopt(pager, range.start, range.end);
	return error;
}

static long disown(struct pager *pager, struct span range)
{
	each_span(piece, pager, range.start, range.end)
	{
		/* Page by page if it has lost ones, whose mappings cannot be unregistered. */
		if (kernel_unregister(pager, piece.start, piece.end)) {
			for (uint64_t page = piece.start; page < piece.end; page++) {
				if (kernel_is_ours(pager, page, page + 1) &&
				    kernel_unregister(pager, page, page + 1))
					return -ENOMEM;
			}
		}
		advise(pager, piece, MADV_DOFORK);
		pages_forget(pager, piece.start, piece.end);
	}
	return 0;
}

static long unmap(struct pager *pager, const long args[], struct span range)
{
	long error =
		has_room(pager, range, false) ? os_syscall(SYS_munmap, args[0], args[1]) : -ENOMEM;

	if (!error)
		pages_forget(pager, range.start, range.end);
	return error;
}

static bool is_far(const struct pager *pager, uint64_t page)
{
	return span_pages(spans_first(pager, page, page + 1));
}

static bool is_far_in_part(const struct pager *pager, uint64_t start, uint64_t end)
{
	return span_pages(spans_first(pager, start, end)) && !spans_cover(pager, start, end);
}

/* A failed mremap() may have unmapped its target or its tail first. */
static void forget_unmapped(struct pager *pager, struct span range)
{
	each_span(piece, pager, range.start, range.end)
	{
		if (os_syscall(SYS_msync, address_of(pager, piece.start), 1, MS_ASYNC) == -ENOMEM)
			pages_forget(pager, piece.start, piece.end);
	}
}

static long remap(struct pager *pager, const long args[], struct span from)
{
	uint64_t old_pages = span_pages(from), new_pages = span_pages(range_of(pager, 0, args[2]));
	uint64_t kept = min_u64(old_pages, new_pages);
	struct span to = range_of(pager, args[4], args[3] & MREMAP_FIXED ? args[2] : 0);
	bool grows = new_pages > old_pages && old_pages && is_far(pager, from.end - 1);
	bool leaves = args[3] & MREMAP_DONTUNMAP && is_far(pager, from.start);
	long result;

	if (!has_room(pager, from, true) || !has_room(pager, to, false) ||
	    (uint64_t)args[2] > FAR_MAX_BYTES)
		return -ENOMEM;
	/* Newer kernels would move a part, and then fail. */
	if (args[3] & MREMAP_FIXED && is_far_in_part(pager, from.start, from.start + kept))
		return -EFAULT;
	if ((grows || leaves) && !pages_have_room(pager, grows ? new_pages - old_pages : old_pages))
		return -ENOSPC;
	/*
	 * The kernel drops the registration of what it moves, and of any neighbour that it merges
	 * that with. A mark that no other far mapping has keeps them apart.
	 */
	result = advise_far(pager, from, MADV_RANDOM)
			 ? -ENOMEM
			 : os_syscall(SYS_mremap, args[0], args[1], args[2], args[3], args[4]);
	if (os_failed(result)) {
		advise_far(pager, from, MADV_NORMAL);
		forget_unmapped(pager, to);
		forget_unmapped(pager, (struct span){ from.start + kept, from.end, 0 });
		return result;
	}
	to = range_of(pager, result, args[2]);
	pages_forget(pager, from.start + kept, from.end);
	if (to.start != from.start) {
		pages_forget(pager, to.start, to.end);
		pages_move(pager, from.start, from.start + kept, to.start);
		/* Write protection went with the registration. */
		pages_dirty(pager, to.start, to.end, false);
	}
	if (leaves)
		pages_adopt(pager, from.start, from.end);
	if (grows)
		pages_adopt(pager, to.start + kept, to.end);
	/* Unregistered, its remote pages would read as zeros. */
	if (to.start != from.start && is_far(pager, to.start) &&
	    kernel_register(pager, to.start, to.end) &&
	    pager->pages[spans_first(pager, to.start, to.end).slot].state != PAGE_LOST) {
		pager_log(pager, "far memory: cannot follow an mremap() to %p", (void *)result);
		abort();
	}
	advise_far(pager, from, MADV_NORMAL);
	advise_far(pager, to, MADV_NORMAL);
	return result;
}

static long unpoison_pages(struct pager *pager, struct span piece)
{
	for (uint64_t at = 0; pager->in_state[PAGE_LOST] && at < span_pages(piece); at++) {
		struct span page = { piece.start + at, piece.start + at + 1, piece.slot + at };

		if (pager->pages[page.slot].state != PAGE_LOST)
			continue;
		if (os_failed(os_syscall(SYS_mmap, address_of(pager, page.start),
					 bytes_of(pager, 1), PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED,
					 -1)) ||
		    register_range(pager, page))
			return -ENOMEM;
	}
	return 0;
}

static long discard(struct pager *pager, const long args[], struct span range)
{
	long error;

	if (pager->pinned) {
		each_page(page, pager, range) {
			if (page->pins)
				return -EBUSY;
		}
	}
	/* After MADV_FREE the kernel could zero a page between its checksum and its write. */
	error = args[2] == MADV_FREE
			? advise_far(pager, range, MADV_DONTNEED)
			: os_syscall(SYS_madvise, args[0], args[1], args[2] ?: MADV_DONTNEED);
	/* The kernel skips a hole, and reports it at the end. */
	if (error && error != -ENOMEM)
		return error;
	each_span(piece, pager, range.start, range.end)
	{
		error = unpoison_pages(pager, piece) ?: error;
		pages_empty(pager, piece);
	}
	return error;
}

static long pin(struct pager *pager, struct span range)
{
	uint64_t more = 0;

	if (span_pages(range) > pager->budget)
		return -ENOMEM;
	each_page(page, pager, range) {
		if (page->pins == MAX_PINS)
			return -EOVERFLOW;
		more += !page->pins;
	}
	if (pager->pinned + more > pager->budget)
		return -ENOMEM;
	each_page(page, pager, range)
		page->pins++;
	pager->pinned += more;
	fetch_add(pager, FETCH_PIN, range.start, range.end);
	return PENDING;
}

/* The kernel must be able to write to a pinned page without a fault. */
static void unprotect(struct pager *pager, struct span range)
{
	if (!pager->tracks_writes)
		return;
	pages_dirty(pager, range.start, range.end, false);
	/* Older kernels take one mapping at a time. */
	if (kernel_unprotect(pager, range.start, range.end)) {
		for (uint64_t page = range.start; page < range.end; page++)
			kernel_unprotect(pager, page, page + 1);
	}
}

static long unpin(struct pager *pager, struct span range)
{
	each_page(page, pager, range) {
		if (!page->pins)
			return -EINVAL;
	}
	each_page(page, pager, range)
		pager->pinned -= !--page->pins;
	return 0;
}

static long prefetch(struct pager *pager, struct span range)
{
	if (pager->hints == MAX_HINTS)
		return -EAGAIN;
	fetch_add(pager, FETCH_HINT, range.start, min_u64(range.end, range.start + pager->budget));
	return 0;
}

static long set_budget(struct pager *pager, uint64_t pages)
{
	if (pages < pager->pinned)
		return -EBUSY;
	budget_set(pager, pages);
	return 0;
}

static long before_fork(struct pager *pager, uint64_t most_bytes)
{
	if (bytes_of(pager, pager->in_state[PAGE_REMOTE]) > most_bytes)
		return -ENOMEM;
	pager->forks++;
	fetch_add(pager, FETCH_ALL, everything.start, everything.end);
	return PENDING;
}

static long after_fork(struct pager *pager)
{
	if (--pager->forks)
		return 0;
	if (advise_far(pager, everything, MADV_DONTFORK)) {
		pager->stopped = true;
		pager_log(pager, "far memory: cannot keep it from children; evicting no more");
	}
	budget_resume(pager);
	return 0;
}

static long get_stats(struct pager *pager)
{
	const _Atomic uint64_t *count = pager->config.counters->count;

	pager->mailbox.stats = (struct ecotlb_far_stats){
		.budget_bytes = bytes_of(pager, pager->budget),
		.local_bytes = bytes_of(pager, local_pages(pager)),
		.peak_local_bytes = bytes_of(pager, max_u64(pager->peak, local_pages(pager))),
		.remote_bytes = bytes_of(pager, pager->in_state[PAGE_REMOTE]),
		.pinned_bytes = bytes_of(pager, pager->pinned),
		.user_mode_only = pager->user_mode_only,
		.evicted = count[FAR_EVICTED],
		.zero_pages = count[FAR_ZERO_PAGES],
		.fetched = count[FAR_FETCHED],
		.rescued = count[FAR_RESCUED],
		.lost = count[FAR_LOST],
		.faults = count[FAR_FAULTS],
		.flushes = count[FAR_FLUSHES],
		.store_reads = count[FAR_READS],
		.store_writes = count[FAR_WRITES],
		.store_errors = count[FAR_ERRORS],
	};
	return 0;
}

static long begin(struct pager *pager, enum pager_request request, const long args[])
{
	struct span range = range_of(pager, args[0], args[1]);

	switch (request) {
	case PAGER_ADOPT:
		return adopt(pager, range);
	case PAGER_DISOWN:
		pager->disowning = true;
		fetch_add(pager, FETCH_ALL, range.start, range.end);
		return PENDING;
	case PAGER_MUNMAP:
		return unmap(pager, args, range);
	case PAGER_MREMAP:
		return remap(pager, args, range);
	case PAGER_DISCARD:
		return discard(pager, args, range);
	case PAGER_MPROTECT: /* not while pins_check() has pages that it may put back */
		return os_syscall(SYS_mprotect, args[0], args[1], args[2]);
	case PAGER_PIN:
		return pin(pager, range);
	case PAGER_UNPIN:
		return unpin(pager, range);
	case PAGER_PREFETCH:
		return prefetch(pager, range);
	case PAGER_SET_BUDGET:
		return set_budget(pager, (uint64_t)args[0] >> pager->shift);
	case PAGER_STOP_EVICTING:
		pager->stopped = true;
		return 0;
	case PAGER_BEFORE_FORK:
		return before_fork(pager, args[0]);
	case PAGER_AFTER_FORK:
		return after_fork(pager);
	case PAGER_SET_RIGHTS:
		pager->rights = (struct os_rights){ args[0], args[1], args[2], args[3] };
		os_set_rights(&pager->rights);
		logger_set_rights(pager);
		return 0;
	case PAGER_STATS:
		return get_stats(pager);
	case PAGER_QUIT:
		pager->quitting = true;
		return 0;
	}
	return -EINVAL;
}

void request_begin(struct pager *pager)
{
	long result = begin(pager, pager->mailbox.request, pager->mailbox.args);

	if (result != PENDING)
		mailbox_reply(pager, result);
}

void request_resume(struct pager *pager, int error)
{
	struct span range = range_of(pager, pager->mailbox.args[0], pager->mailbox.args[1]);
	long result = error;

	if (pager->mailbox.request == PAGER_DISOWN) {
		result = result ?: has_room(pager, range, false) ? disown(pager, range) : -ENOMEM;
		pager->disowning = false;
		budget_resume(pager);
	} else if (pager->mailbox.request == PAGER_BEFORE_FORK) {
		result = result ?: advise_far(pager, everything, MADV_DOFORK);
		if (result)
			after_fork(pager);
	} else if (error) {
		unpin(pager, range);
	} else {
		unprotect(pager, range);
	}
	wake_by(pager, 0);
	mailbox_reply(pager, result);
}
