/* SPDX-License-Identifier: MIT */
#include "lazy/inherited.h"

#include "lazy/anon.h"
#include "lazy/budget.h"
#include "lazy/release.h"
#include "sys/memory.h"
#include "sys/proc.h"

#define LIMIT_FOR_ONE (64 * MIB)
#define LIMIT_UNMARKED (16 * MIB)

#define RECLAIM_PIECE (4 * MIB)

enum {
	KEPT = 2,
	LAZY_FREE = 4,
};

/* One page that is no longer zero shows that the owner uses this much. */
#define SAMPLE_SPAN MIB
#define MAX_SAMPLES 256
#define RETRY_NS (2 * NS_PER_MS)

static uintptr_t span_end(uintptr_t address, uintptr_t end)
{
	return min_u64(round_up(address + 1, SAMPLE_SPAN), end);
}

static void clear_samples(struct lazy *lazy, uintptr_t start, uintptr_t end)
{
	for (; start < end; start = span_end(start, end))
		memset((void *)start, 0, lazy->page_size);
}

bool inherited_remove_written(struct lazy *lazy)
{
	struct inherited *it = &lazy->inherited;
	uintptr_t at = it->cursor;
	bool any = false;
	long fd;

	if (!os_has_own_descriptors || os_now_ns() < it->check_after || (fd = os_open_memory()) < 0)
		return false;
	for (unsigned samples = 0, wraps = !at; samples < MAX_SAMPLES; samples++) {
		struct radix_run run = radix_find(&it->pages, at, RADIX_END, KEPT | LAZY_FREE);

		at = run.value ? span_end(run.start, run.end) : 0;
		if (!run.value && wraps++)
			break;
		if (run.value && anon_page_is_written(fd, run.start, lazy->page_size)) {
			*(run.value == KEPT ? &it->bytes : &it->lazy_free) -=
				radix_replace(&it->pages, run.start, at, run.value, 0);
			any = true;
		}
	}
	os_syscall(SYS_close, fd);
	it->cursor = at;
	if (!any)
		it->check_after = os_now_ns() + RETRY_NS;
	return any;
}

static uint64_t room(struct lazy *lazy)
{
	uint64_t bytes = lazy->inherited.bytes;
	uint64_t limit = budget_limit(
		lazy, lazy->hold, max_u64(budget_max_inherited(lazy), bytes ? 0 : LIMIT_FOR_ONE));

	return (limit - min_u64(limit, bytes)) & -lazy->page_size;
}

/* The count rises first, so that whoever removes a mark finds it counted. */
static void mark(struct lazy *lazy, uintptr_t start, size_t length, uint64_t value,
		 _Atomic uint64_t *count)
{
	*count += length;
	length -= radix_replace(&lazy->inherited.pages, start, start + length, 0, value);
	if (length)
		*count -= length;
}

/*
 * Until the program has freed a reused range again, with no pause since, all pages get MADV_FREE.
 * The ticks stop while nothing is held, so go_idle() counts as a pause too.
 */
static bool is_cycling(struct lazy *lazy)
{
	struct inherited *it = &lazy->inherited;
	uint32_t last = it->reuse_tick, now = lazy->tick;

	if (now != last)
		it->reuse_tick = now;
	if (now - last > lazy->block_age)
		it->cycling = false;
	return it->cycling || !lazy->automatic;
}

uint64_t inherited_add(struct lazy *lazy, uintptr_t start, size_t length, uint64_t resident,
		       bool zeroed)
{
	struct inherited *it = &lazy->inherited;
	uint64_t bytes = min_u64(length, round_up(resident, lazy->page_size)), kept = 0;

	if (!bytes)
		return 0;
	kept = min_u64(bytes, room(lazy));
	if (!zeroed)
		clear_samples(lazy, start, start + kept);
	if (kept)
		mark(lazy, start, kept, KEPT, &it->bytes);
	if (kept == bytes)
		return bytes;
	(void)os_optional(SYS_madvise, start + kept, length - kept, MADV_DONTNEED);
	return kept;
}

void inherited_remove(struct lazy *lazy, uintptr_t start, uintptr_t end)
{
	struct inherited *it = &lazy->inherited;
	uint64_t kept, lazy_free;

	if (!it->pages.nodes.count)
		return;
	if ((kept = it->bytes ? radix_replace(&it->pages, start, end, KEPT, 0) : 0))
		it->bytes -= kept;
	if ((lazy_free = it->lazy_free ? radix_replace(&it->pages, start, end, LAZY_FREE, 0) : 0))
		it->lazy_free -= lazy_free;
	if ((kept || lazy_free) && !it->cycling)
		it->cycling = true;
}

bool inherited_charge(struct lazy *lazy, uint64_t bytes)
{
	if (!is_cycling(lazy))
		return false;
	if (atomic_fetch_add(&lazy->inherited.bytes, bytes) + bytes <=
	    min_u64(lazy->hold, LIMIT_UNMARKED))
		return true;
	inherited_uncharge(lazy, bytes);
	return false;
}

/* The call destroys no data, so it is safe even if those addresses have a new owner by now. */
bool inherited_reclaim(struct lazy *lazy)
{
	struct inherited *it = &lazy->inherited;
	struct batch *batch = it->lazy_free ? release_begin(lazy, true) : NULL;
	struct radix_run run;

	if (!batch)
		return false;
	run = radix_find(&it->pages, 0, RADIX_END, LAZY_FREE);
	run.end = min_u64(run.end, round_up(run.start + 1, RECLAIM_PIECE));
	if (run.value) {
		(void)os_optional(SYS_madvise, run.start, run.end - run.start, MADV_PAGEOUT);
		it->lazy_free -= radix_replace(&it->pages, run.start, run.end, LAZY_FREE, 0);
	}
	release_end(lazy, batch);
	return run.value;
}

bool inherited_reclaim_aged(struct lazy *lazy)
{
	uint32_t added = lazy->inherited.lazy_free_tick;

	return lazy->tick - added >= lazy->block_age && inherited_reclaim(lazy);
}
