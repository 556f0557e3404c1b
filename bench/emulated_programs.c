/* SPDX-License-Identifier: MIT */
/* Real programs on software TLBs, beside their native time. */
#include "bench.h"
#include "emulated_field.h"
#include "measure/sides.h"
#include "sys/clock.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

/* A scheme with PCIDs of each kind, and one that flushes at every switch. */
static const char *const policies[] = { "pcid", "ecotlb", "latr" };

struct job {
	const char *script;
	char *folder, *results, *checksum;
};

static struct sample run(const struct side *side, void *context)
{
	struct job *job = context;
	uint64_t began = os_now_ns();
	struct child child = child_start(side->prefix, ARGS("sh", "-c", job->script, job->folder));
	char *checksum;
	struct sample sample;

	free(child_finish(&child));
	sample = sample_of(&child, 1, (double)(os_now_ns() - began), -1);
	child = child_start(NULL,
			    ARGS("sh", "-c", "LC_ALL=C sort \"$0/output\" | cksum", job->folder));
	checksum = child_finish(&child);
	if (job->checksum && strcmp(checksum, job->checksum) != 0)
		errx(1, "the output differs under '%s'", side->name);
	free(job->checksum);
	job->checksum = checksum;
	if (side->prefix) {
		json_t *counts = json_load_file(job->results, 0, NULL);

		if (!emulated_field(counts, side->name, "tlb_misses"))
			errx(1, "'%s' was not emulated", side->name);
		sample.interrupts = emulated_field(counts, side->name, "interrupts");
		json_decref(counts);
	}
	return sample;
}

static void compare(const char *command, struct job job)
{
	struct side sides[1 + ARRAY_SIZE(policies)] = { STOCK };
	const char *prefixes[ARRAY_SIZE(policies)][11];
	char script[128];

	snprintf(script, sizeof(script), "cd \"$0\" && exec %s >output", command);
	job.script = script;
	for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
		const char *prefix[] = { ecotlb_command, "emulate",  "--tlb",	  "65536",
					 "--json",	 "--output", job.results, "--policy",
					 policies[i],	 "--",	     NULL };

		sides[1 + i] =
			(struct side){ policies[i], memcpy(prefixes[i], prefix, sizeof(prefix)),
				       .median.ns = 0 };
	}
	interleave(sides, ARRAY_SIZE(sides), run, &job);
	printf("  %-36s %9.2f", command, sides->median.ns / NS_PER_S);
	for (size_t i = 1; i < ARRAY_SIZE(sides); i++)
		printf(" %7.1f", sides[i].median.ns / sides->median.ns);
	printf(" %9.0f %7.0f\n", sides[1].median.interrupts, sides[2].median.interrupts);
	free(job.checksum);
}

void bench_emulate_programs(void)
{
	struct job job = { .folder = scratch_path("."), .results = scratch_path("results.json") };
	struct child tar;

	free(search_make_tree());
	tar = child_start(NULL, ARGS("sh", "-c", "cd \"$0\" && tar c tree | head -c 100M >input",
				     job.folder));
	free(child_finish(&tar));
	printf("  %-36s %9s %23s %17s\n", "", "measured", "measured, times native",
	       "emulated interrupts");
	printf("  %-36s %9s %7s %7s %7s %9s %7s\n", "", "native, s", "pcid", "ecotlb", "latr",
	       "pcid", "ecotlb");
	compare("pigz -p2 -c input", job);
	compare("pbzip2 -p2 -c input", job);
	compare("xz -T2 -1 -c input", job);
	compare("zstd -T2 -c input", job);
	compare("rg --no-config -j2 --mmap mmap tree", job);
	free(job.folder);
	free(job.results);
}
