/* SPDX-License-Identifier: MIT */
#include "sys/lock.h"

#include "sys/clock.h"

/* A holder is usually done after one quick system call, which is sooner than a sleeper wakes. */
#define SPINS 200

enum {
	UNLOCKED,
	LOCKED,
	CONTENDED
};

bool lock_try(struct lock *lock)
{
	uint32_t state = UNLOCKED;

	return atomic_compare_exchange_strong(&lock->state, &state,
					      LOCKED); /* see lock_release() */
}

void lock_acquire(struct lock *lock)
{
	for (int spin = 0; spin < SPINS; spin++, cpu_relax()) {
		if (lock->state == UNLOCKED && lock_try(lock))
			return;
	}
	while (atomic_exchange(&lock->state, CONTENDED) != UNLOCKED)
		os_futex_wait(&lock->state, CONTENDED, OS_NO_DEADLINE);
}

void lock_release(struct lock *lock)
{
	/* Pairs with the two above: the next holder sees all that this one wrote. */
	if (atomic_exchange(&lock->state, UNLOCKED) == CONTENDED)
		os_futex_wake(&lock->state);
}
