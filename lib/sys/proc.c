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

THREAD_LOCAL bool os_has_own_descriptors;

static long open_at(long directory, const char *path)
{
	return os_optional(SYS_openat, directory, path, O_RDONLY | O_CLOEXEC);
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

long os_count_mappings(void)
{
	/* /proc/self/maps is empty once the main thread has ended. */
	long fd = open_at(AT_FDCWD, "/proc/thread-self/maps");
	char text[CHUNK] = "";
	long lines = 0, length;

	if (fd < 0)
		return fd;
	while ((length = os_syscall(SYS_read, fd, text, sizeof(text))) > 0) {
		for (long i = 0; i < length; i++)
			lines += text[i] == '\n';
	}
	os_syscall(SYS_close, fd);
	return length < 0 ? length : lines;
}

/* In a container the mount may start below the root, so a level that is missing is no error. */
static uint64_t lowest_limit(const char *mount, char *group, const char *file)
{
	uint64_t lowest = UINT64_MAX;
	char path[CHUNK];

	for (char *slash = group + strlen(group); slash; slash = strrchr(group, '/')) {
		*slash = '\0';
		if (snprintf(path, sizeof(path), "%s%s/%s", mount, group, file) < (int)sizeof(path))
			lowest = min_u64(lowest, read_number(path, UINT64_MAX));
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
							      "memory.max"));
		else if ((group = strstr(line, v1)))
			lowest = min_u64(lowest,
					 lowest_limit("/sys/fs/cgroup/memory", group + strlen(v1),
						      "memory.limit_in_bytes"));
	}
	return lowest;
}

uint64_t os_resident_set(void)
{
	char text[128];
	const char *second = read_text(AT_FDCWD, "/proc/thread-self/statm", text, sizeof(text))
				     ? strchr(text, ' ')
				     : NULL;

	return second ? strtoull(second, NULL, 10) * os_page_size() : 0;
}

long os_open_memory(void)
{
	return open_at(AT_FDCWD, "/proc/thread-self/mem");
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

static int is_limited(int resource)
{
	struct rlimit limit = { 0 };

	return (int)os_optional(SYS_prlimit64, 0, resource, NULL, &limit)
		       ?: limit.rlim_cur != RLIM_INFINITY;
}

int os_address_space_limited(void)
{
	return is_limited(RLIMIT_AS) ?: is_limited(RLIMIT_DATA);
}

long os_each_locked_descriptor(long position, void (*fn)(int fd))
{
	long directory = open_at(AT_FDCWD, "/proc/thread-self/fdinfo");
	alignas(struct dirent64) char entries[CHUNK] = "";
	char text[256];
	long length;

	if (directory < 0)
		return directory;
	length = os_syscall(SYS_lseek, directory, position, SEEK_SET);
	if (length >= 0)
		length = os_syscall(SYS_getdents64, directory, entries, sizeof(entries));
	for (long at = 0; at < length;) {
		const struct dirent64 *entry = (void *)(entries + at);
		uint64_t fd;

		if (!unit_parse(&any_number, entry->d_name, &fd) &&
		    read_text(directory, entry->d_name, text, sizeof(text)) &&
		    strstr(text, "\nlock:"))
			fn((int)fd);
		position = entry->d_off;
		at += entry->d_reclen;
	}
	if (length > 0)
		length = os_syscall(SYS_getdents64, directory, entries, sizeof(entries));
	os_syscall(SYS_close, directory);
	return length > 0 ? position : length;
}
