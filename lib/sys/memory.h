/* SPDX-License-Identifier: MIT */
/* The library's own mappings, and calls on the program's. */
#ifndef ECOTLB_SYS_MEMORY_H
#define ECOTLB_SYS_MEMORY_H

#include "util/base.h"

#include <sys/uio.h>

size_t os_page_size(void);

/*
 * A hint for a mapping of our own. It is far below where the kernel places the program's, so that
 * ours is never in the way of one that grows or has a chosen address.
 */
void *os_remote_address(size_t size);

/* Zeroed memory that takes no room until it is touched, or NULL. */
void *os_map(size_t size);
/* Does nothing with NULL. */
void os_unmap(void *memory, size_t size);
/* As os_map(), but a forked child finds it zero, if its fork handler calls os_wipe_in_child(). */
void *os_map_unforked(size_t size);
void os_wipe_in_child(void *memory, size_t size);

/* Empties many ranges, with one flush on kernels that batch. Returns the bytes done, maybe 0. */
size_t os_discard_ranges(const struct iovec *ranges, size_t count);

/* Copies through a pointer that may be bad. Where the kernel will not check it, we trust it. */
bool os_read_memory(void *to, uintptr_t from, size_t size);

#endif
