/* SPDX-License-Identifier: MIT */
/* Keeps a second user off an NBD export, from another container or machine. */
#ifndef ECOTLB_FAR_STORE_LEASE_H
#define ECOTLB_FAR_STORE_LEASE_H

#include "far/store/store.h"

#define LEASE_BYTES (64 * KIB) /* at the end of the store: a whole page, whatever the page size */

/* Zero is no lease. */
struct lease {
	struct store *store;
	struct transfer transfer; /* in use while it has `done` */
	char *page;
	uint64_t owner, renewals, token;
	uint64_t scope; /* where the lock on the URI holds */
	int notes;	/* see open_notes() */
	uint64_t due;
	uint64_t began, valid_until; /* of the last renewal, by the real clock */
	bool was_late, has_abandoned;
	int error;	 /* of the last transfer */
	bool must_write; /* the record has just been read, and is still ours */
	bool is_held, is_lost;
};

/* Fails with -EBUSY if another user has the store. Takes the lease only if `take` is set. */
int lease_open(struct lease *lease, struct store *store, bool take);
/* Renews it when that is due. Returns the time for the next call. */
uint64_t lease_step(struct lease *lease);
/* False from shortly before another user could take over, until the next renewal. */
bool lease_allows_writes(const struct lease *lease);
/* Call it before the store sends anything. It gives up writes that could outlast the lease. */
void lease_fence(struct lease *lease);
/* Before the store is closed, and after. */
void lease_release(struct lease *lease);
void lease_free(struct lease *lease);

#endif
