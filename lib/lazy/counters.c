/* SPDX-License-Identifier: MIT */
#include "lazy/counters.h"

static struct lazy_counters own;
struct lazy_counters *_Atomic lazy_counters = &own;
THREAD_LOCAL uint32_t lazy_stripe;

void lazy_count_peak(enum lazy_counter which, _Atomic uint64_t *peak, uint64_t now)
{
	uint64_t more = atomic_raise(peak, now);

	if (!more)
		return;
	lazy_count(which, more);
	if (which == COUNT_PEAK_HELD)
		atomic_raise(lazy_counter(COUNT_LARGEST_PEAK), now);
}

void lazy_name_culprit(const char *path)
{
	struct lazy_counters *counters = lazy_counters;

	if (!atomic_exchange(&counters->has_culprit, true))
		memcpy(counters->culprit, path,
		       min_u64(strlen(path), sizeof(counters->culprit) - 1));
}

struct lazy_totals lazy_sum(const struct lazy_counters *counters)
{
	struct lazy_totals totals = { 0 };

	for (uint32_t stripe = 0; stripe < min_u64(counters->threads, LAZY_STRIPES); stripe++) {
		for (int i = 0; i < LAZY_COUNTERS; i++) {
			uint64_t count = counters->stripes[stripe].count[i];

			totals.count[i] = i == COUNT_LARGEST_PEAK ? max_u64(totals.count[i], count)
								  : totals.count[i] + count;
			totals.passed_through += i >= PASS_FIRST && i < ADVICE_FIRST ? count : 0;
			totals.advised += i >= ADVICE_FIRST || i == COUNT_IN_PLACE ? count : 0;
		}
	}
	return totals;
}

void lazy_share_counters(struct lazy_counters *shared)
{
	struct lazy_totals early = lazy_sum(&own);

	/* Other threads keep their numbers, so the sum must reach those. */
	shared->threads += own.threads;
	lazy_counters = shared;
	lazy_stripe = 0;
	if (own.has_culprit)
		lazy_name_culprit(own.culprit);
	for (int i = 0; i < LAZY_COUNTERS; i++)
		lazy_count(i, early.count[i] + (i == COUNT_PROCESSES));
}

void lazy_counters_in_child(void)
{
	memset(own.stripes, 0, min_u64(own.threads, LAZY_STRIPES) * sizeof(*own.stripes));
	own.threads = 0;
	lazy_stripe = 0;
	lazy_count(COUNT_PROCESSES, 1);
}
