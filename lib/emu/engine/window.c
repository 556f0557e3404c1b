/* SPDX-License-Identifier: MIT */
#include "emu/engine/window.h"
#include "emu/access.h"
#include "emu/core.h"
#include "emu/engine/process.h"
#include "emu/machine.h"
#include "emu/tlb.h"
#include "sys/call.h"
#include "sys/log.h"

#include <ucontext.h>
#include <unistd.h>

/* Each core's process has its own. */
static struct window_page *window_pages;
int window_descriptor;

struct window_page *window_page_at(uint32_t page)
{
	return &window_pages[page];
}

void window_map(struct ecotlb_emu_core *core, uint32_t page, uint32_t frame, int prot, int flags)
{
	struct emu_machine *machine = core->machine;

	process_check("mmap", os_syscall(SYS_mmap, window_address(core, page), machine->page_size,
					 prot, MAP_SHARED | MAP_FIXED | flags, machine->frames_fd,
					 (off_t)frame * machine->page_size));
	window_pages[page] = (struct window_page){ frame, prot };
}

void window_clear(struct ecotlb_emu_core *core, int prot)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
	struct emu_machine *machine = core->machine;

	window_pages = (void *)process_check(
		"mmap",
		os_syscall(SYS_mmap, window_pages, machine->pages * sizeof(*window_pages),
			   PROT_READ | PROT_WRITE, flags | (window_pages ? MAP_FIXED : 0), -1));
	process_check("mmap", os_syscall(SYS_mmap, machine->window,
					 (size_t)machine->pages * machine->page_size, prot,
					 flags | MAP_FIXED, -1));
}

void window_protect(struct ecotlb_emu_core *core, uint32_t first, uint32_t pages, int prot)
{
	process_check("mprotect", os_syscall(SYS_mprotect, window_address(core, first),
					     (size_t)pages * core->machine->page_size, prot));
}

static bool is_store(struct ecotlb_emu_core *core, uint32_t page, const ucontext_t *context)
{
#ifdef __x86_64__
	(void)core;
	(void)page;
	return context->uc_mcontext.gregs[REG_ERR] & 2;
#else
	/* A store is taken for a load first, and comes again. */
	(void)context;
	return tlb_find(core, page);
#endif
}

static void on_miss(int number, siginfo_t *info, void *context)
{
	struct ecotlb_emu_core *core = process_core;
	uintptr_t page = ((uintptr_t)info->si_addr - (uintptr_t)core->machine->window) /
			 core->machine->page_size;

	if (info->si_code > 0 && page < core->machine->pages && !core->irqs_disabled) {
		emu_take_miss(core, (uint32_t)page, is_store(core, (uint32_t)page, context));
		return;
	}
	if (emu_explain_fault(info->si_addr))
		emu_fail(core, "%s", emu_explain_fault(info->si_addr));
	signal(number, SIG_DFL);
	raise(number);
}

static void prepare(struct ecotlb_emu_core *core)
{
	const struct emu_engine *engine = engine_of(core);

	if (engine->open_descriptor)
		window_descriptor =
			(int)process_check(engine->label.name, engine->open_descriptor());
	engine->clear(core);
	process_handle(SIGSEGV, on_miss);
	process_handle(SIGBUS, on_miss);
}

/* Each node's frames go where its first core runs. Best effort. */
static void place_memory(struct emu_machine *machine)
{
	size_t node_size = (size_t)machine->frame_count * machine->page_size, length;

	for (uint32_t id = machine->config.cores; id--;) {
		void *ring = ecotlb_ring_core_memory(machine->ring, id, &length);
		int cpu = process_cpu(machine, id);

		if (os_count_nodes() > 1 && machine->config.nodes == os_count_nodes())
			machine->cores[id].node = os_node_of(cpu) % machine->config.nodes;
		os_place_near(ring, length, cpu);
		os_place_near(machine->frames + machine->cores[id].node * node_size, node_size,
			      cpu);
	}
}

static size_t size_of_frames(const struct emu_machine *machine)
{
	return (size_t)machine->frame_count * machine->config.nodes * machine->page_size;
}

bool window_map_frames(struct emu_machine *machine)
{
	size_t size = size_of_frames(machine);

	machine->frame_size = machine->page_size;
	machine->frames_fd = memfd_create("ecotlb-frames", MFD_CLOEXEC);
	machine->frames = machine->frames_fd < 0 || ftruncate(machine->frames_fd, (off_t)size)
				  ? MAP_FAILED
				  : mmap(NULL, size, PROT_READ | PROT_WRITE,
					 MAP_SHARED | MAP_NORESERVE, machine->frames_fd, 0);
	return machine->frames != MAP_FAILED;
}

int window_run(struct emu_machine *machine)
{
	size_t window = (size_t)machine->pages * machine->page_size;
	int status = -1;

	machine->window = !window_map_frames(machine)
				  ? MAP_FAILED
				  : mmap(NULL, window, PROT_NONE,
					 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (machine->window == MAP_FAILED) {
		os_log("cannot map the emulated memory: %s", strerror(errno));
	} else {
		place_memory(machine);
		status = process_run(machine, prepare);
		munmap(machine->window, window);
	}
	if (machine->frames != MAP_FAILED)
		munmap(machine->frames, size_of_frames(machine));
	if (machine->frames_fd >= 0)
		close(machine->frames_fd);
	return status;
}
