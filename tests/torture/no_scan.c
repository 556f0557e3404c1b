/* SPDX-License-Identifier: MIT */
/* In place of the search for inline system calls, which would find the sanitizer's own. */
#include "intercept/inline/scan.h"

void scan_once(void)
{
}

void scan_again(void)
{
}

void scan_in_child(void)
{
}
