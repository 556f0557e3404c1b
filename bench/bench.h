/* SPDX-License-Identifier: MIT */
/* The entries of main.c's table of benchmarks. */
#ifndef ECOTLB_BENCH_BENCH_H
#define ECOTLB_BENCH_BENCH_H

/* apache.c */

void bench_apache(void);
void bench_apache_files(void);

/* emulated.c */

void bench_emulate(void);

/* emulated_programs.c */

void bench_emulate_programs(void);

/* costs.c */

void bench_mappings(void);
void bench_threads(void);
void bench_scaling(void);
void bench_tail(void);
void bench_burst(void);
void bench_no_gain(void);
void bench_pass(void);

/* frees.c */

void bench_rcu(void);
void bench_read_lock(void);
void bench_pmr(void);
void bench_cycle(void);
void bench_cycle_64(void);
void bench_no_reuse(void);
void bench_handoff(void);
void bench_call(void);
void bench_discard(void);
void bench_jemalloc(void);

/* memcached.c */

void bench_memcached(void);
void bench_memcached_swap(void);

/* paging.c */

void bench_evict(void);
void bench_far(void);
void bench_far_costs(void);

/* peers.c */

void bench_far_kernel(void);
void bench_far_malloc(void);

/* profiler.c */

void bench_profiler(void);
void bench_profiler_memory(void);

/* verdict.c */

void bench_verdict(void);
void bench_verdict_python(void);
void bench_verdict_shapes(void);
void bench_verdict_noise(void);

/* programs.c */

void bench_programs(void);

/* replay.c */

void bench_replay(void);
void bench_replay_programs(void);
void bench_replay_cost(void);
void bench_replay_cores(void);

/* ring.c */

void bench_post(void);
void bench_sweep(void);

/* simulated.c */

void bench_sim(void);
void bench_predict(void);

/* startup.c */

void bench_startup(void);
void bench_thread_start(void);
void bench_first_thread(void);

/* patterns.c */

void bench_shapes(void);
void bench_huge_free(void);
void bench_small_malloc(void);
void bench_python(void);
void bench_instances(void);
void bench_allocators(void);

/* tlb.c */

void bench_tlb(void);

/* search.c */

#define SEARCH_FILES 20000

void bench_rg(void);
/* Fills tree/ in the scratch folder, once. Returns its path, which the caller frees. */
char *search_make_tree(void);

#endif
