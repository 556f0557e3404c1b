/* SPDX-License-Identifier: MIT */
/* It goes backwards through the script, with a map from addresses to the next call to free them. */
#include "compare/lifetimes.h"

#include "vm/rules.h"

#include <search.h>
#include <stdlib.h>

#define RECORDED_PAGE (4 * KIB)

/* Those in the map never overlap. */
struct interval {
	uint64_t pid, first, end;
	uint32_t range;
};

struct finder {
	struct replay_script *script;
	struct vec ranges;
	struct vec next_ops; /* of each range: its earliest operation so far */
	void *map;
};

static int compare_intervals(const void *a, const void *b)
{
	const struct interval *first = a, *second = b;

	if (first->pid != second->pid)
		return first->pid < second->pid ? -1 : 1;
	return first->end <= second->first ? -1 : second->end <= first->first;
}

static struct interval *find_overlap(const struct finder *finder, const struct interval *interval)
{
	struct interval **found = tfind(interval, &finder->map, compare_intervals);

	return found ? *found : NULL;
}

static void insert(struct finder *finder, struct interval interval)
{
	if (interval.first < interval.end)
		must_have(tsearch(
			memcpy(must_have(malloc(sizeof(interval))), &interval, sizeof(interval)),
			&finder->map, compare_intervals));
}

/* Takes one overlap out of the map, and returns its range, or 0 if there is none. */
static uint32_t cut(struct finder *finder, const struct interval *hole)
{
	struct interval *found = find_overlap(finder, hole), old;

	if (!found)
		return 0;
	old = *found;
	tdelete(found, &finder->map, compare_intervals);
	free(found);
	insert(finder, (struct interval){ old.pid, old.first, hole->first, old.range });
	insert(finder, (struct interval){ old.pid, hole->end, old.end, old.range });
	return old.range;
}

static void join(struct finder *finder, uint32_t id, uint32_t range)
{
	uint32_t *next = vec_at(&finder->next_ops, range);

	finder->script->ops[id].range = range;
	finder->script->ops[*next].after = id;
	*next = id;
}

/*
 * Until an mmap says otherwise, it is private and anonymous. ecotlb run leaves advice alone, but
 * holds the large blocks whose free would make malloc give it.
 */
static void add_free(struct finder *finder, uint32_t id, const struct step *step,
		     struct interval interval)
{
	bool is_trim = step->traits & STEP_BY_LIBC && step->pages >= MIN_BLOCK / RECORDED_PAGE;
	const struct replay_range range = {
		.pages = min_u64(interval.end - interval.first, REPLAY_MAX_PAGES),
		.lingers = !(step->traits & STEP_DIRECT) && (step->kind == STEP_UNMAP || is_trim),
	};

	while (cut(finder, &interval))
		;
	interval.range = finder->script->ops[id].range = vec_put(&finder->ranges, &range);
	vec_put(&finder->next_ops, &id);
	insert(finder, interval);
}

static bool may_linger(const struct step *step)
{
	int flags = (int)step->flags;

	if (flags & MAP_ANONYMOUS)
		return anon_may_linger((int)step->prot, flags);
	return file_may_linger((int)step->prot, flags) && !(step->traits & STEP_WRITABLE);
}

/* If several calls free its parts, the largest part is mapped here and the others when touched. */
static void add_map(struct finder *finder, uint32_t id, const struct step *step,
		    const struct interval *interval)
{
	const struct replay_range *ranges = finder->ranges.data;
	uint32_t largest = 0;

	for (uint32_t number; (number = cut(finder, interval));) {
		struct replay_range *range = vec_at(&finder->ranges, number);

		range->lingers &= may_linger(step);
		range->file = step->flags & MAP_ANONYMOUS ? 0 : (uint32_t)step->file ?: 1;
		largest = range->pages > ranges[largest].pages ? number : largest;
	}
	/* One that flushed has replaced another mapping. */
	if (!largest || step->flushes)
		return;
	finder->script->ops[id].action = REPLAY_MAP;
	join(finder, id, largest);
}

/* A touch that nothing frees takes the same time under every scheme. */
static void add_touch(struct finder *finder, uint32_t id, const struct interval *interval)
{
	const struct interval *found = find_overlap(finder, interval);
	struct replay_range *range;

	if (!found)
		return;
	range = vec_at(&finder->ranges, found->range);
	range->touched = min_u64(range->touched + interval->end - interval->first, MAX_STEP_PAGES);
	join(finder, id, found->range);
}

/* A fault flushes when it replaces the zero page. The next step of its CPU is then its end. */
static void add_flush(struct replay_script *script, uint32_t id, const struct step *const *steps)
{
	uint32_t next = script->ops[id].next;

	if (script->ops[next].action == REPLAY_TOUCH && steps[next]->shootdown_ns)
		script->ops[id].range = script->ops[next].range;
}

void lifetimes_find(struct replay_script *script, const struct step *const *steps)
{
	struct finder finder = { script, vec_new(sizeof(struct replay_range), 0),
				 vec_new(sizeof(uint32_t), 0), NULL };

	for (uint32_t id = script->op_count; id; id--) {
		const struct step *step = steps[id];
		struct interval interval;

		if (!step)
			continue;
		interval = (struct interval){ step->pid, step->page,
					      step->page + (step->pages ?: 1), 0 };
		if (script->ops[id].action == REPLAY_FREE)
			add_free(&finder, id, step, interval);
		else if (step->kind == STEP_MAP)
			add_map(&finder, id, step, &interval);
		else if (step->kind == STEP_TOUCH)
			add_touch(&finder, id, &interval);
		else if (step->kind == STEP_FLUSH)
			add_flush(script, id, steps);
	}
	script->ranges = finder.ranges.data;
	script->range_count = finder.ranges.count;
	vec_free(&finder.next_ops);
	tdestroy(finder.map, free);
}
