/* SPDX-License-Identifier: MIT */
/* A scheme with a planted mistake: it releases a free at once, and the others flush at their tick.
 */
#include <ecotlb/emu.h>

static bool free_lazily(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	ecotlb_emu_invalidate(core, change);
	ecotlb_emu_release(core, change);
	return true;
}

static void tick(struct ecotlb_emu_core *core)
{
	ecotlb_emu_flush(core, ecotlb_emu_space(core));
}

const struct ecotlb_emu_scheme ecotlb_scheme = {
	.size = sizeof(ecotlb_scheme),
	.name = "early",
	.shoot = ecotlb_emu_shoot,
	.free_lazily = free_lazily,
	.tick = tick,
};
