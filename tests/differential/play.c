/* SPDX-License-Identifier: MIT */
/*
 * The steps. Memory is read and written through system calls, which report a fault as a result.
 * Freed pages are never looked at, as they may linger.
 */
#include "differential.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define SLOTS 8
#define MAX_PAGES 4
#define ARENA_PAGES 16
#define MAX_PAGE_SIZE (64 * KIB)

/* The last one is the arena: addresses of the thread's own, so that it can name freed ones. */
#define AREAS (SLOTS + 1)

struct area {
	char *base;
	uint32_t mapped; /* a bit per page */
};

struct player {
	struct script *script;
	unsigned id;
	int scratch;
	struct area areas[AREAS];
	char buffer[MAX_PAGE_SIZE];
};

struct step {
	const struct action *action;
	uint32_t area, first, pages, choice;
};

struct action {
	const char *name;
	uint32_t weight;
	long (*run)(struct player *player, struct area *area, struct step *step);
};

static size_t page;

static uint32_t bits(const struct step *step)
{
	return ((1U << step->pages) - 1) << step->first;
}

static char *address(const struct area *area, const struct step *step)
{
	return area->base + step->first * page;
}

/* Outside the arena, what is not mapped may be another thread's, so cut the step down. */
static bool fit(const struct area *area, struct step *step)
{
	if (step->area == SLOTS)
		return true;
	if (!area->mapped)
		return false;
	if (step->first % 4 || !(area->mapped >> step->first & 1))
		step->first = (uint32_t)__builtin_ctz(area->mapped);
	while ((area->mapped & bits(step)) != bits(step))
		step->pages--;
	return true;
}

static int open_file(const struct player *player, uint32_t which, int flags)
{
	char name[] = { (char)('a' + player->id), (char)('0' + which % FILES), '\0' };

	if (flags & O_EXCL)
		unlink(name);
	return open(name, flags | O_CREAT, 0600);
}

static void *map_at(struct player *player, char *where, int flags, const struct step *step)
{
	uint32_t kind = step->choice % 16, rest = step->choice / 16;
	int prot = kind < 9 || rest % 8 == 0 ? PROT_READ | PROT_WRITE : PROT_READ, fd = -1;
	void *memory;

	flags |= kind == 8 || kind > 12 ? MAP_SHARED : MAP_PRIVATE;
	if (kind < 10)
		flags |= MAP_ANONYMOUS;
	else
		fd = open_file(player, rest / 8, rest / 16 % 8 ? O_RDONLY : O_RDWR);
	memory = mmap(where, step->pages * page - rest / 128 % 2, prot, flags, fd,
		      (off_t)(fd >= 0 && rest / 256 % 4 == 0 ? page : 0));
	if (fd >= 0)
		close(fd);
	return memory;
}

static long unmap(struct player *player, struct area *area, struct step *step)
{
	(void)player;
	if (step->choice % 2 && step->area < SLOTS)
		step->pages = MAX_PAGES;
	if (!fit(area, step))
		return 0;
	area->mapped &= ~bits(step);
	return munmap(address(area, step), step->pages * page);
}

static long map(struct player *player, struct area *area, struct step *step)
{
	bool placed = step->area == SLOTS;
	void *memory;

	if (!placed && area->mapped)
		return unmap(player, area, step);
	if (!placed)
		step->first = 0;
	memory = map_at(player, placed ? address(area, step) : NULL,
			placed ? MAP_FIXED_NOREPLACE : 0, step);
	if (memory == MAP_FAILED)
		return -1;
	if (!placed)
		area->base = memory;
	area->mapped |= bits(step);
	return 0;
}

static long map_over(struct player *player, struct area *area, struct step *step)
{
	if (!fit(area, step))
		return 0;
	if (map_at(player, address(area, step), MAP_FIXED, step) == MAP_FAILED)
		return -1;
	area->mapped |= bits(step);
	return 0;
}

static long protect(struct player *player, struct area *area, struct step *step)
{
	static const int prots[] = { PROT_NONE, PROT_READ, PROT_READ | PROT_WRITE };

	(void)player;
	return fit(area, step)
		       ? mprotect(address(area, step), step->pages * page, prots[step->choice % 3])
		       : 0;
}

static long advise(struct player *player, struct area *area, struct step *step)
{
	static const int advice[] = { MADV_DONTNEED, MADV_DONTNEED, MADV_DONTFORK,
				      MADV_WIPEONFORK };

	(void)player;
	return fit(area, step)
		       ? madvise(address(area, step), step->pages * page, advice[step->choice % 4])
		       : 0;
}

/* Of one page, since whether more are one mapping depends on their neighbours. */
static long remap(struct player *player, struct area *area, struct step *step)
{
	struct area *to = &player->areas[step->choice % SLOTS];
	uint32_t pages = step->pages;
	void *moved;

	if (!fit(area, step))
		return 0;
	if (step->area == SLOTS) {
		if (mremap(address(area, step), page, pages * page, 0) == MAP_FAILED)
			return -1;
		area->mapped |= bits(step);
	} else if (!to->mapped) {
		moved = mremap(address(area, step), page, pages * page, MREMAP_MAYMOVE);
		if (moved == MAP_FAILED)
			return -1;
		area->mapped &= ~(1U << step->first);
		*to = (struct area){ moved, (1U << pages) - 1 };
	}
	return 0;
}

static long write_memory(struct player *player, struct area *area, struct step *step)
{
	if (!fit(area, step) || !(area->mapped >> step->first & 1))
		return 0;
	CHECK(pwrite(player->scratch, &step->choice, sizeof(step->choice), 0) > 0);
	return pread(player->scratch, address(area, step) + step->choice % (page - 4), 4, 0);
}

static long change_file(struct player *player, struct area *area, struct step *step)
{
	uint32_t how = step->choice / FILES % 8;
	int fd = open_file(player, step->choice, O_WRONLY | (how ? 0 : O_EXCL));

	(void)area;
	if (how == 1)
		CHECK(!ftruncate(fd, (off_t)(step->pages * page)));
	else
		CHECK(pwrite(fd, &step->choice, 4, (off_t)(step->first % MAX_PAGES * page)) == 4);
	return close(fd);
}

static uint64_t look(struct player *player, const struct area *area)
{
	uint64_t hash = area->mapped;

	for (uint64_t left = area->mapped; left;) {
		bool readable = pwrite(player->scratch, area->base + pop_bit(&left) * page, page,
				       0) == (ssize_t)page;

		hash = hash_mix(hash, readable);
		CHECK(!readable ||
		      pread(player->scratch, player->buffer, page, 0) == (ssize_t)page);
		for (size_t at = 0; readable && at < page; at += sizeof(hash)) {
			uint64_t word;

			memcpy(&word, player->buffer + at, sizeof(word));
			hash = hash_mix(hash + 1, word);
		}
	}
	return hash;
}

static long fork_and_look(struct player *player, struct area *area, struct step *step)
{
	pid_t child = fork();
	int status = 0;

	(void)area;
	(void)step;
	if (!child) {
		uint64_t hash = 0;

		for (int i = 0; i < AREAS; i++)
			hash = hash_mix(hash, look(player, &player->areas[i]));
		_exit((int)(hash >> 56));
	}
	CHECK(waitpid(child, &status, 0) == child);
	return status;
}

/* Long enough for ranges to age out. */
static long nap(struct player *player, struct area *area, struct step *step)
{
	(void)player;
	(void)area;
	return usleep(step->choice % 2000);
}

static long shape(struct player *player, struct area *area, struct step *step)
{
	(void)area;
	return (long)(play_shape(step->choice, player->scratch) >> 1);
}

static const struct action actions[] = {
	{ "map", 280, map },
	{ "unmap", 140, unmap },
	{ "write", 140, write_memory },
	{ "shape", 240, shape },
	{ "map over", 30, map_over },
	{ "protect", 40, protect },
	{ "advise", 40, advise },
	{ "remap", 30, remap },
	{ "change file", 45, change_file },
	{ "fork", 5, fork_and_look },
	{ "nap", 10, nap },
};

static struct step step_at(uint64_t seed, unsigned thread, unsigned number)
{
	uint64_t random = hash_mix(hash_mix(seed, 0), (uint64_t)thread * STEPS + number);
	struct step step = { .action = actions };

	for (uint32_t roll = next_random(&random) % 1000; roll >= step.action->weight;
	     step.action++)
		roll -= step.action->weight;
	step.area = (uint32_t)min_u64(next_random(&random) % (SLOTS + 2), SLOTS);
	step.first = next_random(&random) % (step.area == SLOTS ? ARENA_PAGES : MAX_PAGES);
	step.pages = 1 + next_random(&random) % MAX_PAGES;
	step.choice = next_random(&random);
	return step;
}

void print_step(uint64_t seed, unsigned thread, unsigned number)
{
	struct step step = step_at(seed, thread, number);

	printf("  thread %u, step %u: %s, area %u, pages %u+%u, choice %u\n", thread, number,
	       step.action->name, step.area, step.first, step.pages, step.choice);
}

static void *play_thread(void *argument)
{
	struct player *player = argument;
	struct script *script = player->script;

	if (!getenv("COLD"))
		warm_up();
	for (unsigned number = 0; number < STEPS; number++) {
		struct step step = step_at(script->seed, player->id, number);
		struct area *area = &player->areas[step.area];
		long result;

		if (script->skipped[player->id][number])
			continue;
		errno = 0;
		result = step.action->run(player, area, &step);
		result = result == -1 ? -errno : result;
		script->seen[player->id][number] = hash_mix((uint64_t)result, look(player, area));
	}
	return NULL;
}

/* In a process of its own, where it is the only thread. */
static void play_alone(struct player *player)
{
	pid_t child = fork();
	int status = -1;

	if (!child)
		_exit(play_thread(player) != NULL);
	CHECK(waitpid(child, &status, 0) == child && !status);
}

void play(struct script *script)
{
	static struct player players[THREADS];
	bool alone = getenv("ONE_THREAD");
	pthread_t threads[THREADS];

	page = (size_t)getpagesize();
	for (unsigned id = 0; id < THREADS; id++) {
		players[id].script = script;
		players[id].id = id;
		players[id].scratch = memfd_create("scratch", 0);
		/* Far from where the kernel puts anything unasked. */
		players[id].areas[SLOTS].base =
			(char *)(((uintptr_t)script / 2 & -(uintptr_t)GIB) + id * GIB);
		for (uint32_t file = 0; file < FILES; file++) {
			int fd = open_file(&players[id], file, O_WRONLY | O_EXCL);

			CHECK(!ftruncate(fd, (off_t)(MAX_PAGES * page)) && !close(fd));
		}
		if (alone)
			play_alone(&players[id]);
		else
			CHECK(!pthread_create(&threads[id], NULL, play_thread, &players[id]));
	}
	for (unsigned id = 0; !alone && id < THREADS; id++)
		pthread_join(threads[id], NULL);
}
