/* SPDX-License-Identifier: MIT */
/* Reads one copy of a replicated store, which otherwise answers from the first that works. */
#ifndef ECOTLB_FAR_STORE_COPIES_H
#define ECOTLB_FAR_STORE_COPIES_H

#include "far/store/store.h"

#define MAX_COPIES 8
/* Beside an export of this name, its server has one for each copy. */
#define REPLICAS_EXPORT "ecotlb-replicas"
#define COPY_NAME "copy%u"

/* Zero has no connection. */
struct copies {
	struct store store;
	uint64_t now;
	unsigned index; /* of the last that was asked */
};

static inline bool store_has_copies(const struct store *store)
{
	return strstr(store->name, "/" REPLICAS_EXPORT "?");
}

/* Reads from the copy `index`, and waits for it. Returns whether that worked. */
bool copies_read(struct copies *copies, const struct store *all, struct transfer transfer);
void copies_close(struct copies *copies);

#endif
