/* SPDX-License-Identifier: MIT */
/* A forecast of what `ecotlb run` would do with a recording's frees, by the library's rules. */
#ifndef ECOTLB_PROFILE_REPORT_REACH_H
#define ECOTLB_PROFILE_REPORT_REACH_H

#include "advice/remedies.h"
#include "profile/report/summary.h"

struct reach {
	double run_share; /* of the requests */
	double files_share;
	double madvise_share;
	bool timed;
	bool from_start;
	struct vec with_blocks; /* the pids in which malloc has unmapped a block */
	const struct recording *recording;
};

struct reach reach_of(const struct summary *summary);
void reach_free(struct reach *reach);

/* REMEDY_RUN, one of its options or none, for a process with no limit on its address space. */
enum remedy_id reach_remedy(const struct reach *reach, const struct part *part);

/* NULL for any other remedy. */
const char *option_of_run(enum remedy_id remedy);

/* What follows `ecotlb run`, if a recorded command begins with that. Otherwise NULL. */
const char *arguments_of_run(const char *command);

/* These are of the calls that glibc makes by itself. */
bool part_frees_stack(const struct part *part);
bool part_is_mallocs(const struct part *part);

#endif
