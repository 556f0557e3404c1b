/* SPDX-License-Identifier: MIT */
/*
 * Threads as cores, each with a TLB of pointers to frames. They read through it, replace frames,
 * sweep, go idle and come back. A frame is plain memory, so ThreadSanitizer reports any reuse that
 * the ring has not ordered after every read; and its stamp shows one without the sanitizer too.
 *
 *   ring-torture [STEPS [SEED]]
 */
#include "../check.h"

#include <ecotlb/ring.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>

#define THREADS 6
#define PAGES 16
#define SLOTS 4
#define FRAMES (PAGES + 2 * SLOTS + THREADS + 2) /* each core's */
#define FREE (-1)

struct frame {
	int page;
	_Atomic bool taken;
};

struct core {
	uint32_t id;
	uint64_t random;
	struct ecotlb_core_ops ops;
	struct frame *tlb[PAGES];
	struct frame frames[FRAMES];
	uint64_t posted, completed, full;
};

static struct ecotlb_ring *ring;
static struct frame *_Atomic page_table[PAGES];
static struct core cores[THREADS];
static pthread_barrier_t start;
static uint64_t steps;

static void invalidate(void *ctx, const struct ecotlb_state *state)
{
	((struct core *)ctx)->tlb[state->start] = NULL;
}

static void flush(void *ctx, uint32_t space)
{
	(void)space;
	memset(((struct core *)ctx)->tlb, 0, sizeof(cores->tlb));
}

static void complete(void *ctx, const struct ecotlb_state *state)
{
	struct frame *frame = (void *)state->cookie;

	((struct core *)ctx)->completed++;
	if (!frame)
		return;
	CHECK(frame->page == (int)state->start);
	frame->page = FREE;
	atomic_store_explicit(&frame->taken, false, memory_order_release);
}

static void touch(struct core *core, int page)
{
	if (!core->tlb[page])
		core->tlb[page] = atomic_load_explicit(&page_table[page], memory_order_acquire);
	if (core->tlb[page] && core->tlb[page]->page != page)
		check_failed(__FILE__, __LINE__, "a frame was reused before the last sweep");
}

static void replace(struct core *core, int page)
{
	struct ecotlb_state state = { .start = (uint64_t)page, .end = (uint64_t)page + 1 };
	struct frame *frame = core->frames;

	while (atomic_load_explicit(&frame->taken, memory_order_acquire)) {
		if (++frame == core->frames + FRAMES)
			return;
	}
	atomic_store_explicit(&frame->taken, true, memory_order_relaxed);
	frame->page = page;
	state.cookie =
		(uintptr_t)atomic_exchange_explicit(&page_table[page], frame, memory_order_acq_rel);
	while (ecotlb_ring_post(ring, core->id, &state, &core->ops)) {
		core->full++;
		ecotlb_ring_sweep(ring, core->id, &core->ops);
		sched_yield();
	}
	core->posted++;
}

static void *run(void *argument)
{
	struct core *core = argument;

	pthread_barrier_wait(&start);
	CHECK(!ecotlb_ring_enter(ring, core->id, 0, &core->ops));
	for (uint64_t step = 0; step < steps; step++) {
		uint32_t roll = next_random(&core->random) % 100;
		int page = (int)(next_random(&core->random) % PAGES);

		if (roll < 70) {
			touch(core, page);
		} else if (roll < 80) {
			replace(core, page);
		} else if (roll < 93) {
			ecotlb_ring_sweep(ring, core->id, &core->ops);
		} else if (roll < 94) {
			sched_yield();
		} else {
			ecotlb_ring_leave(ring, core->id, &core->ops);
			if (roll < 96)
				sched_yield();
			CHECK(!ecotlb_ring_enter(ring, core->id, 0, &core->ops));
		}
	}
	ecotlb_ring_leave(ring, core->id, &core->ops);
	return NULL;
}

int main(int argc, char **argv)
{
	/* Some share a mask word, and some an inbox bit. */
	static const uint32_t ids[THREADS] = { 0, 1, 31, 32, 64, 129 };
	const struct ecotlb_ring_opts opts = { .size = sizeof(opts), .cores = 130, .slots = SLOTS };
	uint64_t seed = argc > 2 ? strtoull(argv[2], NULL, 0) : 1, posted = 0, completed = 0,
		 full = 0;
	size_t size = (size_t)ecotlb_ring_size(&opts);
	pthread_t threads[THREADS];

	steps = argc > 1 ? strtoull(argv[1], NULL, 0) : 200000;
	printf("seed %lu\n", seed);
	ring = ecotlb_ring_init(
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size,
		&opts);
	CHECK(ring);
	pthread_barrier_init(&start, NULL, THREADS);
	for (int i = 0; i < THREADS; i++) {
		cores[i].id = ids[i];
		cores[i].random = hash_mix(seed, ids[i] << 8);
		cores[i].ops = (struct ecotlb_core_ops){ invalidate, flush, complete, &cores[i] };
		CHECK(!pthread_create(&threads[i], NULL, run, &cores[i]));
	}
	for (int i = 0; i < THREADS; i++) {
		pthread_join(threads[i], NULL);
		posted += cores[i].posted;
		completed += cores[i].completed;
		full += cores[i].full;
	}
	printf("%lu posted, %lu completed, %lu times full\n", posted, completed, full);
	CHECK(posted && posted == completed && full);
	return 0;
}
