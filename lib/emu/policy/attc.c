/* SPDX-License-Identifier: MIT */
/*
 * "ATTC (@C): Addressable-TLB based Translation Coherence". A large shared TLB in memory is the
 * point of coherence: a write to one of its sets makes every core drop the entries that would be in
 * it. An inverse table leads the host from a frame to those sets. All is under the hardware lock.
 */
#include "emu/locks.h"
#include "emu/shootdown.h"
#include "emu/vtime.h"

#define WAYS 4
#define VM_SHIFT 14

struct pointer {
	uint32_t frame;
	uint32_t set;
};

struct attc {
	uint32_t hand;
	struct tlb_entry atlb[]; /* and then the inverse table */
};

static size_t state_size(const struct emu_config *config)
{
	return sizeof(struct attc) + WAYS * (config->atlb_sets * sizeof(struct tlb_entry) +
					     config->invtbl_sets * sizeof(struct pointer));
}

static uint32_t vm_of_page(const struct ecotlb_emu_core *core, uint32_t page)
{
	return vm_of(core, page / core->machine->space_pages);
}

/* Equation 1. */
static uint32_t index_of(const struct ecotlb_emu_core *core, uint32_t page)
{
	return (page % core->machine->space_pages ^ vm_of_page(core, page) << VM_SHIFT) &
	       (core->machine->config.atlb_sets - 1);
}

static struct tlb_entry *set_at(struct ecotlb_emu_core *core, uint32_t index)
{
	return ((struct attc *)ecotlb_emu_state(core))->atlb + (size_t)index * WAYS;
}

static struct pointer *pointers_of(struct ecotlb_emu_core *core, uint32_t frame)
{
	const struct emu_config *config = &core->machine->config;

	return (struct pointer *)set_at(core, config->atlb_sets) +
	       (size_t)(frame & (config->invtbl_sets - 1)) * WAYS;
}

static uint32_t victim_way(struct ecotlb_emu_core *core)
{
	return hash_of(++((struct attc *)ecotlb_emu_state(core))->hand) >> 62;
}

/* A coherence message has only the set's address, so the match is on part of the tag (section 2.2).
 */
static bool is_in_sets(const struct ecotlb_emu_core *core, const struct snoop *snoop,
		       const struct tlb_entry *entry, uint32_t page)
{
	(void)entry;
	return (((index_of(core, page) ^ snoop->key) - snoop->first) &
		(core->machine->config.atlb_sets - 1)) < snoop->count;
}

/* The sets of `count` pages from `first`, in the VM whose bits are `key`. */
static void announce_writes(struct ecotlb_emu_core *core, uint32_t first, uint32_t count,
			    uint32_t key)
{
	bool same_index = core->machine->config.atlb_sets >= core->machine->tlb_sets;

	emu_snoop(core, &(struct snoop){ is_in_sets, first, same_index ? count : 0, key, count });
}

/* The right side of Figure 6, for one pointer. It is precise: only that frame's entries go. */
static void invalidate_pointer(struct ecotlb_emu_core *core, struct pointer *pointer)
{
	struct tlb_entry *set = set_at(core, pointer->set);

	for (int way = 0; way < WAYS; way++) {
		if (set[way].frame == pointer->frame)
			set[way].tag = 0;
	}
	announce_writes(core, pointer->set, 1, 0);
	pointer->frame = NO_FRAME;
}

static void host_shoot(struct ecotlb_emu_core *core, const struct tlb_entry *old)
{
	struct pointer *pointers = pointers_of(core, old->frame);

	rw_lock(core, &core->machine->hardware, true);
	for (int way = 0; way < WAYS; way++) {
		if (pointers[way].frame == old->frame)
			invalidate_pointer(core, &pointers[way]);
	}
	rw_unlock(core, &core->machine->hardware, true);
	charge(core, COST_UPDATE, 1);
}

/* The left side. A guest can clear only its own entries of a set. */
static void shoot(struct ecotlb_emu_core *core, const struct ecotlb_emu_change *change)
{
	uint32_t vm = vm_of(core, change->space);

	rw_lock(core, &core->machine->hardware, true);
	each_page(page, core, change) {
		struct tlb_entry *set = set_at(core, index_of(core, page));

		for (int way = 0; way < WAYS; way++) {
			if (set[way].tag && vm_of_page(core, set[way].tag - 1) == vm)
				set[way].tag = 0;
		}
	}
	announce_writes(core, change->first, change->pages, vm << VM_SHIFT);
	rw_unlock(core, &core->machine->hardware, true);
	charge(core, COST_UPDATE, change->pages);
}

static bool look_up(struct ecotlb_emu_core *core, uint32_t page, bool store,
		    struct tlb_entry *entry)
{
	struct tlb_entry *set = set_at(core, index_of(core, page));

	for (int way = 0; way < WAYS; way++) {
		if (set[way].tag == page + 1 && (set[way].writable || !store)) {
			entry_copy(entry, &set[way]);
			core->count[EMU_ATLB_HITS]++;
			return true;
		}
	}
	return false;
}

/* Every entry must keep a pointer, so one that loses it goes too (section 2.3.2). */
static void add_pointer(struct ecotlb_emu_core *core, struct pointer wanted)
{
	struct pointer *pointers = pointers_of(core, wanted.frame), *place = NULL;

	for (int way = 0; way < WAYS; way++) {
		if (pointers[way].frame == wanted.frame && pointers[way].set == wanted.set)
			return;
		place = pointers[way].frame ? place : &pointers[way];
	}
	if (!place) {
		place = &pointers[victim_way(core)];
		invalidate_pointer(core, place);
	}
	*place = wanted;
}

static void walked(struct ecotlb_emu_core *core, const struct tlb_entry *entry)
{
	uint32_t index = index_of(core, entry->tag - 1);
	struct tlb_entry *set = set_at(core, index), *place = NULL;

	if (entry->frame != FILE_FRAME)
		add_pointer(core, (struct pointer){ entry->frame, index });
	for (int way = 0; way < WAYS; way++) {
		if (set[way].tag == entry->tag || (!place && !set[way].tag))
			place = &set[way];
	}
	entry_copy(place ?: &set[victim_way(core)], entry);
}

const struct emu_policy emu_policy_attc = {
	.label = { "attc",
		   "hardware: a write to a shared TLB in memory invalidates, for guest and host" },
	.hooks =
		&(const struct ecotlb_emu_scheme){
			.shoot = shoot, .flags = ECOTLB_EMU_PCIDS | ECOTLB_EMU_HARDWARE },
	.state_size = state_size,
	.host_shoot = host_shoot,
	.look_up = look_up,
	.walked = walked,
};
