/* SPDX-License-Identifier: MIT */
#include "lazy/mapping.h"

#include "heap/zero.h"
#include "lazy/discard.h"
#include "lazy/file.h"
#include "lazy/heat.h"
#include "lazy/reclaimer.h"
#include "lazy/reservation.h"
#include "sys/memory.h"
#include "vm/rules.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)
#define HUGE_PAGE (2 * MIB)
#define LARGEST_HUGE_PAGE (16 * GIB)

/* libc's own mappings cannot release and retry, so we stay this far from vm.max_map_count. */
#define SPARE_MAPPINGS 4096

/* About as many as the kernel has made for the program. */
static _Atomic int64_t foreign_mappings;
static _Atomic bool hot;

void lazy_expect_mappings(int more)
{
	atomic_fetch_add_explicit(&foreign_mappings, more, memory_order_relaxed);
}

void lazy_mappings_restart(void)
{
	hot = false;
	heat_clear();
	if (lazy_config.in_place && !reclaimer_is_kept())
		heaps_create(MAPPINGS);
}

/* To the kernel, an open reservation is up to three mappings. */
static bool is_near_limit(struct heap *heap)
{
	return foreign_mappings + 3 * (int64_t)heap_totals(heap).live_count + SPARE_MAPPINGS >
	       (int64_t)lazy_config.max_mappings;
}

static bool is_in_zone(const struct heap *heap, struct range range)
{
	return heap && unlikely(range_length(range_overlap(range, heap_zone(heap))));
}

/* mmap */

/* What the heap could hand out for those arguments. A chosen address means something to its owner.
 */
static ALWAYS_INLINE enum kind classify(const long args[6])
{
	int prot = (int)args[2], flags = (int)args[3];

	if (args[0] || (size_t)args[1] - 1 >= HEAP_MAX_ZONE ||
	    (args[5] & (long)(os_page_size() - 1)))
		return KIND_OTHER;
	if (!(flags & MAP_ANONYMOUS))
		return file_may_linger(prot, flags) ? KIND_FILE : KIND_OTHER;
	if (!anon_may_linger(prot, flags))
		return KIND_OTHER;
	return prot ? KIND_WRITABLE : KIND_RESERVATION;
}

static unsigned tag_of(int flags)
{
	return !!(flags & MAP_NORESERVE) + 2 * !!(flags & MAP_STACK);
}

static NOINLINE bool turn_hot(void)
{
	/* A linked program has made its heap, and tells us of its own calls. */
	if (!lazy_config.check_code)
		return true;
	if (!heaps_create(MAPPINGS) || !range_length(heap_zone(heaps_get(MAPPINGS))))
		heaps_set_reason(MAPPINGS, PASS_LIMIT);
	else
		lazy_config.check_code();
	hot = true;
	return !heaps_pass_reason(MAPPINGS);
}

static bool may_hold_files(void)
{
	return lazy_config.files && reclaimer_mode() == RECLAIMER_AGES;
}

static struct extent *take(struct visit *visit, enum kind kind, struct heap_request *request,
			   enum free_policy policy, struct place *place)
{
	bool may_lend = kind == KIND_WRITABLE && policy == POLICY_REUSE;
	struct extent *extent;
	struct usage usage;

	if (heaps_pass_reason(MAPPINGS) || is_near_limit(visit->heap) ||
	    heap_totals(visit->heap).live_count >= lazy_config.max_records)
		return NULL;
	if (kind == KIND_RESERVATION && policy == POLICY_REUSE)
		return reservation_take(visit, request, place);
	extent = heaps_take(visit, request, may_lend ? (int)tag_of(request->flags) : -1, place);
	if (!extent || may_lend)
		return extent;
	usage = extent->usage;
	usage.policy = policy;
	if (kind == KIND_FILE && !policy && !place->reused && !file_is_unchanged(request))
		usage.policy = POLICY_SYNC;
	/* A file mapping keeps the open file of its first life. */
	usage.keeps_age = place->reused;
	heap_set_usage(visit->heap, extent, &usage);
	return extent;
}

static NOINLINE long hand_out(enum kind kind, const long args[6])
{
	struct heap_request request = { round_up(args[1], os_page_size()),
					os_page_size(),
					.prot = (int)args[2],
					(int)args[3],
					(int)args[4],
					args[5] };
	enum free_policy policy = kind == KIND_FILE ? file_classify(&request) : POLICY_REUSE;
	struct extent *extent;
	struct place place;
	struct visit visit;
	uint64_t pages;

	if (policy == POLICY_SYNC)
		return 0;
	policy = lazy_config.reuse ? policy : max_u64(policy, POLICY_LABELLED);
	if (kind != KIND_FILE)
		request.key = heaps_key(kind, request.flags);
	request.fit = policy ? FIT_NEW : kind == KIND_WRITABLE ? FIT_ONE_MAPPING : FIT_EXACT;
	/* As the kernel does, for transparent huge pages. */
	if (kind == KIND_WRITABLE && request.length % HUGE_PAGE == 0)
		request.alignment = HUGE_PAGE;
	visit = heaps_enter(MAPPINGS);
	extent = visit.heap ? take(&visit, kind, &request, policy, &place) : NULL;
	pages = extent && kind == KIND_RESERVATION ? extent->usage.zeroed_pages : 1;
	heaps_leave(&visit);
	if (!extent)
		return 0;
	lazy_count(place.reused ? COUNT_REUSED : COUNT_MAPPED, 1);
	if (place.reused && kind == KIND_RESERVATION)
		lazy_count(COUNT_RESERVED, 1);
	if (place.reused && kind == KIND_WRITABLE)
		pages = zero_range(place.dirty, request.flags);
	if (place.reused)
		lazy_count(COUNT_REUSED_PAGES, pages);
	return (long)place.range.start;
}

/* The program takes these addresses whatever is there. */
static int overwrite(uintptr_t address, size_t length, bool maybe_huge)
{
	uintptr_t huge_page = min_u64(address & -address, LARGEST_HUGE_PAGE);
	int error = 0;

	if (address % os_page_size())
		return 0;
	/* The kernel rounds the length up to a huge page, which the address is aligned to. */
	if (maybe_huge && huge_page >= HUGE_PAGE)
		error = lazy_restrict(range_of_pages(address, length, huge_page), POLICY_SYNC);
	return error ?: lazy_restrict(lazy_pages(address, length), POLICY_UNTRACKED);
}

static NOINLINE int make_way(const long args[6])
{
	struct range range = lazy_pages(args[0], args[1]);
	int flags = (int)args[3], error;

	/* It must find free addresses below it. */
	if (flags & MAP_GROWSDOWN && lazy_concerns(MAPPINGS, range))
		lazy_turn_off(MAPPINGS, PASS_KIND);
	if ((flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED)
		return overwrite(args[0], args[1], flags & MAP_HUGETLB || !(flags & MAP_ANONYMOUS));
	error = lazy_restrict(range, POLICY_REUSE);
	/* A mere hint is not a need: the kernel will pick another place. */
	return flags & MAP_FIXED_NOREPLACE ? error : 0;
}

long lazy_before_mmap(const long args[6], bool direct)
{
	enum kind kind = direct ? KIND_OTHER : classify(args);
	struct heap *heap = kind == KIND_WRITABLE ? heaps_get(MAPPINGS) : NULL;
	size_t length = round_up(args[1], os_page_size());
	uintptr_t start = heap ? cache_take(heap_cache(heap), length, tag_of((int)args[3])) : 0;

	if (start) {
		lazy_count(COUNT_REUSED, 1);
		lazy_count(COUNT_REUSED_PAGES,
			   zero_range((struct range){ start, start + length }, (int)args[3]));
		return (long)start;
	}
	if (kind == KIND_OTHER)
		return args[0] ? make_way(args) : 0;
	if ((kind == KIND_FILE && !may_hold_files()) || !heat_is_hot() ||
	    heaps_pass_reason(MAPPINGS))
		return 0;
	return hot || turn_hot() ? hand_out(kind, args) : 0;
}

/* For a mapping that the kernel has placed. It is never held, whatever its policy. */
static NOINLINE void record(struct range range, const struct usage *usage)
{
	struct visit visit = heaps_enter(MAPPINGS);

	if (visit.heap) {
		bool has_room = heap_totals(visit.heap).live_count < lazy_config.max_records;

		heap_saw_mapped(visit.heap, range, has_room ? usage : NULL);
	}
	heaps_leave(&visit);
}

void lazy_after_mmap(const long args[6], bool direct, long result)
{
	enum kind kind = direct ? KIND_OTHER : classify(args);
	int prot = (int)args[2], flags = (int)args[3];
	bool is_plain =
		prot == READ_WRITE && flags & MAP_ANONYMOUS &&
		anon_may_linger(prot, flags & ~(MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_POPULATE));
	struct range range = lazy_pages(result, args[1]);
	struct heap *heap = heaps_get(MAPPINGS);

	lazy_count(COUNT_MAPPED, 1);
	if (os_failed(result))
		return;
	lazy_expect_mappings(!(flags & MAP_FIXED) && !is_in_zone(heap, range));
	if (kind == KIND_FILE && !lazy_config.files)
		lazy_count(COUNT_FILES, 1);
	else if (kind != KIND_OTHER)
		heat_saw_map(result, kind == KIND_WRITABLE);
	if (flags & MAP_ANONYMOUS && prot & PROT_WRITE)
		heaps_saw_growth(range_length(range));
	if (!heap)
		return;
	if (is_plain && lazy_config.in_place)
		record(range,
		       &(struct usage){ .key = { { KIND_WRITABLE } }, .policy = POLICY_LABELLED });
	else if (lazy_config.track_all && !(flags & MAP_HUGETLB))
		record(range, &(struct usage){ .policy = POLICY_SYNC });
	else if (unlikely(heap_may_know(heap, range)))
		record(range, NULL);
	if (unlikely(is_near_limit(heap)) && heap_totals(heap).held_count)
		heaps_flush(MAPPINGS);
}

/* munmap */

static enum lazy_counter pass_reason(struct heap *heap, struct range range)
{
	struct extent *extent;

	for (; (extent = heap_find(heap, range)); range.start = extent->range.end) {
		const struct usage *usage = &extent->usage;

		if (extent->range.start > range.start || !usage->serial)
			return PASS_UNKNOWN;
		if (usage->policy == POLICY_SYNC)
			return PASS_KIND;
		if (kind_of(usage) == KIND_FILE && !may_hold_files())
			return PASS_STOPPED;
		if (kind_of(usage) == KIND_FILE && file_may_be_locked(&usage->key))
			return PASS_LOCKED;
		/* Nothing would be saved by holding it, unless the allowance can grow to take it.
		 */
		if ((usage->policy || lazy_config.hold) &&
		    range_length(range_overlap(extent->range, range)) > heaps_allowance())
			return PASS_LARGE;
	}
	return range.start < range.end ? PASS_UNKNOWN : 0;
}

static enum lazy_counter defer(struct visit *visit, struct range range)
{
	struct heap *heap = visit->heap;
	enum lazy_counter reason = heaps_pass_reason(MAPPINGS);
	struct extent *extent;

	if (reason || is_near_limit(heap))
		return reason ?: PASS_LIMIT;
	if (reservation_unmap(visit, range))
		return 0;
	reservations_settle(heap, range, false);
	reason = pass_reason(heap, range);
	/* Only the two ends can need memory, and it must not run out between them. */
	if (reason || !heap_reserve(heap))
		return reason ?: PASS_BUSY;
	while ((extent = heap_find(heap, range)) && heap_isolate(heap, extent, range)) {
		struct usage usage = extent->usage;

		usage.policy = usage.keeps_age && heap_age_of(heap, extent) >= RELEASE_AGE
				       ? POLICY_BATCH
				       : usage.policy;
		heap_set_usage(heap, extent, &usage);
		heap_free(heap, extent);
	}
	return 0;
}

static NOINLINE enum lazy_counter try_to_defer(struct range range)
{
	struct visit visit = heaps_enter(MAPPINGS);
	enum lazy_counter reason = visit.heap ? defer(&visit, range) : PASS_UNKNOWN;

	visit.changed = !reason;
	heaps_leave(&visit);
	return reason;
}

long lazy_before_munmap(uintptr_t address, size_t length, bool direct)
{
	struct range range = lazy_pages(address, length);
	struct heap *heap = heaps_get(MAPPINGS);
	enum lazy_counter reason = direct ? PASS_SYNC : PASS_UNKNOWN;

	if (range.start != address || !length || length > INTPTR_MAX / 2) {
		lazy_count(PASS_INVALID, 1);
		return 1;
	}
	discard_cancel(range);
	if (!direct && heap && heap_may_know(heap, range))
		reason = cache_put(heap_cache(heap), range) ? 0 : try_to_defer(range);
	if (reason && !direct && heat_saw_unmap(address, length) && reason == PASS_UNKNOWN)
		reason = heaps_pass_reason(MAPPINGS)
				 ?: heat_is_hot() && hot ? PASS_UNKNOWN
							 : PASS_COLD;
	lazy_count(reason ?: COUNT_DEFERRED, 1);
	if (!reason)
		return 0;
	return lazy_restrict(range, POLICY_UNTRACKED) ?: 1;
}

static NOINLINE void saw_unmapped(struct range range)
{
	struct visit visit = heaps_enter(MAPPINGS);

	if (visit.heap)
		heap_saw_unmapped(visit.heap, range);
	heaps_leave(&visit);
}

void lazy_after_munmap(uintptr_t address, size_t length)
{
	struct heap *heap = heaps_get(MAPPINGS);
	struct range range = lazy_pages(address, length);

	if (is_in_zone(heap, range))
		saw_unmapped(range_overlap(range, heap_zone(heap)));
	else
		lazy_expect_mappings(-1);
}

/* mremap */

long lazy_mremap(const long args[6])
{
	uintptr_t address = (uintptr_t)args[0], target = (uintptr_t)args[4];
	struct range old = lazy_pages(address, args[1]), new;
	struct usage usage = { .policy = POLICY_SYNC };
	int flags = (int)args[3];
	bool is_known;
	long result;

	if (old.start != address)
		return lazy_syscall(SYS_mremap, args);
	is_known = lazy_is_known(old);
	usage.reused = is_known && range_length(lazy_find_reused(old));
	if (flags & MREMAP_FIXED) {
		result = overwrite(target, args[2], !is_known);
	} else {
		/* Only MREMAP_DONTUNMAP takes a hint. Otherwise it grows in place if it can. */
		result = lazy_restrict(
			lazy_pages(flags & MREMAP_DONTUNMAP ? target : address, args[2]),
			POLICY_REUSE);
		result = flags & MREMAP_MAYMOVE ? 0 : result;
	}
	result = result ?: lazy_restrict(old, POLICY_UNTRACKED);
	result = result ?: lazy_syscall(SYS_mremap, args);
	new = os_failed(result) ? old : lazy_pages(result, args[2]);
	if (!os_failed(result) && !(flags & MREMAP_DONTUNMAP) &&
	    is_in_zone(heaps_get(MAPPINGS), old))
		saw_unmapped(old);
	if (range_length(new) > range_length(old))
		heaps_saw_growth(range_length(new) - range_length(old));
	/* A failed call with a target may have unmapped a part. */
	if (is_known && (usage.reused || lazy_config.track_all) &&
	    !(os_failed(result) && flags & MREMAP_FIXED))
		record(new, &usage);
	else if (lazy_concerns(MAPPINGS, new))
		record(new, NULL);
	return result;
}

/* madvise */

static enum lazy_counter try_in_place(struct range range, int advice)
{
	uint64_t pages = 0;

	if (heaps_pass_reason(MAPPINGS))
		return heaps_pass_reason(MAPPINGS) == PASS_PINNED ? ADVICE_PINNED : ADVICE_STOPPED;
	if (!lazy_is_plain(range))
		return ADVICE_KIND;
	if (!discard_keep(range))
		return ADVICE_FULL;
	if (advice != MADV_FREE && zero_while_dense(range, &pages) != range.end)
		return ADVICE_SPARSE;
	lazy_count(COUNT_REUSED_PAGES, pages);
	return COUNT_IN_PLACE;
}

enum lazy_counter lazy_advise_in_place(uintptr_t address, size_t length, int advice)
{
	struct range range = lazy_pages(address, length);
	enum lazy_counter outcome;

	if (range.start != address || !length)
		return ADVICE_KIND;
	outcome = try_in_place(range, advice);
	/* The kernel is about to have the pages. */
	if (outcome != COUNT_IN_PLACE)
		discard_cancel(range);
	return outcome;
}
