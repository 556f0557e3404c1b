/* SPDX-License-Identifier: MIT */
/*
 * Each core plays one recorded CPU. The kernel's work in calls and faults takes the time that the
 * script gives, so the machine decides only the cost of flushes, and of the waits that they cause.
 */
#include "emu/replay.h"
#include "emu/config.h"
#include "emu/core.h"
#include "emu/machine.h"
#include "emu/mapping.h"
#include "emu/pages.h"
#include "emu/registry.h"
#include "emu/rwsem.h"
#include "emu/sched.h"
#include "emu/vtime.h"
#include "sys/log.h"

#include <stdlib.h>

/* The copies start at different times, or each call would meet its own copies. */
#define MAX_STAGGER_NS (20 * NS_PER_MS)
#define STAGGER_SHARE 16

#define WINDOW_PAGES_PER_CORE 8192
#define MAX_WINDOW_PAGES (15U << 16) /* a frame's number has 20 bits */
/* Past this part of a space, a range is mapped only as it is freed. */
#define LIVE_SHARE 4

struct live_range {
	struct ecotlb_emu_region region; /* with no pages while it is not mapped */
	uint32_t touched;
	bool reused;
};

struct copy {
	const struct replay_script *script;
	uint64_t *ended_at; /* of each operation, or 0 */
	struct live_range *ranges;
	uint64_t began, ended;
};

struct player {
	struct copy *copy;
	enum replay_lock lock; /* for the call that it is making */
	bool in_call;
	uint64_t slept_before;				  /* that call */
	struct ecotlb_emu_region flushed[EMU_MAX_SPACES]; /* stands for what other calls change */
};

struct replay {
	struct copy *copies;
	struct player *players;
	uint32_t copy_count;
	struct replay_result *result;
	uint64_t call_ns; /* what a batch saves for each range */
	uint32_t live_pages[EMU_MAX_SPACES];
};

static struct replay *replay_of(struct ecotlb_emu_core *core)
{
	return ecotlb_emu_shared(core);
}

static struct player *player_of(struct ecotlb_emu_core *core)
{
	return &replay_of(core)->players[core->id];
}

/* Unlike emu_spend(), it takes interrupts meanwhile, in the kernel too. */
static void work(struct ecotlb_emu_core *core, uint64_t ns)
{
	uint64_t until = ecotlb_emu_now(core) + ns - core->stolen_ns;

	while (ecotlb_emu_now(core) < until + core->stolen_ns)
		emu_wait_until(core, until + core->stolen_ns);
}

/* The address-space lock */

static enum replay_lock lock_for(const struct player *player, bool write)
{
	return player->in_call ? player->lock : write ? REPLAY_UNLOCKED : REPLAY_SHARED;
}

static void lock_space(struct ecotlb_emu_core *core, uint32_t space, bool write)
{
	enum replay_lock mode = lock_for(player_of(core), write);

	if (mode != REPLAY_UNLOCKED)
		rwsem_lock(core, &core->machine->spaces[space].rwsem, mode == REPLAY_EXCLUSIVE);
}

static void unlock_space(struct ecotlb_emu_core *core, uint32_t space, bool write)
{
	enum replay_lock mode = lock_for(player_of(core), write);

	work(core, core->work_ns);
	replay_of(core)->result->work_ns += core->work_ns;
	core->work_ns = 0;
	if (mode != REPLAY_UNLOCKED)
		rwsem_unlock(core, &core->machine->spaces[space].rwsem, mode == REPLAY_EXCLUSIVE);
}

/* Calls. What happens outside these two only sets the scene, and takes no lock but for faults. */

static uint64_t begin_call(struct ecotlb_emu_core *core, const struct replay_op *op)
{
	struct player *player = player_of(core);

	player->in_call = true;
	player->lock = op->lock;
	player->slept_before = core->count[EMU_ASLEEP_NS];
	core->frees_tables = op->frees_tables;
	return ecotlb_emu_now(core);
}

static void end_call(struct ecotlb_emu_core *core, const struct replay_op *op, uint64_t began)
{
	struct replay_result *result = replay_of(core)->result;
	struct player *player = player_of(core);
	uint64_t asleep_ns = core->count[EMU_ASLEEP_NS] - player->slept_before;

	player->in_call = core->frees_tables = false;
	core->work_ns = 0;
	if (op->action == REPLAY_FLUSH)
		return;
	result->call_ns += ecotlb_emu_now(core) - began - asleep_ns;
}

static void call(struct ecotlb_emu_core *core, const struct replay_op *op)
{
	struct ecotlb_emu_region *flushed = &player_of(core)->flushed[core->space];
	uint64_t began;

	if (op->flushes && !flushed->pages)
		*flushed = mapping_map(core, REPLAY_MAX_PAGES, 0, 0);
	for (uint32_t done = 0; !done || done < op->flushes; done++) {
		if (op->flushes)
			ecotlb_emu_load(core, flushed, 0, 0);
		began = begin_call(core, op);
		core->work_ns = done ? 0 : op->work_ns;
		if (op->flushes) {
			ecotlb_emu_protect(core, ecotlb_emu_part(*flushed, 0, op->pages ?: 1),
					   false);
		} else {
			emu_enter_kernel(core);
			space_lock(core, core->space, true);
			space_unlock(core, core->space, true);
			emu_leave_kernel(core);
		}
		end_call(core, op, began);
	}
}

/* Ranges */

static const struct replay_range *range_of(struct ecotlb_emu_core *core, const struct replay_op *op)
{
	return &player_of(core)->copy->script->ranges[op->range];
}

static struct live_range *live_of(struct ecotlb_emu_core *core, const struct replay_op *op)
{
	return &player_of(core)->copy->ranges[op->range];
}

static struct page *first_page(struct ecotlb_emu_core *core, const struct live_range *live)
{
	return page_at(core, page_in(core, core->space, live->region.first));
}

static bool has_room(struct ecotlb_emu_core *core)
{
	return replay_of(core)->live_pages[core->space] < core->machine->space_pages / LIVE_SHARE;
}

/* Each copy has files of its own. */
static void map(struct ecotlb_emu_core *core, const struct replay_op *op)
{
	const struct replay_range *range = range_of(core, op);
	struct live_range *live = live_of(core, op);
	uint64_t copy = (uint64_t)(player_of(core)->copy - replay_of(core)->copies);
	uint32_t offset = (uint32_t)((hash_of(copy << 32 | range->file) >> 32) %
				     (ECOTLB_EMU_FILE_PAGES - REPLAY_MAX_PAGES));

	*live = (struct live_range){ .region = (range->lingers ? ecotlb_emu_map : mapping_map)(
					     core, range->pages, range->file ? ECOTLB_EMU_FILE : 0,
					     offset) };
	live->reused = first_page(core, live)->pte & PTE_PRESENT;
	replay_of(core)->live_pages[core->space] += range->pages;
}

static void touch(struct ecotlb_emu_core *core, const struct replay_op *op, uint32_t pages)
{
	struct live_range *live = live_of(core, op);

	for (pages = min_u64(pages, live->region.pages); pages; pages--) {
		uint32_t page = live->touched++ % live->region.pages;

		if (range_of(core, op)->file)
			ecotlb_emu_load(core, &live->region, page, 0);
		else
			ecotlb_emu_store(core, &live->region, page, 0, 1);
	}
}

static void play_map(struct ecotlb_emu_core *core, const struct replay_op *op)
{
	uint64_t began;

	if (live_of(core, op)->region.pages || !has_room(core)) {
		call(core, op);
		return;
	}
	began = begin_call(core, op);
	core->work_ns = op->work_ns;
	map(core, op);
	end_call(core, op, began);
}

static void play_touch(struct ecotlb_emu_core *core, const struct replay_op *op)
{
	struct live_range *live = live_of(core, op);
	uint64_t began = ecotlb_emu_now(core) - core->count[EMU_ASLEEP_NS];

	if (op->range && !live->region.pages && has_room(core))
		map(core, op);
	touch(core, op, op->pages);
	if (!live->reused)
		work(core, op->work_ns);
	replay_of(core)->result->touch_ns +=
		ecotlb_emu_now(core) - core->count[EMU_ASLEEP_NS] - began;
}

/* A free that flushed several times is so many frees. One that flushed had a page. */
static void play_free(struct ecotlb_emu_core *core, const struct replay_op *op)
{
	const struct replay_range *range = range_of(core, op);
	struct live_range *live = live_of(core, op);
	bool batched =
		range->lingers && policy_of(core)->keep_mapping && ecotlb_emu_cores(core) > 1;
	uint64_t saved_ns = batched ? replay_of(core)->call_ns : 0;

	for (uint32_t done = 0; !done || done < op->flushes; done++) {
		uint64_t began;

		if (!live->region.pages)
			map(core, op);
		touch(core, op, op->flushes && !live->touched);
		if (!done) {
			first_page(core, live)->work_ns =
				op->work_ns - min_u64(saved_ns, op->work_ns);
			first_page(core, live)->more_pages =
				range->file
					? 0
					: range->touched - min_u64(range->touched, range->pages);
		}
		began = begin_call(core, op);
		(range->lingers ? ecotlb_emu_unmap : mapping_unmap)(core, live->region);
		end_call(core, op, began);
		replay_of(core)->live_pages[core->space] -= range->pages;
		live->region.pages = 0;
	}
}

/* Running and sleeping. An idle core stays in the kernel from one operation to the next. */

static void leave(struct ecotlb_emu_core *core, uint32_t space)
{
	emu_enter_kernel(core);
	if (space != core->space)
		sched_switch(core, space);
	sched_sleep(core);
}

static void wake_up(struct ecotlb_emu_core *core)
{
	sched_wake(core);
	emu_leave_kernel(core);
}

static void play(struct ecotlb_emu_core *core, const struct replay_op *op)
{
	const struct copy *copy = player_of(core)->copy;
	const uint64_t *after = &copy->ended_at[op->after];
	bool was_idle = core->idle;

	if (!op->paced)
		work(core, op->before_ns);
	while (!*after)
		emu_wait(core, after);
	while (op->paced && ecotlb_emu_now(core) < *after + op->before_ns)
		emu_wait_until(core, *after + op->before_ns);
	if (was_idle)
		wake_up(core);
	if (op->action == REPLAY_RUN && op->space != core->space)
		ecotlb_emu_switch(core, op->space);
	else if (op->action == REPLAY_RUN && !was_idle)
		sched_switch_thread(core);
	else if (op->action == REPLAY_LEAVE)
		leave(core, op->space);
	else if (op->action == REPLAY_MAP)
		play_map(core, op);
	else if (op->action == REPLAY_TOUCH)
		play_touch(core, op);
	else if (op->action == REPLAY_FREE)
		play_free(core, op);
	else if (op->action != REPLAY_RUN && !live_of(core, op)->reused) /* or it has no fault */
		call(core, op);
}

static void run(struct ecotlb_emu_core *core)
{
	struct copy *copy = player_of(core)->copy;
	const struct replay_script *script = copy->script;

	leave(core, 0);
	for (uint32_t id = script->first[core->id % replay_of(core)->copies->script->cpus]; id;
	     id = script->ops[id].next) {
		uint64_t began = ecotlb_emu_now(core);

		play(core, &script->ops[id]);
		ecotlb_emu_done(core, began);
		copy->ended = copy->ended_at[id] = ecotlb_emu_now(core);
		emu_wake(core, &copy->ended_at[id], true);
	}
	/* Every script leaves its CPUs idle. */
	ecotlb_emu_barrier(core);
	wake_up(core);
}

/* Setting up */

static bool make_copies(struct replay *replay, struct emu_config *config,
			const struct replay_script *whole, const struct replay_script *rest)
{
	uint32_t count = (config->cores - 1) / whole->cpus + 1;

	replay->copies = calloc(count, sizeof(struct copy));
	replay->players = calloc(config->cores, sizeof(struct player));
	if (!replay->copies || !replay->players)
		return false;
	for (uint32_t i = 0; i < count; i++) {
		const struct replay_script *script =
			(i + 1) * whole->cpus <= config->cores ? whole : rest;
		struct copy *copy = &replay->copies[replay->copy_count++];

		copy->script = script;
		copy->ended_at = calloc(script->op_count + 1, sizeof(uint64_t));
		copy->ranges = calloc(script->range_count + 1, sizeof(struct live_range));
		if (!copy->ended_at || !copy->ranges)
			return false;
		copy->ended_at[0] = copy->began = copy->ended =
			1 + min_u64(whole->ns / STAGGER_SHARE, MAX_STAGGER_NS) * i / count;
		config->ops += script->op_count;
		replay->result->calls += script->calls;
	}
	for (uint32_t id = 0; id < config->cores; id++)
		replay->players[id].copy = &replay->copies[id / whole->cpus];
	return true;
}

int replay_run(struct emu_config config, const struct replay_script *whole,
	       const struct replay_script *rest, struct replay_result *result)
{
	static const enum emu_parameter recorded[] = { COST_PROTECT,   COST_MAP,   COST_UNMAP,
						       COST_OLD_UNMAP, COST_PAGE,  COST_ENTRY,
						       COST_FAULT,     COST_SWITCH };
	struct replay replay = { .result = result,
				 .call_ns = (uint64_t)config.costs->value[COST_CALL] };
	struct emu_costs costs = *config.costs;
	const struct emu_workload workload = {
		.label.name = "replay",
		.body = { .run = run,
			  .shared = &replay,
			  .shared_size = sizeof(replay),
			  .spaces = whole->spaces },
		.window_pages =
			min_u64((uint64_t)WINDOW_PAGES_PER_CORE * config.cores * whole->spaces,
				MAX_WINDOW_PAGES),
		.words = 1,
		.lock_space = lock_space,
		.unlock_space = unlock_space,
	};
	struct emu_config_error invalid = { "out of memory" };
	int status = -1;
	bool ready;

	*result = (struct replay_result){ 0 };
	for (size_t i = 0; i < ARRAY_SIZE(recorded); i++)
		costs.value[recorded[i]] = 0;
	/* That leaves it to the fstat and fcntl of `reuse`, which are cheaper than madvise. */
	costs.value[COST_CALL] = emu_parameter_rules[COST_CALL].assumed;
	config.engine = emu_find(emu_engines, "sim");
	config.workload = &workload;
	config.costs = &costs;
	ready = make_copies(&replay, &config, whole, rest);
	config.ops = min_u64(config.ops, EMU_MAX_OPS);
	emu_fill_defaults(&config);
	if (ready && emu_config_is_valid(&config, &invalid))
		status = emu_execute(&config, &result->emu);
	else
		os_log("cannot replay: %s", invalid.why);
	for (uint32_t i = 0; i < replay.copy_count; i++) {
		result->duration_ns += replay.copies[i].ended - replay.copies[i].began;
		free(replay.copies[i].ended_at);
		free(replay.copies[i].ranges);
	}
	free(replay.copies);
	free(replay.players);
	return status;
}
