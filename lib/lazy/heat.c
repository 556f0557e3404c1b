/* SPDX-License-Identifier: MIT */
#include "lazy/heat.h"

#include "heap/allowance.h"
#include "lazy/config.h"
#include "sys/clock.h"
#include "vm/rules.h"

#define WRITABLE 1

/* The starts of recent mappings, by their hash. */
static _Atomic uintptr_t recent[256];
static _Atomic uint64_t cost, since;

static _Atomic uintptr_t *entry_of(uintptr_t start)
{
	return &recent[(hash_of(start) >> 32) % ARRAY_SIZE(recent)];
}

void heat_saw_map(uintptr_t start, bool is_writable)
{
	atomic_store_explicit(entry_of(start), start | is_writable, memory_order_relaxed);
}

bool heat_saw_unmap(uintptr_t start, size_t length)
{
	uintptr_t entry = atomic_load_explicit(entry_of(start), memory_order_relaxed);

	if (!entry || (entry & ~WRITABLE) != start)
		return false;
	atomic_store_explicit(entry_of(start), 0, memory_order_relaxed);
	if (heat_is_hot())
		return true;
	if (os_now_ns() > since + NS_PER_S) {
		since = os_now_ns();
		cost = 0;
	}
	cost += HEAT_OF_A_CALL + (entry & WRITABLE ? min_u64(length, HOT_BYTES) : 0);
	/* The kernel has it, and the next request will come back for it. */
	if (heat_is_hot() && entry & WRITABLE)
		allowance_saw_release(length);
	return true;
}

bool heat_is_hot(void)
{
	return cost >= HOT_BYTES || !lazy_config.check_code;
}

void heat_clear(void)
{
	cost = 0;
}
