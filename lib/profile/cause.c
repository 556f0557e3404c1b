/* SPDX-License-Identifier: MIT */
#include "profile/cause.h"

#include "util/base.h"

const char *const cause_names[CAUSES] = {
	[CAUSE_MUNMAP] = "munmap",
	[CAUSE_MADVISE] = "madvise",
	[CAUSE_MPROTECT] = "mprotect",
	[CAUSE_MREMAP] = "mremap",
	[CAUSE_BRK] = "brk",
	[CAUSE_MMAP] = "mmap",
	[CAUSE_COPY_ON_WRITE] = "copy-on-write",
	[CAUSE_FORK] = "fork",
	[CAUSE_RECLAIM] = "reclaim",
	[CAUSE_MIGRATION] = "migration",
	[CAUSE_HUGE_PAGES] = "huge-pages",
	[CAUSE_WRITEBACK] = "writeback",
	[CAUSE_OTHER] = "other",
};

/*
 * Parts of function names. The innermost frame with one decides. Several stand for each cause, as
 * kernels rename these and compilers inline them.
 */
static const struct {
	enum cause cause;
	const char *parts[10];
} patterns[] = {
	{ CAUSE_COPY_ON_WRITE, { "wp_page", "hugetlb_wp", "hugetlb_cow" } },
	{ CAUSE_FORK, { "dup_mm", "copy_mm", "copy_process" } },
	{ CAUSE_WRITEBACK, { "mkclean", "dirty_for_io" } },
	{ CAUSE_HUGE_PAGES,
	  { "collapse_", "_collapse", "khugepaged", "split_huge", "folio_split",
	    "huge_pmd_anonymous" } },
	{ CAUSE_MIGRATION,
	  { "migrate_", "to_migrate", "prot_numa", "task_numa_work", "numa_page",
	    "compact_zone" } },
	{ CAUSE_RECLAIM,
	  { "shrink_", "reclaim_", "evict_folios", "kswapd", "to_free_pages", "or_pageout" } },
	{ CAUSE_MUNMAP, { "sys_munmap" } },
	{ CAUSE_MADVISE, { "sys_madvise", "sys_process_madvise", "do_madvise" } },
	{ CAUSE_MPROTECT, { "sys_mprotect", "mprotect_pkey" } },
	{ CAUSE_MREMAP, { "sys_mremap" } },
	{ CAUSE_BRK, { "sys_brk" } },
};

struct attribution cause_of_call(enum direct_call call)
{
	static const struct attribution attributions[] = {
		[CALL_INDIRECT] = { CAUSE_OTHER, NULL },
		[CALL_MUNMAP] = { CAUSE_MUNMAP, "munmap" },
		[CALL_DONTNEED] = { CAUSE_MADVISE, "MADV_DONTNEED" },
		[CALL_FREE] = { CAUSE_MADVISE, "MADV_FREE" },
		[CALL_VECTOR] = { CAUSE_MADVISE, "process_madvise" },
		[CALL_MPROTECT] = { CAUSE_MPROTECT, "mprotect" },
		[CALL_MREMAP] = { CAUSE_MREMAP, "mremap" },
		[CALL_BRK] = { CAUSE_BRK, "brk" },
		[CALL_MMAP] = { CAUSE_MMAP, "mmap" },
		[CALL_FORK] = { CAUSE_FORK, "fork" },
		[CALL_EXIT] = { CAUSE_OTHER, EXIT_CALL },
	};

	return attributions[call];
}

static enum cause cause_of_function(const char *function)
{
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		for (const char *const *part = patterns[i].parts; *part; part++) {
			if (strstr(function, *part))
				return patterns[i].cause;
		}
	}
	return CAUSE_OTHER;
}

static const char *entry_of_function(const char *function)
{
	const char *call = strstr(function, "sys_");

	if (strstr(function, "exc_page_fault"))
		return "page fault";
	if (call && !strcmp(call, "sys_mmap_pgoff"))
		return "mmap";
	return call && strcmp(call, "sys_call") != 0 ? call + strlen("sys_") : NULL;
}

struct attribution cause_of_stack(const char *const *functions, unsigned count)
{
	struct attribution attribution = { CAUSE_OTHER, NULL };

	for (unsigned i = 0; i < count; i++) {
		if (attribution.cause == CAUSE_OTHER)
			attribution.cause = cause_of_function(functions[i]);
		attribution.call = entry_of_function(functions[i]) ?: attribution.call;
	}
	return attribution;
}
