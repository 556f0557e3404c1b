/* SPDX-License-Identifier: MIT */
/*
 * The files that the program has mapped. Each core maps their pages for itself, so a descriptor is
 * kept for each. A page's identity is its file's number above its index in the file.
 */
#ifndef ECOTLB_CORES_FILES_H
#define ECOTLB_CORES_FILES_H

#include "cores/run.h"

#include <sys/stat.h>

#define FILE_SHIFT 40
/* Two more bits of an identity, which madvise() sets. */
#define WIPE_ON_FORK (1ULL << 63)
#define OMIT_ON_FORK (1ULL << 62)
#define FORK_ADVICE (WIPE_ON_FORK | OMIT_ON_FORK)

extern const struct emu_program files_for_kernel;

void files_init(void);

/* The caller of these five holds the memory lock. */

/* Returns the identity of the file's first page. */
uint64_t files_find(const struct call *call, int fd, const struct stat *file, bool is_shared);
void files_add_pages(uint64_t identity, uint64_t pages);
void files_close_unused(void);
/* Whether a file that has a name is kept open for writing. */
bool files_any_written(void);
/* The core is about to take a record lock. With -1, which needs no lock, that call is over. */
void files_note_locking(int fd);

/* These need a page whose address has not been released. */
int files_descriptor(uint64_t identity);
bool files_is_writable(uint64_t identity);
bool files_is_past_end(uint64_t identity);

static inline bool is_shared_file(uint64_t pte)
{
	return (pte & (PTE_MAPPED | PTE_FILE | PTE_PRIVATE)) == (PTE_MAPPED | PTE_FILE);
}

static inline uint64_t files_offset(uint64_t identity)
{
	return identity % (1ULL << FILE_SHIFT) * PAGE;
}

static inline uint16_t files_number(uint64_t identity)
{
	return (uint16_t)(identity >> FILE_SHIFT);
}

#endif
