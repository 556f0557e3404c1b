/* SPDX-License-Identifier: MIT */
#include "heap/allowance.h"

#include "util/atomic.h"

/* Relaxed throughout, since these order nothing. */
#define GET(count) atomic_load_explicit(&(count), memory_order_relaxed)
#define SET(count, value) atomic_store_explicit(&(count), value, memory_order_relaxed)

static _Atomic uint64_t credit;	  /* released, and asked for again */
static _Atomic uint64_t released; /* and not yet asked for again */
static _Atomic uint64_t peak;	  /* of the live bytes */
static _Atomic uint64_t most_credit;

/* What bears those three out, since the last second began. */
static _Atomic uint64_t lately_reused, lately_released, lately_peak;

uint64_t allowance_now(uint64_t live)
{
	return BASE_ALLOWANCE + min_u64(GET(credit), max_u64(GET(peak), live) - live);
}

uint64_t allowance_most_credit(void)
{
	return GET(most_credit);
}

void allowance_saw_release(uint64_t bytes)
{
	SET(released, GET(released) + bytes);
	SET(lately_released, GET(lately_released) + bytes);
}

/* Returns how much it took. */
static uint64_t reduce(_Atomic uint64_t *count, uint64_t bytes)
{
	uint64_t before = GET(*count);

	if (before && bytes)
		SET(*count, before - min_u64(before, bytes));
	return min_u64(before, bytes);
}

void allowance_saw_take(uint64_t reused, uint64_t fresh, uint64_t live)
{
	uint64_t again = reduce(&released, fresh);

	atomic_raise(&peak, live);
	atomic_raise(&lately_peak, live);
	SET(credit, min_u64(GET(credit) + again, GET(peak)));
	atomic_raise(&most_credit, GET(credit));
	SET(lately_reused, GET(lately_reused) + reused + again);
}

bool allowance_saw_growth(uint64_t bytes)
{
	reduce(&released, bytes);
	return reduce(&credit, bytes);
}

void allowance_age(uint64_t live)
{
	SET(credit, min_u64(GET(credit), atomic_exchange(&lately_reused, 0)));
	SET(released, min_u64(GET(released), atomic_exchange(&lately_released, 0)));
	SET(peak, max_u64(live, atomic_exchange(&lately_peak, live)));
}
