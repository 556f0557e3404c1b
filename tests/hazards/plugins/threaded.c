/* SPDX-License-Identifier: MIT */
/* Its thread calls the hooks while dlopen() holds the dynamic linker's lock and waits for it. */
#include <pthread.h>
#include <sys/mman.h>

static void *work(void *unused)
{
	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, NULL);
	munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
	return unused;
}

__attribute__((constructor)) static void start(void)
{
	pthread_t thread;

	if (!pthread_create(&thread, NULL, work, NULL))
		pthread_join(thread, NULL);
}
