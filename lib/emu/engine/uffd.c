/* SPDX-License-Identifier: MIT */
/*
 * A TLB made of the kernel's own page table. An invalidation zaps pages of the window, a miss is a
 * userfaultfd fault, served in the same thread by SIGBUS, and a fill is a "continue". Read-only
 * entries use mprotect(), since older kernels cannot write-protect as they continue.
 */
#include "sys/uffd.h"
#include "emu/engine/process.h"
#include "emu/engine/window.h"
#include "sys/call.h"

#include <sys/ioctl.h>
#include <unistd.h>

#define FEATURES (UFFD_FEATURE_SIGBUS | UFFD_FEATURE_MINOR_SHMEM)

static const char *why_unavailable(void)
{
	return os_uffd_works(true, FEATURES)
		       ? NULL
		       : "the uffd engine needs userfaultfd with minor faults (Linux 5.14); allow "
			 "that call in the seccomp filter, or use --engine mprotect";
}

static struct uffdio_range range_of(struct ecotlb_emu_core *core, uint32_t first, uint32_t pages)
{
	return (struct uffdio_range){ (uintptr_t)window_address(core, first),
				      (uint64_t)pages * core->machine->page_size };
}

static void register_range(struct uffdio_range range, uint64_t mode)
{
	struct uffdio_register request = { range, mode, 0 };

	process_check("UFFDIO_REGISTER",
		      os_syscall(SYS_ioctl, window_descriptor, UFFDIO_REGISTER, &request));
}

static void open_page(struct ecotlb_emu_core *core, uint32_t page, uint32_t frame, int prot)
{
	struct uffdio_continue fill = { range_of(core, page, 1), UFFDIO_CONTINUE_MODE_DONTWAKE, 0 };
	struct window_page *backing = window_page_at(page);
	long error;

	if (backing->frame != frame) {
		window_map(core, page, frame, prot, 0);
		register_range(fill.range, UFFDIO_REGISTER_MODE_MINOR);
	} else if (backing->prot != prot) {
		window_protect(core, page, 1, backing->prot = prot);
	}
	do {
		error = os_syscall(SYS_ioctl, window_descriptor, UFFDIO_CONTINUE, &fill);
	} while (error == -EAGAIN || error == -EINTR);
	/* It is there already if only its rights have changed. */
	process_check("UFFDIO_CONTINUE", error == -EEXIST ? 0 : error);
}

static void close_pages(struct ecotlb_emu_core *core, uint32_t first, uint32_t pages)
{
	process_check("madvise", os_syscall(SYS_madvise, window_address(core, first),
					    range_of(core, first, pages).len, MADV_DONTNEED));
}

static int open_descriptor(void)
{
	return os_uffd_open(true, FEATURES);
}

static void clear(struct ecotlb_emu_core *core)
{
	window_clear(core, PROT_READ | PROT_WRITE);
	register_range(range_of(core, 0, core->machine->pages), UFFDIO_REGISTER_MODE_MISSING);
}

const struct emu_engine emu_engine_uffd = {
	.label = { "uffd", "the same, but userfaultfd serves the misses" },
	PROCESS_ENGINE,
	.why_unavailable = why_unavailable,
	.run = window_run,
	.open = open_page,
	.close = close_pages,
	.open_descriptor = open_descriptor,
	.clear = clear,
};
