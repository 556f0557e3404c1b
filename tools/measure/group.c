/* SPDX-License-Identifier: MIT */
#include "group.h"

#include "sys/cgroups.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

bool group_set(const char *group, const char *file, size_t value)
{
	char path[2 * PATH_MAX];
	bool done;
	int fd;

	snprintf(path, sizeof(path), "%s/%s", group, file);
	fd = open(path, O_WRONLY | O_CLOEXEC);
	done = fd >= 0 && dprintf(fd, "%zu", value) > 0;
	return !close(fd) && done;
}

static char *make_group(const char *mount, const char *parent, const char *file, size_t limit)
{
	static unsigned serial;
	char *group;

	if (!mount ||
	    asprintf(&group, "%s%s/ecotlb-bench-%d-%u", mount, parent, getpid(), serial++) < 0)
		return NULL;
	if (!mkdir(group, 0755) && group_set(group, file, limit))
		return group;
	rmdir(group);
	free(group);
	return NULL;
}

/* Below our own in the old hierarchy. In the unified one, a group with processes can have none. */
char *group_with_limit(size_t limit)
{
	char line[PATH_MAX], own[PATH_MAX] = "";
	FILE *groups = fopen("/proc/self/cgroup", "re");

	while (groups && fgets(line, sizeof(line), groups))
		sscanf(line, "%*[0-9]:memory:%4000[^\n]", own);
	if (groups)
		fclose(groups);
	return *own ? make_group("/sys/fs/cgroup/memory", own, "memory.limit_in_bytes", limit)
		    : make_group(os_cgroup_root(), "", "memory.max", limit);
}

uint64_t free_swap(void)
{
	struct sysinfo system;

	return sysinfo(&system) ? 0 : (uint64_t)system.freeswap * system.mem_unit;
}
