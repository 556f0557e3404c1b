/* SPDX-License-Identifier: MIT */
/*
 * Keeps a table of 64 MiB in 8 MiB of memory.
 *
 *   far_table [STORE]
 */
#include <ecotlb/far.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#define ROWS (UINT64_C(8) << 20)

int main(int argc, char **argv)
{
	struct ecotlb_far_opts opts = {
		.size = sizeof(opts),
		.region_bytes = ROWS * sizeof(uint64_t),
		.local_bytes = 8 << 20,
		.store = argc > 1 ? argv[1] : NULL,
	};
	struct ecotlb_far_stats stats = { .size = sizeof(stats) };
	struct ecotlb_far *region = ecotlb_far_create(&opts);
	uint64_t *table, sum = 0;

	if (!region) /* the reason is on stderr; 77 tells a test runner that this kernel cannot */
		return errno == EPERM ? 77 : 1;
	table = ecotlb_far_base(region);
	for (uint64_t row = 0; row < ROWS; row++)
		table[row] = row;
	for (uint64_t row = 0; row < ROWS; row++)
		sum += table[row];

	ecotlb_far_get_stats(region, &stats);
	printf("%" PRIu64 " pages evicted with %" PRIu64 " flushes, and %" PRIu64 " fetched\n",
	       stats.evicted, stats.flushes, stats.fetched);
	ecotlb_far_destroy(region);
	return sum != ROWS * (ROWS - 1) / 2;
}
