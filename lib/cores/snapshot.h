/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_CORES_SNAPSHOT_H
#define ECOTLB_CORES_SNAPSHOT_H

#include <stdint.h>

/* Replaces the core's window by real mappings, with a copy of each private page below `highest`. */
void snapshot_take(uint32_t highest, uintptr_t heap_end);

#endif
