/* SPDX-License-Identifier: MIT */
/* Seeded changes to a set of extents, each compared with a plain array. */
#include "heap/extents.h"
#include "../check.h"

#define UNITS 300

/* A unit's usage, or 0. Neighbours with the same one are always merged here. */
static uint32_t model[UNITS + 2];
static struct extent_pool pool;
static struct extents set = { .pool = &pool };

static struct range run_at(uintptr_t unit)
{
	struct range run = { unit, unit };

	while (model[unit] && model[run.start - 1] == model[unit])
		run.start--;
	while (model[unit] && model[run.end] == model[unit])
		run.end++;
	return run;
}

static void check_same(const struct extent *extent, uintptr_t unit)
{
	CHECK(unit ? extent && range_equal(extent->range, run_at(unit)) &&
			      extent->usage.serial == model[unit]
		   : !extent);
}

static void check_searches(struct range range)
{
	uintptr_t first = 0, last = 0, fit = 0;
	const struct extent *listed = set.first;

	for (uintptr_t unit = 1; unit <= UNITS; unit++) {
		if (model[unit] && range.start <= unit && unit < range.end) {
			first = first ?: unit;
			last = unit;
		}
		if (!model[unit] || model[unit] == model[unit - 1])
			continue;
		if (!fit && range_length(run_at(unit)) >= range_length(range))
			fit = unit;
		check_same(listed, unit);
		listed = listed->next;
	}
	CHECK(!listed);
	check_same(extents_find(&set, range), first);
	check_same(extents_find_last(&set, range), last);
	check_same(extents_first_fit(&set, range_length(range)), fit);
}

int main(void)
{
	uint64_t random = 1;

	for (int step = 0; step < 30000; step++) {
		uintptr_t start = 1 + next_random(&random) % UNITS;
		struct range range = { start,
				       min_u64(start + 1 + next_random(&random) % 12, UNITS + 1) };
		struct usage usage = { .serial = next_random(&random) % 4 };
		uint64_t present = 0;

		check_searches(range);
		for (uintptr_t unit = range.start; unit < range.end; unit++) {
			present += model[unit] != 0;
			model[unit] = usage.serial;
		}
		CHECK(extents_remove(&set, range) == present);
		CHECK(!usage.serial || extents_merge(&set, range, &usage));
	}
	extents_remove(&set, ALL_ADDRESSES);
	CHECK(!set.count && !set.root);
	return 0;
}
