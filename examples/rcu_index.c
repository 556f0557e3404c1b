/* SPDX-License-Identifier: MIT */
/*
 * Swaps a mapped index file under running readers. The readers use liburcu and know nothing of
 * ecotlb. The writer frees the old mapping at once, and the library waits for them.
 *
 *   cc rcu_index.c -lecotlb -lurcu-memb -pthread
 */
#include <ecotlb/lazy.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>
#include <urcu/urcu-memb.h>

#define ENTRIES 4096
#define READERS 3
#define VERSIONS 2000

struct index {
	unsigned version;
	unsigned values[ENTRIES];
};

static struct index *_Atomic current;
static atomic_bool done;

/* Writes a new version of the file, and maps it. */
static struct index *map_version(unsigned version)
{
	static const char path[] = "rcu_index.dat";
	static struct index fresh;
	struct index *index;
	FILE *file = fopen(path, "wx");
	int fd;

	fresh.version = version;
	for (unsigned key = 0; key < ENTRIES; key++)
		fresh.values[key] = version + key;
	if (!file || fwrite(&fresh, sizeof(fresh), 1, file) != 1 || fclose(file))
		err(1, "%s", path);

	fd = open(path, O_RDONLY);
	index = ecotlb_mmap(NULL, sizeof(*index), PROT_READ, MAP_SHARED, fd, 0);
	if (index == MAP_FAILED || close(fd) || unlink(path))
		err(1, "%s", path);
	return index;
}

static void *serve(void *unused)
{
	urcu_memb_register_thread();
	while (!done) {
		urcu_memb_read_lock();
		const volatile struct index *index = current;

		for (unsigned key = 0; key < ENTRIES; key++) {
			if (index->values[key] != index->version + key)
				errx(1, "the index changed under a reader");
		}
		urcu_memb_read_unlock();
	}
	urcu_memb_unregister_thread();
	return unused;
}

int main(void)
{
	const struct ecotlb_lazy_opts opts = {
		.size = sizeof(opts),
		.wait_for_readers = urcu_memb_synchronize_rcu,
	};
	struct ecotlb_lazy_stats stats = { .size = sizeof(stats) };
	pthread_t readers[READERS];

	if (ecotlb_lazy_start(&opts))
		err(1, "ecotlb_lazy_start");
	current = map_version(0);
	for (int i = 0; i < READERS; i++) {
		if (pthread_create(&readers[i], NULL, serve, NULL))
			errx(1, "cannot start a reader");
	}

	for (unsigned version = 1; version <= VERSIONS; version++)
		ecotlb_munmap(atomic_exchange(&current, map_version(version)), sizeof(struct index),
			      0);

	done = true;
	for (int i = 0; i < READERS; i++)
		pthread_join(readers[i], NULL);
	ecotlb_lazy_stop();
	ecotlb_lazy_get_stats(&stats);
	printf("%lu frees in %lu batches\n", stats.deferred, stats.batches);
	return stats.deferred != VERSIONS || stats.held_bytes;
}
