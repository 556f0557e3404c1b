/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_PROFILE_PLACE_H
#define ECOTLB_PROFILE_PLACE_H

#include "profile/recording.h"

/*
 * Names the code at an offset of a file, unless the profiler is not built. Returns whether the
 * function has nothing on the stack there, so that the top word is its return address.
 */
bool place_name(struct string_table *strings, const char *path, uint64_t file_offset,
		struct frame *frame);

#endif
