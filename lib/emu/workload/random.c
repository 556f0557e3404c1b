/* SPDX-License-Identifier: MIT */
/*
 * Every operation, mixed from the seed, in more address spaces than there are PCIDs and in two VMs.
 * Cores share a few mappings in each, and any operation but a free or a move overlaps their use.
 */
#include "emu/workload/workload.h"

#define SPACES 8
#define SLOTS_PER_SPACE 4
#define SLOTS (SPACES * SLOTS_PER_SPACE)
#define SLOT_PAGES 48 /* at most; past the limit for a range */
#define BURST 128
#define OWNED UINT32_MAX

struct slot {
	_Atomic uint32_t users; /* or OWNED */
	uint32_t generation;
	bool discarded; /* a lazy scheme may then lose writes, by its own rules */
	struct ecotlb_emu_region region;
};

struct worker {
	struct ecotlb_emu_core *core;
	struct slot *slots;
	uint64_t next_value;
	struct ecotlb_emu_region freed;
	struct memory {
		uint32_t generation;
		uint32_t written[SLOT_PAGES]; /* 0 if it does not know */
	} memories[SLOTS];
};

static struct ecotlb_emu_region random_subrange(struct ecotlb_emu_core *core,
						struct ecotlb_emu_region region)
{
	return ecotlb_emu_random(core, 2)
		       ? region
		       : ecotlb_emu_part(region, ecotlb_emu_random(core, region.pages),
					 1 + ecotlb_emu_random(core, 4));
}

static void touch(struct worker *worker, struct slot *slot)
{
	struct memory *memory = &worker->memories[slot - worker->slots];
	struct ecotlb_emu_core *core = worker->core;
	struct ecotlb_emu_region part = random_subrange(core, slot->region);
	bool checked = !slot->discarded && ecotlb_emu_cores(core) <= ECOTLB_EMU_WORDS;

	if (memory->generation != slot->generation)
		*memory = (struct memory){ .generation = slot->generation };
	for (uint32_t i = 0, pages = min_u64(part.pages, 1 + ecotlb_emu_random(core, 12));
	     i < BURST; i++) {
		uint32_t page = part.first - slot->region.first +
				(part.pages - pages + ecotlb_emu_random(core, pages));
		uint64_t value = ecotlb_emu_load(core, &slot->region, page, own_word(core));

		if (checked && memory->written[page] && value != memory->written[page])
			expect_in(core, &slot->region, page, value, memory->written[page]);
		value = 1 + worker->next_value++ % UINT16_MAX;
		if (!ecotlb_emu_random(core, 32) &&
		    ecotlb_emu_try(core, &slot->region, page, own_word(core), &value, true))
			memory->written[page] = (uint32_t)value;
	}
	core->count[EMU_ACCESSES] += BURST;
}

static void use(struct worker *worker, struct slot *slot, uint32_t roll)
{
	struct ecotlb_emu_core *core = worker->core;
	struct ecotlb_emu_region part = random_subrange(core, slot->region);

	if (roll < 62)
		touch(worker, slot);
	else if (roll < 68)
		ecotlb_emu_protect(core, part, ecotlb_emu_random(core, 3));
	else if (roll < 71)
		ecotlb_emu_sync(core, part);
	else if (roll < 73)
		ecotlb_emu_scan(core, part);
	else if (roll < 79)
		ecotlb_emu_swap(core, part);
	else
		ecotlb_emu_migrate(core, ecotlb_emu_part(part, 0, 2),
				   ecotlb_emu_random(core, config_of(core)->nodes),
				   ecotlb_emu_random(core, 2));
}

static void replace_mapping(struct worker *worker, struct slot *slot, uint32_t roll)
{
	static const unsigned kinds[] = { 0, 0, ECOTLB_EMU_FILE,
					  ECOTLB_EMU_FILE | ECOTLB_EMU_PRIVATE };
	struct ecotlb_emu_core *core = worker->core;
	struct ecotlb_emu_region old = slot->region;

	if (old.pages && roll < 86) {
		slot->discarded = true;
		ecotlb_emu_discard(core, random_subrange(core, old));
		return;
	}
	worker->freed = old;
	if (old.pages && roll < 88) {
		slot->region = ecotlb_emu_remap(core, old);
		return;
	}
	if (old.pages)
		ecotlb_emu_unmap(core, old);
	slot->region = ecotlb_emu_map(
		core, 1 + ecotlb_emu_random(core, ecotlb_emu_random(core, 4) ? 6 : SLOT_PAGES),
		kinds[ecotlb_emu_random(core, ARRAY_SIZE(kinds))],
		(uint32_t)(slot - worker->slots) * SLOT_PAGES);
	slot->generation++;
	slot->discarded = false;
}

static void operate_on_slot(struct worker *worker, uint32_t roll)
{
	struct ecotlb_emu_core *core = worker->core;
	struct slot *slot = &worker->slots[core->space * SLOTS_PER_SPACE +
					   ecotlb_emu_random(core, SLOTS_PER_SPACE)];
	uint32_t users = slot->users;
	bool own = roll >= 84 || !slot->region.pages;

	/* Each of these updates orders the slot's other fields. A busy slot is passed over. */
	if (users == OWNED || (own && users) ||
	    !atomic_compare_exchange_strong(&slot->users, &users, own ? OWNED : users + 1))
		return;
	if (own)
		replace_mapping(worker, slot, roll);
	else
		use(worker, slot, roll);
	slot->users -= own ? OWNED : 1;
}

static void run(struct ecotlb_emu_core *core)
{
	struct worker worker = { core, ecotlb_emu_shared(core), .next_value = 0 };

	for (uint64_t left = ecotlb_emu_ops(core), value; left; left--) {
		uint32_t roll = ecotlb_emu_random(core, 100);
		uint64_t began = ecotlb_emu_now(core);

		if (roll < 94)
			operate_on_slot(&worker, roll);
		else if (roll < 96 && worker.freed.pages && worker.freed.space == core->space)
			ecotlb_emu_try(core, &worker.freed, 0, own_word(core), &value, false);
		else if (roll < 97)
			ecotlb_emu_idle(core, ecotlb_emu_random(core, 50) * NS_PER_US);
		else /* mostly to the first, so that cores meet */
			ecotlb_emu_switch(core, ecotlb_emu_random(core, 3)
							? 0
							: ecotlb_emu_random(core, SPACES));
		ecotlb_emu_done(core, began);
		ecotlb_emu_pause(core, 0);
	}
}

const struct emu_workload emu_workload_random = {
	.label = { "random", "every operation, mixed from the seed" },
	.body = { .run = run,
		  .shared_size = SLOTS * sizeof(struct slot),
		  .spaces = SPACES,
		  .guest = true },
	.nodes = 2,
	.ops = 5000,
};
