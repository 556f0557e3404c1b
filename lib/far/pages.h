/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_FAR_PAGES_H
#define ECOTLB_FAR_PAGES_H

#include "far/state.h"

void page_set(struct pager *pager, uint64_t slot, enum page_state state);
/* Keeps a resident page from eviction for a while. */
void page_hold(struct pager *pager, uint64_t slot);
/* Ends that, once the while is over. */
void pages_release_held(struct pager *pager);
/* Gives a slot that is in doubt a new place in the store. False if the store has none to spare. */
bool page_relocate(struct pager *pager, uint64_t slot);
/* Marks the resident pages of the range as dirty. */
void pages_dirty(struct pager *pager, uint64_t start, uint64_t end, bool rewritten);
uint32_t page_checksum(const struct pager *pager, const void *data);
/* The slots from `slot` to the end of its group. */
static inline uint64_t rest_of_group(uint64_t slot)
{
	return GROUP_PAGES - slot % GROUP_PAGES;
}

bool pages_have_room(struct pager *pager, uint64_t count);

/* Its pages become remote again, and its data is ignored when it arrives. */
void pages_cancel_read(struct pager *pager, struct request *read);
void pages_cancel_reads(struct pager *pager, uint64_t start, uint64_t end);

/* These three change only our records. */
void pages_adopt(struct pager *pager, uint64_t start, uint64_t end);
void pages_forget(struct pager *pager, uint64_t start, uint64_t end);
void pages_move(struct pager *pager, uint64_t start, uint64_t end, uint64_t to);
void pages_empty(struct pager *pager, struct span piece);

void budget_set(struct pager *pager, uint64_t pages);
/* After a time over the budget: come down from here, while faults are still served. */
void budget_resume(struct pager *pager);

void backoff_fail(struct pager *pager, struct backoff *backoff);
bool backoff_is_over(struct pager *pager, const struct backoff *backoff);

#endif
