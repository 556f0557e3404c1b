/* SPDX-License-Identifier: MIT */
/* Which mappings may linger after munmap, by their arguments. The profiler's advice asks too. */
#ifndef ECOTLB_VM_RULES_H
#define ECOTLB_VM_RULES_H

#include "util/base.h"

#include <linux/magic.h>
#include <sys/mman.h>

#define DEFAULT_EPOCH (30 * NS_PER_MS)
/* The smallest block of malloc that is held. */
#define MIN_BLOCK (128 * KIB)
/* glibc may serve a shorter block from its heaps. */
#define MAX_MMAP_THRESHOLD (32 * MIB)
/* The most that is held with one thread. glibc keeps as much at the top of a heap. */
#define ALONE_LIMIT (64 * MIB)
/* The most that --madvise leaves resident. */
#define DEFAULT_MAX_KEPT (56 * MIB)
/* A process is hot once it has unmapped this much in a second. A shootdown counts as the second. */
#define HOT_BYTES (32 * MIB)
#define HEAT_OF_A_CALL (256 * KIB)

#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e

/* Whether a mapping is a plain view of the page cache. */
static inline bool filesystem_is_local(uint32_t magic)
{
	switch (magic) {
	case BCACHEFS_MAGIC:
	case BTRFS_SUPER_MAGIC:
	case EROFS_SUPER_MAGIC_V1:
	case EXT4_SUPER_MAGIC:
	case F2FS_SUPER_MAGIC:
	case OVERLAYFS_SUPER_MAGIC:
	case RAMFS_MAGIC:
	case SQUASHFS_MAGIC:
	case TMPFS_MAGIC:
	case XFS_SUPER_MAGIC:
	case ZFS_MAGIC:
		return true;
	default:
		return false;
	}
}

static inline bool anon_may_linger(int prot, int flags)
{
	return (prot == PROT_NONE || prot == (PROT_READ | PROT_WRITE)) &&
	       (flags & ~(MAP_NORESERVE | MAP_STACK)) == (MAP_PRIVATE | MAP_ANONYMOUS);
}

static inline bool file_may_linger(int prot, int flags)
{
	flags &= ~MAP_NORESERVE;
	return prot == PROT_READ && (flags == MAP_PRIVATE || flags == MAP_SHARED);
}

#endif
