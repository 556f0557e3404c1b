/* SPDX-License-Identifier: MIT */
/*
 * Which file each process had at an address. The kernel's record of new mappings covers even a
 * process that has ended before we look. /proc covers older ones, and all where perf is denied.
 */
#ifndef ECOTLB_PROFILE_SPACES_H
#define ECOTLB_PROFILE_SPACES_H

#include "profile/modules.h"

struct spaces;

struct place {
	struct module *module; /* NULL if the address is in no executable mapping */
	uint64_t address;      /* the module's own */
};

struct spaces *spaces_new(struct modules *modules);
void spaces_free(struct spaces *spaces);

/* Readable when records are piling up. Negative if there are none to be had. */
int spaces_descriptor(const struct spaces *spaces);

/* Applies what happened before `time`. */
void spaces_advance(struct spaces *spaces, uint64_t time);
/* Reads a process's mappings now, in case it ends soon after its first sample. */
void spaces_prepare(struct spaces *spaces, pid_t pid);
struct place spaces_find(struct spaces *spaces, pid_t pid, uint64_t address);

/* The records lost since the last call. */
uint64_t spaces_take_lost(struct spaces *spaces);

#endif
