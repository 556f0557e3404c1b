/* SPDX-License-Identifier: MIT */
/*
 * A fixed amount of one way to free memory, beside a busy thread, as a program that knows nothing
 * of ecotlb. It checks what it reads, and prints the number of steps.
 *
 *   ecotlb-shape SHAPE
 */
#include "sys/cpus.h"
#include "sys/spinners.h"
#include "workload.h"

#include <stdio.h>
#include <unistd.h>

#define LIVE_BLOCKS 16

static size_t page;

/* Each page is written before it is read, so that it takes one fault. */
static void use_new_pages(char *memory, size_t size)
{
	for (volatile char *at = memory; at < memory + size; at += page) {
		at[0] = 1;
		if (at[CACHE_LINE]++)
			errx(1, "a new mapping was not zero");
	}
}

static void make_writable(char *memory, size_t size)
{
	if (mprotect(memory, size, READ_WRITE))
		err(1, "mprotect");
}

static void large_buffer(unsigned step)
{
	char *buffer = map_private(64 * MIB, READ_WRITE);

	(void)step;
	use_new_pages(buffer, 64 * MIB);
	unmap(buffer, 64 * MIB);
}

/* Twice the size is mapped, and what lies outside the aligned part is given back. */
static void aligned_chunk(unsigned step)
{
	const size_t size = 4 * MIB;
	char *mapped = map_private(2 * size, READ_WRITE);
	size_t lead = round_up((uintptr_t)mapped, size) - (uintptr_t)mapped;

	(void)step;
	unmap(mapped, lead);
	unmap(mapped + lead + size, size - lead);
	use_new_pages(mapped + lead, size);
	unmap(mapped + lead, size);
}

static void guarded_stack(unsigned step)
{
	const size_t size = 32 * page, used = 2 * page;
	char *guard = map_private(page + size, PROT_NONE), *stack = guard + page;

	(void)step;
	make_writable(stack, size);
	use_new_pages(stack + size - used, used);
	unmap(guard, page + size);
}

static void reservation(unsigned step)
{
	char *reserved = map_private(8 * GIB, PROT_NONE);

	(void)step;
	make_writable(reserved, MIB);
	use_new_pages(reserved, 256 * KIB);
	unmap(reserved, 8 * GIB);
}

/* Above 32 MiB, glibc never raises its threshold, so each block is a mapping of its own. */
static void mapped_block(unsigned step)
{
	free(allocate_written(34 * MIB + hash_of(step + 1) % (30 * MIB)));
}

/* Together they pass glibc's threshold for trimming, which is twice the largest block. */
static void heap_top(unsigned step)
{
	char *blocks[3];

	(void)step;
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		blocks[i] = allocate_written(MIB);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		free(blocks[i]);
}

/* Replaces the oldest block with one of 64 KiB to 16 MiB. Each doubling is as likely as another. */
static void mixed_blocks(unsigned step)
{
	static char *live[LIVE_BLOCKS];
	char **block = &live[step % LIVE_BLOCKS];
	uint64_t random = hash_of(step + 1);
	size_t least = 64 * KIB << (random >> 61);

	if (*block && (*block)[1] != (char)(step - LIVE_BLOCKS))
		errx(1, "a live block lost a write");
	free(*block);
	*block = allocate_written(least + random % least);
	(*block)[1] = (char)step;
}

static const struct shape {
	const char *name;
	void (*take_step)(unsigned step);
	unsigned steps;
} shapes[] = {
	{ "block", large_buffer, 20 },	     { "aligned", aligned_chunk, 300 },
	{ "guarded", guarded_stack, 20000 }, { "reserve", reservation, 4000 },
	{ "big-malloc", mapped_block, 25 },  { "trim", heap_top, 600 },
	{ "mixed", mixed_blocks, 800 },	     { "mixed-long", mixed_blocks, 16000 },
};

static int run(const struct shape *shape)
{
	struct os_spinners *spinner;
	struct os_cpus cpus;

	if (os_allowed_cpus(&cpus) || cpus.count < 2 ||
	    !(spinner = os_spinners_start(cpus.id + 1, 1)))
		errx(1, "needs a thread on a second CPU");
	os_pin_thread(cpus.id[0]);
	os_spinners_set(spinner, 1);
	for (unsigned step = 0; step < shape->steps; step++)
		shape->take_step(step);
	/* It sleeps, and does not end, so that the idle RSS is that of a threaded process. */
	os_spinners_set(spinner, 0);
	return printf("%u\n", shape->steps) < 0;
}

int main(int argc, char **argv)
{
	page = os_page_size();
	for (size_t i = 0; argc == 2 && i < ARRAY_SIZE(shapes); i++) {
		if (!strcmp(argv[1], shapes[i].name))
			return run(&shapes[i]);
	}
	errx(2, "usage: ecotlb-shape SHAPE");
}
