/* SPDX-License-Identifier: MIT */
/* Sets the library up from its variables. */
#ifndef ECOTLB_INTERCEPT_CONFIG_H
#define ECOTLB_INTERCEPT_CONFIG_H

#include "intercept/settings.h"

#include <stdatomic.h>

extern _Atomic bool config_saw_mapping;

/* Does so if need be. False while that is under way, and with any libc but glibc. */
bool config_init(void);

/* From the mmap hook, which may come before any constructor. */
void config_first_mapping(void);
/* The program is about to install a seccomp filter. */
void config_before_filter(void);

/* After a bad value, the default; and child processes do not warn again. */
uint64_t config_read(enum setting_id id);

#endif
