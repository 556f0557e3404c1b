/* SPDX-License-Identifier: MIT */
/* Whether a recording shows anything worth fixing, and which remedy fits it. */
#ifndef ECOTLB_PROFILE_ADVICE_H
#define ECOTLB_PROFILE_ADVICE_H

#include "advice/remedies.h"
#include "profile/report/summary.h"

#define WORTH_FIXING_SHARE 0.02
/* Less than this is within the error of a clock that samples once a millisecond. */
#define WORTH_FIXING_NS (2 * NS_PER_MS)

/* Every program must touch its memory once, so that takes a larger share to matter. */
#define WORTH_HUGE_PAGES_SHARE 0.2
#define WORTH_HUGE_PAGES_NS (100 * NS_PER_MS)

struct advice {
	bool decided; /* the recording has the CPU time and the whole cost */
	bool worth_fixing;
	bool touches_lead; /* first touches of anonymous memory cost more than all that is avoidable
			    */
	double share_of_cpu;
	uint64_t avoidable_ns; /* the cost, less that of memory which was used only once */
	unsigned count;
	struct tip {
		const struct remedy *remedy;
		uint64_t cost_ns; /* of the calls that it is for */
		uint64_t requests;
	} tips[REMEDIES]; /* the dearest first */
};

struct advice advice_for(const struct summary *summary);

uint64_t cpu_time_ns(const struct summary *summary);
/* A time as a share of the CPU time. */
double share_of_cpu(const struct summary *summary, uint64_t ns);
/* The recorded command under that remedy, or NULL if the remedy is a change to the program. */
const char *remedy_command(const struct summary *summary, const struct remedy *remedy);
/* The `ecotlb try` line that tests it, or NULL. */
const char *remedy_trial(const struct summary *summary, const struct remedy *remedy);

#endif
