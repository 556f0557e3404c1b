/* SPDX-License-Identifier: MIT */
#include "intercept/far/private.h"

#include "sys/clock.h"

#include <stdalign.h>

#define HEAP_SIZE (16 * MIB)
#define SMALLEST_ORDER 5
#define ORDERS 25

/* Just before each block. */
struct header {
	alignas(max_align_t) uint32_t order; /* its chunk has 2^order bytes */
	uint32_t offset;		     /* of the block in the chunk */
};

struct chunk {
	struct chunk *next;
};

THREAD_LOCAL bool heap_is_private;

static alignas(struct header) char heap[HEAP_SIZE];
static size_t used;
static struct chunk *_Atomic free_chunks[ORDERS];
/* For taking alone, which is why a list's head cannot leave and return under a taker. */
static atomic_flag taking = ATOMIC_FLAG_INIT;

static char *take(uint32_t order)
{
	struct chunk *chunk;

	while (atomic_flag_test_and_set(&taking)) /* pairs with the clear below */
		os_sleep_ns(NS_PER_US);
	/* Pairs with private_free(), which has set `next`. */
	for (chunk = free_chunks[order];
	     chunk && !atomic_compare_exchange_weak(&free_chunks[order], &chunk, chunk->next);)
		;
	if (!chunk && (size_t)1 << order <= HEAP_SIZE - used) {
		chunk = (struct chunk *)(heap + used);
		used += (size_t)1 << order;
	}
	atomic_flag_clear(&taking);
	return (char *)chunk;
}

void *private_allocate(size_t alignment, size_t size)
{
	uint32_t order = SMALLEST_ORDER;
	char *chunk, *block;

	alignment = max_u64(alignment, sizeof(struct header));
	if (size > HEAP_SIZE / 2 || alignment > HEAP_SIZE / 4 || !is_power_of_two(alignment))
		return api_null(-ENOMEM);
	while ((size_t)1 << order < alignment + max_u64(size, 1))
		order++;
	chunk = take(order);
	if (!chunk)
		return api_null(-ENOMEM);
	block = (char *)round_up((uintptr_t)chunk + sizeof(struct header), alignment);
	((struct header *)block)[-1] = (struct header){ order, (uint32_t)(block - chunk) };
	return block;
}

size_t private_size_of(const void *memory)
{
	const struct header *header = memory;

	if ((uintptr_t)memory - (uintptr_t)heap >= HEAP_SIZE)
		return 0;
	return ((size_t)1 << header[-1].order) - header[-1].offset;
}

void private_free(void *memory)
{
	struct header header = ((struct header *)memory)[-1];
	struct chunk *chunk = (struct chunk *)((char *)memory - header.offset);
	struct chunk *head = free_chunks[header.order];

	do
		chunk->next = head;
	while (!atomic_compare_exchange_weak(&free_chunks[header.order], &head,
					     chunk)); /* see take() */
}

void private_in_child(void)
{
	atomic_flag_clear(&taking);
}
