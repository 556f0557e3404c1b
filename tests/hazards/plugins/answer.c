/* SPDX-License-Identifier: MIT */
/* Built into several libraries that matter only for their names and dependencies. */
__attribute__((visibility("default"))) int answer(void)
{
	return 42;
}
