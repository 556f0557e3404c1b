/* SPDX-License-Identifier: MIT */
#include "intercept/config.h"

#include "intercept/bypass.h"
#include "intercept/forks.h"
#include "intercept/inline/scan.h"
#include "intercept/libraries.h"
#include "intercept/malloc.h"
#include "intercept/next.h"
#include "intercept/symbols.h"
#include "lazy/file.h"
#include "lazy/process.h"
#include "lazy/ranges.h"
#include "lazy/reclaimer.h"
#include "sys/proc.h"

#include <stdlib.h>
#include <unistd.h>

/* libc's: a shell's own is not ready yet. */
NEXT(unsetenv);

/* More blocks or mappings than this at one time come from glibc and the kernel. */
#define MAX_RECORDS 16384

_Atomic bool config_saw_mapping;

uint64_t config_read(enum setting_id id)
{
	uint64_t value;

	if (!setting_read(id, &value))
		NEXT_FUNCTION(unsetenv)(settings[id].variable);
	return value;
}

static void saw_inherited_lock(int fd)
{
	file_saw_lock(fd);
}

void config_before_filter(void)
{
	if (WITH_FAR)
		os_feature_missing(OS_OPTIONAL_CALLS);
	if (WITH_FAR || reclaimer_is_kept())
		return;
	scan_once();
	lazy_before_filter();
}

/* No second thread has started yet, so this may open files. */
static void configure(void)
{
	if (!os_features_init())
		NEXT_FUNCTION(unsetenv)(FEATURES_VARIABLE);
	if (!WITH_FAR && os_is_filtered())
		os_feature_missing(OS_OPTIONAL_CALLS);
	lazy_config.check_code = scan_once;
	lazy_config.max_records = MAX_RECORDS;
	lazy_config.reuse = !config_read(SETTING_NO_REUSE);
	lazy_config.not_asked = !config_read(SETTING_MADVISE);
	lazy_config.in_place = !lazy_config.not_asked && !WITH_FAR;
	lazy_config.files =
		config_read(SETTING_FILES) && os_each_locked_descriptor(saw_inherited_lock);
	lazy_configure(config_read(SETTING_HOLD), config_read(SETTING_EPOCH), NULL);
	lazy_saw_resource_limit();
	if (WITH_FAR)
		lazy_turn_off(MAPPINGS, PASS_KIND);
	forks_init();
	libraries_scan();
	bypass_find_interposer();
	malloc_init();
	if (lazy_config.in_place && heaps_create(MAPPINGS))
		scan_once();
	if (config_read(SETTING_MINIMAL_SYSCALLS))
		config_before_filter();
}

/* Another library's constructor may start a thread before ours has run. */
bool config_init(void)
{
	static _Atomic bool begun, done;

	if (!done && !atomic_exchange(&begun, true)) {
		next_init();
		if (!symbols_libc()) {
			bypassed = true;
			return false;
		}
		configure();
		done = true; /* pairs with the loads above and below */
	}
	return done;
}

/* An allocator maps its arenas before any thread starts, and often before our constructor. */
void config_first_mapping(void)
{
	uint64_t in_place = 0;

	if (WITH_FAR || !environ || atomic_exchange(&config_saw_mapping, true) || !symbols_libc() ||
	    setting_parse(SETTING_MADVISE, &in_place) || !in_place)
		return;
	lazy_config.max_records = MAX_RECORDS;
	lazy_config.in_place = heaps_create(MAPPINGS);
}
