/* SPDX-License-Identifier: MIT */
#include "sys/proc.h"

#include "sys/call.h"
#include "sys/features.h"
#include "sys/memory.h"
#include "util/units.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

/* Small, since some of this runs on the stacks of signal handlers and coroutines. */
#define CHUNK 1024

static const struct unit_rule any_number = { UNIT_COUNT, 0, UINT64_MAX };

static long open_at(long directory, const char *path)
{
	return os_syscall(SYS_openat, directory, path, O_RDONLY | O_CLOEXEC);
}

/* Reads as much of the start of a file as fits, as a string. */
static bool read_text(long directory, const char *path, char *text, size_t size)
{
	long fd = open_at(directory, path);
	long length;

	if (fd < 0)
		return false;
	memset(text, 0, size);
	length = os_syscall(SYS_read, fd, text, size - 1);
	os_syscall(SYS_close, fd);
	return length >= 0;
}

static uint64_t read_number(const char *path, uint64_t otherwise)
{
	char text[32];

	if (read_text(AT_FDCWD, path, text, sizeof(text)))
		unit_parse(&any_number, text, &otherwise);
	return otherwise;
}

uint64_t os_max_mappings(void)
{
	return read_number("/proc/sys/vm/max_map_count", 0);
}

bool os_is_filtered(void)
{
	char text[4 * CHUNK];

	return !read_text(AT_FDCWD, "/proc/thread-self/status", text, sizeof(text)) ||
	       !strstr(text, "\nSeccomp:\t0");
}

uint64_t os_filter_count(void)
{
	static const char label[] = "\nSeccomp_filters:";
	char text[4 * CHUNK];
	const char *line = read_text(AT_FDCWD, "/proc/thread-self/status", text, sizeof(text))
				   ? strstr(text, label)
				   : NULL;

	return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

/* In a container the mount may start below the root, so a level that is missing is no error. */
static uint64_t lowest_limit(const char *mount, char *group, const char *hard, const char *soft)
{
	uint64_t lowest = UINT64_MAX;
	char path[CHUNK];

	for (char *slash = group + strlen(group); slash; slash = strrchr(group, '/')) {
		*slash = '\0';
		for (const char *file = hard; file; file = file == hard ? soft : NULL) {
			if (snprintf(path, sizeof(path), "%s%s/%s", mount, group, file) <
			    (int)sizeof(path))
				lowest = min_u64(lowest, read_number(path, UINT64_MAX));
		}
	}
	return lowest;
}

uint64_t os_cgroup_memory_limit(void)
{
	static const char v1[] = ":memory:", v2[] = "0::";
	uint64_t lowest = UINT64_MAX;
	char text[4 * CHUNK], *rest = text, *line, *group;

	if (!read_text(AT_FDCWD, "/proc/self/cgroup", text, sizeof(text)))
		return 0;
	while ((line = strsep(&rest, "\n"))) {
		if (!strncmp(line, v2, strlen(v2)))
			lowest = min_u64(lowest, lowest_limit("/sys/fs/cgroup", line + strlen(v2),
							      "memory.max", "memory.high"));
		else if ((group = strstr(line, v1)))
			lowest = min_u64(lowest,
					 lowest_limit("/sys/fs/cgroup/memory", group + strlen(v1),
						      "memory.limit_in_bytes", NULL));
	}
	return lowest;
}

uint64_t os_available_memory(void)
{
	static const char label[] = "MemAvailable:";
	char text[CHUNK];
	const char *line = read_text(AT_FDCWD, "/proc/meminfo", text, sizeof(text))
				   ? strstr(text, label)
				   : NULL;

	return line ? strtoull(line + strlen(label), NULL, 10) * KIB : 0;
}

/* libc asks for the limit on the stack as it starts, so no inherited filter forbids the call. */
static uint64_t limit_on(int resource)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	os_syscall(SYS_prlimit64, 0, resource, NULL, &limit);
	return limit.rlim_cur;
}

bool os_address_space_limited(void)
{
	return limit_on(RLIMIT_AS) != RLIM_INFINITY || limit_on(RLIMIT_DATA) != RLIM_INFINITY;
}

uint64_t os_task_limit(void)
{
	return limit_on(RLIMIT_NPROC);
}

bool os_each_locked_descriptor(void (*fn)(int fd))
{
	long directory = open_at(AT_FDCWD, "/proc/thread-self/fdinfo"), length;
	alignas(struct dirent64) char entries[CHUNK] = "";
	char text[256];

	if (directory < 0)
		return false;
	while ((length = os_syscall(SYS_getdents64, directory, entries, sizeof(entries))) > 0) {
		for (long at = 0; at < length;
		     at += ((struct dirent64 *)(entries + at))->d_reclen) {
			const char *name = ((struct dirent64 *)(entries + at))->d_name;
			uint64_t fd;

			if (!unit_parse(&any_number, name, &fd) &&
			    read_text(directory, name, text, sizeof(text)) &&
			    strstr(text, "\nlock:"))
				fn((int)fd);
		}
	}
	os_syscall(SYS_close, directory);
	return !length;
}
