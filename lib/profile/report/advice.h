/* SPDX-License-Identifier: MIT */
/* What to try, from who made each call and how. */
#ifndef ECOTLB_PROFILE_ADVICE_H
#define ECOTLB_PROFILE_ADVICE_H

#include "profile/report/summary.h"

#define MAX_ADVICE 24

struct advice {
	/* The most that `ecotlb run` could reach, of the requests; and what --madvise would add. */
	double run_share;
	double madvise_share;
	unsigned count;
	struct tip {
		const char *topic;
		const char *text; /* follows "N% of the requests" */
		double share;
	} tips[MAX_ADVICE]; /* the largest first */
};

struct advice advice_for(const struct summary *summary);

#endif
