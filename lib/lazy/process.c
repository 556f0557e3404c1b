/* SPDX-License-Identifier: MIT */
#include "lazy/process.h"

#include "lazy/blocks.h"
#include "lazy/discard.h"
#include "lazy/file.h"
#include "lazy/mapping.h"
#include "lazy/reclaimer.h"
#include "sys/proc.h"
#include "sys/thread.h"
#include "vm/rules.h"

/* Without an epoch of the user's, a block stays about 0.9 s. */
#define DEFAULT_BLOCK_AGE 90
/* Other processes of a cgroup may need the rest of its limit at any moment. */
#define CGROUP_SHARE 64
/* What a process held with one thread may wait for its next free, if it is this little. */
#define NOT_WORTH_A_THREAD (2 * MIB)
#define DEFAULT_MAX_MAPPINGS 65530
/* A limit on threads that is this low was chosen to fit the program's own. */
#define FEW_TASKS 256

static bool (*_Atomic extra_tick)(void);

static bool tick(void)
{
	bool more = extra_tick && extra_tick();

	discard_flush();
	return heaps_tick() || more;
}

void lazy_configure(uint64_t hold, uint64_t epoch, bool (*its_tick)(void))
{
	extra_tick = its_tick;
	reclaimer_init(tick);
	lazy_config.hold = hold;
	lazy_config.tick_ns = (epoch ?: DEFAULT_EPOCH) / TICKS_PER_EPOCH;
	lazy_config.block_age = epoch ? RELEASE_AGE : DEFAULT_BLOCK_AGE;
	lazy_config.max_mappings = os_max_mappings() ?: DEFAULT_MAX_MAPPINGS;
	lazy_config.limit = (os_cgroup_memory_limit() ?: UINT64_MAX) / CGROUP_SHARE;
	/* A limit on age cannot be kept without a thread. */
	lazy_config.alone_limit = epoch ? 0 : hold ?: ALONE_LIMIT;
}

static THREAD_LOCAL struct heap_totals at_fork;
static THREAD_LOCAL bool has_policy;

static void leave_heaps_behind(struct heap_totals blocks)
{
	blocks_left_behind = blocks;
	heaps_clear();
	lazy_mappings_restart();
}

void lazy_before_fork(void)
{
	heaps_pauses++;
	lazy_flush_all();
	at_fork = blocks_in_use();
}

void lazy_after_fork(bool child)
{
	if (!child) {
		heaps_pauses--;
		return;
	}
	heaps_pauses = has_policy;
	leave_heaps_behind(at_fork);
	discard_in_child();
	lazy_counters_in_child();
	reclaimer_in_child();
}

void lazy_saw_threads(int more)
{
	uint64_t signals = os_block_signals();
	bool is_alone = reclaimer_saw_threads(more, heaps_held() > NOT_WORTH_A_THREAD);

	heaps_pauses += has_policy && more > 0; /* the new thread inherits it */
	lazy_expect_mappings(2 * more);		/* a stack and its guard */
	/* Others can tell that a file stays open, so only ageing may end that. */
	if (is_alone && lazy_config.files)
		heaps_flush(MAPPINGS);
	if (heaps_held()) {
		heaps_trim(MAPPINGS);
		heaps_trim(BLOCKS);
	}
	os_restore_signals(signals);
}

void lazy_give_up_reclaimer(void)
{
	uint64_t signals;

	if (reclaimer_mode() == RECLAIMER_ALONE)
		return;
	signals = os_block_signals();
	reclaimer_refuse();
	lazy_flush_all();
	os_restore_signals(signals);
}

void lazy_pause_reclaimer(bool pause)
{
	uint64_t signals;

	/* With one thread there is none, and a filter may allow no call. */
	if (reclaimer_mode() == RECLAIMER_ALONE)
		return;
	signals = os_block_signals();
	(pause ? reclaimer_pause : reclaimer_resume)();
	if (reclaimer_mode() == RECLAIMER_REFUSED)
		lazy_flush_all();
	os_restore_signals(signals);
}

void lazy_pass_everything(enum lazy_counter reason)
{
	lazy_turn_off(BLOCKS, reason);
	lazy_turn_off(MAPPINGS, reason);
	reclaimer_end();
}

/* libnuma's start-up code sets one as a probe, and takes it back. */
void lazy_saw_numa_policy(bool is_default)
{
	heaps_pauses += !is_default - has_policy;
	has_policy = !is_default;
	if (has_policy && heaps_held())
		lazy_flush_all();
}

void lazy_saw_file_lock(int fd)
{
	if (lazy_config.files && file_saw_lock(fd))
		heaps_flush(MAPPINGS);
}

void lazy_saw_resource_limit(void)
{
	/* Any allocation of libc's might need the very addresses that we hold. */
	if (os_address_space_limited() || os_task_limit() <= FEW_TASKS)
		lazy_pass_everything(PASS_LIMIT);
}

void lazy_before_filter(void)
{
	uint64_t signals = os_block_signals();

	lazy_config.files = false;
	lazy_config.alone_limit = 0;
	reclaimer_keep();
	os_feature_missing(OS_OPTIONAL_CALLS);
	/* This also sees out any optional call that a release has begun. */
	lazy_flush_all();
	if (reclaimer_mode() == RECLAIMER_ALONE)
		leave_heaps_behind(blocks_in_use());
	os_restore_signals(signals);
}
