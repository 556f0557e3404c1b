/* SPDX-License-Identifier: MIT */
/*
 * A program whose jemalloc gives memory back at once, and does so lazily after one call.
 *
 *   cc jemalloc_hooks.c $(pkg-config --cflags --libs ecotlb jemalloc)
 */
#include <ecotlb/lazy.h>
#include <err.h>
#include <jemalloc/jemalloc.h>
#include <stdio.h>
#include <string.h>

#define SIZE ((size_t)256 << 10)
#define BLOCKS 2000

const char *malloc_conf = "dirty_decay_ms:0,muzzy_decay_ms:0";

int main(void)
{
	struct ecotlb_lazy_stats stats = { .size = sizeof(stats) };

	if (ecotlb_jemalloc_install(mallctl))
		err(1, "ecotlb_jemalloc_install");
	for (int i = 0; i < BLOCKS; i++) {
		char *volatile block = calloc(1, SIZE);

		if (!block || block[0] || block[SIZE - 1])
			errx(1, "calloc gave no zeroed block");
		memset(block, 1, SIZE);
		free(block);
	}
	ecotlb_lazy_get_stats(&stats);
	printf("%d blocks were purged in %lu batches\n", BLOCKS, stats.batches);
	return !stats.peak_held_bytes;
}
