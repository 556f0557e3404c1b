/* SPDX-License-Identifier: MIT */
/*
 * A TLB made of page protections. An entry is an open page of the core's window, a miss is a
 * SIGSEGV, and an invalidation closes pages with mprotect(). A hit is a plain access.
 */
#include "emu/engine/process.h"
#include "emu/oracle.h"
#include "os/sys.h"

struct entry {
	uint32_t frame;
	bool mapped; /* the frame stays behind a closed page */
	bool open;
};

/* Private to each core's process. */
static struct {
	struct entry *pages;
	uint32_t low; /* pages outside [low, high) are closed */
	uint32_t high;
} tlb;

static char *address_of(struct emu_machine *machine, uint32_t page)
{
	return machine->window + page * machine->page_size;
}

static void invalidate(struct emu_core *core, uint32_t first_page, uint32_t pages)
{
	struct emu_machine *machine = core->machine;

	if (mprotect(address_of(machine, first_page), pages * machine->page_size, PROT_NONE))
		process_fail("mprotect");
	for (struct entry *entry = tlb.pages + first_page; pages--; entry++) {
		if (entry->open)
			oracle_count_entry(core, entry->frame, -1);
		entry->open = false;
	}
}

static void flush(struct emu_core *core)
{
	if (tlb.low < tlb.high)
		invalidate(core, tlb.low, tlb.high - tlb.low);
	tlb.low = UINT32_MAX;
	tlb.high = 0;
}

static void fill(struct emu_core *core, uint32_t page, uint32_t frame)
{
	struct emu_machine *machine = core->machine;
	char *address = address_of(machine, page);

	if (tlb.pages[page].mapped && tlb.pages[page].frame == frame) {
		if (mprotect(address, machine->page_size, PROT_READ | PROT_WRITE))
			process_fail("mprotect");
	} else if (mmap(address, machine->page_size, PROT_READ | PROT_WRITE,
			MAP_SHARED | MAP_FIXED | MAP_POPULATE, machine->frames_fd,
			(off_t)(frame * machine->page_size)) == MAP_FAILED) {
		process_fail("mmap");
	}
	tlb.pages[page] = (struct entry){ frame, true, true };
	oracle_count_entry(core, frame, 1);
	tlb.low = (uint32_t)min_u64(tlb.low, page);
	tlb.high = (uint32_t)max_u64(tlb.high, page + 1);
}

static void on_miss(int number, siginfo_t *info, void *context)
{
	struct emu_core *core = process_core;
	struct emu_machine *machine = core->machine;
	uintptr_t page =
		((uintptr_t)info->si_addr - (uintptr_t)machine->window) / machine->page_size;
	bool ours = info->si_code > 0 && page < machine->pages && !core->held, present = false;
	uint32_t frame;

	(void)context;
	if (ours) {
		/* An invalidation between the walk and the fill would miss the new entry. */
		emu_hold_interrupts(core);
		present = emu_walk(machine, (uint32_t)page, &frame);
		if (present)
			fill(core, (uint32_t)page, frame);
		core->count[present ? EMU_MISSES : EMU_FAULTS]++;
		emu_allow_interrupts(core);
	}
	if (present)
		return;
	if (ours && core->on_fault)
		siglongjmp(*core->on_fault, 1);
	signal(number, SIG_DFL);
	raise(number);
}

static void prepare(struct emu_core *core)
{
	tlb.pages = os_map(core->machine->pages * sizeof(*tlb.pages));
	if (!tlb.pages)
		process_fail("mmap");
	flush(core);
	process_handle(SIGSEGV, on_miss);
}

static int run(struct emu_machine *machine)
{
	return process_run(machine, prepare);
}

const struct emu_engine emu_engine_mprotect = {
	.part = { "mprotect", "a process per core; a miss is a real page fault" },
	.basis = "emulated",
	.run = run,
	.invalidate = invalidate,
	.flush = flush,
	.interrupt = process_interrupt,
	.relax = process_relax,
	.now = process_now,
};
