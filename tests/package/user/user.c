/* SPDX-License-Identifier: MIT */
/* Uses each public header, as C or as C++. */
#include <ecotlb/emu.h>
#include <ecotlb/far.h>
#include <ecotlb/lazy.h>
#include <ecotlb/ring.h>
#include <string.h>

/* The library has functions of these names, and must keep them to itself. */
int os_log, spin_lock, pager_open;

int main(void)
{
	struct ecotlb_lazy_stats stats;
	void *page;

	memset(&stats, 0, sizeof(stats));
	stats.size = sizeof(stats);
	if (strcmp(ecotlb_version(), ECOTLB_VERSION) != 0 || ecotlb_lazy_start(NULL))
		return 1;
	page = ecotlb_mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (ecotlb_munmap(page, 1, 0) || ecotlb_lazy_get_stats(&stats) || stats.deferred != 1)
		return 2;
	return ecotlb_far_create(NULL) || ecotlb_ring_size(NULL) <= 0 || ecotlb_lazy_stop();
}
