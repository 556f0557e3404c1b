/* SPDX-License-Identifier: MIT */
/* Hooks on the dynamic linker. */
#ifndef ECOTLB_INTERCEPT_LIBRARIES_H
#define ECOTLB_INTERCEPT_LIBRARIES_H

/* Checks what has been loaded since. The memory hooks cannot, as that takes the linker's lock. */
void libraries_scan(void);

#endif
