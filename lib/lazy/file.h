/* SPDX-License-Identifier: MIT */
/*
 * Which file mappings may linger. One that does keeps its open file alive, and with it any write
 * access (which blocks exec and memfd seals) and any flock, open-file lock or lease. So read-only
 * mappings of read-only descriptors linger, and none of a file that we saw locked.
 */
#ifndef ECOTLB_LAZY_FILE_H
#define ECOTLB_LAZY_FILE_H

#include "lazy/heaps.h"

/*
 * Fills in the key, for a request that has passed file_may_linger(). A mapping is worth keeping
 * for reuse from the second time that it is asked for.
 */
enum free_policy file_classify(struct heap_request *request);
/* After the mmap, since another thread may have put another file behind the descriptor. */
bool file_is_unchanged(const struct heap_request *request);

/* Returns true if that is news, and so what is held must go. */
bool file_saw_lock(int fd);
bool file_may_be_locked(const struct reuse_key *key);

#endif
