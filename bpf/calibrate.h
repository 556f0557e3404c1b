/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The times of one shootdown, shared between calibrate.bpf.c and its loader. */
#ifndef ECOTLB_BPF_CALIBRATE_H
#define ECOTLB_BPF_CALIBRATE_H

#include <linux/types.h>

#define CALIBRATE_CPUS 1024

/* The loader zeroes these before each munmap. A cache line each, so that CPUs do not contend. */
struct cpu_marks {
	__u64 armed;
	__u64 sent;    /* the sender: it asked for a remote flush */
	__u64 local;   /* the sender: it flushed its own TLB */
	__u64 echoed;  /* the sender: a second probe saw that same flush */
	__u64 entered; /* a target: its handler began */
	__u64 flushed; /* a target: that handler turned out to be a flush */
	__u64 left;    /* a target: it ended */
	__u64 unused;
};

#endif
