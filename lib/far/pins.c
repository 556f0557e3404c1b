/* SPDX-License-Identifier: MIT */
/*
 * Finds the pages that the kernel or a device holds, as for O_DIRECT, io_uring or another process's
 * process_vm_writev(). Their holder writes to the page itself, wherever it is mapped, so a copy of
 * one would miss the write.
 *
 * UFFDIO_MOVE refuses a pinned page, but flushes the TLB at every hole. So a window with holes is
 * staged by mremap(), after which no new pin can be taken. Short holes are filled there, and the
 * pages are moved on to a second area. One that is refused goes back to its address.
 *
 * Before Linux 6.18 it flushes for every page. There the window is migrated first, with few
 * flushes. Migration fails on a page that is held, so only then is UFFDIO_MOVE needed, to find that
 * page. Before Linux 6.8 there is only migration, so every page that it was tried on goes back.
 */
#include "far/pins.h"
#include "far/kernel.h"
#include "far/logger.h"
#include "far/pages.h"
#include "sys/features.h"
#include "sys/memory.h"

#include <linux/mempolicy.h>
#include <stdlib.h>
#include <sys/uio.h>

#define LONGEST_FILL 8 /* more new pages than this cost about as much as a flush */
#define READ_FLAG_NOSIGNAL 0x100
#define READ_WRITE (PROT_READ | PROT_WRITE)

static size_t area_size(const struct pager *pager)
{
	return bytes_of(pager, PLACES + WINDOW_PAGES);
}

/* Nothing shows the flushes, so a flag of the same release stands in. It affects only speed. */
static bool move_is_batched(const struct pager *pager)
{
	struct iovec byte = { pager->buffers, 1 };

	return os_feature_allowed(OS_BATCHED_MOVE) &&
	       !os_syscall(SYS_preadv2, pager->empty_file, &byte, 1, 0, 0, READ_FLAG_NOSIGNAL);
}

int pins_open(struct pager *pager)
{
	size_t size = area_size(pager);
	long area;

	if (pager->move_uffd < 0)
		return 0;
	pager->migrates = !move_is_batched(pager);
	/* Not yet accessible, so that mlockall() does not fill it. */
	area = os_syscall(SYS_mmap, os_remote_address(size), size, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
	if (os_failed(area))
		return (int)area;
	pager->checked_area = (char *)area;
	pager->checked_staging = (char *)round_up(area, bytes_of(pager, WINDOW_PAGES));
	os_syscall(SYS_munlock, area, size);
	os_syscall(SYS_madvise, area, size, MADV_NOHUGEPAGE);
	os_syscall(SYS_madvise, area, size, MADV_DONTFORK);
	return kernel_register_target(pager, pager->checked_area, size)
		       ?: (int)os_syscall(SYS_mprotect, area, size, READ_WRITE);
}

void pins_close(struct pager *pager)
{
	os_unmap(pager->checked_area, area_size(pager));
}

/* A pin for writing would have faulted, and made the page dirty. */
bool pins_need_check(const struct pager *pager, const struct page *page)
{
	const _Atomic bool *lasting = pager->config.has_lasting_pins;

	/* The load pairs with holders_saw_pins(), which comes before the call that pins. */
	return (pager->move_uffd >= 0 || pager->migrates) &&
	       (!page->clean || (lasting && *lasting));
}

int pins_protection_of(void *address)
{
	if (os_syscall(SYS_madvise, address, 1, ADVICE_POPULATE_WRITE) != -EINVAL)
		return READ_WRITE;
	return os_syscall(SYS_madvise, address, 1, ADVICE_POPULATE_READ) != -EINVAL ? PROT_READ
										    : PROT_NONE;
}

static struct window *window_of(struct pager *pager, uint32_t place)
{
	return &pager->window[place / WINDOW_PAGES];
}

/* NULL for a hole. */
static struct page *page_at(struct pager *pager, uint32_t place)
{
	uint32_t slot = window_of(pager, place)->slots[place % WINDOW_PAGES];

	return is_armed_at(pager, slot, place) ? &pager->pages[slot] : NULL;
}

/* By mremap(), since it must be the same page. The staging area keeps its addresses. */
static void put_back(struct pager *pager, uint32_t place, uint32_t pages, int prot)
{
	struct window *window = window_of(pager, place);
	uint64_t start = window->base + place % WINDOW_PAGES;
	size_t length = bytes_of(pager, pages);
	long result = os_syscall(SYS_mprotect, staged_at(pager, place), length, prot)
			      ?: os_syscall(SYS_mremap, staged_at(pager, place), length, length,
					    MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP,
					    address_of(pager, start));

	if (os_failed(result)) {
		pager_log(pager, "far memory: cannot put back the pinned page at %p: %s",
			  address_of(pager, start), os_error_text((int)-result));
		abort();
	}
	/* If this fails, arm() finds that they are not ours, and they stay ordinary memory. */
	kernel_register(pager, start, start + pages);
	count(pager, FAR_FLUSHES, 1);
	for (uint32_t at = place % WINDOW_PAGES; pages--; at++) {
		page_set(pager, window->slots[at], PAGE_RESIDENT);
		pager->pages[window->slots[at]].clean = false;
		page_hold(pager, window->slots[at]);
		window->pages--;
		pager->staged--;
	}
	if (pager->warned_of_pins || !held_excess(pager))
		return;
	pager->warned_of_pins = true;
	pager_log(pager, "far memory: the kernel or a device has pinned over half of the budget; "
			 "going over the budget while those pages stay pinned");
}

/* Returns the place of the first that was refused, or `end`. */
static uint32_t move_on(struct pager *pager, uint32_t place, uint32_t end)
{
	uint64_t moved =
		kernel_move(pager, checked_at(pager, place), staged_at(pager, place), end - place);

	window_of(pager, place)->has_checked = true;
	count(pager, FAR_FLUSHES, !!moved);
	for (; moved--; place++) {
		if (page_at(pager, place))
			page_at(pager, place)->checked = true;
	}
	return place;
}

static void check_stretch(struct pager *pager, uint32_t place, uint32_t end, int prot)
{
	/* This fills the holes, and ends the sharing that a fork leaves, which is refused too. */
	os_syscall(SYS_madvise, staged_at(pager, place), bytes_of(pager, end - place),
		   ADVICE_POPULATE_WRITE);
	for (uint32_t at = place; at < end && pager->move_uffd >= 0; at++)
		at = move_on(pager, at, end);
	while (place < end) {
		uint32_t pages = 0;

		while (place + pages < end && page_at(pager, place + pages) &&
		       !page_at(pager, place + pages)->checked)
			pages++;
		if (pages)
			put_back(pager, place, pages, prot);
		place += pages + 1;
	}
}

/* From a page that needs the check to the last one that is within reach of it. */
static uint32_t end_of_stretch(struct pager *pager, uint32_t place, uint32_t limit)
{
	uint32_t end = place, holes = 0;

	for (; place < limit && holes <= LONGEST_FILL; place++) {
		const struct page *page = page_at(pager, place);

		if (!page) {
			holes++;
		} else if (pins_need_check(pager, page)) {
			window_of(pager, place)->fillers += holes;
			pager->fillers += holes;
			holes = 0;
			end = place + 1;
		}
	}
	return end;
}

/* Whether each page that needs the check has been replaced by a copy that nothing else holds. */
static bool migrate(struct pager *pager, uint32_t first, uint32_t end)
{
	char *start = staged_at(pager, first);
	size_t length = bytes_of(pager, end - first);
	bool any = false, done = true;

	for (uint32_t place = first, at = first; place < end; place = ++at) {
		while (at < end && page_at(pager, at) && pins_need_check(pager, page_at(pager, at)))
			at++;
		/* A page that a fork has left shared would be skipped without a word. */
		if (at > place)
			done &= !os_syscall(SYS_madvise, staged_at(pager, place),
					    bytes_of(pager, at - place), ADVICE_POPULATE_WRITE);
		any |= at > place;
	}
	count(pager, FAR_FLUSHES, any);
	if (!any || (done && !os_syscall(SYS_mbind, start, length, MPOL_LOCAL, NULL, 0,
					 MPOL_MF_MOVE | MPOL_MF_STRICT)))
		return true;
	os_syscall(SYS_mbind, start, length, MPOL_DEFAULT, NULL, 0, 0); /* for put_back() */
	return false;
}

void pins_check(struct pager *pager, uint32_t place, uint32_t end, int prot)
{
	uint64_t began = os_now_ns(), held = pager->held;

	if (pins_migrate(pager) && migrate(pager, place, end))
		return;
	while (place < end) {
		const struct page *page = page_at(pager, place);
		uint32_t next = place + 1;

		if (page && pins_need_check(pager, page)) {
			next = end_of_stretch(pager, place, end);
			check_stretch(pager, place, next, prot);
		}
		place = next;
	}
	pager->check_ns += pager->held > held ? os_now_ns() - began : 0;
}

void pins_drop(struct pager *pager, uint32_t first_window, uint32_t windows)
{
	bool any = false;

	for (uint32_t i = first_window; i < first_window + windows; i++) {
		any |= pager->window[i].has_checked;
		pager->fillers -= pager->window[i].fillers;
	}
	if (!any)
		return;
	/* It cannot fail, even after mlockall(). The places must be empty: see kernel_move(). */
	os_syscall(SYS_madvise, checked_at(pager, first_window * WINDOW_PAGES),
		   bytes_of(pager, (uint64_t)windows * WINDOW_PAGES), ADVICE_DONTNEED_LOCKED);
	count(pager, FAR_FLUSHES, 1);
}
