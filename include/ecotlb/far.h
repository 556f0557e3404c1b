/* SPDX-License-Identifier: MIT */
/*
 * Far memory: a region that is larger than its local budget, paged to a file or an NBD server.
 * Use it as plain memory. A touch of a page that cannot be had gives SIGBUS, after one log line.
 *
 * The library must know what becomes of the region's pages:
 *  - Do not unmap, remap, lock or advise them. ecotlb_far_discard() stands in for MADV_DONTNEED.
 *  - Pin what the kernel or a device holds on to: buffers for O_DIRECT, io_uring, AIO or RDMA. If
 *    `user_mode_only` is set in the statistics, pin what any system call touches, or it fails with
 *    EFAULT.
 *  - Pin robust mutexes and threads' stacks: the kernel does not wait for a page as a thread ends.
 *  - With an NBD store, malloc() must not hand out the region, as libnbd uses it.
 *
 * Threads: any calls may overlap, apart from ecotlb_far_destroy(). A region serves them one at a
 * time, and faults meanwhile. Each region has two threads, and no descriptor of the program's.
 *
 * Fork: in the child, a touch of the region gives SIGSEGV, and the calls fail with ECHILD.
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
	ECOTLB_FAR_LAZY,     /* one flush for a window of pages, which are written an epoch later */
	ECOTLB_FAR_SYNC,     /* a baseline: flush and write one page at a time */
	ECOTLB_FAR_PIPELINED /* a baseline: flush each page, with as many writes in flight as lazy
			      */
};

struct ecotlb_far_opts {
	size_t size;
	uint64_t region_bytes; /* up to 1 TiB; rounded up to pages */
	uint64_t local_bytes;  /* the budget: 1 MiB to 1 TiB */
	/*
	 * An NBD URI; "file:PATH", for a new or empty file; or "file:FOLDER", for a temporary file
	 * there. By default, a temporary file in $TMPDIR or /var/tmp. It serves one region at a
	 * time.
	 */
	const char *store;
	uint64_t epoch_ns; /* how long a page has to be rescued: 1 us to 1 minute; default 1 ms */
	uint64_t deadline_ns; /* the longest wait for a page: 10 ms to 1 hour; default 10 s */
	uint64_t evict;	      /* an enum ecotlb_far_evict */
};

/*
 * The region starts as zeros. A failure also logs its reason. ENOSPC if the store is smaller than
 * the region, EEXIST if the file holds data, EBUSY if another region has the store, and EPERM
 * without userfaultfd.
 */
ECOTLB_API struct ecotlb_far *ecotlb_far_create(const struct ecotlb_far_opts *opts);

/* Unmaps the region, and leaves a named file empty. NULL is ignored. */
ECOTLB_API void ecotlb_far_destroy(struct ecotlb_far *region);

ECOTLB_API void *ecotlb_far_base(const struct ecotlb_far *region);

/*
 * The calls on a range fail with EINVAL unless it is within the region. These three act on every
 * page that it touches.
 *
 * Pinned pages are local when the call returns, and stay so. Pins nest, up to 65,535 deep
 * (EOVERFLOW), and count against the budget (ENOMEM). EIO if a page cannot be had. A call that
 * fails changes no pin, and unpinning a page that has none is EINVAL.
 */
ECOTLB_API int ecotlb_far_pin(struct ecotlb_far *region, void *address, size_t length);
ECOTLB_API int ecotlb_far_unpin(struct ecotlb_far *region, void *address, size_t length);

/* A hint, which returns at once. Only as much as the budget is fetched. EAGAIN if 64 are waiting.
 */
ECOTLB_API int ecotlb_far_prefetch(struct ecotlb_far *region, void *address, size_t length);

/* Whole pages read as zeros from now on, even those that gave SIGBUS. EBUSY if one is pinned. */
ECOTLB_API int ecotlb_far_discard(struct ecotlb_far *region, void *address, size_t length);

/* A lower budget is reached in the background. EBUSY if more than that is pinned. */
ECOTLB_API int ecotlb_far_set_budget(struct ecotlb_far *region, uint64_t local_bytes);

struct ecotlb_far_stats {
	size_t size;
	uint64_t budget_bytes;
	uint64_t local_bytes; /* resident, or on the way in or out */
	uint64_t peak_local_bytes;
	uint64_t remote_bytes;
	uint64_t pinned_bytes;
	uint64_t user_mode_only; /* 1 if system calls cannot wait for a page */
	/* Counts since the start; from `evicted` to `lost`, of pages. */
	uint64_t evicted;
	uint64_t zero_pages; /* of those: all zero, and so not sent */
	uint64_t fetched;
	uint64_t rescued; /* touched while on the way out, and kept */
	uint64_t lost;	  /* gave SIGBUS */
	uint64_t faults;
	uint64_t flushes; /* calls made for eviction that flush the TLB */
	uint64_t store_reads;
	uint64_t store_writes;
	uint64_t store_errors; /* requests that failed */
};

/* Fills in as much as `stats->size` has room for. */
ECOTLB_API int ecotlb_far_get_stats(struct ecotlb_far *region, struct ecotlb_far_stats *stats);

#ifdef __cplusplus
}
#endif

#endif
