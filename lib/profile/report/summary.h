/* SPDX-License-Identifier: MIT */
/* A recording summed in the ways that the reports show it. Each table has the largest first. */
#ifndef ECOTLB_PROFILE_SUMMARY_H
#define ECOTLB_PROFILE_SUMMARY_H

#include "profile/report/callers.h"

#define UNKNOWN "[unknown]"
#define WHY_NOT_JOINED \
	"the kernel has no csd events (Linux 6.5), so an interrupt cannot be traced to its sender"

enum grouping {
	BY_PROCESS,
	BY_THREAD,
	BY_CGROUP,
	GROUPINGS
};

/* A process, a thread or a cgroup. */
struct task_stats {
	uint64_t pid;
	uint64_t tid;
	const char *name;

	const char *process;
	const char *cgroup;
	struct counts sent;
	uint64_t by_cause[CAUSES];
	uint64_t received;
	uint64_t interrupted_ns;
	uint64_t call_ns; /* these two are sampled */
	uint64_t fault_ns;
};

/* The CPU time that frees and forks took from the program. The three do not overlap. */
struct cost {
	uint64_t call_ns; /* without the wait for their shootdowns, where that is known */
	uint64_t shootdown_ns;
	uint64_t refault_ns;
};

/* A call site, over all threads and processes of one name. */
struct call {
	uint64_t cause;
	const char *call;
	uint64_t frame;
	const char *via;
	const char *process;
	uint64_t foreign; /* it is outside the scope, and interrupted what is inside */

	struct counts counts;
	struct cost cost;
	const char *name; /* "cache_drop at cache.c:40, via free". No other of its cause has it */
	uint32_t first_stack;
	const char *perf_map_hint;
};

/* What one of a recording's sites did from one stack. */
struct part {
	const struct site *site;
	uint64_t node;
	struct callers callers;
	struct counts counts; /* the site's exact counts, shared out by the samples */
	struct cost cost;
};

struct stack {
	uint64_t call;
	uint64_t node;

	uint64_t requests;
};

struct summary {
	struct recording *recording;
	const struct about *about;
	const char *path; /* of its file, if there is one */
	double seconds;
	struct counts total;
	struct cost cost;
	struct cost fork_cost; /* a part of that */
	struct counts causes[CAUSES];
	uint64_t received;
	uint64_t handler_ns;
	uint64_t lost;
	struct vec tasks[GROUPINGS];
	struct vec calls, parts;
	struct vec stacks; /* by call */
};

struct summary summary_of(struct recording *recording);
void summary_free(struct summary *summary);

static inline double share_of(uint64_t part, uint64_t whole)
{
	return whole ? (double)part / (double)whole : 0;
}

static inline const struct frame *frame_of(const struct summary *summary, uint64_t id)
{
	return vec_at(&summary->recording->frames, id);
}

static inline uint64_t cost_ns(const struct cost *cost)
{
	return cost->call_ns + cost->shootdown_ns + cost->refault_ns;
}

/* The sum that `top` sorts by. Without the csd events, the sender's wait is in the others. */
static inline uint64_t task_cost_ns(const struct task_stats *stats)
{
	return stats->call_ns + stats->fault_ns + stats->sent.sender_ns + stats->sent.handler_ns;
}

/* Whether the counts show an interrupt or a refault. */
bool did_harm(const struct summary *summary, const struct counts *counts);

/* The call sites that cost anything, as pointers, the dearest first. The caller frees it. */
struct vec calls_by_cost(const struct summary *summary);

enum cause leading_cause(const struct task_stats *stats);

/* Its function, or else its module and offset. */
const char *frame_name(const struct summary *summary, const struct frame *frame);
/* With its file and line, or its module, offset and build id. */
const char *frame_description(const struct summary *summary, const struct frame *frame);

uint64_t histogram_count(const struct summary *summary, enum histogram histogram);
/* The middle of the bucket that has it. */
uint64_t histogram_percentile(const struct summary *summary, enum histogram histogram,
			      double share);
bool histogram_is_available(const struct summary *summary, enum histogram histogram);

const char *loss_explanation(enum loss loss);

#endif
