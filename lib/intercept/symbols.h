/* SPDX-License-Identifier: MIT */
/*
 * Finds functions in the loaded objects' own tables, since dlsym() is one of our hooks. It takes no
 * lock and no memory, and is for names that libc has, at which a search ends.
 */
#ifndef ECOTLB_INTERCEPT_SYMBOLS_H
#define ECOTLB_INTERCEPT_SYMBOLS_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* Not strcmp(): a sanitizer replaces that, and calls dlsym() before its replacement is ready. */
static inline bool symbols_equal(const char *a, const char *b)
{
	while (*a && *a == *b)
		a++, b++;
	return *a == *b;
}

/* An address in the dynamic linker's code. */
uintptr_t symbols_linker_code(void);
/* The preload library. */
const struct link_map *symbols_self(void);
/* The function, if that object defines it. */
void *symbols_find(const struct link_map *object, const char *name);
/* The first object after the preload library that defines it, or NULL. */
const struct link_map *symbols_next_object(const char *name);
void *symbols_next(const char *name);

#define symbols_libc() symbols_next_object("gnu_get_libc_version")

#endif
