/* SPDX-License-Identifier: MIT */
/* mmap, munmap and mremap. Whatever is in doubt goes to the kernel with its arguments unchanged. */
#include "lazy/state.h"

/* The most mappings that one call can add, by cutting one in three. */
#define SPLITS_PER_CALL 2

#define LARGEST_HUGE_PAGE (16 * GIB)
#ifdef __x86_64__
#define SMALLEST_HUGE_PAGE (2 * MIB)
#else
#define SMALLEST_HUGE_PAGE (64 * KIB)
#endif

/* The end of the pages that [address, address + length) touches. Saturates. */
static uintptr_t end_of(struct lazy *lazy, uintptr_t address, size_t length)
{
	uintptr_t top = -lazy->page_size, end;

	if (__builtin_add_overflow(address, length, &end) || end > top)
		return top;
	return round_up(end, lazy->page_size);
}

/* Going round the lock could unmap what a reader uses. */
static enum patience patience_for(struct lazy *lazy, enum patience wanted)
{
	return lazy->joined ? PATIENCE_ENDLESS : wanted;
}

static int settle_locked(struct lazy *lazy, uintptr_t start, uintptr_t end, enum lazy_fate fate)
{
	bool any = false, held = false;

	release_await(lazy);
	for (struct range *range = table_first(lazy, start, end); range;
	     range = table_first(lazy, range->end, end)) {
		if (range->state == RANGE_PENDING)
			return -EBUSY;
		held |= range->state == RANGE_HELD;
		any |= range->fate < fate || range->plain;
	}
	if (held)
		release_all(lazy, &(struct filter){ .start = start, .end = end });
	/* What could not be released must at least not be reused. */
	if (any || held || lazy->discarding)
		table_lower(lazy, start, end, held ? worse_fate(fate, FATE_BATCH) : fate);
	return 0;
}

static int settle_unlocked(struct lazy *lazy, uintptr_t start, uintptr_t end, enum lazy_fate fate)
{
	if (lazy->joined)
		return -EDEADLK;
	if (fate != FATE_REUSE)
		lazy_leave_note(lazy, start, end, fate);
	return 0;
}

static int settle(struct lazy *lazy, uintptr_t address, size_t length, enum lazy_fate fate,
		  enum patience patience)
{
	uintptr_t start = address & -lazy->page_size, end = end_of(lazy, address, length);
	int error;

	if (!lazy_lock(lazy, patience_for(lazy, patience)))
		return settle_unlocked(lazy, start, end, fate);
	error = settle_locked(lazy, start, end, fate);
	if (fate != FATE_REUSE) {
		lazy->other_mappings += SPLITS_PER_CALL;
		release_excess(lazy);
	}
	lazy_unlock(lazy);
	return error;
}

int lazy_settle(uintptr_t address, size_t length, enum lazy_fate fate)
{
	struct lazy *lazy = lazy_get();

	/* Pairs with reclaimer_wake(): a free that has returned has cleared `asleep`. */
	if (!lazy || (fate == FATE_REUSE && lazy->asleep && !lazy->joined))
		return 0;
	return settle(lazy, address, length, fate, PATIENCE_SHORT);
}

/* The program wants this very address if it is free. */
static int vacate(struct lazy *lazy, uintptr_t address, size_t length)
{
	return settle(lazy, address, length, FATE_REUSE, PATIENCE_LONG);
}

/* The program takes this address whatever is there. */
static int overwrite(struct lazy *lazy, uintptr_t address, size_t length, bool maybe_huge)
{
	int error = 0;

	if (address % lazy->page_size)
		return 0;
	/* The kernel rounds the length up to a huge page, which the address is aligned to. */
	if (maybe_huge) {
		uintptr_t size =
			min_u64(address & -address, LARGEST_HUGE_PAGE) ?: LARGEST_HUGE_PAGE;

		error = settle(lazy, address, max_u64(length, round_up(length, size)), FATE_PROMPT,
			       PATIENCE_LONG);
	}
	return error ?: settle(lazy, address, length, FATE_UNKNOWN, PATIENCE_SHORT);
}

/* Records a mapping that the kernel has just made. */
static void track(struct lazy *lazy, uintptr_t start, size_t length, enum lazy_fate fate,
		  const struct likeness *likeness)
{
	uintptr_t end = end_of(lazy, start, length);

	if (!lazy_lock(lazy, patience_for(lazy, PATIENCE_SHORT))) {
		lazy_leave_note(lazy, start, end, FATE_UNKNOWN);
		lazy->other_mappings++;
		return;
	}
	if (!table_track(lazy, start, end, fate, likeness))
		lazy->other_mappings++;
	release_excess(lazy);
	lazy_unlock(lazy);
}

static uintptr_t revive(struct lazy *lazy, size_t length, const struct likeness *likeness)
{
	struct range *range;
	uintptr_t start;

	if (!lazy_lock(lazy, PATIENCE_SHORT))
		return 0;
	/* Asked again under the lock, so that a pin made before the range was freed is seen. */
	range = is_file(likeness) || anon_may_reuse() ? pool_revive(lazy, length, likeness) : NULL;
	start = range ? range->start : 0;
	lazy_unlock(lazy);
	if (!start)
		return 0;
	if (!is_file(likeness))
		anon_zero((char *)start, length, lazy->page_size);
	lazy_count(COUNT_REUSED, 1);
	return start;
}

/* Serves a plain mapping with no system call of its own, or returns 0. */
static uintptr_t serve(struct lazy *lazy, size_t length, const struct likeness *likeness)
{
	uintptr_t start;

	if (lazy->reuse && (is_file(likeness) || anon_may_reuse()))
		return revive(lazy, length, likeness);
	start = is_file(likeness) ? 0 : fresh_map(lazy, length, likeness);
	if (start)
		lazy_count(COUNT_MAPPED, 1);
	return start;
}

static int make_way(struct lazy *lazy, uintptr_t address, size_t length, int flags, bool maybe_huge)
{
	int error;

	if ((flags & MAP_FIXED) && !(flags & MAP_FIXED_NOREPLACE))
		return overwrite(lazy, address, length, maybe_huge);
	error = vacate(lazy, address, length);
	/* A mere hint is not a need: the kernel will pick another place. */
	return flags & MAP_FIXED_NOREPLACE ? error : 0;
}

long lazy_mmap(uintptr_t address, size_t length, int prot, int flags, int fd, long offset,
	       enum lazy_fate best)
{
	const long args[6] = { (long)address, (long)length, prot, flags, fd, offset };
	struct lazy *lazy = lazy_get();
	bool placed = address || (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)), ask_later = false;
	struct likeness likeness = { 0 };
	enum lazy_fate fate;
	long result;

	if (!lazy || !length || (offset & (long)(lazy->page_size - 1))) {
		lazy_count(COUNT_MAPPED, 1);
		return lazy_syscall(SYS_mmap, args);
	}
	if (flags & MAP_ANONYMOUS) {
		fate = anon_classify(length, prot, flags, &likeness);
	} else {
		best = file_is_plain(prot, flags, fd) ? best : worse_fate(best, FATE_PROMPT);
		/* Then all that matters of the file is its page size, and its address may tell. */
		ask_later = best == FATE_PROMPT && !placed;
		fate = ask_later ? best : file_classify(flags, fd, offset, &likeness);
	}
	fate = worse_fate(fate, best);

	if (placed) {
		result = make_way(lazy, address, length, flags, fate == FATE_UNKNOWN);
		if (result)
			return result;
		/* The place may mean something to the program, so nobody else gets it from us. */
		fate = worse_fate(fate, FATE_BATCH);
	} else if (fate == FATE_REUSE) {
		result = (long)serve(lazy, end_of(lazy, 0, length), &likeness);
		if (result)
			return result;
		if (!lazy->reuse)
			fate = FATE_BATCH;
	}

	lazy_count(COUNT_MAPPED, 1);
	result = lazy_syscall(SYS_mmap, args);
	if (os_failed(result))
		return result;
	if (ask_later && !(result % SMALLEST_HUGE_PAGE))
		fate = worse_fate(fate, file_classify(flags, fd, offset, &likeness));
	/* Another thread may have put another file behind the descriptor. */
	if (fate == FATE_REUSE && is_file(&likeness) && !file_is_still(fd, &likeness))
		fate = FATE_PROMPT;
	track(lazy, (uintptr_t)result, length, fate, &likeness);
	return result;
}

/* Returns 0, or the reason why this live range may not linger. */
static enum lazy_counter objection_to(struct lazy *lazy, const struct range *range, size_t length)
{
	if (range->fate == FATE_PROMPT)
		return PASS_KIND;
	if (file_may_be_locked(&range->likeness))
		return PASS_LOCKED;
	/* It would push out the rest, and its release would be a long one. */
	return length > lazy->hold / 4 ? PASS_LARGE : 0;
}

/* Returns 0 if the free is deferred, or the reason why not. */
static enum lazy_counter defer(struct lazy *lazy, uintptr_t start, uintptr_t end)
{
	enum lazy_counter objection = headroom_objection(lazy);
	bool readers = lazy->joined;
	bool whole = true;
	struct range *range;

	for (uintptr_t at = start; at < end; at = range->end) {
		range = table_first(lazy, at, end);
		if (!range || range->start > at || range->state != RANGE_LIVE)
			return objection ?: PASS_UNKNOWN;
		objection = objection ?: objection_to(lazy, range, end - start);
		whole &= range->start >= start && range->end <= end;
	}
	if (objection && !readers)
		return objection;
	if (!whole && (!table_split(lazy, start) || !table_split(lazy, end)))
		return PASS_LIMIT;
	discard_forget(lazy, start, end);

	for (uintptr_t at = start; at < end; at = range->end) {
		range = table_first(lazy, at, end);
		if (!readers) {
			pool_hold(lazy, range);
			continue;
		}
		/* Readers are waited for regardless. The objection only forbids any wait beyond. */
		if (objection)
			range->fate = FATE_PROMPT;
		readers_retire(lazy, range);
	}
	if (readers)
		readers_advance(lazy);
	else
		release_excess(lazy);
	return 0;
}

static long pass_munmap(uintptr_t address, size_t length, enum lazy_counter reason)
{
	const long args[6] = { (long)address, (long)length };

	lazy_count(reason, 1);
	return lazy_syscall(SYS_munmap, args);
}

/* Takes a range that is about to be unmapped out of the table. Drops the lock. */
static int give_up(struct lazy *lazy, uintptr_t start, uintptr_t end, enum lazy_counter reason)
{
	int error = lazy->joined ? -EBUSY : settle_locked(lazy, start, end, FATE_UNKNOWN);

	if (reason == PASS_UNKNOWN)
		lazy->other_mappings++;
	lazy_unlock(lazy);
	while (error == -EBUSY)
		error = readers_wait(lazy)
				?: settle(lazy, start, end - start, FATE_UNKNOWN, PATIENCE_ENDLESS);
	if (reason == PASS_LIMIT)
		headroom_recount(lazy);
	return error;
}

long lazy_munmap(uintptr_t address, size_t length, bool sync)
{
	struct lazy *lazy = lazy_get();
	enum lazy_counter reason;
	uintptr_t end;
	int error;

	if (!lazy)
		return pass_munmap(address, length, headroom_idle_reason());
	end = end_of(lazy, address, length);
	if ((address & (lazy->page_size - 1)) || !length || end == -lazy->page_size)
		return pass_munmap(address, length, PASS_INVALID);

	if (likely(lazy_lock(lazy, patience_for(lazy, PATIENCE_SHORT)))) {
		reason = sync ? PASS_SYNC : defer(lazy, address, end);
		if (likely(!reason)) {
			bool limited = lazy->joined && headroom_objection(lazy) == PASS_LIMIT;

			release_when_due(lazy);
			if (unlikely(limited))
				headroom_recount(lazy);
			lazy_count(COUNT_DEFERRED, 1);
			return 0;
		}
		error = give_up(lazy, address, end, reason);
	} else {
		reason = PASS_BUSY;
		error = settle_unlocked(lazy, address, end, FATE_UNKNOWN);
	}
	return error ?: pass_munmap(address, length, reason);
}

/* Whether all of the range is live in the table, and so of ordinary pages. */
static bool is_tracked(struct lazy *lazy, uintptr_t start, uintptr_t end)
{
	bool tracked;

	if (start >= end || !lazy_lock(lazy, patience_for(lazy, PATIENCE_SHORT)))
		return false;
	tracked = table_covers(lazy, start, end, false);
	lazy_unlock(lazy);
	return tracked;
}

long lazy_mremap(uintptr_t address, size_t old_length, size_t new_length, int flags,
		 uintptr_t new_address)
{
	const long args[6] = { (long)address, (long)old_length, (long)new_length, flags,
			       (long)new_address };
	struct lazy *lazy = lazy_get();
	static const struct likeness none;
	bool tracked;
	long result;

	if (!lazy || address % lazy->page_size)
		return lazy_syscall(SYS_mremap, args);
	tracked = is_tracked(lazy, address, end_of(lazy, address, old_length));
	if (flags & MREMAP_FIXED) {
		result = overwrite(lazy, new_address, new_length, !tracked);
	} else {
		/* Only MREMAP_DONTUNMAP takes a hint. Otherwise it grows in place if it can. */
		result = vacate(lazy, flags & MREMAP_DONTUNMAP ? new_address : address, new_length);
		if (flags & MREMAP_MAYMOVE)
			result = 0;
	}
	result = result ?: settle(lazy, address, old_length, FATE_UNKNOWN, PATIENCE_SHORT);
	if (result)
		return result;
	result = lazy_syscall(SYS_mremap, args);
	if (!os_failed(result))
		track(lazy, (uintptr_t)result, new_length, tracked ? FATE_PROMPT : FATE_UNKNOWN,
		      &none);
	else if (tracked &&
		 !(flags & MREMAP_FIXED)) /* it is as it was, and readers may need that */
		track(lazy, address, old_length, FATE_PROMPT, &none);
	return result;
}
