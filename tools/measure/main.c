/* SPDX-License-Identifier: MIT */
/*
 * For `ecotlb compare`: a short run of the real library or a real program, printed as one JSON
 * object.
 *
 *   ecotlb-measure ECOTLB JOB
 */
#include "apache.h"
#include "far/pager.h"
#include "memcached.h"
#include "sys/cpus.h"
#include "sys/uffd.h"

#include <err.h>
#include <libgen.h>
#include <math.h>
#include <unistd.h>

#define ROUNDS 5

static char *micro;

static json_t *measure_munmap(const char *pages)
{
	struct side sides[] = { STOCK, ECOTLB_RUN(DEFERS_MOST, "--") };

	interleave(sides, 2, run_counted, (void *)ARGS(micro, "call", pages, "100"));
	return json_pack("{sfsf}", "us", sides[1].median.ns / NS_PER_US, "saved",
			 100 - 100 / speedup(&sides[0], &sides[1]));
}

static json_t *measure_apache(void)
{
	struct side sides[] = { STOCK, ECOTLB_RUN(DEFERS_MOST, "--files", "--") };

	need_program(APACHE_COMMAND, "apache2-bin");
	need_program("wrk", "wrk");
	apache_compare(sides, 2, 1, 1);
	return json_pack("{sf}", "gain", 100 * (speedup(&sides[0], &sides[1]) - 1));
}

static json_t *measure_memcached(void)
{
	static struct cache caches[] = { { .evict = "sync" }, { .evict = "lazy" } };
	const unsigned keys = 100000;
	struct far_reason why;

	if (!os_uffd_works(false, 0))
		errx(1, "it needs userfaultfd: " GRANT_USERFAULTFD);
	if (pager_prepare("nbd://", &why))
		errx(1, "%s", why.text);
	need_program("memcached", "memcached");
	need_program("nbdkit", "nbdkit");
	/* The paper's baseline, where it can be had. */
	caches[1].on_disk = cache_use_swap(caches, keys);
	caches->evict = caches[1].on_disk ? NULL : "sync";
	memcached_compare(caches, ARRAY_SIZE(caches), keys, NS_PER_S / 2);
	return json_pack(
		"{sssfsfsfsf}", "against", caches->evict ? "--evict sync" : "the kernel's swap",
		"gain", cache_gain(&caches[1], caches), "p90", cache_saved(&caches[1], caches, P90),
		"p95", cache_saved(&caches[1], caches, P95), "p99",
		cache_saved(&caches[1], caches, P99));
}

struct counts {
	double shootdowns, misses; /* for each freeing call */
	double targets;
};

static struct counts emulate(void (*run)(const char *const *prefix), const char *policy)
{
	char *path = scratch_path("%s.json", policy);
	double calls, shootdowns, interrupts, misses;
	json_t *json;

	run(ARGS(ecotlb_command, "emulate", "--json", "--output", path, "--policy", policy, "--"));
	json = json_load_file(path, 0, NULL);
	if (json_unpack(json, "{s[{sFsFsFsF}]}", "results", "ops", &calls, "shootdowns",
			&shootdowns, "interrupts", &interrupts, "tlb_misses", &misses) ||
	    !calls)
		errx(1, "the program could not be emulated under %s", policy);
	json_decref(json);
	free(path);
	return (struct counts){ shootdowns / calls, misses / calls,
				interrupts / fmax(shootdowns, 1) };
}

static double percent_saved(double ours, double baseline)
{
	return baseline ? 100 - 100 * ours / baseline : 0;
}

static json_t *emulate_apache(void)
{
	need_program(APACHE_COMMAND, "apache2-bin");
	need_program("wrk", "wrk");
	return json_pack("{sfsf}", "avoided",
			 percent_saved(emulate(apache_serve_alone, "abis").shootdowns,
				       emulate(apache_serve_alone, "ipi").shootdowns),
			 "misses",
			 percent_saved(emulate(apache_serve_alone, "ecotlb").misses,
				       emulate(apache_serve_alone, "pcid").misses));
}

/* Two blocks for each of the paper's 48 threads. */
static void run_pbzip2(const char *const *prefix)
{
	char *input = scratch_path("numbers");
	struct child child = child_start(NULL, ARGS("sh", "-c", "seq 1400000 >\"$0\"", input));

	free(child_finish(&child));
	child = child_start(prefix, ARGS("pbzip2", "-p48", "-b1", "-1", "-c", input));
	free(child_finish(&child));
	free(input);
}

static json_t *emulate_pbzip2(void)
{
	struct counts ipi, abis;

	need_program("pbzip2", "pbzip2");
	ipi = emulate(run_pbzip2, "ipi");
	abis = emulate(run_pbzip2, "abis");
	return json_pack("{sfsfsf}", "avoided", percent_saved(abis.shootdowns, ipi.shootdowns),
			 "ipi_targets", ipi.targets, "abis_targets", abis.targets);
}

static json_t *measure(const char *job)
{
	if (!strcmp(job, "munmap"))
		return measure_munmap("1");
	if (!strcmp(job, "munmap-512"))
		return measure_munmap("512");
	if (!strcmp(job, "apache"))
		return measure_apache();
	if (!strcmp(job, "memcached"))
		return measure_memcached();
	if (!strcmp(job, "emulate-apache"))
		return emulate_apache();
	if (!strcmp(job, "emulate-pbzip2"))
		return emulate_pbzip2();
	errx(2, "no job is called '%s'", job);
}

int main(int argc, char **argv)
{
	struct os_cpus cpus;
	json_t *figures;

	if (argc != 3)
		errx(2, "this is a part of 'ecotlb compare'");
	if (os_allowed_cpus(&cpus) || cpus.count < 2)
		errx(1, "one CPU has no shootdowns to measure");
	if (asprintf(&micro, "%s/ecotlb-micro", dirname(argv[0])) < 0)
		err(1, "asprintf");
	bench_rounds = ROUNDS;
	children_init(argv[1]);
	figures = measure(argv[2]);
	json_dumpf(figures, stdout, 0);
	json_decref(figures);
	return 0;
}
