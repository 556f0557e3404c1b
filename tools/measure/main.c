/* SPDX-License-Identifier: MIT */
/*
 * For `ecotlb compare`: a short side-by-side run of the real library, printed as one JSON object.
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
