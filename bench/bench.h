/* SPDX-License-Identifier: MIT */
/* Side-by-side runs: each side in turn, several times over, and then the medians. */
#ifndef ECOTLB_BENCH_BENCH_H
#define ECOTLB_BENCH_BENCH_H

#include "child.h"

#define MAX_ROUNDS 99
#define MAX_SIDES 4

/* All but the RSS are for one operation. */
struct sample {
	double ns;
	double interrupts; /* on the whole machine; negative if unavailable */
	double cpu_ns;
	double peak_rss;
};

struct side {
	const char *name;
	const char *const *prefix; /* what the program is run under, or NULL */
	bool no_mmap;		   /* for Apache */
	struct sample median;
	double fastest_ns;
	double slowest_ns;
};

#define STOCK ((struct side){ .name = "stock" })
#define ECOTLB_RUN(...) \
	((struct side){ .name = "ecotlb run", .prefix = ARGS(ecotlb_command, "run", __VA_ARGS__) })

/* sides.c */

extern unsigned bench_rounds;

void interleave(struct side *sides, unsigned count,
		struct sample (*run)(const struct side *side, void *context), void *context);
/* `interrupts_before` is from os_tlb_interrupts(), and the child has ended. */
struct sample sample_of(const struct child *child, double ops, double ns,
			int64_t interrupts_before);
/* Runs a command that prints its number of operations and a time. */
struct sample run_counted(const struct side *side, void *command);
double speedup(const struct side *stock, const struct side *ours);

void print_sides(const char *operation, const struct side *sides, unsigned count);
/* A target of 0 is none. */
void print_verdict(const char *what, double value, const char *unit, double target);
void print_limit(const char *what, double value, const char *unit, double most);
void print_gains(const struct side *stock, const struct side *ours, double times, double percent);

/* apache.c */

#define APACHE_COMMAND "/usr/sbin/apache2"

/*
 * Loads a server of `files` pages of 10 KB on each side. Returns the number of bodies that the
 * second side was checked on.
 */
unsigned apache_compare(struct side *sides, unsigned count, unsigned files, unsigned seconds);
void bench_apache(void);
void bench_apache_files(void);

/* emulated.c */

/* One field of one scheme's result from `ecotlb emulate --json`. */
double emulated_field(json_t *run, const char *policy, const char *field);
void bench_emulate(void);

/* costs.c */

void bench_mappings(void);
void bench_threads(void);
void bench_tail(void);
void bench_burst(void);
void bench_no_gain(void);
void bench_pass(void);

/* frees.c */

void bench_rcu(void);
void bench_cycle(void);
void bench_cycle_64(void);
void bench_no_reuse(void);
void bench_handoff(void);
void bench_call(void);
void bench_discard(void);
void bench_jemalloc(void);

/* memcached.c */

void bench_memcached(void);
/* Lazy against sync, in percent, from a shorter run. */
json_t *memcached_figures(void);

/* paging.c */

void bench_evict(void);
void bench_far(void);
void bench_far_costs(void);

/* profiler.c */

void bench_profiler(void);
void bench_profiler_memory(void);

/* ring.c */

void bench_post(void);
void bench_sweep(void);

/* simulated.c */

void bench_sim(void);
void bench_predict(void);

/* tlb.c */

void bench_tlb(void);

/* search.c */

void bench_rg(void);

#endif
