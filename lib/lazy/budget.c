/* SPDX-License-Identifier: MIT */
#include "lazy/budget.h"

#include "lazy/counters.h"
#include "sys/memory.h"
#include "sys/proc.h"

/*
 * The promise is 64 MiB and 5% above the program's own peak. We aim for half, which leaves the rest
 * for what it touches between two samples. Inherited pages cannot be released, so they get more.
 */
#define SLACK (32 * MIB)
#define SLACK_WITH_INHERITED (56 * MIB)
#define PEAK_SHARE 32

/* The hard limit of a process that cannot read its resident set. */
#define BLIND_HOLD (48 * MIB)

/* A sample takes 4 us. It is made for each change of this size, and otherwise only this often. */
#define SAMPLE_BYTES MIB
#define SAMPLE_NS NS_PER_MS

/* mincore() of more would keep a caller too long. It is quicker where there are no pages. */
#define MAX_COUNTED (64 * MIB)
#define MAX_COUNTED_SPARSE (4 * GIB)
#define WINDOWS 32
#define WINDOW (64 * KIB)

bool budget_is_over_limit(struct lazy *lazy, uint64_t more)
{
	/* A large range map counts too, but may not crowd out everything else. */
	uint64_t map = max_u64(lazy->map->records.count * sizeof(struct range), MIB) - MIB;
	uint64_t hold = lazy->hold;

	return budget_held(lazy) + lazy->budget.small_reused + more > hold - min_u64(map, hold / 4);
}

bool budget_charge(struct lazy *lazy, uint64_t bytes, bool force)
{
	uint64_t held = lazy->budget.held;

	do {
		if (!force && budget_is_over_limit(lazy, bytes))
			return false;
	} while (!atomic_compare_exchange_weak(&lazy->budget.held, &held, held + bytes));
	return true;
}

/* The most by which the resident set can be larger because of us. */
static uint64_t ours(struct lazy *lazy)
{
	return budget_held(lazy) + lazy->budget.small_reused + lazy->discards.kept +
	       lazy->inherited.bytes + lazy->inherited.lazy_free;
}

uint64_t budget_max_inherited(struct lazy *lazy)
{
	return SLACK_WITH_INHERITED + lazy->budget.own_peak / PEAK_SHARE;
}

static uint64_t slack(struct lazy *lazy)
{
	return min_u64(SLACK + lazy->inherited.bytes, SLACK_WITH_INHERITED) +
	       lazy->budget.own_peak / PEAK_SHARE;
}

static bool needs_watching(struct lazy *lazy)
{
	return lazy->automatic && (budget_held(lazy) || lazy->inherited.lazy_free) &&
	       ours(lazy) > slack(lazy);
}

void budget_saw_rise(struct lazy *lazy)
{
	lazy_count_peak(COUNT_PEAK_HELD, &lazy->budget.peak_held,
			budget_held(lazy) + lazy->readers.pending);
	lazy_keep_ticking(lazy);
	if (!lazy->watching && needs_watching(lazy) && !atomic_exchange(&lazy->watching, true))
		lazy_wake_reclaimer(lazy);
}

void budget_update_watching(struct lazy *lazy)
{
	if (lazy->watching && !needs_watching(lazy))
		lazy->watching = false;
	/* Pairs with budget_saw_rise(): it sees the flag clear, or we see what it holds. */
	if (!lazy->watching && needs_watching(lazy))
		lazy->watching = true;
}

/* Returns the resident set, or 0 if a change of that size is not worth a sample yet. */
static uint64_t sample(struct lazy *lazy, uint64_t change)
{
	struct budget *budget = &lazy->budget;
	uint64_t now = os_now_ns(), before = ours(lazy), resident;
	uint32_t transfers = budget->transfers;

	if (!os_has_own_descriptors)
		return change < SAMPLE_BYTES ? 0 : UINT64_MAX / 2;
	if (change < SAMPLE_BYTES && now < budget->sampled_at + SAMPLE_NS)
		return 0;
	budget->sampled_at = now;
	resident = os_resident_set();
	before = max_u64(before, ours(lazy));
	if (resident > before && !transfers && !budget->transfers)
		atomic_raise(&budget->own_peak, resident - before);
	/* Descriptors may have run out for a moment, so only one that never read it is blind. */
	if (!resident && (!budget->own_peak || !os_feature_allowed(OS_OPTIONAL_CALLS)))
		lazy->hold = budget_limit(lazy, lazy->hold, BLIND_HOLD);
	return resident ?: UINT64_MAX / 2;
}

/* For a range that is too long to count page by page, unless it is nearly empty. */
static uint64_t estimate(struct lazy *lazy, uintptr_t start, size_t length, bool anonymous)
{
	uint64_t resident = sample(lazy, length), held = budget_held(lazy), found = 0;
	uint64_t most = min_u64(length, resident - min_u64(held, resident));
	size_t step = length / WINDOWS & -WINDOW;

	if (!anonymous || (!held && most <= MAX_COUNTED / 4))
		return most;
	for (size_t i = 0; i < WINDOWS; i++)
		found += os_resident_bytes(start + i * step + (step / 2 & -WINDOW), WINDOW);
	/* One step more than was found, for a run of pages that ends between two windows. */
	if (found > WINDOW && found * (step / WINDOW) > MAX_COUNTED / 4)
		return min_u64(min_u64(length, resident),
			       (found + WINDOW) * (step / WINDOW) + WINDOWS * WINDOW);
	return length <= MAX_COUNTED_SPARSE ? os_resident_bytes(start, length) : most;
}

uint64_t budget_measure(struct lazy *lazy, uintptr_t start, size_t length, bool anonymous)
{
	uint64_t bytes = length;

	if (length > MAX_COUNTED)
		return estimate(lazy, start, length, anonymous);
	if (anonymous && length > MAX_SMALL_RANGE)
		bytes = os_resident_bytes(start, length);
	/* The program's peak is likely to be now. */
	if (lazy->automatic && ours(lazy) + bytes > SLACK / 4)
		sample(lazy, bytes);
	return bytes;
}

uint64_t budget_excess(struct lazy *lazy, uint64_t growth)
{
	uint64_t resident = needs_watching(lazy) ? sample(lazy, growth) : 0;
	uint64_t allowed = slack(lazy), limit = lazy->budget.own_peak + allowed, all = ours(lazy);

	growth = min_u64(growth, RADIX_END);
	if (!resident || resident + growth <= limit || all <= allowed)
		return 0;
	return min_u64(resident + growth - limit, all - allowed);
}
