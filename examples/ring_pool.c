/* SPDX-License-Identifier: MIT */
/*
 * A buffer pool whose threads cache pointers to its frames, as a TLB does, and so take no lock for
 * a hit. An eviction posts a state. Each thread drops its pointer at its next sweep, and the frame
 * is used again only after the last has.
 *
 *   cc ring_pool.c $(pkg-config --cflags --libs ecotlb) -pthread
 */
#include <ecotlb/ring.h>
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define THREADS 3
#define PAGES 256
#define FRAMES 192
#define SPARE_FRAMES 64 /* for evictions that wait for a sweep */
#define PAGE_SIZE 4096
#define READS 300000
#define READS_PER_SWEEP 16

struct frame {
	volatile unsigned page; /* stands for the page's bytes */
	struct frame *next_free;
};

struct worker {
	unsigned id;
	struct ecotlb_core_ops ops;
	struct frame *cache[PAGES];
	unsigned long hits;
};

static struct ecotlb_ring *ring;
static struct frame frames[FRAMES];

/* Recursive, since a post that nobody has to sweep completes at once. It guards the next four. */
static pthread_mutex_t lock;
static struct frame *table[PAGES], *free_frames;
static unsigned resident, hand;

static void drop_one(void *worker, const struct ecotlb_state *state)
{
	((struct worker *)worker)->cache[state->start / PAGE_SIZE] = NULL;
}

static void drop_all(void *worker, uint32_t space)
{
	(void)space;
	memset(((struct worker *)worker)->cache, 0, sizeof(table));
}

static void free_frame(void *worker, const struct ecotlb_state *state)
{
	(void)worker;
	pthread_mutex_lock(&lock);
	frames[state->cookie].page = PAGES;
	frames[state->cookie].next_free = free_frames;
	free_frames = &frames[state->cookie];
	pthread_mutex_unlock(&lock);
}

/* If the ring is full, the page stays for now. */
static void evict(struct worker *self)
{
	struct ecotlb_state state = { 0 };
	struct frame *frame;

	while (!table[hand])
		hand = (hand + 1) % PAGES;
	frame = table[hand];
	state.start = (uint64_t)hand * PAGE_SIZE;
	state.end = state.start + PAGE_SIZE;
	state.cookie = (uint64_t)(frame - frames);
	table[hand] = NULL;
	if (ecotlb_ring_post(ring, self->id, &state, &self->ops))
		table[hand] = frame;
	else
		resident--;
}

/* NULL while every free frame still waits for a sweep. */
static struct frame *fetch(struct worker *self, unsigned page)
{
	struct frame *frame;

	pthread_mutex_lock(&lock);
	if (!table[page] && resident >= FRAMES - SPARE_FRAMES)
		evict(self);
	if (!table[page] && free_frames) {
		table[page] = free_frames;
		free_frames = free_frames->next_free;
		table[page]->page = page;
		resident++;
	}
	frame = table[page];
	pthread_mutex_unlock(&lock);
	return frame;
}

static void *work(void *argument)
{
	struct worker *self = argument;
	unsigned seed = self->id;

	self->ops = (struct ecotlb_core_ops){ drop_one, drop_all, free_frame, self };
	ecotlb_ring_enter(ring, self->id, 0, &self->ops);
	for (unsigned read = 0; read < READS; read++) {
		/* Most reads are of a few pages. */
		unsigned page = (unsigned)rand_r(&seed) % (read % 32 ? PAGES / 8 : PAGES);

		self->hits += self->cache[page] != NULL;
		while (!self->cache[page] && !(self->cache[page] = fetch(self, page))) {
			ecotlb_ring_sweep(ring, self->id, &self->ops);
			sched_yield();
		}
		if (self->cache[page]->page != page)
			errx(1, "a frame was used again while a thread still had it");
		if (read % READS_PER_SWEEP == 0) /* here the thread uses no frame */
			ecotlb_ring_sweep(ring, self->id, &self->ops);
	}
	/* A thread also leaves before a long wait, so that no eviction waits for it. */
	ecotlb_ring_leave(ring, self->id, &self->ops);
	return NULL;
}

int main(void)
{
	const struct ecotlb_ring_opts opts = { .size = sizeof(opts), .cores = THREADS };
	size_t size = (size_t)ecotlb_ring_size(&opts);
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	static struct worker workers[THREADS];
	pthread_t threads[THREADS];
	pthread_mutexattr_t recursive;
	unsigned long hits = 0;

	if (memory == MAP_FAILED || !(ring = ecotlb_ring_init(memory, size, &opts)))
		err(1, "cannot make the ring");
	pthread_mutexattr_init(&recursive);
	pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutex_init(&lock, &recursive);
	for (unsigned i = 0; i < FRAMES; i++)
		free_frame(NULL, &(struct ecotlb_state){ .cookie = i });
	for (unsigned i = 0; i < THREADS; i++) {
		workers[i].id = i;
		if (pthread_create(&threads[i], NULL, work, &workers[i]))
			errx(1, "cannot start a thread");
	}
	for (unsigned i = 0; i < THREADS; i++) {
		pthread_join(threads[i], NULL);
		hits += workers[i].hits;
	}
	printf("%.0f%% of the reads took no lock\n", 100.0 * (double)hits / (THREADS * READS));
	return !hits;
}
