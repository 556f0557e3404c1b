/* SPDX-License-Identifier: MIT */
#include "intercept/next.h"

#include "intercept/symbols.h"

#include <dlfcn.h>

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's names */
extern struct next __start_ecotlb_next[], __stop_ecotlb_next[];

void *(*next_dlsym(void))(void *handle, const char *name)
{
	static void *_Atomic found;

	if (!found)
		found = symbols_next("dlsym");
	return found;
}

void *next_lookup(const char *name)
{
	/* Volatile, so that it is no tail call: the search starts from the return address. */
	void *volatile function = next_dlsym()(RTLD_NEXT, name);

	/* dlsym() passes over a name that has only old versions, as in libc_malloc_debug. */
	if (function && function == symbols_find(symbols_libc(), name) &&
	    symbols_next_object(name) != symbols_libc())
		return symbols_next(name);
	return function;
}

void *next_function(struct next *next)
{
	if (!next->function)
		next->function = next_lookup(next->name);
	return next->function;
}

void next_init(void)
{
	for (struct next *next = __start_ecotlb_next; next < __stop_ecotlb_next; next++)
		next_function(next);
}

const struct next *next_named(const char *name)
{
	name = symbols_equal(name, "mmap64") ? "mmap" : name;
	for (struct next *next = __start_ecotlb_next; next < __stop_ecotlb_next; next++) {
		if (symbols_equal(next->name, name))
			return next;
	}
	return NULL;
}
