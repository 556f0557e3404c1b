/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_COMPARE_EXPERIMENTS_H
#define ECOTLB_COMPARE_EXPERIMENTS_H

#include "compare/metrics.h"

/* The size of each core's ring in the papers. */
#define PAPERS_SLOTS 64

/* One run of the simulator. Zero takes the machine's or the workload's default. */
struct trial {
	const char *machine;
	const char *workload;
	const char *policy;
	uint64_t cores;
	uint64_t pages;
	uint64_t ops;
	uint64_t kpti;
	uint64_t native; /* a guest's workload, run with no host */
	uint64_t footprint;
	uint64_t sockets;
	uint64_t slots; /* 0 for the papers' */
};

enum role {
	INDEPENDENT,
	IMPLIED, /* by an input and an assumed cost, or by the workload's shape */
	CHECK,	 /* a paper's figure for its baseline, which sets no parameter */
};

/* A figure of the real library or a real program, where that does the same job. */
struct real_job {
	const char *job;
	const char *figure;
	const char *what;
	bool emulated; /* a real program on software TLBs, and not the real library */
};

struct experiment {
	const char *id;
	const char *what;
	const char *note; /* why there is none, if it has no machine; or else how ours differs */
	struct trial trial;
	enum metric metric;
	const char *baseline; /* the same trial under this scheme */
	bool baseline_without_kpti;
	bool at_most; /* the paper gives only an upper bound */
	enum role role;
	struct real_job real;
};

/* Ends with no id. */
extern const struct experiment experiments[];

#endif
