/* SPDX-License-Identifier: MIT */
/*
 * The rules are those of Linux's kernel/locking/rwsem.c. A reader that cannot have the lock sleeps.
 * A writer spins while a writer has it, and may take it ahead of the sleepers. Readers are given
 * the lock while they are still asleep, so their waking counts as holding it. Only one coroutine
 * runs at a time, so nothing here is atomic.
 */
#include "emu/rwsem.h"
#include "emu/core.h"
#include "emu/sched.h"
#include "emu/vtime.h"

/* rwsem_rspin_threshold(). Before Linux 5.3, a writer did not spin on readers at all. */
#define READER_SPIN_NS (10 * NS_PER_US)
/* RWSEM_WAIT_TIMEOUT, after which nobody may pass the first sleeper. */
#define HANDOFF_NS (4 * NS_PER_MS)

static bool is_free(const struct rwsem *sem)
{
	return !sem->writer && !sem->readers;
}

static bool is_handed_off(struct ecotlb_emu_core *core, const struct rwsem *sem)
{
	return sem->first && sem->first->sleeper.since + HANDOFF_NS < ecotlb_emu_now(core);
}

static void add_reader(struct ecotlb_emu_core *core, struct rwsem *sem)
{
	if (sem->readers++)
		return;
	sem->read_since = ecotlb_emu_now(core);
	emu_wake(core, sem, true);
}

static void wake_sleepers(struct ecotlb_emu_core *core, struct rwsem *sem)
{
	uint32_t woken = 0;

	for (struct ecotlb_emu_core *it = sem->first; it && !it->sleeper.runs_at; it = sem->first) {
		if (it->sleeper.writes && woken)
			break;
		it->sleeper.runs_at = ecotlb_emu_now(core) + 1 + (uint64_t)cost_of(core, COST_WAKE);
		emu_wake(core, &it->sleeper, false);
		woken++;
		if (it->sleeper.writes)
			break;
		add_reader(core, sem);
		sem->first = it->sleeper.next;
	}
	charge(core, COST_SEND, woken);
}

/* Returns whether the lock is free. */
static bool spin(struct ecotlb_emu_core *core, struct rwsem *sem)
{
	uint64_t began = ecotlb_emu_now(core), now = began;

	for (; !is_handed_off(core, sem); now = ecotlb_emu_now(core)) {
		uint64_t until = now + READER_SPIN_NS;

		if (is_free(sem))
			return true;
		if (sem->readers || sem->downgraded)
			until = is_linux6(core) ? max_u64(began, sem->read_since) + READER_SPIN_NS
						: 0;
		if (now >= until)
			break;
		sem->spinners++;
		emu_wait_for(core, sem, until);
		sem->spinners--;
	}
	return false;
}

/* A writer that finds the lock taken again stays the first in the queue. */
static void sleep_in_queue(struct ecotlb_emu_core *core, struct rwsem *sem, bool write)
{
	struct sleeper *self = &core->sleeper;

	*self = (struct sleeper){ .writes = write, .since = ecotlb_emu_now(core) };
	*(sem->first ? &sem->last->sleeper.next : &sem->first) = core;
	sem->last = core;
	if (is_free(sem))
		wake_sleepers(core, sem);
	sched_sleep(core);
	do {
		while (!self->runs_at)
			emu_wait(core, self);
		while (ecotlb_emu_now(core) < self->runs_at)
			emu_wait_until(core, self->runs_at);
		self->runs_at = 0;
	} while (write && !is_free(sem));
	if (write) {
		sem->first = self->next;
		sem->writer = core;
	}
	core->count[EMU_ASLEEP_NS] += ecotlb_emu_now(core) - self->since;
	sched_wake(core);
}

void rwsem_lock(struct ecotlb_emu_core *core, struct rwsem *sem, bool write)
{
	struct ecotlb_emu_core *last;

	if (write && spin(core, sem))
		sem->writer = core;
	else if (!write && !sem->writer && !sem->first)
		add_reader(core, sem);
	else
		sleep_in_queue(core, sem, write);
	last = sem->last_locker ?: core;
	sem->last_locker = core;
	emu_spend(core, emu_line_ns(core, last->id));
}

void rwsem_unlock(struct ecotlb_emu_core *core, struct rwsem *sem, bool write)
{
	sem->readers -= !write;
	sem->writer = NULL;
	sem->downgraded = false;
	if (!is_free(sem))
		return;
	emu_wake(core, sem, false);
	if (!sem->spinners || is_handed_off(core, sem))
		wake_sleepers(core, sem);
}

void rwsem_downgrade(struct ecotlb_emu_core *core, struct rwsem *sem)
{
	if (sem->writer != core || sem->downgraded)
		return;
	sem->downgraded = true;
	sem->read_since = ecotlb_emu_now(core);
}
