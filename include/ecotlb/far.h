/* SPDX-License-Identifier: MIT */
/*
 * Far memory is a region of which only a set amount, the budget, stays resident. The rest is paged
 * to a store, which is a file or an NBD server. Use the region as plain memory. The store has the
 * only copy of an evicted page: if it cannot return the page, the library logs one line and the
 * access raises SIGBUS.
 *
 * The library tracks the state of every page, so follow these rules:
 *  - Do not call munmap, mremap, mlock or madvise on the region. Use ecotlb_far_discard() in place
 *    of MADV_DONTNEED.
 *  - Before Linux 6.10, or on a network file system, pin the buffers that the kernel or a device
 *    accesses directly, as with O_DIRECT, io_uring, AIO, RDMA or another process's
 *    process_vm_writev(). If `user_mode_only` is set in the statistics, pin any buffer that you
 *    pass to a system call, or the call may fail with EFAULT.
 *  - On any kernel, pin a buffer that a device keeps in order to read it, as RDMA may.
 *  - Pin robust mutexes, priority-inheritance mutexes and thread stacks, because the kernel does
 *    not wait for their pages.
 *  - With an NBD store, do not let malloc() allocate from the region, because libnbd calls
 *    malloc().
 *
 * Threads: all functions except ecotlb_far_destroy() may be called concurrently. A region handles
 * one call at a time, and keeps serving page faults meanwhile. Each region starts two threads,
 * which have their own descriptor table.
 *
 * Fork: in the child, an access to the region raises SIGSEGV, and the functions fail with ECHILD.
 */
#ifndef ECOTLB_FAR_H
#define ECOTLB_FAR_H

#include <ecotlb/ecotlb.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ecotlb_far;

enum ecotlb_far_evict {
	/* Flush once for a window of pages, and write them an epoch later. */
	ECOTLB_FAR_LAZY,
	/* A baseline: flush and write one page at a time. */
	ECOTLB_FAR_SYNC,
	/* A baseline: flush for each page, with as many writes in flight as ECOTLB_FAR_LAZY. */
	ECOTLB_FAR_PIPELINED,
	/* A baseline: flush once for a window of pages, and write them at once. */
	ECOTLB_FAR_BATCHED
};

struct ecotlb_far_opts {
	size_t size;
	uint64_t region_bytes; /* up to 1 TiB; rounded up to pages */
	uint64_t local_bytes;  /* the budget: 1 MiB to 1 TiB */
	/*
	 * An NBD URI, "file:PATH" for a new or empty file, or "file:FOLDER" for a temporary file in
	 * that folder. The default is a temporary file in $TMPDIR or /var/tmp. Only one region at a
	 * time can use a store.
	 */
	const char *store;
	/*
	 * The least time between choosing a page for eviction and writing it out. A page that is
	 * used in that time stays resident. From 1 us to 1 minute; the default is 1 ms.
	 */
	uint64_t epoch_ns;
	uint64_t deadline_ns; /* the longest wait for a page: 10 ms to 1 hour; default 10 s */
	uint64_t evict;	      /* an enum ecotlb_far_evict */
};

/*
 * Creates a region, filled with zeros. On failure, it logs the reason and sets errno: ENOSPC if the
 * store is smaller than the region, EEXIST if the file holds data, EBUSY if another region is using
 * the store, and EPERM if userfaultfd is denied.
 */
ECOTLB_API struct ecotlb_far *ecotlb_far_create(const struct ecotlb_far_opts *opts);

/* Unmaps the region, and empties the store if it is a named file. Does nothing for NULL. */
ECOTLB_API void ecotlb_far_destroy(struct ecotlb_far *region);

ECOTLB_API void *ecotlb_far_base(const struct ecotlb_far *region);

/*
 * The functions that take a range fail with EINVAL unless it lies within the region. Pinning,
 * unpinning and prefetching apply to every page that the range overlaps.
 *
 * Pinned pages are resident when ecotlb_far_pin() returns, and stay resident until they have been
 * unpinned as many times. Pinning fails with EOVERFLOW if a page already has 65,535 pins, with
 * ENOMEM if the pinned pages would exceed the budget, and with EIO if a page cannot be fetched.
 * Unpinning a page that is not pinned fails with EINVAL. A call that fails changes no pins.
 */
ECOTLB_API int ecotlb_far_pin(struct ecotlb_far *region, void *address, size_t length);
ECOTLB_API int ecotlb_far_unpin(struct ecotlb_far *region, void *address, size_t length);

/*
 * Starts fetching the range, up to the size of the budget, and returns without waiting. Fails with
 * EAGAIN if 64 prefetches are already waiting.
 */
ECOTLB_API int ecotlb_far_prefetch(struct ecotlb_far *region, void *address, size_t length);

/*
 * Frees a range of whole pages, which then read as zeros, even if they raised SIGBUS before. Fails
 * with EBUSY if one of them is pinned.
 */
ECOTLB_API int ecotlb_far_discard(struct ecotlb_far *region, void *address, size_t length);

/*
 * Changes the budget. If it is lower, the excess pages are evicted in the background. Fails with
 * EBUSY if more than the new budget is pinned.
 */
ECOTLB_API int ecotlb_far_set_budget(struct ecotlb_far *region, uint64_t local_bytes);

struct ecotlb_far_stats {
	size_t size;
	uint64_t budget_bytes;
	uint64_t local_bytes; /* resident, or being fetched or evicted */
	uint64_t peak_local_bytes;
	uint64_t remote_bytes;
	uint64_t pinned_bytes;
	uint64_t user_mode_only; /* 1 if system calls fail on an evicted page */
	/* Totals since the region was created. The fields from `evicted` to `lost` count pages. */
	uint64_t evicted;
	uint64_t zero_pages; /* evicted without a write, because they were all zeros */
	uint64_t fetched;
	uint64_t rescued; /* used after being chosen for eviction, and so kept */
	uint64_t lost;	  /* could not be fetched, and raised SIGBUS */
	uint64_t faults;
	uint64_t flushes; /* system calls for eviction that flush the TLB */
	uint64_t store_reads;
	uint64_t store_writes;
	uint64_t store_errors; /* requests that failed */
};

/* Fills in the fields that fit within `stats->size`. */
ECOTLB_API int ecotlb_far_get_stats(struct ecotlb_far *region, struct ecotlb_far_stats *stats);

#ifdef __cplusplus
}
#endif

#endif
