/* SPDX-License-Identifier: MIT */
/* For the tests that are plain C programs. */
#ifndef ECOTLB_TESTS_CHECK_H
#define ECOTLB_TESTS_CHECK_H

#include "util/base.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define EXIT_SKIP 77

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))

_Noreturn static inline void check_failed(const char *file, int line, const char *condition)
{
	dprintf(STDERR_FILENO, "%s:%d: failed: %s (errno %d)\n", file, line, condition, errno);
	_exit(1);
}

static inline void skip_unless(bool present, const char *what)
{
	if (!present) {
		dprintf(STDERR_FILENO, "skipped: needs %s\n", what);
		_exit(EXIT_SKIP);
	}
}

static inline int remove_entry(const char *path, const struct stat *file, int type,
			       struct FTW *where)
{
	(void)file;
	(void)type;
	(void)where;
	return remove(path);
}

static inline int remove_folder(const char *path)
{
	return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* Frees as much as makes `ecotlb run` defer the mappings that follow. */
static inline void warm_up(void)
{
	void *memory =
		mmap(NULL, 32 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED && !munmap(memory, 32 * MIB));
}

static inline uint32_t next_random(uint64_t *state)
{
	return (uint32_t)(hash_of(++*state) >> 32);
}

#endif
