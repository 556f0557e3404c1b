/* SPDX-License-Identifier: MIT */
/* What stands for each published result. A change here needs a reason other than that result. */
#include "compare/experiments.h"

/* clang-format off */
/* ecoTLB's section 6.6 holds 45 MB of single pages, which is 11,000 states: 64 slots are too few. */
#define MUNMAP(machine, policy, count) \
	{ machine, "munmap", policy, .pages = (count), .ops = (count) > 1 ? 30 : 300, .slots = 16384 }
#define APACHE(machine, policy, with_kpti) \
	{ machine, "apache", policy, .cores = 12, .ops = 6000, .kpti = (with_kpti) }
/*
 * Its "up to" figures are those of four cores (section 6.4), and kswapd has one more. 5 million items
 * of about 420 bytes take 2 GB. A smaller store would make an epoch's worth of pages count for more.
 */
#define MEMCACHED(policy, threads) \
	{ "rdma-12", "swap", policy, .cores = (threads) + 1, .ops = 640000 / (threads), .footprint = 1 << 19 }
#define PBZIP2(policy) { "haswell-48", "pbzip2", policy, .ops = 16384, .footprint = EMU_MAX_FOOTPRINT }
/* The paper's benchmark maps its file once, so these mappings are as large as they can be. */
#define COW { "haswell-48", "cow", "abis", .pages = 256, .ops = 48 * 512 }
#define ABIS(workload, count) { "haswell-48", workload, "abis", .ops = (count) }
/* One program, and the tool that moves its pages. */
#define MIGRATE { "haswell-48", "migrate", "abis", .cores = 2, .ops = 20000 }
/* ABIS's threaded benchmarks end in -mt. This one's processes share no lock, so one is enough. */
#define ANON { "haswell-48", "anon", "abis", .cores = 1, .ops = 16000 }
/* The smallest footprint of ATTC's Table 3, with about 160 accesses to each page. */
#define TIERING(policy, is_native) \
	{ "skylake-8", "tiering", policy, .ops = 110000, .native = (is_native), .footprint = 2816 }

#define REAL_MUNMAP { "munmap", "saved", .what = "munmap time saved by ecotlb run" }
#define REAL_APACHE { "apache", "gain", .what = "Apache's requests under ecotlb run --files" }

#define FIXED_WORK "The rest of the call is the same under every scheme, and states never contend"
#define REQUEST "ecoTLB's 80,000 requests a second times LATR's 1.59 us a shootdown are 127 ms a second. " \
	"That is 1% of 12 cores, and a gain of 15% even if all of them stood still for each"
#define ABIS_COSTS "By the inputs, ABIS's insertion takes 220 ns, and a state and its sweep take 290 ns. " \
	"ABIS avoids 90% of these shootdowns, so it cannot be a third slower"
#define STORE "A request stalls when it must reclaim for itself, at a watermark that the paper does not give"
#define ALL_SHOOTDOWNS "The workload has none of the other work of the paper's benchmark"
#define OLD_PAGES "Every page is old when it moves, and the cost of moving one is another machine's"
#define MOVES "The rate of migrations follows from an assumed workload, not from the paper's traces"
#define PAGE_COST "The cost of freeing a page is another machine's"
#define BY_RATES "Only the program's rates of shootdowns and faults are known, and not which cores share a page"
#define ALL_RUNNING "Every thread is always running, where the real ones sleep for the disk"
#define NO_RATE "The paper gives neither its footprint nor its rate of swapping, so a workload would " \
	"assume the result"
#define ONE_COPY "A migration costs only a call and a copy, and every core is a target"
#define PROCESSES "It depends on how many cores share a process, which the papers do not give"
/* clang-format on */

const struct experiment experiments[] = {
	/* clang-format off */
	{ "eco.latr.munmap16", "munmap under LATR, 16 cores", FIXED_WORK,
	  MUNMAP("commodity-16", "latr", 1), .metric = MEAN_US, .role = IMPLIED },
	{ "eco.munmap16", "munmap under ecoTLB, 16 cores", FIXED_WORK,
	  MUNMAP("commodity-16", "ecotlb", 1), .metric = MEAN_US, .role = IMPLIED,
	  .real = { "munmap", "us", .what = "munmap under ecotlb run, beside a busy thread" } },
	{ "eco.shootdown16", "its state and local invalidation", FIXED_WORK,
	  MUNMAP("commodity-16", "ecotlb", 1), .metric = COHERENCE_US, .role = IMPLIED },
	{ "eco.munmap16.gain", "munmap time saved, 16 cores", FIXED_WORK,
	  MUNMAP("commodity-16", "ecotlb", 1), TIME_SAVED, "pcid", .role = IMPLIED,
	  .real = REAL_MUNMAP },
	{ "eco.munmap120.gain", "munmap time saved, 120 cores", FIXED_WORK,
	  MUNMAP("numa-120", "ecotlb", 1), TIME_SAVED, "pcid", .role = IMPLIED,
	  .real = REAL_MUNMAP },
	{ "eco.apache.gain", "Apache's requests, over Linux 4.14",
	  "A shootdown is a small part of a request, and evicts no cached data here",
	  APACHE("commodity-16", "ecotlb", 0), THROUGHPUT_GAINED, .baseline = "pcid",
	  .real = REAL_APACHE },
	{ "eco.apache.vs_abis", "Apache's requests, over ABIS", ABIS_COSTS,
	  APACHE("commodity-16", "ecotlb", 0), THROUGHPUT_GAINED, .baseline = "abis" },
	{ "eco.apache.vs_latr", "Apache's requests, over LATR",
	  "By the inputs, munmap takes 2.63 us without its shootdown on ecoTLB's kernel, and 2.31 us on LATR's. "
	  "PCIDs would have to save the rest, and a core that returns to a process nearly always flushes",
	  APACHE("commodity-16", "ecotlb", 0), THROUGHPUT_GAINED, .baseline = "latr" },
	{ "eco.memcached.p90", "Memcached's p90 saved", STORE, MEMCACHED("ecotlb", 4), P90_SAVED, .baseline = "ipi",
	  .real = { "memcached", "p90", .what = "Memcached's p90 saved by far memory" } },
	{ "eco.memcached.p95", "Memcached's p95 saved", STORE, MEMCACHED("ecotlb", 4), P95_SAVED, .baseline = "ipi",
	  .real = { "memcached", "p95", .what = "Memcached's p95 saved by far memory" } },
	{ "eco.memcached.p99", "Memcached's p99 saved", STORE, MEMCACHED("ecotlb", 4), P99_SAVED, .baseline = "ipi",
	  .real = { "memcached", "p99", .what = "Memcached's p99 saved by far memory" } },
	{ "eco.memcached.gain", "Memcached's requests", STORE,
	  MEMCACHED("ecotlb", 4), THROUGHPUT_GAINED, .baseline = "ipi",
	  .real = { "memcached", "gain", .what = "its requests; shootdowns are a small part of the difference" } },
	{ "eco.swap.rescues", "pages rescued during an epoch, 12 cores", "Keys are uniform, so any page is as likely to be used during its epoch",
	  MEMCACHED("ecotlb", 12), .metric = RESCUE_RATE },
	{ "eco.make.gain", "a kernel build that swaps", .note = NO_RATE, .metric = THROUGHPUT_GAINED },
	{ "eco.mosaic.gain", "PageRank that swaps", .note = NO_RATE, .metric = THROUGHPUT_GAINED },
	{ "eco.kpti.gain", "Apache with KPTI, over Linux without", PROCESSES,
	  APACHE("no-invpcid-12", "ecotlb", 1), THROUGHPUT_GAINED, "pcid", .baseline_without_kpti = true },
	{ "eco.kpti.misses", "TLB misses saved under KPTI",
	  "The kernel's own misses are not modelled",
	  APACHE("no-invpcid-12", "ecotlb", 1), MISSES_SAVED, .baseline = "pcid" },
	{ "eco.apache.misses", "TLB misses saved without KPTI",
	  "Under both schemes, a core that returns to a process has missed some of its frees, and flushes",
	  APACHE("no-invpcid-12", "ecotlb", 0), MISSES_SAVED, .baseline = "pcid",
	  .real = { "emulate-apache", "misses", "apache2 -X, whose threads never leave their cores", true } },
	{ "eco.held.max", "memory held at worst, 512 pages a call", PAGE_COST,
	  MUNMAP("commodity-16", "ecotlb", 512), .metric = HELD_IN_SLICE_MB,
	  .role = IMPLIED },
	{ "eco.overhead", "slowdown of canneal, which has few shootdowns; at most", BY_RATES,
	  { "commodity-16", "canneal", "ecotlb", .ops = 1600 }, SLOWDOWN, "pcid", .at_most = true,
	  .role = IMPLIED },

	{ "latr.munmap16.gain", "munmap time saved, 16 cores", FIXED_WORK,
	  MUNMAP("commodity-16", "latr", 1), TIME_SAVED, "ipi", .role = IMPLIED,
	  .real = REAL_MUNMAP },
	{ "latr.munmap120.gain", "munmap time saved, 120 cores", FIXED_WORK,
	  MUNMAP("numa-120", "latr", 1), TIME_SAVED, "ipi", .role = IMPLIED,
	  .real = REAL_MUNMAP },
	{ "latr.munmap512p.gain", "munmap time saved, 512 pages", PAGE_COST,
	  MUNMAP("commodity-16", "latr", 512), TIME_SAVED, .baseline = "ipi",
	  .real = { "munmap-512", "saved", .what = "the same for 512 pages; zeroing moves to mmap" },
	  .role = IMPLIED },
	{ "latr.apache.gain", "Apache's requests, over Linux 4.10", REQUEST,
	  APACHE("commodity-16", "latr", 0), THROUGHPUT_GAINED, .baseline = "ipi",
	  .real = REAL_APACHE },
	{ "latr.apache.vs_abis", "Apache's requests, over ABIS", ABIS_COSTS,
	  APACHE("commodity-16", "latr", 0), THROUGHPUT_GAINED, .baseline = "abis" },
	{ "latr.dedup.gain", "run time saved in dedup", BY_RATES,
	  { "commodity-16", "dedup", "latr", .ops = 6400 }, RUN_SAVED, "ipi", .role = IMPLIED },
	/* Eight passes of the scanner, two of them while a part stays with its core. */
	{ "latr.numa.gain", "run time saved under NUMA balancing",
	  "LATR spares only the scan's shootdown, and a fault waits for the last core's tick",
	  { "commodity-16", "numa", "latr", .ops = 200000, .footprint = 2048 },
	  RUN_SAVED, .baseline = "ipi" },
	{ "latr.held.max", "memory held at worst, 512 pages a call", PAGE_COST,
	  MUNMAP("commodity-16", "latr", 512), .metric = HELD_IN_TICK_MB,
	  .role = IMPLIED },

	{ "abis.migrate.avoided", "shootdowns avoided in migration", OLD_PAGES,
	  MIGRATE, SHOOTDOWNS_AVOIDED, "ipi", .role = IMPLIED },
	{ "abis.migrate.gain", "time saved in migration", OLD_PAGES,
	  MIGRATE, TIME_SAVED, .baseline = "ipi",
	  .role = IMPLIED },
	{ "abis.cow.avoided", "shootdowns avoided in copy-on-write", ALL_SHOOTDOWNS,
	  COW, SHOOTDOWNS_AVOIDED, "ipi", .role = IMPLIED },
	{ "abis.cow.gain", "run time saved in copy-on-write", ALL_SHOOTDOWNS,
	  COW, RUN_SAVED, .baseline = "ipi" },
	{ "abis.msync.avoided", "shootdowns avoided in msync", ALL_SHOOTDOWNS,
	  ABIS("msync", 20000), SHOOTDOWNS_AVOIDED, "ipi", .role = IMPLIED },
	{ "abis.msync.time", "its run time, as a share of Linux's", ALL_SHOOTDOWNS,
	  ABIS("msync", 20000), RUN_SHARE, .baseline = "ipi" },
	{ "abis.anon.overhead", "slowdown of anonymous reads", "The cost of a fault is another machine's",
	  ANON, SLOWDOWN, .baseline = "ipi",
	  .role = IMPLIED },
	{ "abis.apache.avoided", "shootdowns avoided in Apache", PROCESSES,
	  ABIS("apache", 6000), SHOOTDOWNS_AVOIDED, "ipi", .role = IMPLIED,
	  .real = { "emulate-apache", "avoided", "apache2 -X, whose threads never leave their cores", true } },
	{ "abis.apache.gain", "Apache's requests", PROCESSES,
	  ABIS("apache", 6000), THROUGHPUT_GAINED, .baseline = "ipi" },
	{ "abis.pbzip2.gain", "PBZIP2 that swaps", ALL_RUNNING,
	  PBZIP2("abis"), THROUGHPUT_GAINED, .baseline = "ipi" },
	{ "abis.pbzip2.targets", "cores that its shootdowns interrupt", ALL_RUNNING, PBZIP2("abis"), TARGETS,
	  .real = { "emulate-pbzip2", "abis_targets", "pbzip2 -p48, whose shootdowns are for frees and not for swap", true } },
	{ "abis.dedup.avoided", "shootdowns avoided in dedup", BY_RATES,
	  { "haswell-48", "dedup", "abis", .cores = 32, .ops = 6400 }, SHOOTDOWNS_AVOIDED, .baseline = "ipi",
	  .real = { "emulate-pbzip2", "avoided", "pbzip2 -p48, which also passes its buffers between threads", true } },

	{ "attc.virt.gain", "gain in a guest, warm-up included", MOVES, TIERING("attc", 0), THROUGHPUT_GAINED, .baseline = "pcid",
	  .role = IMPLIED },
	{ "attc.virt.vs_hatric", "gain over HATRIC, warm-up included", MOVES, TIERING("attc", 0), THROUGHPUT_GAINED, .baseline = "hatric",
	  .role = IMPLIED },
	{ "attc.native.gain", "gain with no host, warm-up included", MOVES, TIERING("attc", 1), THROUGHPUT_GAINED, .baseline = "pcid",
	  .role = IMPLIED },
	{ "attc.atlb.hits", "ATLB hits", "The footprint is little more than a private TLB holds, so many misses follow a migration",
	  TIERING("attc", 0), .metric = ATLB_HITS,
	  .role = IMPLIED },

	{ "eco.swap.share", "the shootdown's share of swapping a page out", "The cost of writing a page is assumed",
	  { "rdma-12", "reclaim", "ipi", .ops = 64 }, SHOOTDOWN_SHARE, .role = CHECK },
	{ "eco.swap.shootdowns", "Linux's shootdowns while Memcached swaps, 12 cores", STORE,
	  MEMCACHED("ipi", 12), SHOOTDOWN_RATE, .role = CHECK },
	{ "eco.kpti.linux_cost", "Apache's requests that Linux loses to KPTI",
	  "A request enters the kernel only for its mapping",
	  APACHE("no-invpcid-12", "pcid", 1), THROUGHPUT_LOST, "pcid", .baseline_without_kpti = true,
	  .role = CHECK },
	{ "latr.ipi16", "one interrupt to the other socket", "Its delivery and its handler are assumed",
	  { "commodity-16", "munmap", "ipi", .cores = 2, .ops = 300, .sockets = 2 }, SHOOTDOWN_US,
	  .role = CHECK },
	{ "latr.linux.shootdown", "one shootdown under Apache", PROCESSES,
	  APACHE("commodity-16", "ipi", 0), SHOOTDOWN_US, .role = CHECK },
	{ "latr.numa.share1", "the shootdown's share of migrating 1 page", ONE_COPY,
	  { "commodity-16", "migrate", "ipi", .pages = 1, .ops = 1024 }, SHOOTDOWN_SHARE, .role = CHECK },
	{ "latr.numa.share512", "the shootdown's share of migrating 512 pages", ONE_COPY,
	  { "commodity-16", "migrate", "ipi", .pages = 512, .ops = 2 }, SHOOTDOWN_SHARE, .role = CHECK },
	{ "abis.linux.targets", "cores that Linux's shootdowns interrupt in PBZIP2", ALL_RUNNING,
	  PBZIP2("ipi"), TARGETS, .role = CHECK,
	  .real = { "emulate-pbzip2", "ipi_targets", "pbzip2 -p48, whose shootdowns are for frees and not for swap", true } },
	{ "attc.native.overhead", "time that shootdowns add, with no host", MOVES,
	  TIERING("pcid", 1), SLOWDOWN, "ideal", .role = CHECK },
	{ "attc.virt.overhead", "time that shootdowns add, in a guest", MOVES,
	  TIERING("pcid", 0), SLOWDOWN, "ideal", .role = CHECK },
	{ 0 },
	/* clang-format on */
};
