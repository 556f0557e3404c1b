/* SPDX-License-Identifier: MIT */
/*
 * Libraries that pin pages with system calls that we cannot see. Their presence stops anonymous
 * reuse. The memory hooks cannot look for them, as that takes the dynamic linker's lock.
 */
#include "preload/preload.h"

#include <dlfcn.h>
#include <link.h>

static const char *const pinning[] = {
	"libaio",	  "liburing",	"libibverbs", "libfabric", "libuct",
	"libhsa-runtime", "librte_eal", "libcuda",    "libxdp",
};

static void check_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;

	for (size_t i = 0; i < ARRAY_SIZE(pinning); i++) {
		if (!strncmp(name, pinning[i], strlen(pinning[i])))
			lazy_bar_anon_reuse();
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
	bool first = true;

	dl_iterate_phdr(check_object, &first);
}

/*
 * The start-up code of a shared object calls this, gprof's entry point, if anything defines it. So
 * it runs inside dlopen(), after the dependencies are mapped and before they can be used.
 */
HOOK void __gmon_start__(void) /* NOLINT(bugprone-reserved-identifier) */
{
	libraries_scan();
}

/*
 * For a library that is built without start-up code, as liburing is. dlopen() finds its search path
 * from its return address, so this must be a tail call: the build always optimises this file.
 */
HOOK void *dlopen(const char *path, int flags)
{
	static void *_Atomic cache;
	void *(*next)(const char *, int) = preload_next(&cache, "dlopen");

	if (path && !(flags & RTLD_NOLOAD))
		check_name(path);
	return next(path, flags);
}
