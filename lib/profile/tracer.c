/* SPDX-License-Identifier: MIT */
#include "profile/tracer.h"

#include "profile/loader.h"
#include "sys/call.h"
#include "sys/cpus.h"
#include "sys/spinners.h"
/* After that. */
#include "profile.skel.h"
#include "sys/clock.h"
#include "sys/features.h"
#include "sys/memory.h"

#include <linux/perf_event.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#define MAX_CSDS (1U << 17)
#define TRIALS 8
#define DRAIN_NS (2 * NS_PER_MS)

_Static_assert(offsetof(struct slot, interrupts) == CACHE_LINE &&
		       !(sizeof(struct slot) % CACHE_LINE) &&
		       !(sizeof(struct cpu_state) % CACHE_LINE),
	       "senders and victims must not share cache lines");

static void configure(struct profile_bpf *skeleton, const struct trace_scope *scope, unsigned cpus,
		      bool joined)
{
	skeleton->rodata->cpu_count = cpus;
	skeleton->rodata->joined = joined;
	skeleton->rodata->by_pid = scope->by_pid;
	skeleton->rodata->by_cgroup = scope->cgroup;
	skeleton->rodata->by_cpu = scope->cpus;
	skeleton->rodata->with_stacks = scope->stacks;
	skeleton->rodata->with_steps = scope->steps;
	skeleton->bss->tick_ns = scope->stacks ? TICK_PERIOD_NS : SLOW_TICK_PERIOD_NS;
	skeleton->bss->events_left = (int64_t)scope->events;

	bpf_map__set_max_entries(skeleton->maps.cpus, cpus);
	bpf_map__set_max_entries(skeleton->maps.pairs, cpus * cpus);
	bpf_map__set_max_entries(skeleton->maps.csds, cpus * cpus);
	bpf_map__set_max_entries(skeleton->maps.flights, cpus * cpus);
	bpf_map__set_max_entries(skeleton->maps.sender_by_csd, min_u64(cpus * cpus, MAX_CSDS));
	if (!scope->stacks && !scope->events)
		bpf_map__set_max_entries(skeleton->maps.ring, os_page_size());
	if (!scope->stacks) {
		bpf_map__set_max_entries(skeleton->maps.threads, 1);
		bpf_map__set_max_entries(skeleton->maps.spaces, 1);
		bpf_map__set_max_entries(skeleton->maps.mappings, 1);
		bpf_map__set_max_entries(skeleton->maps.regions, 1);
	}
	if (!scope->steps) {
		bpf_map__set_max_entries(skeleton->maps.steps, os_page_size());
		bpf_map__set_max_entries(skeleton->maps.open_steps, 1);
	}

	bpf_program__set_autoload(skeleton->progs.step_switch, scope->steps);
	bpf_program__set_autoload(skeleton->progs.step_fault_end, scope->steps);
	bpf_program__set_autoload(skeleton->progs.step_window_end, scope->steps);
	bpf_program__set_autoload(skeleton->progs.on_call, scope->stacks);
	bpf_program__set_autoload(skeleton->progs.on_return, scope->stacks);
	bpf_program__set_autoload(skeleton->progs.on_user_fault, scope->stacks);
	bpf_program__set_autoload(skeleton->progs.on_kernel_fault, scope->stacks);
	bpf_program__set_autoload(skeleton->progs.on_switch,
				  joined && scope->stacks && scope->by_pid);
	bpf_program__set_autoload(skeleton->progs.on_flush, os_feature_allowed(OS_FLUSH_EVENTS));
	bpf_program__set_autoload(skeleton->progs.on_fork, scope->by_pid);
	bpf_program__set_autoload(skeleton->progs.on_queue, joined);
	bpf_program__set_autoload(skeleton->progs.on_handler_entry, joined);
	bpf_program__set_autoload(skeleton->progs.on_handler_exit, joined);
	bpf_program__set_autoload(skeleton->progs.single_entry, !joined);
	bpf_program__set_autoload(skeleton->progs.single_exit, !joined);
	bpf_program__set_autoload(skeleton->progs.many_entry, !joined);
	bpf_program__set_autoload(skeleton->progs.many_exit, !joined);
}

static size_t size_of(const struct bpf_map *map)
{
	return (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
}

static void *mmap_maps(const struct bpf_map *map)
{
	void *memory =
		mmap(NULL, size_of(map), PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static int run(struct bpf_program *program, uint64_t argument)
{
	LIBBPF_OPTS(bpf_test_run_opts, opts, .ctx_in = &argument, .ctx_size_in = sizeof(argument));

	return bpf_prog_test_run_opts(bpf_program__fd(program), &opts);
}

/* Each CPU has a link for the clock and, for a replay, for each of the other two. */
static const uint64_t perf_events[] = { PERF_COUNT_SW_CPU_CLOCK, PERF_COUNT_SW_PAGE_FAULTS_MIN,
					PERF_COUNT_SW_PAGE_FAULTS_MAJ };

static size_t perf_link_count(const struct tracer *tracer)
{
	const struct profile_bpf__rodata *settings = tracer->skeleton->rodata;

	return tracer->cpu_count * (settings->with_steps ? ARRAY_SIZE(perf_events) : 1);
}

static void stop_perf_events(const struct tracer *tracer)
{
	for (size_t i = 0; tracer->perf_links && i < perf_link_count(tracer); i++) {
		bpf_link__destroy(tracer->perf_links[i]);
		tracer->perf_links[i] = NULL;
	}
}

/* On every CPU that is watched and online, or on none. */
static void start_perf_events(const struct tracer *tracer)
{
	const struct profile_bpf *skeleton = tracer->skeleton;

	if (!tracer->perf_links || !os_feature_allowed(OS_PERF_EVENTS))
		return;
	for (size_t i = 0; i < perf_link_count(tracer); i++) {
		size_t cpu = i % tracer->cpu_count, which = i / tracer->cpu_count;
		struct perf_event_attr event = { .type = PERF_TYPE_SOFTWARE,
						 .size = sizeof(event),
						 .config = perf_events[which],
						 .sample_period =
							 which ? 1 : skeleton->bss->tick_ns,
						 .disabled = 1 };
		int fd;

		if (skeleton->rodata->by_cpu && !skeleton->bss->chosen[cpu])
			continue;
		fd = (int)os_syscall(SYS_perf_event_open, &event, -1, cpu, -1,
				     PERF_FLAG_FD_CLOEXEC);
		if (fd >= 0)
			tracer->perf_links[i] = bpf_program__attach_perf_event(
				which ? skeleton->progs.step_fault_end : skeleton->progs.on_tick,
				fd);
		if (tracer->perf_links[i] || fd == -ENODEV)
			continue;
		if (fd >= 0)
			close(fd);
		stop_perf_events(tracer);
		return;
	}
	skeleton->bss->sees_faults_end = true;
}

bool tracer_has_clock(const struct tracer *tracer)
{
	for (unsigned cpu = 0; tracer->perf_links && cpu < tracer->cpu_count; cpu++) {
		if (tracer->perf_links[cpu])
			return true;
	}
	return false;
}

void tracer_slow_clock(const struct tracer *tracer)
{
	if (tracer->skeleton->bss->tick_ns == SLOW_TICK_PERIOD_NS || !tracer_has_clock(tracer))
		return;
	stop_perf_events(tracer);
	tracer->skeleton->bss->tick_ns = SLOW_TICK_PERIOD_NS;
	start_perf_events(tracer);
}

static int load(struct tracer *tracer, const struct trace_scope *scope, unsigned cpus, bool joined)
{
	struct profile_bpf *skeleton = profile_bpf__open();
	int error;

	*tracer = (struct tracer){ .skeleton = skeleton, .cpu_count = cpus, .joined = joined };
	if (!skeleton)
		return -ENOMEM;
	configure(skeleton, scope, cpus, joined);
	error = profile_bpf__load(skeleton) ?: run(skeleton->progs.learn_namespace, 0);
	if (!error && scope->cgroup)
		error = bpf_map_update_elem(bpf_map__fd(skeleton->maps.chosen_cgroup), &(int){ 0 },
					    &scope->cgroup, BPF_ANY);
	if (error)
		return error;
	tracer->slots = mmap_maps(skeleton->maps.slots);
	tracer->cpus = mmap_maps(skeleton->maps.cpus);
	tracer->pairs = mmap_maps(skeleton->maps.pairs);
	if (!tracer->slots || !tracer->cpus || !tracer->pairs)
		return -ENOMEM;
	tracer->ring = bpf_map__fd(skeleton->maps.ring);
	tracer->step_ring = bpf_map__fd(skeleton->maps.steps);
	tracer->generation = &skeleton->bss->generation;
	tracer->slots_used = skeleton->bss->slots_used;
	for (unsigned cpu = 0; scope->cpus && cpu < cpus; cpu++)
		skeleton->bss->chosen[cpu] = CPU_ISSET(cpu, scope->cpus);
	tracer->perf_links = calloc(perf_link_count(tracer), sizeof(struct bpf_link *));
	if (scope->pid)
		tracer_follow(tracer, scope->pid);
	return tracer_attach(tracer);
}

static bool any_request(const struct tracer *tracer)
{
	for (unsigned cpu = 0; cpu < tracer->cpu_count; cpu++) {
		if (*(volatile __u64 *)&tracer->cpus[cpu].any_request)
			return true;
	}
	return false;
}

/* Causes a shootdown, to see if it fires an event. Negative if none could be caused. */
static int flushes_fire_events(const struct tracer *tracer)
{
	struct os_spinners *spinner;
	struct os_cpus cpus;
	int caused = 0;

	if (os_allowed_cpus(&cpus) || cpus.count < 2 ||
	    !(spinner = os_spinners_start(cpus.id + 1, 1)))
		return -1;
	os_pin_thread(cpus.id[0]);
	os_spinners_set(spinner, 1);
	for (int i = 0; i < TRIALS && !any_request(tracer); i++) {
		char *page = os_map(os_page_size());

		if (!page)
			break;
		*page = 1;
		caused += !os_spinners_await(spinner, 1);
		munmap(page, os_page_size());
	}
	os_spinners_stop(spinner);
	os_unpin_thread(&cpus);
	return any_request(tracer) ? 1 : caused == TRIALS ? 0 : -1;
}

static bool has_broadcast_flush(void)
{
#ifdef __x86_64__
	unsigned a, b, c, d;

	return __get_cpuid(0x80000008, &a, &b, &c, &d) && b & 1U << 3; /* INVLPGB */
#else
	return false;
#endif
}

static void check_events(struct tracer *tracer)
{
	int fire = flushes_fire_events(tracer);

	if (!os_feature_allowed(OS_FLUSH_EVENTS))
		tracer->silent = "flushes fire no event: " FEATURES_VARIABLE " names flush_events";
	else if (!fire)
		tracer->silent = "flushes fire no event here, as when a hypervisor makes them";
	else if (has_broadcast_flush())
		tracer->caveat =
			"this CPU can flush by broadcast, which fires no event; from Linux "
			"6.15 a process on four CPUs or more may do so, and is then not counted";
	else if (fire < 0 && sysconf(_SC_NPROCESSORS_ONLN) > 1)
		tracer->caveat = "whether flushes fire events here could not be tried without a "
				 "second CPU to run on";
}

const char *tracer_open(struct tracer *tracer, const struct trace_scope *scope)
{
	const char *why = loader_prepare();
	int cpus = libbpf_num_possible_cpus(), error;

	*tracer = (struct tracer){ 0 };
#ifndef __x86_64__
	why = "flushes fire no event on this architecture";
#endif
	if (why)
		return why;
	if (cpus < 1 || cpus > PROFILE_CPUS)
		return "/sys must list from 1 to 1024 possible CPUs";
	error = load(tracer, scope, (unsigned)cpus,
		     os_feature_allowed(OS_CSD_EVENTS) &&
			     libbpf_find_vmlinux_btf_id("csd_queue_cpu", BPF_TRACE_RAW_TP) > 0);
	if (error) {
		tracer_close(tracer);
		return loader_explain(error);
	}
	check_events(tracer);
	return NULL;
}

void tracer_close(struct tracer *tracer)
{
	stop_perf_events(tracer);
	free(tracer->perf_links);
	if (tracer->slots)
		munmap(tracer->slots, size_of(tracer->skeleton->maps.slots));
	if (tracer->cpus)
		munmap(tracer->cpus, size_of(tracer->skeleton->maps.cpus));
	if (tracer->pairs)
		munmap(tracer->pairs, size_of(tracer->skeleton->maps.pairs));
	profile_bpf__destroy(tracer->skeleton);
	*tracer = (struct tracer){ 0 };
}

void tracer_arm(struct tracer *tracer)
{
	/* A request from before the attachment would look lost. */
	os_sleep_ns(DRAIN_NS);
	__atomic_store_n(&tracer->skeleton->bss->armed, true, __ATOMIC_SEQ_CST);
}

void tracer_disarm(struct tracer *tracer)
{
	__atomic_store_n(&tracer->skeleton->bss->armed, false, __ATOMIC_SEQ_CST);
	os_sleep_ns(DRAIN_NS);
}

static void switch_probe(struct bpf_program *program, struct bpf_link **link, bool on,
			 bool attached)
{
	bpf_program__set_autoattach(program, on);
	bpf_link__destroy(*link);
	*link = on && attached ? bpf_program__attach(program) : NULL;
}

void tracer_pause_costs(const struct tracer *tracer, bool paused)
{
	struct profile_bpf *skeleton = tracer->skeleton;
	bool attached = skeleton->links.on_flush;

	skeleton->bss->paused = true;
	switch_probe(skeleton->progs.on_call, &skeleton->links.on_call, !paused, attached);
	switch_probe(skeleton->progs.on_return, &skeleton->links.on_return, !paused, attached);
	switch_probe(skeleton->progs.on_user_fault, &skeleton->links.on_user_fault, !paused,
		     attached);
	switch_probe(skeleton->progs.on_kernel_fault, &skeleton->links.on_kernel_fault, !paused,
		     attached);
	skeleton->bss->resumed_at = os_now_ns();
	/* Pairs with is_timing(), which must not take an old call for a new one. */
	__atomic_store_n(&skeleton->bss->paused, paused, __ATOMIC_RELEASE);
}

static uint64_t take_window_interrupts(const struct tracer *tracer)
{
	uint64_t sum = 0;

	for (unsigned cpu = 0; cpu < tracer->cpu_count; cpu++) /* pairs with step_interrupt() */
		sum += __atomic_exchange_n(&tracer->cpus[cpu].window_interrupts, 0,
					   __ATOMIC_SEQ_CST);
	return sum;
}

uint64_t tracer_open_window(const struct tracer *tracer)
{
	struct profile_bpf__bss *state = tracer->skeleton->bss;

	take_window_interrupts(tracer);
	state->cut_at = 0;
	state->opened_at = os_now_ns();
	/* Pairs with is_in_step() and emit_step(), which must see the fields above. */
	__atomic_store_n(&state->window_open, true, __ATOMIC_RELEASE);
	return state->opened_at;
}

uint64_t tracer_end_window(const struct tracer *tracer, uint64_t *interrupts)
{
	struct profile_bpf *skeleton = tracer->skeleton;

	*interrupts = take_window_interrupts(tracer);
	/* It fails for a CPU that is offline, and so runs nothing. */
	for (unsigned cpu = 0; cpu < tracer->cpu_count; cpu++) {
		LIBBPF_OPTS(bpf_test_run_opts, opts, .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);

		bpf_prog_test_run_opts(bpf_program__fd(skeleton->progs.step_window_end), &opts);
	}
	/* Pairs with emit_step(). A later cut is found the next time. */
	return __atomic_load_n(&skeleton->bss->cut_at, __ATOMIC_SEQ_CST);
}

void tracer_close_window(const struct tracer *tracer)
{
	tracer->skeleton->bss->window_open = false;
}

int tracer_attach(const struct tracer *tracer)
{
	stop_perf_events(tracer);
	start_perf_events(tracer);
	return profile_bpf__attach(tracer->skeleton);
}

void tracer_detach(const struct tracer *tracer)
{
	stop_perf_events(tracer);
	profile_bpf__detach(tracer->skeleton);
}

void tracer_follow(const struct tracer *tracer, pid_t pid)
{
	__atomic_fetch_or(&tracer->skeleton->bss->followed[pid % PROFILE_PIDS / 64],
			  1ULL << pid % 64, __ATOMIC_SEQ_CST);
}

void tracer_forget(struct tracer *tracer, const struct slot *slot)
{
	bpf_map_delete_elem(bpf_map__fd(tracer->skeleton->maps.slot_by_key), &slot->key);
}

/* The kernel names it, so no access to /proc/kallsyms is needed, and no address is kept. */
const char *tracer_symbol(struct tracer *tracer, uint64_t address)
{
	char *name = tracer->skeleton->bss->symbol;

	if (run(tracer->skeleton->progs.name_address, address) || !strncmp(name, "0x", 2))
		return "[unknown]";
	return name;
}

uint64_t tracer_nested(struct tracer *tracer)
{
	struct bpf_program *program;
	uint64_t misses = 0;

	bpf_object__for_each_program(program, tracer->skeleton->obj) {
		struct bpf_prog_info info = { 0 };
		__u32 size = sizeof(info);

		if (bpf_program__autoload(program) &&
		    !bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size))
			misses += info.recursion_misses;
	}
	return misses;
}
