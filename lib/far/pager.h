/* SPDX-License-Identifier: MIT */
/*
 * The pager as its two front ends see it: api.c for linked programs, and the far preload library.
 *
 * One thread owns all of its state, serves the faults and evicts. Other threads ask it by
 * pager_call() and hold no lock that it needs, so their own stacks may be far. Results follow
 * sys/call.h.
 */
#ifndef ECOTLB_FAR_PAGER_H
#define ECOTLB_FAR_PAGER_H

#include "far/types.h"

#define PAGER_THREADS 2

struct pager;

/* Whether the kernel tells a pager which pages are pinned, so that it can leave those alone. */
bool pager_detects_pins(void);
/* The same, for the pages of a read from a FUSE file with direct_io. */
bool pager_detects_fuse_reads(void);

/* Whether the name of a store is file:PATH. */
bool pager_store_is_file(const char *store);

/* Loads the library that the store needs, if any. pager_open() does too. */
int pager_prepare(const char *store, struct far_reason *why);
int pager_open(const struct pager_config *config, struct pager **pager, struct far_reason *why);
/* Ends its threads, after which any call fails. */
bool pager_end(struct pager *pager);
/* And frees it. The caller unmaps what was adopted. */
void pager_close(struct pager *pager);

struct store_facts {
	uint64_t size;
	uint64_t identity; /* of a file, for `own_file` */
};

/* Whether pager_open() would work. It leaves a file empty, and an NBD export untouched. */
int pager_try(const struct pager_config *config, struct store_facts *facts, struct far_reason *why);

/* Whether any page of the range is far. Takes no lock. */
bool pager_overlaps(const struct pager *pager, uintptr_t start, size_t length);

/* In a forked child, whose copy of the pager has no thread. */
void pager_fence_off(const struct pager *pager);

long pager_call(struct pager *pager, enum pager_request request, const long args[PAGER_ARGS]);
#define pager_ask(pager, request, ...) \
	pager_call(pager, request, (const long[PAGER_ARGS]){ __VA_ARGS__ })

int pager_stats(struct pager *pager, struct ecotlb_far_stats *stats);

#endif
