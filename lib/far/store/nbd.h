/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_FAR_STORE_NBD_H
#define ECOTLB_FAR_STORE_NBD_H

#include "far/store/store.h"

extern const struct store_kind nbd_store;

/* Loads libnbd. Any thread may call it. */
int nbd_store_load(struct far_reason *why);
/* Whether a pager in this network namespace has the store, even if it is not connected now. */
bool nbd_store_is_locked(const char *uri);
/* Ends the connection if a write is unanswered, so that no more of it is sent. */
void nbd_store_abandon_writes(struct store *store);

#endif
