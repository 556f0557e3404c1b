/* SPDX-License-Identifier: MIT */
/* The capabilities of the calling thread. */
#ifndef ECOTLB_SYS_RIGHTS_H
#define ECOTLB_SYS_RIGHTS_H

#include "util/base.h"

struct os_rights {
	uint64_t effective, permitted, inheritable;
	long secure_bits;
};

int os_get_rights(struct os_rights *rights);
/* As far as the thread may. */
void os_set_rights(const struct os_rights *rights);

#endif
