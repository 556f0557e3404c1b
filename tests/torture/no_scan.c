/* SPDX-License-Identifier: MIT */
/* In place of the search for inline system calls, which would find the sanitizer's own. */
#include "intercept/inline/scan.h"

#include <stddef.h>

void scan_once(void)
{
}

const char *scan_again(bool is_filtered)
{
	(void)is_filtered;
	return NULL;
}

void scan_in_child(void)
{
}
