/* SPDX-License-Identifier: MIT */
/* Whether `ecotlb run` would defer a recording's frees, by the library's rules. */
#ifndef ECOTLB_PROFILE_REPORT_DEFERRAL_H
#define ECOTLB_PROFILE_REPORT_DEFERRAL_H

#include "advice/remedies.h"
#include "profile/report/summary.h"

struct deferral {
	const struct summary *summary;
	struct vec processes;
};

struct deferral deferral_of(const struct summary *summary);
void deferral_free(struct deferral *deferral);

/* REMEDY_RUN, one of its options or none, for a process with no limit on its address space. */
enum remedy_id deferral_remedy(const struct deferral *deferral, const struct part *part);

/* Whether the program's calls of malloc_trim would undo any other remedy for this part. */
bool deferral_is_trimmed(const struct deferral *deferral, const struct part *part);

/* NULL for any other remedy. */
const char *option_of_run(enum remedy_id remedy);

/* What follows `ecotlb run`, if a recorded command begins with that. Otherwise NULL. */
const char *arguments_of_run(const char *command);

/* These are of the calls that glibc makes by itself. */
bool part_frees_stack(const struct part *part);
bool part_is_mallocs(const struct part *part);

#endif
