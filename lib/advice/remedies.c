/* SPDX-License-Identifier: MIT */
/* tests/unit/advice_test.cpp follows each of these, and checks that it helps. */
#include "advice/remedies.h"

#include <string.h>

#define NEVER_TRIM "glibc.malloc.trim_threshold=4294967296:glibc.malloc.top_pad=67108864"
#define NEVER_DECAY "=dirty_decay_ms:-1,muzzy_decay_ms:-1"
#define KEEPS_PEAK " The program then stays at its peak size."

const struct remedy remedies[REMEDIES] = {
	/* clang-format off */
	[REMEDY_RUN] = { .name = "run",
		.text = "Let ecotlb hold freed memory briefly, to reuse it or release it in batches.",
		.prefix = "ecotlb run --" },
	[REMEDY_FILES] = { .name = "run-files",
		.text = "Let ecotlb also hold read-only file mappings. Each file then stays open for up "
			"to 30 ms longer.",
		.prefix = "ecotlb run --files --" },
	[REMEDY_MADVISE] = { .name = "run-madvise",
		.text = "Let ecotlb zero discarded pages in place. Up to 56 MiB of them stay resident.",
		.prefix = "ecotlb run --madvise --" },
	/* No mmap_threshold covers a block over 32 MiB, and a thread's own arena maps one too. */
	[REMEDY_GLIBC_MMAP] = { .name = "glibc-mmap",
		.text = "Make glibc's malloc keep large blocks in one heap, and never shrink it." KEEPS_PEAK,
		.prefix = "GLIBC_TUNABLES=glibc.malloc.mmap_max=0:glibc.malloc.arena_max=1:" NEVER_TRIM },
	/* Setting any of these stops the threshold from rising by itself. */
	[REMEDY_GLIBC_TRIM] = { .name = "glibc-trim",
		.text = "Stop glibc's malloc from shrinking its heaps." KEEPS_PEAK,
		.prefix = "GLIBC_TUNABLES=glibc.malloc.mmap_threshold=33554432:" NEVER_TRIM },
	[REMEDY_JEMALLOC] = { .name = "jemalloc",
		.text = "Stop jemalloc from purging freed pages." KEEPS_PEAK,
		.prefix = "MALLOC_CONF" NEVER_DECAY,
		.signature = "<jemalloc>: " },
	[REMEDY_RUST_JEMALLOC] = { .name = "jemalloc-rust",
		.text = "Stop the jemalloc that Rust bundles from purging freed pages." KEEPS_PEAK,
		.prefix = "_RJEM_MALLOC_CONF" NEVER_DECAY,
		.signature = "_RJEM_MALLOC_CONF" },
	/* The first is its name from version 2.1. */
	[REMEDY_MIMALLOC] = { .name = "mimalloc",
		.text = "Stop mimalloc from purging freed pages." KEEPS_PEAK,
		.prefix = "MIMALLOC_PURGE_DELAY=-1 MIMALLOC_ALLOW_DECOMMIT=0",
		.signature = "mimalloc: " },
	[REMEDY_TCMALLOC] = { .name = "tcmalloc",
		.text = "Stop tcmalloc from releasing freed pages." KEEPS_PEAK,
		.prefix = "TCMALLOC_RELEASE_RATE=0 TCMALLOC_AGGRESSIVE_DECOMMIT=false",
		.signature = "TCMALLOC_RELEASE_RATE" },
	[REMEDY_GO] = { .name = "go",
		.text = "Make Go release pages with MADV_FREE. They then count as resident until the "
			"kernel needs them.",
		.prefix = "GODEBUG=madvdontneed=0",
		.signature = "madvdontneed" },
	[REMEDY_USE_JEMALLOC] = { .name = "use-jemalloc",
		.text = "Replace glibc's malloc with jemalloc.",
		.prefix = "LD_PRELOAD=libjemalloc.so.2" },
	[REMEDY_USE_MIMALLOC] = { .name = "use-mimalloc",
		.text = "Replace glibc's malloc with mimalloc.",
		.prefix = "LD_PRELOAD=libmimalloc.so.2" },
	[REMEDY_USE_TCMALLOC] = { .name = "use-tcmalloc",
		.text = "Replace glibc's malloc with tcmalloc.",
		.prefix = "LD_PRELOAD=libtcmalloc_minimal.so.4" },
	[REMEDY_MADVISE_HOLD] = { .name = "run-madvise-hold",
		.text = "Let ecotlb keep more pages in place.",
		.prefix = "ecotlb run --madvise --hold 1G --" },
	[REMEDY_UNLIMIT] = { .name = "run-unlimited",
		.text = "Lift the limits on the address space, under which ecotlb holds nothing.",
		.prefix = "prlimit --as=unlimited --data=unlimited ecotlb run --" },

	[REMEDY_REUSE] = { .name = "direct",
		.text = "Keep this memory mapped, and reuse it. 'ecotlb run' would not defer these frees." },
	[REMEDY_THREADS] = { .name = "threads",
		.text = "Keep threads in a pool. glibc discards the stack of each thread that ends." },
	[REMEDY_MPROTECT] = { .name = "mprotect",
		.text = "Map the memory twice from a memfd, once with each protection, instead of "
			"changing its protection." },
	[REMEDY_MREMAP] = { .name = "mremap",
		.text = "Map the largest size at once, instead of moving or resizing the mapping." },
	[REMEDY_WRITE_FIRST] = { .name = "copy-on-write",
		.text = "These pages are read before their first write, so the kernel maps each one "
			"twice. Write first, or map them with MAP_POPULATE." },
	[REMEDY_SPAWN] = { .name = "fork",
		.text = "Start processes with posix_spawn. After each fork, the first write to every page "
			"causes a shootdown." },
	[REMEDY_RECLAIM] = { .name = "reclaim",
		.text = "The kernel is reclaiming mapped pages. Read files with pread instead of mapping "
			"them." },
	[REMEDY_MIGRATION] = { .name = "migration",
		.text = "The kernel is moving pages. Bind memory to its node with mbind before its first "
			"use." },
	[REMEDY_HUGE_PAGES] = { .name = "huge-pages",
		.text = "The kernel is collapsing or splitting huge pages. Mark this memory with "
			"MADV_NOHUGEPAGE." },
	[REMEDY_WRITEBACK] = { .name = "writeback",
		.text = "The kernel is writing back pages that were changed through a mapping. Change the "
			"file with pwrite instead." },
	/* clang-format on */
};

const char *remedy_separator(const char *variable)
{
	if (!strcmp(variable, "GLIBC_TUNABLES") || !strcmp(variable, "LD_PRELOAD"))
		return ":";
	return strstr(variable, "MALLOC_CONF") || !strcmp(variable, "GODEBUG") ? "," : NULL;
}
