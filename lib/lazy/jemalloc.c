/* SPDX-License-Identifier: MIT */
/*
 * Extent hooks for jemalloc 5, as its manual's "arena.<i>.extent_hooks" defines them. They purge by
 * `decommit`, since only that is undone by a call, `commit`, before the pages are used again. The
 * pages were freed by the program, so no reader is waited for. Each hook returns false on success.
 */
#include "heap/zero.h"
#include "lazy/discard.h"
#include "sys/call.h"
#include "sys/memory.h"

#include <ecotlb/lazy.h>
#include <stdio.h>
#include <stdlib.h>

typedef int mallctl_fn(const char *name, void *old, size_t *old_size, void *value, size_t size);

/* A hook that is NULL always declines. */
struct extent_hooks {
	void *(*alloc)(void *hooks, void *at, size_t size, size_t alignment, bool *zero,
		       bool *commit, unsigned arena);
	void *dalloc, *destroy;
	bool (*commit)(void *hooks, void *extent, size_t size, size_t offset, size_t length,
		       unsigned arena);
	bool (*decommit)(void *hooks, void *extent, size_t size, size_t offset, size_t length,
			 unsigned arena);
	void *purge_lazy, *purge_forced;
	bool (*split)(void *hooks, void *extent, size_t size, size_t first, size_t second,
		      bool committed, unsigned arena);
	bool (*merge)(void *hooks, void *first, size_t first_size, void *second, size_t second_size,
		      bool committed, unsigned arena);
};

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

/* jemalloc keeps the addresses for good, as it does by default. */
static void *alloc(void *hooks, void *at, size_t size, size_t alignment, bool *zero, bool *commit,
		   unsigned arena)
{
	int saved = errno;
	void *block = at ? NULL : ecotlb_block_alloc(size, alignment, ECOTLB_ZEROED);

	errno = saved;
	if (block)
		*zero = *commit = true;
	return block;
}

/* jemalloc takes decommitted pages to be zero. */
static bool commit(void *hooks, void *extent, size_t size, size_t offset, size_t length,
		   unsigned arena)
{
	struct range range = { (uintptr_t)extent + offset, (uintptr_t)extent + offset + length };

	if (discard_cancel(range) != length)
		zero_range(range, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
	return false;
}

static bool decommit(void *hooks, void *extent, size_t size, size_t offset, size_t length,
		     unsigned arena)
{
	return discard_lazily(
		(struct range){ (uintptr_t)extent + offset, (uintptr_t)extent + offset + length });
}

static bool split(void *hooks, void *extent, size_t size, size_t first, size_t second,
		  bool committed, unsigned arena)
{
	return false;
}

static bool merge(void *hooks, void *first, size_t first_size, void *second, size_t second_size,
		  bool committed, unsigned arena)
{
	return false;
}

/* NOLINTEND(misc-unused-parameters) */

static struct extent_hooks ours = {
	.alloc = alloc, .commit = commit, .decommit = decommit, .split = split, .merge = merge
};

/* Reads the arena's hooks, and sets them unless `hooks` is NULL. NULL on failure. */
static void *exchange_hooks(mallctl_fn *mallctl, unsigned arena, struct extent_hooks *hooks)
{
	void *old = NULL;
	char name[64];

	snprintf(name, sizeof(name), "arena.%u.extent_hooks", arena);
	return mallctl(name, &old, &(size_t){ sizeof(old) }, hooks ? &hooks : NULL,
		       hooks ? sizeof(void *) : 0)
		       ? NULL
		       : old;
}

/* The arena for oversize blocks follows the others, and exists only once it has been used. */
static bool make_oversize_arena(mallctl_fn *mallctl)
{
	size_t threshold = 0;
	void *volatile block;

	if (mallctl("opt.oversize_threshold", &threshold, &(size_t){ sizeof(threshold) }, NULL,
		    0) ||
	    !threshold)
		return false;
	block = malloc(threshold);
	free(block);
	return true;
}

/*
 * Under vm.overcommit_memory=2, jemalloc's own hooks make extents inaccessible, which `commit`
 * would not undo. Otherwise they decline to commit.
 */
static bool really_commits(struct extent_hooks *hooks)
{
	size_t size = os_page_size();
	void *page = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	bool does = page == MAP_FAILED ||
		    (hooks->commit && !hooks->commit(hooks, page, size, 0, size, 0));

	munmap(page, size);
	return does;
}

int ecotlb_jemalloc_install(mallctl_fn *mallctl)
{
	int saved = errno, error;
	unsigned count = 0;
	void *usual;

	if (!mallctl)
		return api_result(-EINVAL);
	usual = exchange_hooks(mallctl, 0, NULL);
	if (!usual || mallctl("opt.narenas", &count, &(size_t){ sizeof(count) }, NULL, 0))
		return api_result(-ENOTSUP);
	if (usual == &ours)
		return api_result(-EEXIST);
	if (really_commits(usual))
		return api_result(-ENOTSUP);
	error = ecotlb_lazy_start(NULL);
	if (error && error != -EALREADY)
		return error;
	count += make_oversize_arena(mallctl);
	/* An arena with hooks of the program's own keeps them. */
	for (unsigned arena = 0; arena < count; arena++) {
		if (exchange_hooks(mallctl, arena, NULL) == usual)
			exchange_hooks(mallctl, arena, &ours);
	}
	errno = saved;
	return 0;
}
