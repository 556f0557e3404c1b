/* SPDX-License-Identifier: MIT */
#include "intercept/libraries.h"

#include "intercept/bypass.h"
#include "intercept/far/private.h"
#include "intercept/far/process.h"
#include "intercept/inline/scan.h"
#include "intercept/next.h"
#include "intercept/symbols.h"
#include "lazy/reclaimer.h"
#include "vm/calls.h"

#include <dlfcn.h>

NEXT(dlopen);
NEXT(dlmopen);

static const char *const pinning[] = {
	"libaio",	  "liburing",	"libibverbs", "libfabric", "libuct",
	"libhsa-runtime", "librte_eal", "libcuda",    "libxdp",
};

static void check_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	for (size_t i = 0; i < ARRAY_SIZE(pinning); i++) {
		if (!strncmp(slash ? slash + 1 : path, pinning[i], strlen(pinning[i])))
			bypass_saw_pinning_library();
	}
}

static int check_object(struct dl_phdr_info *object, size_t size, void *first)
{
	/* The dynamic linker's lock guards it. */
	static unsigned long long loads_seen;

	(void)size;
	if (*(bool *)first && object->dlpi_adds == loads_seen)
		return 1;
	*(bool *)first = false;
	loads_seen = object->dlpi_adds;
	check_name(object->dlpi_name);
	return 0;
}

void libraries_scan(void)
{
	const char *reason;
	bool first = true;

	dl_iterate_phdr(check_object, &first);
	if (first || (WITH_FAR && heap_is_private))
		return;
	reason = scan_again(WITH_FAR ? far_is_filtered() : reclaimer_is_kept());
	if (WITH_FAR && reason)
		far_give_up(reason);
}

/*
 * The start-up code of a shared object calls this, gprof's entry point, if anything defines it. So
 * it runs inside dlopen(), after the dependencies are mapped and before they can be used.
 */
HOOK void __gmon_start__(void) /* NOLINT(bugprone-reserved-identifier) */
{
	libraries_scan();
}

/* Whether RTLD_NEXT leads from that code to our hooks. */
static bool is_before_us(const void *code)
{
	const struct link_map *object = symbols_self();
	struct link_map *caller = NULL;
	Dl_info unused;

	dladdr1(code, &unused, (void **)&caller, RTLD_DL_LINKMAP);
	while (object && object != caller)
		object = object->l_prev;
	return object;
}

/* Returns our hook of that name, if the caller is to have it in place of libc's function. */
static NOINLINE void *hook_for(void *handle, const char *name, const void *caller)
{
	void *hook = symbols_find(symbols_self(), name);
	const struct next *next;
	struct vm_call call;

	if (!symbols_libc())
		return NULL;
	/* A library with no start-up code is first used through its handle. */
	if (handle && handle != RTLD_NEXT)
		libraries_scan();
	if (handle != RTLD_NEXT)
		return hook;
	next = next_named(name);
	if (!hook || is_before_us(caller))
		return NULL;
	call = vm_decode(next ? next->number : -1, (const long[6]){ 0 });
	if (!call.effect || !call.operand)
		return symbols_next_object(name) == symbols_libc() ? hook : NULL;
	/* It asks for the memory function beneath it, perhaps to patch that, and gets it. */
	bypass_begin();
	return NULL;
}

/* libc's wrapper of a system call may lie beneath another library's, such as tcmalloc's. */
static void *prefer_hook(void *hook, const char *name, void *hidden, void *found)
{
	const struct next *next = next_named(name);
	bool wraps_call = next && (next->number >= 0 || symbols_equal(name, "syscall"));

	return found && (found == hidden ||
			 (wraps_call && found == symbols_find(symbols_libc(), name)))
		       ? hook
		       : found;
}

/*
 * The hooks below find their search path from their return address, so each must end in a tail
 * call: the build always optimises this file.
 */

/* Any library's handle leads to libc's own functions, and foreign function interfaces use those. */
HOOK void *dlsym(void *restrict handle, const char *restrict name)
{
	void *hook = handle ? hook_for(handle, name, __builtin_return_address(0)) : NULL, *hidden;

	if (!hook)
		return next_dlsym()(handle, name);
	hidden = next_lookup(name);
	return prefer_hook(hook, name, hidden, next_dlsym()(handle, name));
}

/* Our hooks have no version, so here even RTLD_DEFAULT passes them. */
HOOK void *dlvsym(void *restrict handle, const char *restrict name, const char *restrict version)
{
	__typeof__(dlvsym) *next = symbols_next("dlvsym");
	void *hook = hook_for(handle, name, __builtin_return_address(0)), *hidden;

	if (!hook)
		return next(handle, name, version);
	hidden = next_lookup(name);
	return prefer_hook(hook, name, hidden, next(handle, name, version));
}

HOOK void *dlopen(const char *path, int flags)
{
	if (path && (flags & RTLD_DEEPBIND))
		bypass_begin();
	/* It may be built without start-up code, as liburing is. */
	if (path && !(flags & RTLD_NOLOAD))
		check_name(path);
	return NEXT_FUNCTION(dlopen)(path, flags);
}

HOOK void *dlmopen(Lmid_t namespace, const char *path, int flags)
{
	bypass_begin();
	return NEXT_FUNCTION(dlmopen)(namespace, path, flags);
}
