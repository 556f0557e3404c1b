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
		.text = "Stop glibc's malloc from shrinking its heaps." KEEPS_PEAK " Another allocator "
			"can also keep the pages of small blocks.",
		.prefix = "GLIBC_TUNABLES=glibc.malloc.mmap_threshold=33554432:" NEVER_TRIM,
		.sides = "glibc-trim,use-mimalloc,use-tcmalloc" },
	[REMEDY_USE_HUGE_PAGES] = { .name = "use-huge-pages",
		.text = "Use huge pages, with which sparse memory grows. The program's own mappings "
			"need MADV_HUGEPAGE. For malloc's memory, glibc 2.35 and later have a "
			"setting.",
		.prefix = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1" },
	[REMEDY_STACK_CACHE] = { .name = "stack-cache",
		.text = "Let glibc keep 512 MiB of threads' stacks mapped, instead of 40 MiB.",
		.prefix = "GLIBC_TUNABLES=glibc.pthread.stack_cache_size=536870912" },
	[REMEDY_JEMALLOC] = { .name = "jemalloc",
		.text = "Stop jemalloc from purging freed pages. That does not stop it from "
			"discarding those that calloc zeroes, which ecotlb can zero in place." KEEPS_PEAK,
		.sides = "jemalloc,run-madvise",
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
		.text = "ecotlb holds nothing under a limit on the address space. Lift the limit, unless "
			"it is a safeguard that you need.",
		.prefix = "prlimit --as=unlimited --data=unlimited ecotlb run --" },

	[REMEDY_REUSE] = { .name = "direct",
		.text = "Keep this memory mapped and reuse it, zeroing it where its next use expects "
			"that. ecotlb would pass these frees through." },
	[REMEDY_UNLOCKED] = { .name = "unlocked",
		.text = "Each of these frees takes long. If it holds a lock that other threads need, make "
			"the range unreachable under the lock, and free it after unlocking." },
	[REMEDY_TRIM_LESS] = { .name = "malloc-trim",
		.text = "Call malloc_trim seldom, such as when the program is idle. It gives back "
			"pages that are wanted again, whatever other remedy keeps them." },
	[REMEDY_PURGE_LESS] = { .name = "purge",
		.text = "Ask the allocator to purge seldom, such as when the program is idle. No decay "
			"setting stops an explicit purge." },
	[REMEDY_CALLOC] = { .name = "jemalloc-calloc",
		.text = "jemalloc zeroes a large block for calloc by discarding its pages, and no "
			"decay setting stops that. If they then get written, use malloc and "
			"explicit_bzero; compilers turn malloc and memset into calloc. Or ecotlb can "
			"zero them in place.",
		.sides = "run-madvise" },
	[REMEDY_MEMSET] = { .name = "fixed-mmap",
		.text = "If these calls map over private memory only to zero it, memset the pages "
			"that were written instead. They then stay resident." },
	[REMEDY_MUSL] = { .name = "musl",
		.text = "musl's malloc unmaps memory as soon as it is free, and has no setting for "
			"that. Link another allocator, such as mimalloc. If the program calls munmap "
			"itself, reuse that memory instead." },
	[REMEDY_WASM_POOL] = { .name = "wasmtime-pooling",
		.text = "Turn on wasmtime's pooling allocator (InstanceAllocationStrategy::Pooling, or "
			"-O pooling-allocator), and set its linear_memory_keep_resident and "
			"table_keep_resident. The pool limits the number and size of instances." },
	[REMEDY_WASM_RESIDENT] = { .name = "wasmtime-resident",
		.text = "Raise linear_memory_keep_resident and table_keep_resident of wasmtime's pool "
			"(-O pooling-memory-keep-resident and pooling-table-keep-resident) to what an "
			"instance writes. Each slot that has been used then keeps that much." },
	[REMEDY_THREADS] = { .name = "threads",
		.text = "Keep threads in a pool, unless each task needs new thread-local state. glibc "
			"discards the stack of each thread that ends." },
	[REMEDY_PROTECT_LESS] = { .name = "mprotect-range",
		.text = "Each of these calls changes a large range. If the program then uses only a "
			"few of its pages, change those alone, and leave the others protected. "
			"Otherwise:",
		.uses = 4 },
	[REMEDY_MPROTECT] = { .name = "mprotect",
		.text = "You must tell which use of mprotect this is. A wrong remedy is unsafe.",
		.uses = 3 },
	[REMEDY_BARRIER] = { .name = "mprotect-barrier",
		.text = "A memory barrier on all threads: call membarrier instead." },
	[REMEDY_TWO_VIEWS] = { .name = "mprotect-code",
		.text = "Writing generated code: map it twice from a memfd, if a lasting writable view is "
			"acceptable. A child of fork then shares it." },
	[REMEDY_GUARD] = { .name = "mprotect-guard",
		.text = "Guarding secrets or catching stray accesses: keep the protection, and change it "
			"once for a batch of work." },
	[REMEDY_MREMAP] = { .name = "mremap",
		.text = "Map the largest size at once, instead of moving or resizing the mapping. Pages "
			"past a shrunken end then keep their contents." },
	[REMEDY_WRITE_FIRST] = { .name = "copy-on-write",
		.text = "These pages are read before their first write, so the kernel maps each one "
			"twice. If most get written, use MAP_POPULATE, or malloc and explicit_bzero "
			"for calloc." },
	[REMEDY_SPAWN] = { .name = "fork",
		.text = "Each fork write-protects every page, and the next write to each one faults. If "
			"the child only runs another program, start it with posix_spawn." },
	[REMEDY_RECLAIM] = { .name = "reclaim",
		.text = "The kernel is reclaiming mapped pages. If they are of files, read those with pread. "
			"Otherwise the program needs more memory." },
	[REMEDY_MIGRATION] = { .name = "migration",
		.text = "The kernel is moving pages. Before their first use, name their node with mbind and "
			"MPOL_PREFERRED." },
	[REMEDY_HUGE_PAGES] = { .name = "huge-pages",
		.text = "The kernel is collapsing or splitting huge pages. Mark this memory with "
			"MADV_NOHUGEPAGE, unless huge pages save it more than this." },
	[REMEDY_WRITEBACK] = { .name = "writeback",
		.text = "The kernel is writing back pages that were changed through a mapping. Change the "
			"file with pwrite instead, unless readers rely on atomic stores or locks in it." },
	/* clang-format on */
};

const char *remedy_separator(const char *variable)
{
	if (!strcmp(variable, "GLIBC_TUNABLES") || !strcmp(variable, "LD_PRELOAD"))
		return ":";
	return strstr(variable, "MALLOC_CONF") || !strcmp(variable, "GODEBUG") ? "," : NULL;
}
