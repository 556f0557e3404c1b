/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_SAMPLES_H
#define ECOTLB_SAMPLES_H

#include <stdlib.h>

struct spread {
	double mean;
	double p50;
	double p99;
};

static inline int compare_samples(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* By nearest rank. Sorts the samples. All zero if there are none. */
static inline struct spread spread_of(double *samples, size_t count)
{
	struct spread spread = { 0, 0, 0 };

	if (!count)
		return spread;
	qsort(samples, count, sizeof(*samples), compare_samples);
	for (size_t i = 0; i < count; i++)
		spread.mean += samples[i] / (double)count;
	spread.p50 = samples[(count - 1) / 2];
	spread.p99 = samples[(count * 99 - 1) / 100];
	return spread;
}

#endif
