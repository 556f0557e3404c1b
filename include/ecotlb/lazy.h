/* SPDX-License-Identifier: MIT */
/*
 * Lazy frees. ecotlb_munmap() keeps a range mapped for a moment, so that the next matching
 * ecotlb_mmap() reuses it with no TLB flush, or many ranges are released with one flush. Reuse may
 * still make cheap system calls: mincore for an anonymous range, and fcntl and fstat for a file.
 * It covers private anonymous memory, PROT_NONE reservations and read-only file mappings, if no
 * address is given.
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
 * and may be made in a signal handler. While a thread is joined, one that interrupts a call to the
 * library may fail with EDEADLK.
 *
 * Fork: the child starts stopped, with no thread joined. Ranges that were still waiting for
 * readers stay mapped in it.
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
	 * it does for joined threads. Inside one, make no call that blocks for readers. That thread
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

/* Releases what is held and ends the thread. -EBUSY while a thread is joined. */
ECOTLB_API int ecotlb_lazy_stop(void);

/* For ecotlb_munmap() and ecotlb_flush(): wait for joined threads, and finish before returning. */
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
 * Lazy MADV_DONTNEED, for pools and allocators, on whole pages of private anonymous memory from any
 * source. ecotlb_discard() gives them up, and they are dropped with many others within the limits
 * of size and age. It does not wait for joined threads. Until they are taken back, or unmapped by
 * ecotlb_munmap(), they must not be used, moved, or unmapped by any other call.
 *
 * ecotlb_take_back() may take any part of what was given up. It returns 1 if all of that is known
 * to be zero, and 0 if each page may be zero or as it was. The library stops remembering dropped
 * pages as zero while it remembers 16,384 separate runs of them.
 */
ECOTLB_API int ecotlb_discard(void *address, size_t length);
ECOTLB_API int ecotlb_take_back(void *address, size_t length);

/* Releases every range that no reader can reach. -EAGAIN if some had to be kept for a retry. */
ECOTLB_API int ecotlb_flush(unsigned flags);

/*
 * Readers. A range given to ecotlb_munmap() stays valid until each joined thread has swept or
 * left, whatever the limits of size and age. (What ecotlb_mremap() or MAP_FIXED removes does not.)
 * A thread sweeps when it holds no pointer into a range that may have been freed, and leaves
 * before a long wait.
 *
 * ecotlb_munmap() blocks until then with ECOTLB_SYNC, and for a range that the library has no
 * record of: one that ecotlb_mmap() did not map since the start, huge pages, a mapping past the
 * 65,536th, or one that a failed fixed mapping touched. A joined thread sweeps while it blocks, so
 * it must hold no pointer into a freed range across such a call.
 *
 * Up to 1021 threads may join (-EUSERS), after the start (-ESRCH), once each (-EALREADY). A thread
 * that ends leaves by itself. Sweeping or leaving without having joined is -ENOENT.
 */
ECOTLB_API int ecotlb_join(void);
ECOTLB_API int ecotlb_sweep(void);
ECOTLB_API int ecotlb_leave(void);

struct ecotlb_lazy_stats {
	size_t size;
	uint64_t deferred;	 /* frees that returned before the kernel saw them */
	uint64_t reused;	 /* mappings served from a freed range */
	uint64_t passed_through; /* frees that went to the kernel at once */
	uint64_t batches;	 /* releases, each of one or more ranges */
	uint64_t held_bytes;	 /* freed and not yet released, pending_bytes included */
	uint64_t peak_held_bytes;
	uint64_t pending_bytes;	  /* waiting for readers */
	uint64_t stalled_readers; /* joined threads that have kept a free waiting for an epoch */
};

/* Fills in as much as `stats->size` has room for. The counts are of this process alone. */
ECOTLB_API int ecotlb_lazy_get_stats(struct ecotlb_lazy_stats *stats);

#ifdef __cplusplus
}
#endif

#endif
