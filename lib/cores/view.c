/* SPDX-License-Identifier: MIT */
#include "cores/view.h"
#include "cores/files.h"
#include "emu/engine/window.h"
#include "emu/registry.h"
#include "sys/log.h"
#include "sys/proc.h"

#define LATE_RANGES 32
#define DEFAULT_MAX_MAPPINGS 65530
/* For the libraries, and for the runtime's own. */
#define SPARE_MAPPINGS 4096

/* Under the core's state, as thread.c describes. */
static struct late {
	uint32_t count; /* past LATE_RANGES, all is to be closed */
	struct {
		uint32_t first, pages;
	} ranges[LATE_RANGES];
} * late;

static const struct emu_engine *engine;
/* A closed page keeps its mapping, which halves the cost of opening it again. */
static uint64_t mappings, max_mappings;
/* But a file's page loses it, or the file would stay open. A bit for each open one. */
static uint64_t *file_pages;
static uint32_t file_low, file_high;

void view_init(const struct emu_engine *its_engine)
{
	engine = its_engine;
	late = run_map_shared(MAX_THREADS * sizeof(*late));
	file_pages = run_map_private(self->machine->pages / CHAR_BIT);
	max_mappings = max_u64(os_max_mappings() ?: DEFAULT_MAX_MAPPINGS, 2 * SPARE_MAPPINGS);
	/* Each mapping slows a flush, and the start of a thread. */
	max_mappings = min_u64(max_mappings - SPARE_MAPPINGS,
			       16 * (uint64_t)self->machine->config.tlb_entries + SPARE_MAPPINGS);
}

static void clear(void)
{
	engine->clear(self);
	os_syscall(SYS_madvise, file_pages, self->machine->pages / CHAR_BIT, MADV_DONTNEED);
	mappings = file_high = 0;
	file_low = UINT32_MAX;
}

void view_attach(void)
{
	/* Such a child may close descriptors that the other cores know nothing of. */
	if (is_vfork_child)
		engine = emu_find(emu_engines, "mprotect");
	window_descriptor = -1;
	if (engine->open_descriptor &&
	    (window_descriptor = run_hide_descriptor(engine->open_descriptor())) < 0)
		run_fail("cannot start a core on the %s engine: %s", engine->label.name,
			 os_error_text(-window_descriptor));
	clear();
	late[self->id].count = 0;
}

void view_detach(void)
{
	clear();
	run_close_descriptor(window_descriptor);
}

bool view_has_file_page(uint32_t page)
{
	return file_pages[page / 64] >> page % 64 & 1;
}

static void map(uint32_t first, uint32_t pages, int prot, int flags, int fd, uint64_t offset)
{
	long result = os_syscall(SYS_mmap, view_address(first), pages * PAGE, prot,
				 flags | MAP_FIXED, fd, offset);

	if (os_failed(result))
		run_fail("cannot reach a page that mmap has mapped: %s",
			 os_error_text((int)-result));
}

static bool was_opened(uint32_t page)
{
	return page < self->machine->pages && window_page_at(page)->frame != NO_FRAME;
}

void view_open(struct ecotlb_emu_core *core, uint32_t page, uint32_t frame, int prot)
{
	uint64_t identity = page_at(core, page)->identity;

	if (mappings > max_mappings)
		clear();
	if (!was_opened(page))
		mappings += 2 - was_opened(page - 1) - was_opened(page + 1);
	if (frame != FILE_FRAME) {
		if (view_has_file_page(page))
			view_close(page, 1);
		engine->open(core, page, frame, prot);
		return;
	}
	map(page, 1, prot, prot & PROT_WRITE ? MAP_SHARED : MAP_PRIVATE | MAP_POPULATE,
	    files_descriptor(identity), files_offset(identity));
	window_page_at(page)->frame = FILE_FRAME;
	file_pages[page / 64] |= 1ULL << page % 64;
	file_low = min_u64(file_low, page);
	file_high = max_u64(file_high, page + 1);
}

void view_close(uint32_t first, uint32_t pages)
{
	uint32_t end = min_u64(first + pages, file_high), replaced = 0;

	for (uint32_t page = max_u64(first, file_low), run; page < end; page += run ?: 1) {
		if (!file_pages[page / 64])
			page |= 63;
		for (run = 0; page + run < end && view_has_file_page(page + run); run++)
			file_pages[(page + run) / 64] &= ~(1ULL << (page + run) % 64);
		if (run)
			map(page, run, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
			    0);
		replaced += run;
	}
	if (replaced < pages)
		engine->close(self, first, pages);
}

void view_close_later(const struct ecotlb_emu_core *core, uint32_t first, uint32_t pages)
{
	struct late *its = &late[core->id];

	if (its->count < LATE_RANGES) {
		its->ranges[its->count].first = first;
		its->ranges[its->count].pages = pages;
	}
	its->count += its->count <= LATE_RANGES;
}

void view_catch_up(void)
{
	struct late *mine = &late[self->id];

	if (mine->count > LATE_RANGES)
		view_close(0, self->machine->pages);
	for (uint32_t i = 0; mine->count <= LATE_RANGES && i < mine->count; i++)
		view_close(mine->ranges[i].first, mine->ranges[i].pages);
	mine->count = 0;
}
