/* SPDX-License-Identifier: MIT */
/*
 * One thread replaces a mapped page while another reads it under liburcu. Prints the number of
 * replacements and the nanoseconds that each took, up to the release of the last.
 *
 *   ecotlb-rcu call_rcu|ecotlb
 *   ecotlb-rcu lock-liburcu|lock-ecotlb|lock-join    only times a reader's pair of calls
 */
#include "sys/call.h"
#include "sys/clock.h"
#include "sys/cpus.h"

#include <ecotlb/lazy.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <urcu/urcu-memb.h>

#define DURATION_NS (400 * NS_PER_MS)
#define PAIRS 5000000

struct page {
	struct rcu_head head;
	uint64_t value;
};

static struct page *_Atomic current;
static _Atomic bool done;
static struct os_cpus cpus;
static bool lazy;

static void *read_on(void *unused)
{
	os_pin_thread(cpus.id[1]);
	urcu_memb_register_thread();
	while (!done) {
		urcu_memb_read_lock();
		if (!current->value)
			errx(1, "a page was reused under a reader");
		urcu_memb_read_unlock();
	}
	urcu_memb_unregister_thread();
	return unused;
}

static void unmap(struct rcu_head *head)
{
	munmap(head, sizeof(struct page));
}

static void replace(void)
{
	struct page *page = (lazy ? ecotlb_mmap : mmap)(NULL, sizeof(*page), PROT_READ | PROT_WRITE,
							MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		err(1, "mmap");
	page->value = 1;
	page = atomic_exchange(&current, page);
	if (page && lazy)
		ecotlb_munmap(page, sizeof(*page), 0);
	else if (page)
		urcu_memb_call_rcu(&page->head, unmap);
}

#define TIME_PAIRS(lock, unlock) \
	({ \
		uint64_t first = os_now_ns(); \
\
		for (int i = 0; i < PAIRS; i++) { \
			lock(); \
			unlock(); \
		} \
		(double)(os_now_ns() - first) / PAIRS; \
	})

static int time_locks(const char *which)
{
	urcu_memb_register_thread();
	if (ecotlb_lazy_start(NULL) || ecotlb_read_lock() || ecotlb_read_unlock())
		err(1, "cannot start");
	if (!strcmp(which, "liburcu"))
		printf("%d %f\n", PAIRS, TIME_PAIRS(urcu_memb_read_lock, urcu_memb_read_unlock));
	else if (!strcmp(which, "join"))
		printf("%d %f\n", PAIRS, TIME_PAIRS(ecotlb_join, ecotlb_leave));
	else
		printf("%d %f\n", PAIRS, TIME_PAIRS(ecotlb_read_lock, ecotlb_read_unlock));
	return 0;
}

int main(int argc, char **argv)
{
	const struct ecotlb_lazy_opts opts = { .size = sizeof(opts),
					       .wait_for_readers = urcu_memb_synchronize_rcu };
	struct ecotlb_lazy_stats stats = { .size = sizeof(stats) };
	uint64_t count = 0, began;
	pthread_t reader;

	if (argc > 1 && !strncmp(argv[1], "lock-", strlen("lock-")))
		return time_locks(argv[1] + strlen("lock-"));
	lazy = argc > 1 && !strcmp(argv[1], "ecotlb");
	if (os_allowed_cpus(&cpus) || cpus.count < 2)
		errx(1, "needs two CPUs");
	/* Each side's helper thread starts before the pinning, and so may use any CPU. */
	urcu_memb_register_thread();
	if (lazy ? ecotlb_lazy_start(&opts) : !urcu_memb_get_default_call_rcu_data())
		err(1, "cannot start");
	replace();
	if (pthread_create(&reader, NULL, read_on, NULL))
		errx(1, "cannot start a thread");
	os_pin_thread(cpus.id[0]);
	for (began = os_now_ns(); os_now_ns() - began < DURATION_NS; count++)
		replace();
	if (lazy)
		ecotlb_flush(ECOTLB_SYNC);
	else
		urcu_memb_barrier();
	printf("%" PRIu64 " %f\n", count, (double)(os_now_ns() - began) / (double)count);
	if (lazy && (ecotlb_lazy_get_stats(&stats) || stats.deferred < count / 2))
		errx(1, "the library deferred %" PRIu64 " of %" PRIu64 " frees", stats.deferred,
		     count);
	done = true;
	return pthread_join(reader, NULL);
}
