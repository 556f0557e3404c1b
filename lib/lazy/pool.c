/* SPDX-License-Identifier: MIT */
/* Freed ranges: queued by age, and hashed by likeness so that the warmest match is reused first. */
#include "lazy/state.h"

static struct queue *queue_of(struct lazy *lazy, const struct range *range)
{
	return range->state == RANGE_HELD ? &lazy->held : &lazy->pending;
}

static bool is_queued(const struct range *range)
{
	return range->state == RANGE_HELD || range->state == RANGE_PENDING;
}

static void queue_insert(struct queue *queue, struct range *after, struct range *range)
{
	range->older = after;
	range->newer = after ? after->newer : NULL;
	*(range->older ? &range->older->newer : &queue->oldest) = range;
	*(range->newer ? &range->newer->older : &queue->newest) = range;
	queue->count++;
}

static void queue_remove(struct queue *queue, struct range *range)
{
	*(range->older ? &range->older->newer : &queue->oldest) = range->newer;
	*(range->newer ? &range->newer->older : &queue->newest) = range->older;
	queue->count--;
}

static struct range **bucket_of(struct lazy *lazy, size_t length, const struct likeness *likeness)
{
	uint64_t hash =
		hash_mix(hash_mix(length + likeness->node, likeness->inode), likeness->offset);

	return &lazy->buckets[(hash >> 32) % POOL_BUCKETS];
}

static void offer_for_reuse(struct lazy *lazy, struct range *range)
{
	range->peer_from = bucket_of(lazy, range_length(range), &range->likeness);
	range->peer = *range->peer_from;
	if (range->peer)
		range->peer->peer_from = &range->peer;
	*range->peer_from = range;
}

static void withdraw(struct range *range)
{
	if (!range->peer_from)
		return;
	*range->peer_from = range->peer;
	if (range->peer)
		range->peer->peer_from = range->peer_from;
	range->peer_from = NULL;
}

void pool_bar_reuse(struct lazy *lazy, struct range *range)
{
	withdraw(range);
	if (unlikely(range == lazy->fresh))
		lazy->fresh = NULL;
}

void pool_move(struct lazy *lazy, struct range *range, enum range_state state)
{
	struct queue *queue = queue_of(lazy, range);

	if (is_queued(range)) {
		queue_remove(queue, range);
		queue->bytes -= range_length(range);
	}
	pool_bar_reuse(lazy, range);
	lazy->lent -= range->lent;
	range->lent = 0;

	range->state = state;
	queue = queue_of(lazy, range);
	if (is_queued(range)) {
		queue_insert(queue, queue->newest, range);
		queue->bytes += range_length(range);
	}
}

void pool_hold(struct lazy *lazy, struct range *range)
{
	pool_move(lazy, range, RANGE_HELD);
	/*
	 * A revived file mapping still pins the open file and mount of its first life, so reuse
	 * does not make it young again.
	 */
	if (!range->revived || !is_file(&range->likeness))
		range->tick = lazy->tick;
	if (range->fate == FATE_PROMPT)
		lazy->owes_release = true;
	else if (range->fate == FATE_REUSE && lazy->tick - range->tick < RELEASE_AGE)
		offer_for_reuse(lazy, range);
	reclaimer_wake(lazy);
}

struct range *pool_revive(struct lazy *lazy, size_t length, const struct likeness *likeness)
{
	/*
	 * The new owner may touch less than the last one did, and the rest stays resident. That
	 * counts as held. The first page is free: nobody maps memory to touch none of it.
	 */
	uint64_t lent = is_file(likeness) ? 0 : length - lazy->page_size;
	struct range *range = *bucket_of(lazy, length, likeness);

	while (range && (range_length(range) != length ||
			 memcmp(&range->likeness, likeness, sizeof(*likeness)) != 0))
		range = range->peer;
	if (!range || (lent && lazy->lent + lent > lazy->hold / 2))
		return NULL;
	pool_move(lazy, range, RANGE_LIVE);
	lazy->reuse_tick = lazy->tick + RELEASE_AGE;
	range->revived = true;
	range->lent = lent;
	lazy->lent += lent;
	return range;
}

void pool_split(struct lazy *lazy, struct range *first, struct range *second)
{
	withdraw(first);
	if (is_file(&first->likeness))
		first->fate = worse_fate(first->fate, FATE_BATCH);
	second->likeness = first->likeness;
	second->ticket = first->ticket;
	second->tick = first->tick;
	second->state = first->state;
	second->fate = first->fate;
	second->plain = first->plain;
	second->revived = first->revived;
	second->lent = min_u64(first->lent, range_length(second));
	first->lent -= second->lent;
	if (is_queued(first))
		queue_insert(queue_of(lazy, first), first, second);
}
