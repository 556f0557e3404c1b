/* SPDX-License-Identifier: MIT */
/* Running totals by command and cgroup, in Prometheus's text format. */
#ifndef ECOTLB_PROFILE_METRICS_H
#define ECOTLB_PROFILE_METRICS_H

#include "profile/recording.h"

/* Past this many pairs, new ones count as OTHERS, unless one has been idle for long enough. */
#define MAX_LABEL_SETS 256
#define LABELS_EXPIRE_NS (600 * NS_PER_S)

struct metrics;

struct metrics *metrics_new(void);
void metrics_free(struct metrics *metrics);
void metrics_add(struct metrics *metrics, const struct recording *recording);
void metrics_write(const struct metrics *metrics, FILE *out);

#endif
