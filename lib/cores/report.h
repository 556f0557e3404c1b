/* SPDX-License-Identifier: MIT */
/* The memory that `ecotlb emulate` shares with its command. It outlives an exec. */
#ifndef ECOTLB_CORES_REPORT_H
#define ECOTLB_CORES_REPORT_H

#include "emu/emu.h"

#include <limits.h>
#include <sys/types.h>

#define CORES_LIBRARY "libecotlb-cores.so.0"
#define REPORT_VARIABLE "ECOTLB_EMULATE_REPORT" /* its descriptor */
#define MAX_THREADS 256
#define MAX_STALE_SITES 64
#define TIMED_CALLS 65536
/* One instruction may need six pages at once. */
#define MIN_PROGRAM_TLB 16

enum freeing_call {
	BY_MUNMAP,
	BY_MADVISE,
	BY_MPROTECT,
	BY_MREMAP,
	BY_BRK,
	BY_MMAP, /* over another mapping */
	FREEING_CALLS
};

struct code_place {
	uint64_t address;
	uint64_t offset;     /* in the file */
	char path[PATH_MAX]; /* empty if it is in none */
};

/* An instruction that has used a stale entry. */
struct stale_site {
	struct code_place code;
	struct code_place caller; /* valid if the function had nothing on the stack */
	uint32_t call;
	uint64_t hits;
	uint32_t core; /* these two are of the first hit */
	uint64_t address;
};

struct cores_report {
	/* From the launcher. */
	uint64_t size;
	struct emu_config config; /* whose pointers mean nothing */
	char engine[32];
	char policy[PATH_MAX]; /* a name, or a file's absolute path */
	char library[PATH_MAX];

	/* From the runtime. */
	bool running; /* false until it has started in the program that was last executed */
	bool ended;   /* the totals are complete */
	_Atomic bool failed;
	char failure[512];
	uint64_t began;
	uint64_t window; /* the address of page 0 */
	_Atomic pid_t pids[MAX_THREADS];
	_Atomic uint32_t threads;
	_Atomic uint64_t cores; /* the most threads at once */
	_Atomic uint32_t children;
	struct emu_result result; /* but for the times */
	struct {
		_Atomic uint64_t count, ns;
		_Atomic uint64_t pages;	      /* that were present */
		_Atomic uint64_t range_pages; /* in calls that are too short for a full flush */
	} calls[FREEING_CALLS];
	double call_ns[TIMED_CALLS]; /* an even sample */
	uint32_t site_count;
	struct stale_site sites[MAX_STALE_SITES];
};

/* Fills in the times of `result`, whose other fields are the report's. It sorts `samples`. */
static inline void report_add_times(const struct cores_report *report, double *samples,
				    struct emu_result *result)
{
	uint64_t ns = 0;

	for (int call = 0; call < FREEING_CALLS; call++)
		ns += report->calls[call].ns;
	result->op_ns = spread_of(samples, min_u64(result->ops, TIMED_CALLS));
	result->op_ns.mean = (double)ns / (double)max_u64(result->ops, 1);
}

#endif
