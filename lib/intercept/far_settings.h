/* SPDX-License-Identifier: MIT */
/* The variables of far memory, for `ecotlb run` and for the far preload library. */
#ifndef ECOTLB_INTERCEPT_FAR_SETTINGS_H
#define ECOTLB_INTERCEPT_FAR_SETTINGS_H

#include "far/pager.h"
#include "intercept/settings.h"

#include <limits.h>

#define EVICT_VARIABLE "ECOTLB_EVICT"
#define LOCAL_AUTO "auto"

struct far_settings {
	char store[2 * PATH_MAX]; /* a file's path is made absolute */
	struct pager_config config;
	bool is_checked;  /* by far_settings_check(), in a process that led to this one */
	bool is_filtered; /* by more than it was checked under */
};

/* An enum ecotlb_far_evict, or -1. */
int far_evict_named(const char *name);
#define EVICT_NAMES "lazy, sync, pipelined or batched"

/* The store must be named. Unlike other variables, a bad one of these is an error. */
int far_settings_read(struct far_settings *wish, struct far_reason *why);
bool far_is_file(const struct far_settings *wish);
/* Whether it names several servers, which only `ecotlb run` can make into a store. */
bool far_has_replicas(const struct far_settings *wish);

/* Tries the kernel and the store. If they will do, tells later processes that the store is theirs.
 */
int far_settings_check(struct far_settings *wish, struct far_reason *why);

/* Empties a file store, unless a process still has it. */
void far_settings_clean_up(const struct far_settings *wish);

#endif
