/* SPDX-License-Identifier: MIT */
/*
 * The two lazy forms of MADV_DONTNEED. A linked caller gives pages up and asks before it uses them
 * again, so they can be dropped later, many at a time. An unmodified program may write to them at
 * once, so there nothing can be put off: they are zeroed in place, and stay.
 */
#ifndef ECOTLB_LAZY_DISCARD_H
#define ECOTLB_LAZY_DISCARD_H

#include "util/range.h"

/* Each is of whole pages. The first gives them up, and waits for no reader. */
int discard_lazily(struct range range);
/* Counts them as kept in place. False if that passes the limit. */
bool discard_keep(struct range range);
struct range discard_find_kept(struct range range);

/* The pages are in use again, or gone. Returns how many bytes of them were known to be zero. */
uint64_t discard_cancel(struct range range);

/* Drops what has been given up. */
void discard_flush(void);
void discard_in_child(void);

#endif
