/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_FAR_PINS_H
#define ECOTLB_FAR_PINS_H

#include "far/state.h"

/* Makes the second staging area, if the kernel can tell which pages are pinned. */
int pins_open(struct pager *pager);
void pins_close(struct pager *pager);

/* Whether the page could have a pin, and the kernel would tell. */
bool pins_need_check(const struct pager *pager, const struct page *page);
/* The baselines that move one page at a time flush for each anyway, so they prefer UFFDIO_MOVE. */
static inline bool pins_migrate(const struct pager *pager)
{
	return pager->migrates && (moves_windows(pager) || pager->move_uffd < 0);
}

/* The protection of a present page, as for mmap(). */
int pins_protection_of(void *address);
/*
 * For places of one window that one mremap() has just filled, from a mapping that had `prot`. Makes
 * the pinned pages among them resident again.
 */
void pins_check(struct pager *pager, uint32_t place, uint32_t end, int prot);
/* Frees what the check has left of those windows. */
void pins_drop(struct pager *pager, uint32_t first_window, uint32_t windows);

#endif
