/* SPDX-License-Identifier: MIT */
/* Builds a machine, has the engine run it, and adds up what the cores counted. */
#include "emu/machine.h"

#include "os/log.h"
#include "os/sys.h"

#include <inttypes.h>
#include <unistd.h>

/* Each page of a window can be a mapping of its own, and vm.max_map_count is 65530. */
#define MAX_WINDOW_PAGES 32768

/* No operation is faster: it takes at least a miss and an invalidation. */
#define FASTEST_OP_NS (4 * NS_PER_US)

/* A slice can end a tick late, and its states are not free until the sweep is over. */
#define SLICES_IN_FLIGHT 2

uint32_t emu_slots_for_slice(uint64_t slice_ns)
{
	uint32_t slots = 64;

	while (slots < SLICES_IN_FLIGHT * slice_ns / FASTEST_OP_NS && slots < EMU_MAX_SLOTS)
		slots *= 2;
	return slots;
}

/* Hands out whole pages of one mapping. With no base, it only adds up the size. */
struct arena {
	uintptr_t base;
	size_t used;
};

static void *carve(struct arena *arena, size_t size)
{
	uintptr_t start = arena->base + arena->used;

	arena->used += round_up(size, os_page_size());
	return (void *)start;
}

static struct ecotlb_ring_opts ring_opts(const struct emu_machine *machine)
{
	return (struct ecotlb_ring_opts){
		.size = sizeof(struct ecotlb_ring_opts),
		.cores = machine->config.cores,
		.slots = machine->config.slots,
		.page_size = (uint32_t)machine->page_size,
	};
}

static void lay_out(struct emu_machine *machine, struct arena *arena, size_t ring_size)
{
	carve(arena, sizeof(*machine));
	machine->page_table = carve(arena, machine->pages * sizeof(uint32_t));
	machine->owners = carve(arena, machine->pages * sizeof(uint64_t));
	machine->entries = carve(arena, machine->pages * sizeof(uint32_t));
	machine->pools.frames = carve(arena, machine->pages * sizeof(uint32_t));
	machine->pools.extents = carve(arena, machine->extents * sizeof(uint32_t));
	machine->cores = carve(arena, machine->config.cores * sizeof(struct emu_core));
	machine->workload = carve(arena, machine->config.workload->shared_size);
	machine->op_ns = carve(arena, machine->config.ops * sizeof(double));
	machine->ring = carve(arena, ring_size);
}

static void *map(size_t size, int prot, int flags, int fd)
{
	void *memory = mmap(NULL, size, prot, flags | MAP_NORESERVE, fd, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static bool map_memory(struct emu_machine *machine)
{
	size_t size = machine->pages * machine->page_size;

	machine->frames_fd = memfd_create("ecotlb-frames", MFD_CLOEXEC);
	if (machine->frames_fd < 0 || ftruncate(machine->frames_fd, (off_t)size))
		return false;
	machine->frames = map(size, PROT_READ | PROT_WRITE, MAP_SHARED, machine->frames_fd);
	machine->window = map(size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	return machine->frames && machine->window;
}

static void destroy(struct emu_machine *machine, size_t size)
{
	if (machine->frames)
		munmap(machine->frames, machine->pages * machine->page_size);
	if (machine->window)
		munmap(machine->window, machine->pages * machine->page_size);
	if (machine->frames_fd >= 0)
		close(machine->frames_fd);
	munmap(machine, size);
}

static void add_cores(struct emu_machine *machine)
{
	for (uint32_t id = 0; id < machine->config.cores; id++) {
		size_t length;
		void *memory = ecotlb_ring_core_memory(machine->ring, id, &length);

		os_place_near(memory, length, emu_cpu_of(machine, id));
		machine->cores[id].machine = machine;
		machine->cores[id].id = id;
		machine->cores[id].held = true;
	}
}

/* Returns NULL with errno. */
static struct emu_machine *create(const struct emu_config *config, size_t *size)
{
	struct emu_machine plan = { .config = *config, .page_size = os_page_size() }, *machine;
	struct ecotlb_ring_opts opts = ring_opts(&plan);
	ssize_t ring_size = ecotlb_ring_size(&opts);
	struct arena arena = { 0 };
	int error = ring_size < 0 ? (int)ring_size : os_allowed_cpus(&plan.cpus);

	if (error)
		return api_null(error);
	/* Enough that the ring fills before memory runs out, if the window allows. */
	plan.extents = (uint32_t)min_u64(2 * (uint64_t)config->slots + config->cores,
					 MAX_WINDOW_PAGES / config->pages);
	plan.pages = plan.extents * config->pages;
	lay_out(&plan, &arena, (size_t)ring_size);
	*size = arena.used;
	machine = map(*size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
	if (!machine)
		return NULL;

	memcpy(machine, &plan, sizeof(plan));
	lay_out(machine, &(struct arena){ .base = (uintptr_t)machine }, (size_t)ring_size);
	ecotlb_ring_init(machine->ring, (size_t)ring_size, &opts);
	add_cores(machine);
	if (map_memory(machine))
		return machine;
	error = -errno;
	destroy(machine, *size);
	return api_null(error);
}

static void add_up(struct emu_machine *machine, struct emu_result *result)
{
	*result = (struct emu_result){
		.ops = min_u64(machine->ops_done, machine->config.ops),
		.peak_held_bytes = machine->pools.peak_held_pages * machine->page_size,
		.oversubscribed = emu_oversubscribed(machine),
	};
	result->op_ns = spread_of(machine->op_ns, result->ops);
	for (uint32_t core = 0; core < machine->config.cores; core++) {
		for (int i = 0; i < EMU_COUNTERS; i++)
			result->count[i] += machine->cores[core].count[i];
	}
}

int emu_run(const struct emu_config *config, struct emu_result *result)
{
	size_t size = 0;
	struct emu_machine *machine = create(config, &size);
	int status;

	if (!machine) {
		os_log("cannot build the emulated machine: %s", strerror(errno));
		return -1;
	}
	status = config->engine->run(machine);
	if (!status && machine->pools.held_pages) {
		os_log("%s never reclaimed %" PRIu32 " pages", config->policy->part.name,
		       machine->pools.held_pages);
		status = -1;
	}
	if (!status)
		add_up(machine, result);
	destroy(machine, size);
	return status;
}
