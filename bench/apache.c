/* SPDX-License-Identifier: MIT */
#include "measure/apache.h"

#include "bench.h"
#include "print.h"
#include "published.h"

enum {
	STOCK_SIDE,
	OURS,
	NO_MMAP,
	SIDES
};

#define APACHE_SIDES \
	{ \
		STOCK, ECOTLB_RUN(DEFERS_MOST, "--files", "--"), \
		{ \
			.name = "EnableMMAP Off", .no_mmap = true \
		} \
	}

static void compare(struct side sides[SIDES], unsigned files)
{
	unsigned checked = apache_compare(sides, SIDES, files, 2);

	print_sides("request", sides, SIDES);
	printf("  requests a second: %.0f stock, %.0f ecotlb, %.0f with EnableMMAP Off\n",
	       NS_PER_S / sides[STOCK_SIDE].median.ns, NS_PER_S / sides[OURS].median.ns,
	       NS_PER_S / sides[NO_MMAP].median.ns);
	printf("  identical bodies: all %u checked under load\n", checked);
}

void bench_apache(void)
{
	struct side sides[] = APACHE_SIDES;

	compare(sides, 1);
	print_gains(&sides[STOCK_SIDE], &sides[OURS]);
	print_figure("against EnableMMAP Off", speedup(&sides[NO_MMAP], &sides[OURS]), " times");
	printf("  published: ecoTLB %.3f times (Figure 10), LATR %.3f times (Figure 9)\n",
	       ECOTLB_APACHE_TIMES, LATR_APACHE_TIMES);
}

void bench_apache_files(void)
{
	struct side sides[] = APACHE_SIDES;

	compare(sides, 1000);
	print_gains(&sides[STOCK_SIDE], &sides[OURS]);
	print_figure("against EnableMMAP Off", speedup(&sides[NO_MMAP], &sides[OURS]), " times");
}
