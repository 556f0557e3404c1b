/* SPDX-License-Identifier: MIT */
/*
 * Lazy frees. ecotlb_munmap() keeps a range mapped for a moment, so that the next matching
 * ecotlb_mmap() reuses it with no TLB flush, or many ranges are released with one flush. It covers
 * private anonymous memory, PROT_NONE reservations and read-only file mappings, if no address is
 * given.
 *
 * The library knows only what these calls tell it:
 *  - Unmap, protect and remap what ecotlb_mmap() gave you through these calls alone.
 *  - Free with ECOTLB_SYNC a range that other calls have marked (mlock, mbind, a lasting madvise,
 *    userfaultfd), whose pages the kernel may still hold (vmsplice, io_uring, RDMA), or whose file
 *    has a flock or open-file lock.
 *  - Call ecotlb_flush() before mapping at a fixed address by any other means.
 *  - Use ECOTLB_LAZY_NO_REUSE if new mappings must have no resident pages, as for userfaultfd or
 *    mbind.
 *
 * Threads: any calls may overlap. The four mapping calls use no malloc, are no cancellation point
 * and may be made in a signal handler. While there are readers, one that interrupts a call to the
 * library may fail with EDEADLK.
 *
 * Fork: the child starts stopped, with no thread joined, and keeps its read lock. Ranges that were
 * still waiting for readers stay mapped in it.
 */
#ifndef ECOTLB_LAZY_H
#define ECOTLB_LAZY_H

#include <ecotlb/ecotlb.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* In ecotlb_lazy_opts.flags: only batch, and never hand a freed range out again. */
#define ECOTLB_LAZY_NO_REUSE 1U

struct ecotlb_lazy_opts {
	size_t size;
	/*
	 * The most memory to hold: 64 KiB to 1 TiB. The default is 32 MiB, plus what was released
	 * and then asked for again within the last second.
	 */
	uint64_t hold_bytes;
	uint64_t epoch_ns; /* the longest to hold it: 1 ms to 1 minute; default 30 ms */
	uint64_t flags;
	/*
	 * For a program that uses RCU: its synchronize_rcu(), which a thread of the library will
	 * call. Until the stop, each free then waits for the read-side sections that had begun, as
	 * it does for other readers. Inside one, make no call that blocks for readers. That thread
	 * may hold the flavour's locks at any time, so stop the library before a fork whose child
	 * uses RCU.
	 */
	void (*wait_for_readers)(void);
};

/*
 * Starts the reclaimer thread. Until then, and after ecotlb_lazy_stop(), every call goes straight
 * to the kernel. -EALREADY if it runs.
 */
ECOTLB_API int ecotlb_lazy_start(const struct ecotlb_lazy_opts *opts);

/*
 * Releases what is held, which may wait for readers, and ends the thread. -EBUSY while a thread is
 * joined, or the caller has the read lock.
 */
ECOTLB_API int ecotlb_lazy_stop(void);

/* For ecotlb_munmap() and ecotlb_flush(): wait for readers, and finish before returning. */
#define ECOTLB_SYNC 1U

/*
 * As in libc, down to MAP_FAILED or -1 with errno. `new_address` counts with MREMAP_FIXED.
 * A call that needs a range that still waits for readers fails with EBUSY.
 */
ECOTLB_API void *ecotlb_mmap(void *address, size_t length, int prot, int flags, int fd,
			     off_t offset);
ECOTLB_API int ecotlb_munmap(void *address, size_t length, unsigned flags);
ECOTLB_API int ecotlb_mprotect(void *address, size_t length, int prot);
ECOTLB_API void *ecotlb_mremap(void *address, size_t old_length, size_t new_length, int flags,
			       void *new_address);

/*
 * Blocks of the page heap, for allocators. Freed blocks are split, merged and handed out again, and
 * are zeroed only on request. They take whole pages, so they suit sizes from ECOTLB_LARGE_BLOCK up.
 * They wait for no reader. `alignment` is 0 or a power of two, and a resized block is aligned to a
 * page. The last two calls must be given the block's present size. A failed resize leaves the block
 * as it was. Both first take back what was discarded of it.
 */
#define ECOTLB_LARGE_BLOCK ((size_t)128 << 10)
#define ECOTLB_ZEROED 2U

ECOTLB_API void *ecotlb_block_alloc(size_t size, size_t alignment, unsigned flags);
ECOTLB_API void *ecotlb_block_resize(void *block, size_t size, size_t new_size);
ECOTLB_API int ecotlb_block_free(void *block, size_t size);

/*
 * Makes jemalloc 5 purge lazily, in the arenas that it chooses by itself, and starts the library if
 * need be. Pass it jemalloc's `mallctl`. Call it once, while no other thread changes those arenas'
 * extent hooks. -EEXIST if they are already set. -ENOTSUP if that jemalloc has no such hooks, or
 * commits memory itself, as under vm.overcommit_memory=2.
 */
ECOTLB_API int ecotlb_jemalloc_install(int (*mallctl)(const char *name, void *old, size_t *old_size,
						      void *value, size_t size));

/*
 * Lazy MADV_DONTNEED, for pools, on whole pages of private anonymous memory from any source.
 * ecotlb_discard() gives them up. They stay as they are for today's readers, and are then dropped
 * with many others. Until they are taken back, or freed by this library, they must not be
 * used otherwise, moved, or unmapped by any other call.
 *
 * ecotlb_take_back() may take any part of what was given up, and blocks while a reader may still
 * use that part. It returns 1 if all of it is known to be zero, and 0 if each page may be zero or
 * as it was. After an error, the pages are still given up.
 */
ECOTLB_API int ecotlb_discard(void *address, size_t length);
ECOTLB_API int ecotlb_take_back(void *address, size_t length);

/* Releases every range that no reader can reach. -EAGAIN if some had to be kept for a retry. */
ECOTLB_API int ecotlb_flush(unsigned flags);

/*
 * Readers. A range given to ecotlb_munmap() or ecotlb_discard() stays valid for each thread that
 * was a reader at that moment, whatever the limits of size and age. (What ecotlb_mremap() or
 * MAP_FIXED removes does not.) Both calls return at once, except that they block for those readers
 * with ECOTLB_SYNC and while the library is stopped. ecotlb_munmap() also blocks for a range that
 * the library keeps no record of, such as one that ecotlb_mmap() did not map since the start.
 * Without ECOTLB_SYNC it never fails for the caller's own lock, and leaves the range to a later
 * call.
 *
 * A thread is a reader between ecotlb_read_lock() and ecotlb_read_unlock(). The lock nests,
 * excludes nobody, and works while the library is stopped. A call that would block for the caller's
 * own lock fails with EDEADLK. Only a thread's first lock can fail for lack of resources, and that
 * one must not be in a signal handler. Unlocking without the lock is -ENOENT. A thread that ends
 * with the lock keeps it for good.
 */
ECOTLB_API int ecotlb_read_lock(void);
ECOTLB_API int ecotlb_read_unlock(void);

/*
 * A thread that has joined is a reader all the time, and sweeps when it holds no pointer into a
 * range that may have been freed. It also sweeps while any call blocks for readers, so it must hold
 * no such pointer across that call. It leaves before a long wait, and by itself when it ends.
 *
 * A thread can join after the start (-ESRCH), and once (-EALREADY). Sweeping or leaving without
 * having joined is -ENOENT.
 */
ECOTLB_API int ecotlb_join(void);
ECOTLB_API int ecotlb_sweep(void);
ECOTLB_API int ecotlb_leave(void);

struct ecotlb_lazy_stats {
	size_t size;
	uint64_t deferred;	 /* frees that returned before the kernel saw them */
	uint64_t reused;	 /* mappings and blocks served from a freed range */
	uint64_t passed_through; /* frees that went to the kernel at once */
	uint64_t batches;	 /* releases, each of one or more ranges */
	uint64_t held_bytes;	 /* freed and not yet released, pending_bytes included */
	uint64_t peak_held_bytes;
	uint64_t pending_bytes;	  /* waiting for readers */
	uint64_t stalled_readers; /* readers that have kept a free waiting for an epoch */
};

/* Fills in as much as `stats->size` has room for. The counts are of this process alone. */
ECOTLB_API int ecotlb_lazy_get_stats(struct ecotlb_lazy_stats *stats);

#ifdef __cplusplus
}
#endif

#endif
