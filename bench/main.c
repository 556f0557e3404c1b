/* SPDX-License-Identifier: MIT */
/*
 * ecotlb-bench [--list] [--rounds N] [--sides SIDE,...] [NAME[/JOB]...]
 */
#include "bench.h"
#include "job.h"
#include "measure/sides.h"
#include "sys/cpus.h"
#include "util/units.h"

#include <err.h>
#include <sys/utsname.h>

static const struct benchmark {
	const char *name;
	void (*run)(void);
	const char *title;
} benchmarks[] = {
	{ "programs", bench_programs, "the distribution's programs, against other allocators" },
	{ "shapes", bench_shapes, "the ways in which programs free, beside a busy thread" },
	{ "huge-free", bench_huge_free, "freeing 1 GiB while another thread maps pages" },
	{ "small-malloc", bench_small_malloc, "a small malloc and its free" },
	{ "python", bench_python, "Python jobs that free much memory, against tcmalloc" },
	{ "instances", bench_instances, "node with a new WebAssembly memory for each task" },
	{ "allocators", bench_allocators, "allocators that purge, alone and under the library" },
	{ "cycle", bench_cycle, "map, touch and unmap one page" },
	{ "cycle-64", bench_cycle_64, "the same with 64 pages" },
	{ "no-reuse", bench_no_reuse, "one page, with --no-reuse" },
	{ "handoff", bench_handoff, "mapped on one thread and freed on the other" },
	{ "call", bench_call, "the munmap call alone" },
	{ "discard", bench_discard, "scattered one-page discards through the linked call" },
	{ "jemalloc", bench_jemalloc,
	  "jemalloc with no decay, two threads: --madvise, and the hooks" },
	{ "rcu", bench_rcu, "unmapping under a liburcu reader" },
	{ "read-lock", bench_read_lock, "the read lock, beside liburcu's" },
	{ "pmr", bench_pmr, "large strings from the C++ memory resource, on two threads" },
	{ "mappings", bench_mappings, "1,000 live mappings against 10,000" },
	{ "threads", bench_threads, "20 threads against 200" },
	{ "scaling", bench_scaling, "the total rate of one-page cycles on 64 threads against 2" },
	{ "tail", bench_tail, "the 99.9th percentile of a one-page cycle" },
	{ "burst", bench_burst, "extra memory in a burst, and the time until it is back" },
	{ "no-gain", bench_no_gain, "a compute-bound program with one thread" },
	{ "startup", bench_startup, "starting a program that does nothing" },
	{ "thread-start", bench_thread_start, "starting and joining a thread" },
	{ "first-thread", bench_first_thread, "the first thread, with 19,000 descriptors open" },
	{ "pass", bench_pass, "a loop of calls that all pass through" },
	{ "post", bench_post, "posting a state while another core sweeps" },
	{ "sweep", bench_sweep, "a sweep that finds nothing" },
	{ "apache", bench_apache, "Apache serving one page of 10 KB, with --files" },
	{ "apache-files", bench_apache_files, "Apache serving 1,000 such pages in turn" },
	{ "rg", bench_rg, "rg -j2 --mmap over 20,000 files, with --files" },
	{ "evict", bench_evict, "evicting far memory to nbdkit, beside a busy thread" },
	{ "memcached", bench_memcached, "Memcached with half of its data in nbdkit" },
	{ "memcached-swap", bench_memcached_swap, "the same on a file, against the kernel's swap" },
	{ "far", bench_far, "a scan and a graph walk, with half of the graph local" },
	{ "far-costs", bench_far_costs,
	  "the pager's memory, and its cost by size and when all fits" },
	{ "far-kernel", bench_far_kernel,
	  "a file store against the kernel's paging, in one limit" },
	{ "far-malloc", bench_far_malloc, "a large malloc and its free, within the budget" },
	{ "profiler", bench_profiler, "top, record and perf on a one-page munmap storm" },
	{ "profiler-rss", bench_profiler_memory, "their memory, while threads come and go" },
	{ "verdict", bench_verdict, "the report's verdict, against what try finds" },
	{ "verdict-python", bench_verdict_python, "the same for the Python jobs" },
	{ "verdict-shapes", bench_verdict_shapes, "the same for each way of freeing" },
	{ "verdict-noise", bench_verdict_noise, "try and report, with nothing to gain" },
	{ "emulate", bench_emulate, "the munmap workload, ecotlb against pcid" },
	{ "emulate-programs", bench_emulate_programs, "compressors and ripgrep on software TLBs" },
	{ "tlb", bench_tlb, "what the software TLBs cost of themselves" },
	{ "sim", bench_sim, "the simulator's speed and memory" },
	{ "predict", bench_predict, "a calibrated simulator against this kernel, on other work" },
	{ "replay", bench_replay, "predictions for Apache and rg, against their runs" },
	{ "replay-programs", bench_replay_programs, "the same for the distribution's programs" },
	{ "replay-cost", bench_replay_cost, "predicting for every scheme on 64 cores" },
	{ "replay-cores", bench_replay_cores, "interrupts here and, from 2 CPUs, on 4 and 8" },
};

/* NULL for a benchmark that is not made of jobs. */
static struct job *jobs_of(const struct benchmark *benchmark)
{
	static const struct {
		void (*run)(void);
		struct job *jobs;
	} tables[] = {
		{ bench_programs, program_jobs },	 { bench_shapes, shape_jobs },
		{ bench_huge_free, huge_free_jobs },	 { bench_python, python_jobs },
		{ bench_allocators, allocator_jobs },	 { bench_verdict, program_jobs },
		{ bench_verdict_python, python_jobs },	 { bench_verdict_shapes, shape_jobs },
		{ bench_replay_programs, program_jobs },
	};

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		if (tables[i].run == benchmark->run)
			return tables[i].jobs;
	}
	return NULL;
}

static int list(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(benchmarks); i++) {
		printf("%-13s %s\n", benchmarks[i].name, benchmarks[i].title);
		for (const struct job *job = jobs_of(&benchmarks[i]); job && job->name; job++)
			printf("  %s/%s\n", benchmarks[i].name, job->name);
	}
	printf("\n--rounds N sets the number of rounds (%u).\n", bench_rounds);
	printf("--sides SIDE,... limits the benchmarks from programs to allocators to some of:\n ");
	for (int id = 0; id < SETUPS; id++)
		printf(" %s", setups[id].key);
	putchar('\n');
	return 0;
}

/* Chooses every job if `name` is NULL. Returns false if it names none. */
static bool choose_jobs(const struct benchmark *benchmark, const char *name)
{
	bool found = !name;

	for (struct job *job = jobs_of(benchmark); job && job->name; job++) {
		if (!name || !strcmp(name, job->name))
			found = job->chosen = true;
	}
	return found;
}

/* Takes NAME or NAME/JOB, and returns the benchmark's bit. */
static uint64_t choose(const char *name)
{
	size_t length = strcspn(name, "/");

	for (size_t i = 0; i < ARRAY_SIZE(benchmarks); i++) {
		if (!strncmp(name, benchmarks[i].name, length) && !benchmarks[i].name[length] &&
		    choose_jobs(&benchmarks[i], name[length] ? name + length + 1 : NULL))
			return (uint64_t)1 << i;
	}
	errx(2, "no benchmark is called '%s'; see --list", name);
}

static unsigned read_rounds(const char *text)
{
	static const struct unit_rule rule = { UNIT_COUNT, 1, MAX_ROUNDS };
	uint64_t rounds = 0;
	int error = unit_parse(&rule, text, &rounds);

	if (error)
		errx(2, "--rounds: '%s' %s", text, unit_complaint(&rule, error).text);
	return (unsigned)rounds;
}

int main(int argc, char **argv)
{
	struct os_cpus cpus;
	struct utsname host;
	uint64_t chosen = 0;

	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "--list") || !strcmp(argv[i], "--help"))
			return list();
		if (!strcmp(argv[i], "--rounds"))
			bench_rounds = read_rounds(argv[++i] ?: "");
		else if (!strcmp(argv[i], "--sides"))
			chosen_setups = setups_named(argv[++i] ?: "");
		else
			chosen |= choose(argv[i]);
	}
	if (os_allowed_cpus(&cpus) || cpus.count < 2)
		errx(1, "the benchmarks need two CPUs");
	children_init(BUILT_COMMAND);
	setlinebuf(stdout);
	uname(&host);
	printf("Linux %s, %u CPUs. Measured unless marked; medians of %u interleaved rounds.\n",
	       host.release, cpus.count, bench_rounds);
	for (size_t i = 0; i < ARRAY_SIZE(benchmarks); i++) {
		if (chosen && !(chosen & (uint64_t)1 << i))
			continue;
		if (!chosen)
			choose_jobs(&benchmarks[i], NULL);
		printf("\n%s: %s\n", benchmarks[i].name, benchmarks[i].title);
		benchmarks[i].run();
	}
	return 0;
}
