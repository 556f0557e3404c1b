/* SPDX-License-Identifier: MIT */
/* Empties the kernel's counters into a recording, many times a second. For one thread. */
#ifndef ECOTLB_PROFILE_PROFILER_H
#define ECOTLB_PROFILE_PROFILER_H

#include "profile/recording.h"
#include "profile/tracer.h"

#include <poll.h>

#define PROFILER_MAX_FDS 32

struct profiler;

/* Returns NULL and sets `why`. */
struct profiler *profiler_start(const struct trace_scope *scope, const char **why);
void profiler_free(struct profiler *profiler);
const struct tracer *profiler_tracer(const struct profiler *profiler);

/* poll() that collects meanwhile. Returns false at the deadline. */
bool profiler_wait(struct profiler *profiler, struct pollfd *fds, unsigned count,
		   uint64_t deadline);

/* The caller owns what these return: all since the last. The second stops, and finds the symbols.
 */
struct recording *profiler_take(struct profiler *profiler);
struct recording *profiler_finish(struct profiler *profiler);

#endif
