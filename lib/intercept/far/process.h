/* SPDX-License-Identifier: MIT */
/*
 * The process's pager. It starts with the first large mapping, so that a shell or a launcher does
 * not take the store from the program that it runs.
 *
 * Only the far preload library has this folder's code, and WITH_FAR is 1 there.
 */
#ifndef ECOTLB_INTERCEPT_FAR_PROCESS_H
#define ECOTLB_INTERCEPT_FAR_PROCESS_H

#include "intercept/far_settings.h"
#include "util/range.h"

#define FAR_THRESHOLD MIB

void far_enable(const struct far_settings *checked);

/* The pager, or NULL. The second starts it if it can, and the third needs a far page in the range.
 */
struct pager *far_running(void);
struct pager *far_started(void);
struct pager *far_owner_of(uintptr_t start, size_t length);

/* Makes a new mapping far, or counts it as left local. */
bool far_adopt(struct pager *pager, uintptr_t start, size_t length, bool worth_a_warning);
void far_left_local(size_t length, bool store_is_full);
/* Makes the range ordinary memory. */
long far_disown(uintptr_t start, size_t length);
/* For good: pages must stay where they are. */
void far_stop(const char *why);
/* The same, and all far memory becomes ordinary memory. */
void far_give_up(const char *why);

/* Before the program installs a seccomp filter. */
void far_before_filter(bool on_all_threads);
bool far_is_filtered(void);
/* Gives the pager's threads the capabilities of the caller. */
void far_share_rights(void);

/* Before a call that leaves some far memory unlike a new mapping. */
void far_saw_change(void);
/* While this stays the same, no far page has been evicted, and no far mapping changed. */
uint64_t far_generation(void);

/* In a child that was forked without its far memory, not even their headers can be read. */
extern struct range far_fenced_blocks;

/* -ENOMEM if a child could not have the far memory. */
int far_fork_error(void);
void far_before_fork(void);
void far_after_fork(bool child);

#endif
