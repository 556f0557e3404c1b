/* SPDX-License-Identifier: MIT */
/*
 * Apache with mpm_event, as all three papers run it: a few processes, with more threads than there
 * are cores, each woken on any core. Its one page is sent without blocking, so its mapping is
 * mostly private to one core (ABIS's section 5.2). docs/simulate.md says how the
 * constants were measured.
 */
#include "emu/sched.h"
#include "emu/workload/workload.h"

#include <stdatomic.h>

#define MAX_PROCESSES 12

enum {
	REQUEST_NS,
	BUSY_PAGES,
	PROCESSES,
	SHARED_PER_MILLE
};

enum slot_state {
	EMPTY,
	BUSY,
	FULL
};

struct server {
	struct ecotlb_emu_region heaps[MAX_PROCESSES];
	struct preempted {
		_Atomic int state; /* each update orders `file` for the next */
		struct ecotlb_emu_region file;
	} preempted[MAX_PROCESSES];
};

static bool preempt(struct preempted *thread, struct ecotlb_emu_region file)
{
	if (!atomic_compare_exchange_strong(&thread->state, &(int){ EMPTY }, BUSY))
		return false;
	thread->file = file;
	thread->state = FULL;
	return true;
}

/* The next core to run its process goes on sending. */
static void resume(struct ecotlb_emu_core *core, struct preempted *thread)
{
	if (!atomic_compare_exchange_strong(&thread->state, &(int){ FULL }, BUSY))
		return;
	ecotlb_emu_load(core, &thread->file, thread->file.pages - 1, 0);
	ecotlb_emu_unmap(core, thread->file);
	thread->state = EMPTY;
}

static void compute_a_third(struct ecotlb_emu_core *core, const struct server *server,
			    uint32_t third)
{
	const struct ecotlb_emu_region *heap = &server->heaps[core->space];

	for (uint32_t page = third; page < heap->pages; page += 3)
		ecotlb_emu_load(core, heap, page, 0);
	compute_about(core, constant(core, REQUEST_NS) / 3);
}

static void start_processes(struct ecotlb_emu_core *core, struct server *server, uint32_t count)
{
	for (uint32_t process = 0; core->id == 0 && process < count; process++) {
		ecotlb_emu_switch(core, process);
		server->heaps[process] = ecotlb_emu_map(core, constant(core, BUSY_PAGES), 0, 0);
		for (uint32_t page = 0; page < server->heaps[process].pages; page++)
			ecotlb_emu_store(core, &server->heaps[process], page, 0, 1);
	}
	begin_counting(core);
}

static void switch_to(struct ecotlb_emu_core *core, uint32_t process)
{
	if (process == core->space)
		sched_switch_thread(core);
	else
		ecotlb_emu_switch(core, process);
}

static void run(struct ecotlb_emu_core *core)
{
	struct server *server = ecotlb_emu_shared(core);
	uint32_t processes = min_u64(constant(core, PROCESSES), MAX_PROCESSES);

	start_processes(core, server, processes);
	for (uint64_t left = ecotlb_emu_ops(core); left; left--) {
		uint64_t began = ecotlb_emu_now(core);
		struct ecotlb_emu_region file;

		switch_to(core, ecotlb_emu_random(core, processes));
		resume(core, &server->preempted[core->space]);
		compute_a_third(core, server, 0);
		file = read_a_file(core, 1, config_of(core)->pages);
		compute_a_third(core, server, 1);
		if (ecotlb_emu_random(core, 1000) >= constant(core, SHARED_PER_MILLE) ||
		    !preempt(&server->preempted[core->space], file))
			ecotlb_emu_unmap(core, file);
		compute_a_third(core, server, 2);
		ecotlb_emu_done(core, began);
	}
}

const struct emu_workload emu_workload_apache = {
	.label = { "apache", "a few processes serve one 10 KB file, and their threads change cores" },
	.body = { .run = run, .shared_size = sizeof(struct server), .spaces = MAX_PROCESSES },
	.on_each_core = true,
	.pages = 3,
	.constants = {
		[REQUEST_NS] = { "request_ns", 55000, "measured: its CPU time, with no mapping" },
		[BUSY_PAGES] = { "busy_pages", 174, "measured: the pages that one request uses" },
		[PROCESSES] = { "processes", 6, "assumed: Debian's 150 workers, at 25 a process" },
		[SHARED_PER_MILLE] = { "shared_per_mille", 12, "assumed: as emulated with a core for each thread" },
	},
};
