/* SPDX-License-Identifier: MIT */
#include "intercept/far/hooks.h"

#include "intercept/far/holders.h"
#include "intercept/far/private.h"
#include "intercept/far/process.h"
#include "intercept/next.h"
#include "sys/call.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* As in WRAP(): the symbol is named apart, so that one type fits them all. */
#define HOOK_OF(name) \
	NEXT(name); \
	HOOK int hook_##name(long a, long b, long c, long d) __asm__(#name); \
	int hook_##name(long a, long b, long c, long d)

static int opened(long fd, long flags)
{
	holders_saw_open((int)fd, flags);
	return (int)fd;
}

static int open_at(const long args[6], long (*next)(long, ...), bool has_directory)
{
	const long *own = args + !has_directory;

	/* An allocator that is starting up may open a file before our constructor has run. */
	return opened(next ? next(own[0], own[1], own[2], own[3])
			   : os_to_libc(os_syscall(SYS_openat, args[0], args[1], args[2], args[3])),
		      args[2]);
}

/* Functions that open a file inside libc. `flags` is 0, or one of a, b and c. */
#define OPEN_OTHER(name, flags) \
	HOOK_OF(name) \
	{ \
		next_function(&next_##name); \
		return opened(next_##name.function(a, b, c, d), flags); \
	}
#define OPEN(name) \
	HOOK_OF(name) \
	{ \
		return open_at((const long[6]){ AT_FDCWD, a, b, c, d }, next_##name.function, \
			       false); \
	}
#define OPEN_AT(name) \
	HOOK_OF(name) \
	{ \
		return open_at((const long[6]){ a, b, c, d }, next_##name.function, true); \
	}

/* After some of these, neither userfaultfd nor the store may be within reach. */
#define CHANGE_RIGHTS(name, starts_pager) \
	HOOK_OF(name) \
	{ \
		if (starts_pager) \
			far_started(); \
		far_share_rights(); \
		next_function(&next_##name); \
		return (int)next_##name.function(a, b, c, d); \
	}

/* NOLINTBEGIN(bugprone-reserved-identifier): libc's names, for fortified callers */
OPEN(open)
OPEN(open64)
OPEN(__open_2)
OPEN(__open64_2)
OPEN_AT(openat)
OPEN_AT(openat64)
OPEN_AT(__openat_2)
OPEN_AT(__openat64_2)
/* NOLINTEND(bugprone-reserved-identifier) */
OPEN_OTHER(mkstemp, 0)
OPEN_OTHER(mkstemp64, 0)
OPEN_OTHER(mkstemps, 0)
OPEN_OTHER(mkstemps64, 0)
OPEN_OTHER(mkostemp, b)
OPEN_OTHER(mkostemp64, b)
OPEN_OTHER(mkostemps, c)
OPEN_OTHER(mkostemps64, c)
OPEN_OTHER(open_by_handle_at, c)
CHANGE_RIGHTS(chroot, true)
CHANGE_RIGHTS(seteuid, true)
CHANGE_RIGHTS(setresuid, true)
CHANGE_RIGHTS(setreuid, true)
CHANGE_RIGHTS(setuid, true)
CHANGE_RIGHTS(initgroups, false)
CHANGE_RIGHTS(setegid, false)
CHANGE_RIGHTS(setgid, false)
CHANGE_RIGHTS(setgroups, false)
CHANGE_RIGHTS(setregid, false)
CHANGE_RIGHTS(setresgid, false)

HOOK int hook_capset(long header, long data) __asm__("capset");
int hook_capset(long header, long data)
{
	return (int)syscall(SYS_capset, header, data);
}

NEXT(fork);

/* Its handlers could not make it fail. */
HOOK pid_t fork(void)
{
	return os_to_libc(far_fork_error()) ? -1 : NEXT_FUNCTION(fork)();
}

/* A large fread() goes straight into the caller's buffer. */
#define OPEN_STREAM(name, parameters, ...) \
	NEXT(name); \
	HOOK FILE *name parameters \
	{ \
		FILE *result = NEXT_FUNCTION(name)(__VA_ARGS__); \
\
		holders_saw_open(result ? fileno(result) : -1, 0); \
		return result; \
	}

OPEN_STREAM(fopen, (const char *path, const char *mode), path, mode)
OPEN_STREAM(fopen64, (const char *path, const char *mode), path, mode)
OPEN_STREAM(freopen, (const char *path, const char *mode, FILE *stream), path, mode, stream)
OPEN_STREAM(freopen64, (const char *path, const char *mode, FILE *stream), path, mode, stream)
OPEN_STREAM(tmpfile, (void), )
OPEN_STREAM(tmpfile64, (void), )

NEXT(getenv);

static char **first_environment;

void far_keep_environment(void)
{
	size_t size = sizeof(*environ);

	for (char **entry = environ; entry && *entry; entry++)
		size += sizeof(*entry);
	first_environment = environ ? private_allocate(1, size) : NULL;
	if (first_environment)
		memcpy(first_environment, environ, size);
}

HOOK char *getenv(const char *name)
{
	size_t length = strlen(name);

	if (!heap_is_private && next_getenv.function)
		return NEXT_FUNCTION(getenv)(name);
	for (char **entry = first_environment ?: environ; entry && *entry; entry++) {
		if (!strncmp(*entry, name, length) && (*entry)[length] == '=')
			return *entry + length + 1;
	}
	return NULL;
}
