/* SPDX-License-Identifier: MIT */
#include "sys/features.h"

#include "sys/log.h"

#include <stdatomic.h>
#include <stdlib.h>

static const char *const names[OS_FEATURES] = {
	[OS_PROCESS_MADVISE] = "process_madvise",
	[OS_MINCORE] = "mincore",
	[OS_WIPE_ON_FORK] = "wipeonfork",
	[OS_BPF] = "bpf",
	[OS_USERFAULTFD] = "userfaultfd",
	[OS_CSD_EVENTS] = "csd_events",
	[OS_KERNEL_FAULTS] = "kernel_faults",
	[OS_FORK_COPY] = "fork_copy",
	[OS_FLUSH_EVENTS] = "flush_events",
	[OS_PERF_EVENTS] = "perf_events",
	[OS_UFFD_MOVE] = "uffd_move",
	[OS_BATCHED_MOVE] = "batched_move",
	[OS_MIGRATION] = "migration",
	[OS_FUSE_PINS] = "fuse_pins",
	[OS_UFFD_WP] = "uffd_wp",
	[OS_DIRECT_IO] = "direct_io",
	[OS_AIO] = "aio",
	[OS_SYSCALL_DISPATCH] = "syscall_dispatch",
	[OS_FS_BASE] = "fsgsbase",
};

static _Atomic unsigned missing;

static unsigned bit_of(const char *name, size_t length)
{
	for (int i = 0; i < OS_FEATURES; i++) {
		if (names[i] && strlen(names[i]) == length && !strncmp(names[i], name, length))
			return 1U << i;
	}
	return 0;
}

bool os_features_init(void)
{
	const char *list = secure_getenv(FEATURES_VARIABLE);
	unsigned disabled = 0;

	while (list && *(list += strspn(list, ", "))) {
		size_t length = strcspn(list, ", ");

		if (!bit_of(list, length)) {
			os_log(FEATURES_VARIABLE ": no feature is called '%.*s'; disabling none",
			       (int)length, list);
			return false;
		}
		disabled |= bit_of(list, length);
		list += length;
	}
	atomic_fetch_or(&missing, disabled);
	return true;
}

bool os_feature_allowed(enum os_feature feature)
{
	unsigned needs = 1U << feature | (feature < OS_OPTIONAL_CALLS) << OS_OPTIONAL_CALLS;

	return !(atomic_load(&missing) & needs);
}

void os_feature_missing(enum os_feature feature)
{
	atomic_fetch_or(&missing, 1U << feature);
}
