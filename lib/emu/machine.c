/* SPDX-License-Identifier: MIT */
/* Builds a machine, has the engine run it, and adds up what the cores counted. */
#include "emu/machine.h"
#include "emu/config.h"
#include "emu/trace.h"
#include "emu/trace_file.h"
#include "emu/types.h"
#include "sys/call.h"
#include "sys/clock.h"
#include "sys/log.h"
#include "sys/memory.h"

#define FIRST_SEARCH_LIMIT 64
/* Wide, since an index that is too large can land far past the end. */
#define GUARD_SIZE (64 * MIB)

/* Where the guards of the last machine begin. */
static _Atomic uintptr_t state_guard, shared_guard;

/* Hands out whole pages of one mapping. With no base, it only adds up the size. */
struct arena {
	uintptr_t base;
	size_t used;
};

static void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
	uintptr_t start = arena->base + arena->used;

	arena->used += round_up(count * size, os_page_size());
	return (void *)start;
}

/* For the caller's own code. It ends at a guard, as nearly as its alignment allows. */
static void *arena_alloc_guarded(struct arena *arena, size_t size)
{
	/* A size is a multiple of its type's alignment, unless it is a sum of sizes. */
	size_t used = size < sizeof(long) ? size : round_up(size, sizeof(long));

	arena_alloc(arena, 1, size);
	return (void *)((uintptr_t)arena_alloc(arena, 1, GUARD_SIZE) - used);
}

static int protect_guard(const void *memory, size_t size, _Atomic uintptr_t *guard)
{
	uintptr_t start = round_up((uintptr_t)memory + size, os_page_size());

	*guard = start;
	return (int)os_syscall(SYS_mprotect, start, GUARD_SIZE, PROT_NONE);
}

static size_t state_size_of(const struct emu_config *config)
{
	const struct emu_policy *policy = config->policy;

	return policy->state_size ? policy->state_size(config) : policy->hooks->state_size;
}

const char *emu_explain_fault(const void *address)
{
	if (state_guard && (uintptr_t)address - state_guard < GUARD_SIZE)
		return "the scheme has used more state than its `state_size`";
	if (shared_guard && (uintptr_t)address - shared_guard < GUARD_SIZE)
		return "the workload has used more shared memory than its `shared_size`";
	return NULL;
}

static struct ecotlb_ring_opts ring_opts(const struct emu_machine *machine)
{
	return (struct ecotlb_ring_opts){
		.size = sizeof(struct ecotlb_ring_opts),
		.cores = machine->config.cores,
		.slots = machine->config.slots,
		.spaces = machine->space_count,
		.page_size = machine->page_size,
	};
}

/* Returns the TLBs. */
static struct tlb_entry *lay_out(struct emu_machine *machine, struct arena *arena, size_t ring_size)
{
	const struct emu_config *config = &machine->config;
	const struct emu_policy *policy = config->policy;
	size_t host_frames = (size_t)machine->frame_count * config->nodes;

	arena_alloc(arena, 1, sizeof(*machine));
	machine->page_table = arena_alloc(arena, machine->pages, sizeof(struct page));
	machine->host_table = arena_alloc(arena, machine->frame_count, sizeof(uint32_t));
	machine->file = arena_alloc(arena, ECOTLB_EMU_FILE_PAGES, sizeof(struct file_page));
	machine->disk =
		arena_alloc(arena, ECOTLB_EMU_FILE_PAGES, machine->words * sizeof(uint64_t));
	machine->swap_area = arena_alloc(arena, config->workload->program ? 0 : machine->pages,
					 machine->words * sizeof(uint64_t));
	machine->armed_pages = arena_alloc(arena, config->cores, WINDOW_PAGES * sizeof(uint32_t));
	machine->owners = arena_alloc(arena, machine->pages, sizeof(uint64_t));
	machine->generations = arena_alloc(arena, host_frames, sizeof(uint32_t));
	machine->pools.next_guest = arena_alloc(arena, machine->frame_count, sizeof(uint32_t));
	machine->pools.next_host = arena_alloc(arena, host_frames, sizeof(uint32_t));
	machine->pools.addresses = arena_alloc(arena, machine->pages / 64, sizeof(uint64_t));
	machine->cores = arena_alloc(arena, config->cores, sizeof(struct ecotlb_emu_core));
	machine->shared = arena_alloc_guarded(arena, config->workload->body.shared_size);
	machine->state = arena_alloc_guarded(arena, state_size_of(config));
	machine->page_states =
		arena_alloc(arena, machine->pages, 2 * policy->hooks->page_state_size);
	machine->op_ns = arena_alloc(arena, config->ops, sizeof(double));
	machine->trace = config->trace ? arena_alloc(arena, 1, sizeof(struct trace_log)) : NULL;
	machine->violations = arena_alloc(arena, 1, sizeof(struct emu_violations));
	machine->ring = arena_alloc(arena, 1, ring_size);
	return arena_alloc(arena, config->cores, config->tlb_entries * sizeof(struct tlb_entry));
}

static void populate(struct emu_machine *machine, struct tlb_entry *tlbs)
{
	const struct emu_config *config = &machine->config;

	for (uint32_t id = 0; id < config->cores; id++) {
		struct ecotlb_emu_core *core = &machine->cores[id];

		core->machine = machine;
		core->id = id;
		core->node = id * config->nodes / config->cores;
		core->irqs_disabled = true;
		core->tlb = tlbs + (size_t)id * config->tlb_entries;
		core->swap.pages = machine->armed_pages + (size_t)id * WINDOW_PAGES;
		core->random = hash_mix(hash_mix(1, config->seed), id);
	}
	machine->began = config->lock_step || config->engine->spend ? 0 : os_now_ns();
	for (uint32_t space = 0; space < machine->space_count; space++)
		machine->spaces[space].search_limit = FIRST_SEARCH_LIMIT;
	if (config->workload->body.shared)
		memcpy(machine->shared, config->workload->body.shared,
		       config->workload->body.shared_size);
}

struct emu_machine *emu_create(const struct emu_config *config, size_t *size)
{
	struct emu_machine plan = {
		.config = *config,
		.page_size = (uint32_t)os_page_size(),
		.space_count = config->workload->body.spaces ?: 1,
		.words = 1 + (config->workload->words ?: min_u64(config->cores, ECOTLB_EMU_WORDS)),
		.tlb_sets = config->tlb_entries / TLB_WAYS,
		.topology = emu_topology_of(config),
	}, *machine;
	struct ecotlb_ring_opts opts = ring_opts(&plan);
	ssize_t ring_size = ecotlb_ring_size(&opts);
	struct arena arena = { 0 };
	int error = ring_size < 0 ? (int)ring_size : os_allowed_cpus(&plan.cpus);

	if (error)
		return api_null(error);
	plan.space_pages = window_pages_of(config) / plan.space_count / 64 * 64;
	plan.pages = plan.space_pages * plan.space_count;
	/* Each core may be copying a page. */
	plan.frame_count = config->workload->program
				   ? MAX_FRAMES
				   : 1 + plan.pages + ECOTLB_EMU_FILE_PAGES + 2 * config->cores;
	lay_out(&plan, &arena, (size_t)ring_size);
	*size = arena.used;
	machine = mmap(NULL, *size, PROT_READ | PROT_WRITE,
		       MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (machine == MAP_FAILED)
		return NULL;

	memcpy(machine, &plan, sizeof(plan));
	populate(machine, lay_out(machine, &(struct arena){ .base = (uintptr_t)machine },
				  (size_t)ring_size));
	ecotlb_ring_init(machine->ring, (size_t)ring_size, &opts);
	error = protect_guard(machine->state, state_size_of(config), &state_guard)
			?: protect_guard(machine->shared, config->workload->body.shared_size,
					 &shared_guard);
	if (error) {
		munmap(machine, *size);
		return api_null(error);
	}
	return machine;
}

static void collect_results(struct emu_machine *machine, struct emu_result *result)
{
	const struct emu_config *config = &machine->config;
	uint64_t began = UINT64_MAX, ended = 0;

	*result = (struct emu_result){
		.ops = machine->ops_done,
		.op_ns = spread_of(machine->op_ns, min_u64(machine->ops_done, config->ops)),
		.peak_held_bytes = (uint64_t)machine->pools.peak_held_pages * machine->page_size,
		.sim_events = machine->sim_events,
		.oversubscribed = !config->engine->spend && config->cores > machine->cpus.count,
	};
	memcpy(&result->violations, machine->violations, sizeof(result->violations));
	result->op_ns.mean = 0;
	result->untimed = emu_why_untimed(config, result->ops);
	for (const struct ecotlb_emu_core *core = machine->cores;
	     core < machine->cores + config->cores; core++) {
		began = core->last_op ? min_u64(began, core->first_op) : began;
		ended = max_u64(ended, core->last_op);
		result->duration_ns = ended ? ended - began : 0;
		result->op_ns.mean += (double)core->op_ns / (double)max_u64(result->ops, 1);
		for (int i = 0; i < EMU_COUNTERS; i++)
			result->count[i] += i == EMU_VIOLATIONS || i == EMU_WRITTEN_BACK
						    ? core->count[i]
						    : core->final[i] - core->initial[i];
	}
}

int emu_execute(const struct emu_config *config, struct emu_result *result)
{
	const struct ecotlb_emu_workload *workload = &config->workload->body;
	const char *why_unavailable =
		config->engine->why_unavailable ? config->engine->why_unavailable() : NULL;
	size_t size = 0;
	struct emu_machine *machine = why_unavailable ? NULL : emu_create(config, &size);
	int status;

	if (!machine) {
		os_log("cannot build the emulated machine: %s", why_unavailable ?: strerror(errno));
		return -1;
	}
	status = config->engine->run(machine);
	if (!status && machine->pools.held_states) {
		os_log("%s never released %u of its frees", config->policy->label.name,
		       machine->pools.held_states);
		status = -1;
	}
	if (!status)
		collect_results(machine, result);
	if (!status && config->trace)
		trace_write(machine);
	if (!status && workload->shared && config->returns_shared)
		memcpy(workload->shared, machine->shared, workload->shared_size);
	munmap(machine, size);
	return status;
}
