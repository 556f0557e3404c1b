/* SPDX-License-Identifier: MIT */
/* Unmodified programs from the distribution, at ordinary jobs, with the library and its peers. */
#include "bench.h"
#include "job.h"
#include "print.h"

#include <math.h>

#define PEERS (ALL_SETUPS & ~(SETUP_BIT(SETUP_GLIBC) - 1))

struct job program_jobs[] = {
	{ .name = "xz", .command = "/usr/bin/xz -T2 -1 -c short.log", .input = "short.log" },
	{ .name = "zstd", .command = "/usr/bin/zstd -q -T2 -6 -c long.log", .input = "long.log" },
	{ .name = "sort",
	  .command = "/usr/bin/sort --parallel=2 -k4 long.log",
	  .input = "long.log" },
	{ .name = "git",
	  .command = "/usr/bin/git index-pack --threads=2 -o out/history.idx history.pack",
	  .input = "history.pack" },
	{ .name = "sqlite",
	  .command = "/usr/bin/sqlite3 -readonly requests.db 'PRAGMA threads = 2' "
		     "'SELECT path, count(*), sum(bytes) FROM requests GROUP BY path'",
	  .input = "requests.db" },
	{ .name = "ffmpeg",
	  .command = "/usr/bin/ffmpeg -v error -i clip.mp4 -vf scale=1280:720 -c:v libx264 "
		     "-preset veryfast -threads 2 -f h264 -",
	  .input = "clip.mp4" },
	{ .name = "graphicsmagick",
	  .command = "/usr/bin/gm convert photo.jpg -resize 50% -unsharp 0x1 jpg:-",
	  .settings = "OMP_NUM_THREADS=2",
	  .input = "photo.jpg" },
	{ .name = "lld",
	  .command = "/usr/bin/ld.lld --threads=2 -shared --gc-sections --build-id "
		     "-o out/linked.so objects/*.o",
	  .input = "objects" },
	{ .name = "rocksdb",
	  .command = "/usr/bin/ldb --db=out/store --create_if_missing load --disable_wal --compact "
		     "<pairs.txt",
	  .input = "pairs.txt",
	  .output = "/usr/bin/ldb --db=out/store scan" },
	{ .name = "numpy", .command = PYTHON SCRIPT("spectra.py") },
	{ .name = "pillow",
	  .command = PYTHON SCRIPT("gallery.py") " photo.jpg",
	  .input = "photo.jpg" },
	{ .name = "node",
	  .command = "/usr/bin/node " SCRIPT("archive.js") " short.log",
	  .input = "short.log" },
	{ .name = "javac", .command = "/usr/bin/javac -d out sources/*.java", .input = "sources" },
	{ 0 },
};

static double faults_against(const struct job_result *result, enum setup_id id, enum setup_id base)
{
	return result->sides[id].median.faults / result->sides[base].median.faults;
}

/* Wall time is too noisy for the few percent that these programs could gain or lose. */
static void print_faults(const struct job_result *results, unsigned count)
{
	const struct job_result *worst = results;
	double logs = 0;
	char what[64];

	for (unsigned i = 0; i < count; i++) {
		logs += log(faults_against(&results[i], SETUP_RUN, SETUP_TCMALLOC));
		if (faults_against(&results[i], SETUP_RUN, SETUP_STOCK) >
		    faults_against(worst, SETUP_RUN, SETUP_STOCK))
			worst = &results[i];
	}
	if (results->measured & SETUP_BIT(SETUP_TCMALLOC))
		print_figure("faults against tcmalloc, geometric mean", exp(logs / count),
			     " times");
	snprintf(what, sizeof(what), "most faults against stock, %s", worst->job->name);
	print_figure(what, faults_against(worst, SETUP_RUN, SETUP_STOCK), " times");
}

void bench_programs(void)
{
	struct job_result results[ARRAY_SIZE(program_jobs)];
	unsigned count = 0;

	for (const struct job *job = program_jobs; job->name; job++) {
		if (job->chosen)
			results[count++] = job_compare(job, SETUP_BIT(SETUP_RUN) | PEERS);
	}
	if (!count)
		return;
	if (!(results->measured & SETUP_BIT(SETUP_RUN)))
		return;
	printf("\n  ecotlb run, measured on %u of %zu programs, with identical outputs:\n", count,
	       ARRAY_SIZE(program_jobs) - 1);
	print_faults(results, count);
}
