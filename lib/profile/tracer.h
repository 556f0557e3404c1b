/* SPDX-License-Identifier: MIT */
/* Loads bpf/profile.bpf.c, and gives direct access to its maps. */
#ifndef ECOTLB_PROFILE_TRACER_H
#define ECOTLB_PROFILE_TRACER_H

#include "bpf/profile.h"
#include "profile/errors.h"
#include "util/base.h"

#include <sched.h>

/* All that is set must hold. With nothing set, it is the whole machine. */
struct trace_scope {
	bool by_pid; /* only what tracer_follow() names, and the children that it starts */
	pid_t pid;   /* if not 0, followed from the start */
	int cgroup;  /* a descriptor of its folder, or 0 */
	const cpu_set_t *cpus; /* only what these send or receive */
	bool stacks;	       /* and the costs beside the shootdowns */
	bool steps;	       /* what a replay needs; with stacks only */
	uint64_t events;       /* the most to keep for the timeline */
};

struct tracer {
	struct profile_bpf *skeleton;
	unsigned cpu_count;
	bool joined;	    /* interrupts are joined to their senders */
	const char *silent; /* if not NULL, why flushes fire no event */
	const char *caveat; /* or why some may not */
	int ring, step_ring;
	struct bpf_link **perf_links;

	struct slot *slots;
	struct cpu_state *cpus;
	__u64 *pairs;
	__u32 *generation;
	__u32 *slots_used;
};

/* Attaches, and counts nothing until it is armed. Returns NULL, or why it failed. */
const char *tracer_open(struct tracer *tracer, const struct trace_scope *scope);
void tracer_close(struct tracer *tracer);

void tracer_arm(struct tracer *tracer);
/* Waits for the shootdowns that have begun. */
void tracer_disarm(struct tracer *tracer);
int tracer_attach(const struct tracer *tracer);
void tracer_detach(const struct tracer *tracer);

/* Detaches the probes of calls and faults, or attaches them again. It needs stacks. */
void tracer_pause_costs(const struct tracer *tracer, bool paused);

/*
 * A window is a time in which steps are reported. The first returns when it began. Ending one
 * reports what each CPU is running, and goes straight on to the next; but if it had run out of
 * room, and closed, the time of that is returned.
 */
uint64_t tracer_open_window(const struct tracer *tracer);
uint64_t tracer_end_window(const struct tracer *tracer, uint64_t *interrupts);
void tracer_close_window(const struct tracer *tracer);

/* Whether CPU time is being sampled, which needs perf_event_open(). */
bool tracer_has_clock(const struct tracer *tracer);
/* From now on, it is sampled as seldom as without stacks. */
void tracer_slow_clock(const struct tracer *tracer);

/* May be called in a forked child. */
void tracer_follow(const struct tracer *tracer, pid_t pid);
void tracer_forget(struct tracer *tracer, const struct slot *slot);

/* Valid until the next call. */
const char *tracer_symbol(struct tracer *tracer, uint64_t address);

/* Events that the kernel has kept from a program because it was already running on that CPU. */
uint64_t tracer_nested(struct tracer *tracer);

#endif
