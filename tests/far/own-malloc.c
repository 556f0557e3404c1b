/* SPDX-License-Identifier: MIT */
/* Makes a program one whose malloc() comes before any preloaded library's. */
#include <stdlib.h>

void *__libc_malloc(size_t size); /* NOLINT(bugprone-reserved-identifier) */

__attribute__((visibility("default"))) void *malloc(size_t size)
{
	return __libc_malloc(size);
}
