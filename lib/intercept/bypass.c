/* SPDX-License-Identifier: MIT */
#include "intercept/bypass.h"

#include "intercept/far/holders.h"
#include "intercept/far/process.h"
#include "intercept/symbols.h"
#include "lazy/process.h"
#include "lazy/ranges.h"
#include "sys/log.h"

static const char *const watched[] = { "munmap", "mmap", "mremap", "madvise" };

_Atomic bool bypassed;

void bypass_begin(void)
{
	if (bypassed)
		return;
	lazy_pass_everything(PASS_BYPASS);
	if (WITH_FAR)
		far_give_up("it may unmap where we cannot see");
	bypassed = true;
}

void bypass_find_interposer(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(watched); i++) {
		const struct link_map *object = symbols_next_object(watched[i]);

		/* tcmalloc has them only for its heap profiler. */
		if (object && object != symbols_libc() && !strstr(object->l_name, "libtcmalloc"))
			bypass_begin();
	}
}

static bool has_function(uintptr_t start, size_t length, const struct link_map *object)
{
	for (size_t i = 0; i < ARRAY_SIZE(watched); i++) {
		if ((uintptr_t)symbols_find(object, watched[i]) - start < round_up(length, 4096))
			return true;
	}
	return false;
}

void bypass_check_patch(uintptr_t start, size_t length)
{
	static _Atomic bool warned;
	bool ours = has_function(start, length, symbols_self());

	if (ours && !atomic_exchange(&warned, true))
		os_log("the program patches our memory functions in place of libc's, and so will "
		       "not see the calls that libc makes itself; run it without ecotlb");
	if (ours || has_function(start, length, symbols_libc()))
		bypass_begin();
}

void bypass_saw_page_pins(void)
{
	if (WITH_FAR)
		holders_saw_pins();
	else
		lazy_pass_everything(PASS_PINNED);
}

void bypass_saw_pinning_library(void)
{
	if (WITH_FAR)
		holders_saw_pins();
	lazy_turn_off(MAPPINGS, PASS_PINNED);
}
