/* SPDX-License-Identifier: MIT */
/* Whether a recording shows anything worth fixing, and which remedy fits it. */
#ifndef ECOTLB_PROFILE_ADVICE_H
#define ECOTLB_PROFILE_ADVICE_H

#include "advice/remedies.h"
#include "profile/report/summary.h"

#define WORTH_FIXING_SHARE 0.02
/* Less than this is within the error of a clock that samples once a millisecond. */
#define WORTH_FIXING_NS (2 * NS_PER_MS)

struct advice {
	bool decided; /* the recording has the CPU time and the whole cost */
	bool worth_fixing;
	double share_of_cpu;
	/* The share of the requests that `ecotlb run` will remove, and what --madvise will add. */
	double run_share;
	double files_share;
	double madvise_share;
	unsigned count;
	struct tip {
		const struct remedy *remedy;
		uint64_t cost_ns;
		uint64_t requests;
	} tips[REMEDIES]; /* the dearest first */
};

struct advice advice_for(const struct summary *summary);

/* A time as a share of the CPU time. */
double share_of_cpu(const struct summary *summary, uint64_t ns);
/* The recorded command under that remedy, or NULL if the remedy is a change to the program. */
const char *remedy_command(const struct summary *summary, const struct remedy *remedy);

#endif
