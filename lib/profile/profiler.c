/* SPDX-License-Identifier: MIT */
#include "profile/profiler.h"
#include "profile/estimate.h"
#include "profile/perf_map.h"
#include "profile/symbols.h"
#include "profile/windows.h"

#include "profile/resolver.h"
#include "sys/call.h"
#include "sys/clock.h"

#include <bpf/libbpf.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#define TICK_NS WINDOW_NS

/* A half is left at this many slots, to keep the rest for a burst. */
#define SWAP_HALVES_AT (SLOTS_PER_HALF / 8)

/*
 * In a storm of small frees, merely entering the probes of calls and faults would slow the program
 * by an eighth. So they run for one tick, and then pause for several, while the storm lasts.
 */
#define STORM_REQUESTS_PER_S 10000
#define STORM_REFAULTS_PER_CALL 4
#define PAUSED_TICKS 7

/* Under a hypervisor, each sample can cost tens of microseconds. Only a short run needs many. */
#define FINELY_SAMPLED_NS (250 * NS_PER_MS)

struct profiler {
	struct tracer tracer;
	struct resolver resolver;
	struct recording *recording;
	struct ring_buffer *ring;
	struct windows *windows; /* for a replay */
	uint64_t event_cap;
	uint64_t began, ticked;
	uint64_t nested; /* as last read */
	uint64_t ring_deadline;
	struct counts sent;    /* in this tick, by the calls that the cost probes time */
	unsigned paused_ticks; /* that are left */
};

/* Pairs with add() in the programs. Looks first, so as not to take an idle line from its CPU. */
static uint64_t take(__u64 *counter)
{
	return __atomic_load_n(counter, __ATOMIC_RELAXED)
		       ? __atomic_exchange_n(counter, 0, __ATOMIC_SEQ_CST)
		       : 0;
}

/* The ring */

static uint64_t since_start(const struct profiler *profiler, uint64_t time)
{
	return time > profiler->began ? time - profiler->began : 0;
}

static int on_record(void *context, void *data, size_t size)
{
	struct profiler *profiler = context;
	const struct event_record *event = data;

	(void)size;
	if (event->kind == RECORD_SAMPLE) {
		resolver_sample(&profiler->resolver, data);
		/* Samples may come as fast as we unwind them, and must not keep us from the rest.
		 */
		return ((struct stack_record *)data)->time > profiler->ring_deadline ? -EAGAIN : 0;
	}
	vec_put(&profiler->recording->events,
		&(struct event){
			.site = event->slot ? resolver_site(&profiler->resolver, event->slot) : 0,
			.sender = event->sender,
			.sent_ns = since_start(profiler, event->sent),
			.task = event->victim_slot
					? resolver_task(&profiler->resolver, event->victim_slot)
					: 0,
			.victim = event->victim,
			.entered_ns = since_start(profiler, event->entered),
			.left_ns = since_start(profiler, event->left),
		});
	return 0;
}

static void read_ring(struct profiler *profiler, uint64_t now)
{
	profiler->ring_deadline = now;
	if (profiler->ring)
		ring_buffer__consume(profiler->ring);
	if (profiler->resolver.spaces) {
		spaces_advance(profiler->resolver.spaces, now);
		recording_lose(profiler->recording, LOSS_MAPPINGS,
			       spaces_take_lost(profiler->resolver.spaces));
	}
}

/* The slots */

/* Pairs with publish(). Its first sample has been read if it is older than the last reading. */
static bool is_ready(const struct slot *slot, uint64_t ring_read_at)
{
	uint64_t born = __atomic_load_n(&slot->born, __ATOMIC_ACQUIRE);

	return born && born < ring_read_at;
}

static void collect_slot(struct profiler *profiler, uint32_t index)
{
	struct slot *slot = &profiler->tracer.slots[index];
	struct counts counts = {
		.requests = take(&slot->requests),
		.full = take(&slot->full),
		.pages = take(&slot->pages),
		.interrupts = take(&slot->interrupts),
		.sender_ns = take(&slot->wait_ns),
		.handler_ns = take(&slot->handler_ns),
		.calls = take(&slot->calls),
		.call_ns = take(&slot->call_ns),
		.freed = take(&slot->freed),
		.refaults = take(&slot->refaults),
		.refault_ns = take(&slot->refault_ns),
		.longest_ns = take(&slot->longest_ns),
	};
	uint32_t id;

	if (!memcmp(&counts, &(struct counts){ 0 }, sizeof(counts)))
		return;
	if (slot->victim) {
		struct task *task;

		id = resolver_task(&profiler->resolver, index);
		task = vec_at(&profiler->recording->tasks, id);
		task->received += counts.interrupts;
		task->handler_ns += counts.handler_ns;
		task->call_ns += counts.call_ns;
		task->fault_ns += counts.refault_ns;
	} else {
		if (slot->call != CALL_INDIRECT)
			counts_add(&profiler->sent, &counts);
		id = resolver_site(&profiler->resolver, index);
		counts_add(&((struct site *)vec_at(&profiler->recording->sites, id))->counts,
			   &counts);
	}
}

static uint32_t slots_used(const struct profiler *profiler, uint32_t generation)
{
	return min_u64(
		__atomic_load_n(&profiler->tracer.slots_used[generation & 1], __ATOMIC_RELAXED),
		SLOTS_PER_HALF);
}

/* The other half has been idle for a tick or more, and what came late to it has just been taken. */
static void swap_halves(struct profiler *profiler)
{
	struct tracer *tracer = &profiler->tracer;
	uint32_t next = *tracer->generation + 1;

	for (uint32_t i = FIRST_SLOT(next); i < FIRST_SLOT(next) + slots_used(profiler, next);
	     i++) {
		tracer_forget(tracer, &tracer->slots[i]);
		resolver_forget(&profiler->resolver, i);
		tracer->slots[i].born = 0;
	}
	tracer->slots_used[next & 1] = 0;
	__atomic_store_n(tracer->generation, next, __ATOMIC_RELEASE); /* pairs with slot_for() */
}

static void collect_slots(struct profiler *profiler, uint64_t ring_read_at)
{
	uint32_t now = *profiler->tracer.generation;
	bool other_is_done = true;

	collect_slot(profiler, SLOT_OVERFLOW);
	for (uint32_t half = now; half - now < 2; half++) {
		for (uint32_t i = FIRST_SLOT(half);
		     i < FIRST_SLOT(half) + slots_used(profiler, half); i++) {
			if (is_ready(&profiler->tracer.slots[i], ring_read_at))
				collect_slot(profiler, i);
			else if (half != now)
				other_is_done = false;
		}
	}
	if (other_is_done && slots_used(profiler, now) >= SWAP_HALVES_AT)
		swap_halves(profiler);
}

/* The CPUs */

static void collect_cpus(struct profiler *profiler, uint64_t now)
{
	struct rate rate = { since_start(profiler, profiler->ticked), now - profiler->ticked, 0,
			     0 };
	struct recording *recording = profiler->recording;

	for (unsigned i = 0; i < profiler->tracer.cpu_count; i++) {
		struct cpu_state *state = &profiler->tracer.cpus[i];
		struct cpu seen = { i, take(&state->requests), take(&state->received),
				    take(&state->handler_ns) },
			   *cpu;

		for (int drop = 0; drop < DROPS; drop++)
			recording_lose(recording, drop, take(&state->drops[drop]));
		recording->about.cpu_ns += take(&state->cpu_ns);
		recording->about.touches += take(&state->touches);
		recording->about.touch_ns += take(&state->touch_ns);
		recording->about.anonymous_touch_ns += take(&state->anonymous_touch_ns);
		recording->about.stormy |= take(&state->stormy);
		if (!seen.requests && !seen.received && !seen.handler_ns)
			continue;
		cpu = vec_get(&recording->cpus, &(struct cpu){ .cpu = i });
		cpu->requests += seen.requests;
		cpu->received += seen.received;
		cpu->handler_ns += seen.handler_ns;
		rate.requests += seen.requests;
		rate.received += seen.received;
	}
	recording_rate(recording, rate);
}

static void collect_pairs_and_buckets(struct profiler *profiler)
{
	struct recording *recording = profiler->recording;
	struct tracer *tracer = &profiler->tracer;

	for (unsigned i = 0; i < tracer->cpu_count * tracer->cpu_count; i++) {
		struct pair pair = { i % tracer->cpu_count, i / tracer->cpu_count,
				     take(&tracer->pairs[i]) };

		if (pair.interrupts)
			vec_put(&recording->pairs, &pair);
	}
	for (unsigned i = 0; i < HISTOGRAMS * BUCKETS; i++) {
		struct bucket bucket = { i / BUCKETS, bucket_low(i % BUCKETS),
					 bucket_low(i % BUCKETS + 1), 0 };

		for (unsigned cpu = 0; cpu < tracer->cpu_count; cpu++)
			bucket.count += take(&tracer->cpus[cpu].buckets[i]);
		if ((int64_t)bucket.count > 0) /* see end_wait() */
			vec_put(&recording->buckets, &bucket);
	}
}

static bool is_storm(const struct counts *sent, uint64_t ns)
{
	return ns >= TICK_NS && sent->requests >= STORM_REQUESTS_PER_S * ns / NS_PER_S;
}

/* Costs are estimated from requests, so calls and requests must be about as many. */
static void pause_cost_probes_in_storm(struct profiler *profiler, uint64_t ns)
{
	const struct counts *sent = &profiler->sent;

	if (is_storm(sent, ns) && sent->calls > sent->requests / 2 &&
	    sent->calls < sent->requests / 4 * 5 &&
	    sent->refaults <= STORM_REFAULTS_PER_CALL * sent->calls) {
		profiler->paused_ticks = PAUSED_TICKS;
		profiler->recording->about.estimated = true;
		tracer_pause_costs(&profiler->tracer, true);
	}
}

static void resume_cost_probes(struct profiler *profiler)
{
	profiler->paused_ticks = 0;
	tracer_pause_costs(&profiler->tracer, false);
}

static void pace_cost_probes(struct profiler *profiler, uint64_t ns)
{
	if (!profiler->paused_ticks)
		pause_cost_probes_in_storm(profiler, ns);
	else if (!--profiler->paused_ticks || !is_storm(&profiler->sent, ns))
		resume_cost_probes(profiler);
}

/* Windows need those probes. Detaching them takes several ticks, so it takes a long gap. */
static void pace_with_windows(struct profiler *profiler, uint64_t ns, uint64_t gap_ns)
{
	if (gap_ns > (PAUSED_TICKS - 1) * TICK_NS && !profiler->paused_ticks)
		pause_cost_probes_in_storm(profiler, ns);
	else if (!gap_ns && profiler->paused_ticks)
		resume_cost_probes(profiler);
	if (!gap_ns)
		windows_open(profiler->windows);
}

static void tick(struct profiler *profiler)
{
	uint64_t now = os_now_ns();
	uint64_t gap_ns = profiler->windows ? windows_tick(profiler->windows, now) : 0;

	read_ring(profiler, now);
	profiler->sent = (struct counts){ 0 };
	collect_slots(profiler, now);
	collect_cpus(profiler, now);
	if (profiler->windows)
		pace_with_windows(profiler, now - profiler->ticked, gap_ns);
	else
		pace_cost_probes(profiler, now - profiler->ticked);
	/* A replay's windows must see every fault end, and those events restart with the clock. */
	if (!profiler->windows && profiler->recording->about.cpu_ns >= FINELY_SAMPLED_NS)
		tracer_slow_clock(&profiler->tracer);
	profiler->ticked = now;
}

/* Starting and ending */

static void begin(struct profiler *profiler)
{
	struct recording *recording = recording_new();
	struct utsname host = { 0 };

	uname(&host);
	recording->about = (struct about){
		.kernel = string_table_add(&recording->strings, host.release),
		.started = (uint64_t)time(NULL),
		.cpus = profiler->tracer.cpu_count,
		.joined = profiler->tracer.joined,
		.timed = profiler->resolver.spaces != NULL,
		.clocked = tracer_has_clock(&profiler->tracer),
		.all_faults = true,
		.event_cap = profiler->event_cap,
		.silent = profiler->tracer.silent,
		.caveat = profiler->tracer.caveat,
	};
	profiler->recording = recording;
	profiler->began = profiler->ticked;
	resolver_begin(&profiler->resolver, recording);
}

struct profiler *profiler_start(const struct trace_scope *scope, const char **why)
{
	struct profiler *profiler = must_have(calloc(1, sizeof(*profiler)));

	*why = tracer_open(&profiler->tracer, scope);
	if (*why) {
		free(profiler);
		return NULL;
	}
	resolver_init(&profiler->resolver, &profiler->tracer, scope->stacks);
	if (scope->stacks)
		profiler->ring = must_have(
			ring_buffer__new(profiler->tracer.ring, on_record, profiler, NULL));
	profiler->event_cap = scope->events;
	if (scope->pid && scope->stacks)
		spaces_prepare(profiler->resolver.spaces, scope->pid);
	profiler->nested = tracer_nested(&profiler->tracer);
	tracer_arm(&profiler->tracer);
	profiler->ticked = os_now_ns();
	begin(profiler);
	if (scope->steps) {
		profiler->windows =
			windows_new(&profiler->tracer, profiler->recording, profiler->began);
		windows_open(profiler->windows);
	}
	return profiler;
}

void profiler_free(struct profiler *profiler)
{
	ring_buffer__free(profiler->ring);
	resolver_destroy(&profiler->resolver);
	tracer_close(&profiler->tracer);
	recording_free(profiler->recording);
	free(profiler);
}

const struct tracer *profiler_tracer(const struct profiler *profiler)
{
	return &profiler->tracer;
}

bool profiler_wait(struct profiler *profiler, struct pollfd *fds, unsigned count, uint64_t deadline)
{
	struct spaces *spaces = profiler->resolver.spaces;
	struct pollfd all[2 + PROFILER_MAX_FDS] = {
		{ profiler->ring ? ring_buffer__epoll_fd(profiler->ring) : -1, POLLIN, 0 },
		{ spaces ? spaces_descriptor(spaces) : -1, POLLIN, 0 },
	};
	bool ready = false;

	memcpy(all + 2, fds, count * sizeof(*fds));
	for (uint64_t now; !ready && (now = os_now_ns()) < deadline;) {
		uint64_t wait = min_u64(deadline, profiler->ticked + TICK_NS) - now;

		if (now >= profiler->ticked + TICK_NS) {
			tick(profiler);
			wait = 0;
		}
		if (ppoll(all, 2 + count, &(struct timespec){ 0, (long)wait }, NULL) <= 0)
			continue;
		if (all[0].revents || all[1].revents)
			read_ring(profiler, os_now_ns());
		for (unsigned i = 0; i < count; i++)
			ready |= (fds[i].revents = all[2 + i].revents) != 0;
	}
	return ready;
}

struct recording *profiler_take(struct profiler *profiler)
{
	struct recording *recording = profiler->recording;
	uint64_t nested = tracer_nested(&profiler->tracer);

	tick(profiler);
	collect_pairs_and_buckets(profiler);
	recording->about.duration_ns = profiler->ticked - profiler->began;
	/*
	 * What nests is nearly always a victim's tlb_flush, which is needed only without the csd
	 * events. If it was a request, its interrupts match none, which is a loss of its own.
	 */
	nested -= profiler->nested;
	profiler->nested += nested;
	recording->about.nested = profiler->tracer.joined ? nested : 0;
	recording_lose(recording, LOSS_NESTED, nested - recording->about.nested);
	begin(profiler);
	return recording;
}

struct recording *profiler_finish(struct profiler *profiler)
{
	struct recording *recording;

	tracer_disarm(&profiler->tracer);
	recording = profiler_take(profiler);
	if (profiler->windows)
		windows_finish(profiler->windows, profiler->ticked);
	profiler->windows = NULL;
	tracer_detach(&profiler->tracer);
	estimate_untimed_sites(recording);
	symbols_resolve(&profiler->resolver.modules, recording);
	perf_maps_resolve(recording);
	return recording;
}
