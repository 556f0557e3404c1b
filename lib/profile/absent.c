/* SPDX-License-Identifier: MIT */
/* For a build without the profiler: eBPF never loads, so calibrate and doctor go on without it. */
#include "profile/place.h"
#include "profile/probes.h"
#include "profile/sideband.h"
#include "profile/tracer.h"

#include <stdlib.h>

struct probes *probes_load(const char **why)
{
	*why = TRACER_ABSENT;
	return NULL;
}

const char *tracer_open(struct tracer *tracer, const struct trace_scope *scope)
{
	(void)tracer, (void)scope;
	return TRACER_ABSENT;
}

struct sideband *sideband_open(void)
{
	return NULL;
}

void probes_free(struct probes *probes)
{
	(void)probes;
}

void tracer_close(struct tracer *tracer)
{
	(void)tracer;
}

void sideband_close(struct sideband *sideband)
{
	(void)sideband;
}

bool place_name(struct string_table *strings, const char *path, uint64_t file_offset,
		struct frame *frame)
{
	*frame = (struct frame){ .module = string_table_add(strings, path), .offset = file_offset };
	return false;
}

/* The rest take probes that have loaded. */
#define UNREACHABLE(type, name, ...) \
	type name(__VA_ARGS__) \
	{ \
		abort(); \
	}

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */
UNREACHABLE(const char *, probes_events, const struct probes *probes)
UNREACHABLE(int, probes_attach, struct probes *probes)
UNREACHABLE(void, probes_detach_overhead_probe, struct probes *probes)
UNREACHABLE(void, probes_detach, struct probes *probes)
UNREACHABLE(void, probes_arm, struct probes *probes, const int *cpus, unsigned targets)
UNREACHABLE(bool, probes_read, struct probes *probes, const int *cpus, unsigned targets,
	    struct probe_sample *sample)
/* NOLINTEND(misc-unused-parameters) */
