/* SPDX-License-Identifier: MIT */
/*
 * Looks for inline system calls in the files that the process runs code from, and turns mappings
 * off if it finds one. It reads the files themselves, so their pages do not join the resident set.
 * It takes no lock of libc's, so a hook may call it.
 */
#ifndef ECOTLB_INTERCEPT_INLINE_SCAN_H
#define ECOTLB_INTERCEPT_INLINE_SCAN_H

#include <stdbool.h>

/* Only the first call does anything. */
void scan_once(void);
/* The same. Returns why the process can have no far memory, or NULL. */
const char *scan_for_far(void);
/* The same, after more code has been loaded. It does nothing before the first scan. */
const char *scan_again(bool is_filtered);
void scan_in_child(void);

#endif
