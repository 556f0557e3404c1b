/* SPDX-License-Identifier: MIT */
/*
 * An ordinary pthreads program that runs on software TLBs, and reads its own counts.
 *
 *   cc cores_threads.c -pthread $(pkg-config --cflags --libs ecotlb-cores)
 *   ./a.out
 *   ECOTLB_POLICY=pcid ./a.out
 */
#include <ecotlb/cores.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define THREADS 2
#define SIZE 16384

static void *work(void *unused)
{
	for (int i = 0; i < 2000; i++) {
		void *buffer = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
				    -1, 0);

		if (buffer == MAP_FAILED)
			abort();
		memset(buffer, i, SIZE);
		munmap(buffer, SIZE);
	}
	return unused;
}

int main(void)
{
	const struct ecotlb_cores_opts opts = { .size = sizeof(opts), .policy = "ecotlb" };
	struct ecotlb_emu_result counts = { .size = sizeof(counts) };
	pthread_t threads[THREADS];

	if (ecotlb_cores_start(&opts))
		return 1;
	for (int i = 0; i < THREADS; i++) {
		if (pthread_create(&threads[i], NULL, work, NULL))
			return 1;
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	if (ecotlb_cores_read(&counts))
		return 1;
	printf("emulated: %" PRIu64 " frees, %" PRIu64 " interrupts, %" PRIu64 " sweeps\n",
	       counts.ops, counts.interrupts, counts.sweeps);
	return 0;
}
