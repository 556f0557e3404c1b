/* SPDX-License-Identifier: MIT */
/* Measures what a real shootdown costs on this machine. All times are in nanoseconds. */
#ifndef ECOTLB_PROFILE_CALIBRATE_H
#define ECOTLB_PROFILE_CALIBRATE_H

#include "util/base.h"
#include "util/samples.h"

#define CALIBRATION_MAX_POINTS 64

struct calibration_point {
	unsigned pages;
	unsigned targets;
	unsigned samples;
	struct spread munmap;		 /* with the targets busy, and no probe attached */
	struct spread munmap_alone;	 /* with them asleep */
	struct spread madvise, mprotect; /* MADV_DONTNEED and PROT_READ, with the targets busy */
	double interrupts; /* per munmap, from /proc/interrupts; negative if unavailable */

	/* From this many probed samples. With none, `shootdown` has only a median, by subtraction.
	 */
	unsigned probed;
	struct spread delivery;
	struct spread handler;
	struct spread shootdown;
};

struct calibration {
	const char *events; /* the tracepoints used, or NULL */
	const char *why;    /* if NULL, why not */
	double probe_ns;
	double page_ns;	 /* what one more page adds to munmap */
	double fault_ns; /* a first write to anonymous memory */
	double copy_ns;	 /* of a page that is in no cache; 0 in a quick calibration */
	double wake_ns;	 /* from waking a thread on an idle CPU until it runs */
	unsigned cpus;
	unsigned point_count;
	struct calibration_point
		points[CALIBRATION_MAX_POINTS]; /* the first: one page, one target */
};

/*
 * Returns 0, or -1 after logging the cause. `progress` may be NULL. A quick one has one short
 * round, with one target and with all.
 */
int calibrate(struct calibration *result, bool quick,
	      void (*progress)(unsigned done, unsigned total));

#endif
