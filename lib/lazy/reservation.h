/* SPDX-License-Identifier: MIT */
/*
 * Mappings made with PROT_NONE, of which the program trims the ends and opens one part. The free
 * zeroes that part. It is closed before the reuse, together with many neighbours, since closing
 * flushes. Opening it again keeps its pages, and does not flush.
 *
 * A trimmed end stays mapped, and as inaccessible as it was. Any other use *settles* a reservation:
 * it becomes just what the kernel alone would have made, and is not reused.
 *
 * The caller has the heap of mappings locked.
 */
#ifndef ECOTLB_LAZY_RESERVATION_H
#define ECOTLB_LAZY_RESERVATION_H

#include "lazy/heaps.h"

struct extent *reservation_take(struct visit *visit, struct heap_request *request,
				struct place *place);

/* Each comes before the program's call. False if the range is not in a reservation fit for it. */
bool reservation_open(struct visit *visit, struct range range);
bool reservation_saw_dontfork(struct visit *visit, struct range range);
/* This one does the work of the munmap(). */
bool reservation_unmap(struct visit *visit, struct range range);

/* Settles those that overlap the range, or with `only_trimmed` those whose trimmed ends do. */
void reservations_settle(struct heap *heap, struct range range, bool only_trimmed);

#endif
