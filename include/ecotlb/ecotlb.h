/* SPDX-License-Identifier: MIT */
/*
 * What every part of the library shares: the version, the log, and two rules.
 *
 * Errors. A call that returns an integer returns a negative errno, and one that returns a pointer
 * returns NULL. Both also set errno, and leave it alone on success. The counterparts of mmap and
 * its family in lazy.h keep libc's convention instead, so that they can be dropped in.
 *
 * Structures that begin with `size` only ever grow at the end. Zero them, then set `size` to their
 * sizeof. A zero field, or a NULL pointer to options, selects the default.
 */
#ifndef ECOTLB_ECOTLB_H
#define ECOTLB_ECOTLB_H

#ifdef __cplusplus
extern "C" {
#endif

#define ECOTLB_VERSION "0.1.0"

#define ECOTLB_API __attribute__((visibility("default")))

/* The version of the library in use, which may be newer than ECOTLB_VERSION. */
ECOTLB_API const char *ecotlb_version(void);

/* Gets one line with no newline. May run on any thread, with no lock of the library held. */
typedef void (*ecotlb_log_fn)(const char *message);

/* Sends warnings to `fn`, or to stderr if it is NULL. Returns the previous function. */
ECOTLB_API ecotlb_log_fn ecotlb_set_log(ecotlb_log_fn fn);

#ifdef __cplusplus
}
#endif

#endif
