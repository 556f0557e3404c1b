/* SPDX-License-Identifier: MIT */
/*
 * Runs the calling program on software TLBs, as `ecotlb emulate -- COMMAND` does. Each thread
 * becomes a core, and each free goes through a shootdown scheme. The program goes on using ordinary
 * pointers, threads and system calls. This is libecotlb-cores, for x86-64 with glibc.
 *
 * If the variable ECOTLB_POLICY names a scheme, or the path of one, the run starts as the library
 * is loaded, on the engine in ECOTLB_ENGINE. A call that cannot be emulated ends the process with
 * status 1 and a message.
 */
#ifndef ECOTLB_CORES_H
#define ECOTLB_CORES_H

#include <ecotlb/emu.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The fields match the options of `ecotlb emulate`, and a zero field selects the default. */
struct ecotlb_cores_opts {
	size_t size;
	const char *engine;			    /* "mprotect" or "uffd" */
	const char *policy;			    /* default "ecotlb" */
	const struct ecotlb_emu_scheme *own_scheme; /* if set, it replaces the name */
	uint64_t tick_ns;
	uint64_t slice_ns;
	uint32_t slots;
	uint32_t tlb_entries;
};

/*
 * Starts the run, which lasts until the process ends. Call it first in main(), since memory that is
 * mapped already stays outside the TLBs. `opts` may be NULL. If the variable or the command has
 * started a run, it changes nothing and returns 0.
 *
 * Returns -EINVAL for invalid options, -EBUSY if the process has a second thread, and -ENOTSUP if
 * the kernel lacks what the run needs.
 */
ECOTLB_API int ecotlb_cores_start(const struct ecotlb_cores_opts *opts);

/*
 * Gives the counts so far, for all threads. An operation is a call that frees or protects memory.
 * Returns -ESRCH if there is no run, as in a forked child.
 */
ECOTLB_API int ecotlb_cores_read(struct ecotlb_emu_result *result);

#ifdef __cplusplus
}
#endif

#endif
