/* SPDX-License-Identifier: MIT */
/*
 * What the profiler saw, in tables that refer to each other by id. Nothing in it needs the machine
 * or the programs that it came from. A string is NULL where it is not known, and times count from
 * the start. In each row, the fields before the blank line are the key.
 */
#ifndef ECOTLB_PROFILE_RECORDING_H
#define ECOTLB_PROFILE_RECORDING_H

#include "profile/cause.h"
#include "util/string_table.h"

#include <stdio.h>

#define RECORDING_FORMAT 3

/* Past these the profiler merges rows, and says so. They keep its memory flat. */
#define MAX_TASKS 16384
#define MAX_SITES 32768
#define MAX_FRAMES 65536
#define MAX_NODES 131072
#define MAX_SAMPLES 65536
#define MAX_RATES 1024
#define MAX_EVENTS 500000
#define DEFAULT_EVENTS 5000
#define MAX_STEPS 500000
#define MAX_WINDOWS 20000

#define OTHERS "(others)"

struct task {
	uint64_t pid; /* 0 outside the profiler's namespace, and for idle CPUs */
	uint64_t tid;
	const char *process;
	const char *thread;
	const char *cgroup;

	uint64_t received; /* as a victim */
	uint64_t handler_ns;
	uint64_t call_ns; /* these two are sampled, and leave out the wait for a shootdown */
	uint64_t fault_ns;
};

struct frame {
	const char *kernel; /* the function; nothing else is kept of a kernel frame */
	const char *module;
	const char *build_id;
	uint64_t offset; /* an address in the file, as addr2line takes it */

	const char *function;
	const char *inlined; /* the innermost function that was inlined there */
	const char *file;
	uint64_t line;
	const char *callee; /* the imported function that it calls there */
	uint64_t musl;	    /* the module has musl's malloc */
};

/* A stack is the node of its innermost frame. */
struct node {
	uint64_t caller;
	uint64_t frame;
};

struct counts {
	uint64_t requests;
	uint64_t full; /* those that flush everything, and so have no pages */
	uint64_t pages;
	uint64_t interrupts;
	uint64_t sender_ns;
	uint64_t handler_ns;
	uint64_t calls; /* that freed memory or made a request */
	uint64_t call_ns;
	uint64_t freed;	   /* pages that had had a fault */
	uint64_t refaults; /* that brought as many back; or, after a fork, copied a page */
	uint64_t refault_ns;
	uint64_t longest_ns; /* of one call */
};

struct site {
	uint64_t task;
	uint64_t cause;
	const char *call;
	uint64_t entry; /* the frame that entered the kernel */
	uint64_t frame; /* its caller, or the first outside libc if the slot's key had that */
	uint64_t flags; /* these five are a struct mapping_args */
	uint64_t prot;
	uint64_t size_class;
	uint64_t traits;
	uint64_t filesystem;

	struct counts counts;
};

struct sampled {
	uint64_t site;
	uint64_t stack;

	uint64_t weight;
};

struct cpu {
	uint64_t cpu;

	uint64_t requests;
	uint64_t received;
	uint64_t handler_ns;
};

struct pair {
	uint64_t sender;
	uint64_t victim;

	uint64_t interrupts;
};

struct bucket {
	uint64_t histogram;
	uint64_t low;
	uint64_t high; /* the first value past it */

	uint64_t count;
};

/* These four have no key. */

struct rate {
	uint64_t start_ns;
	uint64_t ns;
	uint64_t requests;
	uint64_t received;
};

/* With no task it has no victim. Its site may be in another with the same sender and sent_ns. */
struct event {
	uint64_t site;
	uint64_t sender;
	uint64_t sent_ns;
	uint64_t task;
	uint64_t victim;
	uint64_t entered_ns;
	uint64_t left_ns;
};

/* A time for which every step was kept. Windows are in order of time, and so are steps. */
struct window {
	uint64_t start_ns;
	uint64_t ns;
	uint64_t interrupts;
};

struct step {
	uint64_t kind;
	uint64_t time_ns; /* of its end */
	uint64_t cpu;
	uint64_t pid; /* these two are of the machine's first namespace */
	uint64_t tid;
	uint64_t page; /* its address, divided by 4 KiB */
	uint64_t pages;
	/* On a CPU. For a switch, it is what the last thread has spent on a call that goes on. */
	uint64_t ns;
	uint64_t shootdown_ns; /* part of that */
	uint64_t flushes;      /* of this CPU alone, or of others too */
	uint64_t traits;
	uint64_t flags; /* these two are mmap's */
	uint64_t prot;
	uint64_t file; /* a hash of it and the offset */
};

enum loss {
	LOSS_SLOTS = DROP_SLOT,
	LOSS_REQUESTS = DROP_REQUEST,
	LOSS_INTERRUPTS = DROP_FLIGHT,
	LOSS_RING = DROP_RING,
	LOSS_NESTED,
	LOSS_MAPPINGS,
	LOSS_ROWS,
	LOSSES
};

extern const char *const loss_names[LOSSES], *const histogram_names[HISTOGRAMS];
extern const char *const step_names[STEP_KINDS];

struct lost {
	uint64_t what;

	uint64_t count;
};

struct about {
	const char *scope;
	const char *command; /* quoted for a shell, if it was followed from its start */
	const char *kernel;
	uint64_t started; /* seconds since 1970 */
	uint64_t duration_ns;
	uint64_t cpus;
	uint64_t joined;     /* interrupts are joined to their senders */
	uint64_t stormy;     /* so some times are estimates; see STORM_WEIGHT */
	uint64_t timed;	     /* calls were timed, and refaults counted */
	uint64_t clocked;    /* CPU time was sampled, and with it the refaults' time */
	uint64_t estimated;  /* some sites have TRAIT_UNTIMED */
	uint64_t all_faults; /* forks, first touches and the tasks' times were counted too */
	uint64_t cpu_ns;
	uint64_t touches; /* faults that are no site's cost */
	uint64_t touch_ns;
	uint64_t anonymous_touch_ns;
	uint64_t event_cap;
	uint64_t nested; /* events skipped that nothing was counted from */
	const char *silent;
	const char *caveat;
	const char *left_out; /* for lack of room on the disk */
	const char *machine;  /* with a replay: the text of a machine file, if it was calibrated */
};

struct recording {
	struct about about;
	struct string_table strings;
	struct vec tasks, frames, nodes, sites, samples, cpus, pairs, buckets, rates, events,
		losses, windows, steps;
};

struct recording *recording_new(void);
void recording_free(struct recording *recording);

void recording_lose(struct recording *recording, enum loss what, uint64_t count);

/* These keep to the limits. A task or site is merged with others; a frame or stack becomes 0. */
uint32_t recording_task(struct recording *recording, struct task task);
uint32_t recording_site(struct recording *recording, struct site site);
uint32_t recording_frame(struct recording *recording, const struct frame *frame);
/* `frames` is innermost first. */
void recording_sample(struct recording *recording, uint32_t site, const uint32_t *frames,
		      unsigned count, uint64_t weight);
void recording_rate(struct recording *recording, struct rate rate);

/* The time in the windows of a replay. */
uint64_t recording_covered_ns(const struct recording *recording);

/* Leaves out the next least useful part. False if only the totals are left. */
bool recording_shrink(struct recording *recording);

static inline void counts_add(struct counts *sum, const struct counts *more)
{
	sum->requests += more->requests;
	sum->full += more->full;
	sum->pages += more->pages;
	sum->interrupts += more->interrupts;
	sum->sender_ns += more->sender_ns;
	sum->handler_ns += more->handler_ns;
	sum->calls += more->calls;
	sum->call_ns += more->call_ns;
	sum->freed += more->freed;
	sum->refaults += more->refaults;
	sum->refault_ns += more->refault_ns;
	sum->longest_ns = max_u64(sum->longest_ns, more->longest_ns);
}

static inline bool site_calls(const struct site *site, const char *call)
{
	return site->call && !strcmp(site->call, call);
}

static inline bool module_is(const char *path, const char *prefix)
{
	return path && !strncmp(basename(path), prefix, strlen(prefix));
}

static inline bool module_is_libc(const char *path)
{
	return module_is(path, "libc.so.") || module_is(path, "libc-2.");
}

#endif
