/* SPDX-License-Identifier: MIT */
#include "sys/cpus.h"

#include <ctype.h>
#include <numa.h>
#include <numaif.h>
#include <stdio.h>
#include <stdlib.h>

/* The largest NR_CPUS. The kernel refuses a mask that is shorter than its own. */
#define MAX_POSSIBLE_CPUS 8192

int os_allowed_cpus(struct os_cpus *cpus)
{
	cpu_set_t mask[MAX_POSSIBLE_CPUS / CPU_SETSIZE];
	int error = sched_getaffinity(0, sizeof(mask), mask) ? -errno : 0;

	cpus->count = 0;
	for (int cpu = 0; !error && cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, mask))
			cpus->id[cpus->count++] = cpu;
	}
	return error ?: (cpus->count ? 0 : -ERANGE);
}

static int set_affinity(const int *ids, unsigned count)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	for (unsigned i = 0; i < count; i++)
		CPU_SET(ids[i], &set);
	return sched_setaffinity(0, sizeof(set), &set) ? -errno : 0;
}

int os_pin_thread(int cpu)
{
	return set_affinity(&cpu, 1);
}

int os_unpin_thread(const struct os_cpus *cpus)
{
	return set_affinity(cpus->id, cpus->count);
}

/* Not libnuma's parser, which prints its own complaints. */
bool os_parse_cpus(const char *list, cpu_set_t *cpus)
{
	unsigned long limit = min_u64((unsigned)numa_num_configured_cpus(), CPU_SETSIZE);

	CPU_ZERO(cpus);
	for (char *end; isdigit((unsigned char)*list); list = end + 1) {
		unsigned long first = strtoul(list, &end, 10), last = first;

		if (*end == '-' && isdigit((unsigned char)end[1]))
			last = strtoul(end + 1, &end, 10);
		if (first > last || last >= limit)
			return false;
		while (first <= last)
			CPU_SET(first++, cpus);
		if (*end != ',')
			return !*end;
	}
	return false;
}

unsigned os_count_nodes(void)
{
	return numa_available() < 0 ? 1 : (unsigned)numa_num_configured_nodes();
}

unsigned os_node_of(int cpu)
{
	int node = numa_available() < 0 ? 0 : numa_node_of_cpu(cpu);

	return node < 0 ? 0 : (unsigned)node;
}

void os_place_near(void *memory, size_t length, int cpu)
{
	int node = os_count_nodes() > 1 ? numa_node_of_cpu(cpu) : -1;
	struct bitmask *nodes;

	if (node < 0)
		return;
	/* Not numa_tonode_memory(), which prints when a container denies the call. */
	nodes = numa_bitmask_setbit(numa_allocate_nodemask(), (unsigned)node);
	mbind(memory, length, MPOL_PREFERRED, nodes->maskp, nodes->size + 1, 0);
	numa_bitmask_free(nodes);
}

int64_t os_tlb_interrupts(void)
{
	static const char label[] = "TLB:";
	FILE *file = fopen("/proc/interrupts", "re");
	int64_t total = -ENOENT;
	char *line = NULL;
	size_t size = 0;

	if (!file)
		return -errno;
	while (total < 0 && getline(&line, &size, file) > 0) {
		char *at = line + strspn(line, " "), *end;

		if (strncmp(at, label, strlen(label)) != 0)
			continue;
		total = 0;
		for (at += strlen(label);; at = end) {
			total += strtoll(at, &end, 10);
			if (end == at)
				break;
		}
	}
	free(line);
	fclose(file);
	return total;
}
