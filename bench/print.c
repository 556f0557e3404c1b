/* SPDX-License-Identifier: MIT */
#include "print.h"

#include "util/units.h"

#include <math.h>

/* In percent. NAN if there is no count, or nothing to remove. */
static double fewer_interrupts(const struct side *stock, const struct side *ours)
{
	if (stock->median.interrupts <= 0)
		return NAN;
	return 100 * (1 - ours->median.interrupts / stock->median.interrupts);
}

void print_sides(const char *operation, const struct side *sides, unsigned count)
{
	printf("  per %-11s %9s %21s %12s %9s %10s\n", operation, "time (us)", "range of rounds",
	       "interrupts", "CPU (us)", "peak RSS");
	for (const struct side *side = sides; side < sides + count; side++) {
		if (side->unavailable) {
			printf("  %-15s unavailable\n", side->name);
			continue;
		}
		printf("  %-15s %9.3f %9.3f to %8.3f", side->name, side->median.ns / NS_PER_US,
		       side->fastest_ns / NS_PER_US, side->slowest_ns / NS_PER_US);
		if (side->median.interrupts < 0)
			printf(" %12s", "unavailable");
		else
			printf(" %12.6f", side->median.interrupts);
		printf(" %9.3f %10s\n", side->median.cpu_ns / NS_PER_US,
		       unit_format(UNIT_SIZE, (uint64_t)side->median.peak_rss).text);
	}
}

void print_figure(const char *what, double value, const char *unit)
{
	/* Cut, not rounded, so that 99.9996% does not read as all. */
	if (isnan(value))
		printf("  %s: unavailable\n", what);
	else
		printf("  %s: %.3f%s\n", what, trunc(value * 1000) / 1000, unit);
}

void print_gains(const struct side *stock, const struct side *ours)
{
	print_figure("faster", speedup(stock, ours), " times");
	print_figure("fewer interrupts", fewer_interrupts(stock, ours), "%");
	if (stock->median.interrupts <= 0)
		puts("  (/proc/interrupts shows no TLB interrupts here)");
}
