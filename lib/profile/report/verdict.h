/* SPDX-License-Identifier: MIT */
/* What a report opens with: the cost, the dearest call sites, and one next step. */
#ifndef ECOTLB_PROFILE_REPORT_VERDICT_H
#define ECOTLB_PROFILE_REPORT_VERDICT_H

#include "profile/report/advice.h"
#include "render/document.h"

#define VERDICT_SITES 3

/* As text, it has at most this many lines after the report's title. */
#define VERDICT_LINES 28

void show_verdict(struct document *doc, const struct summary *summary);

/* "worth fixing", "nothing worth fixing" or "unavailable" */
const char *verdict_words(const struct advice *advice);
/* Which costs the recording lacks, and why; or NULL. */
const char *missing_costs(const struct summary *summary);
/* The line to paste, or NULL if there is nothing to do. */
const char *next_step(const struct summary *summary, const struct advice *advice);

#endif
