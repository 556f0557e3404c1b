/* SPDX-License-Identifier: MIT */
/* far.h, with stores that are slow, fail, vanish and lie. */
#include "far_test.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#define SIZE (8 * MIB)
#define BUDGET (2 * MIB)
/* With more, nbdkit 1.32 aborts when a client leaves with requests in flight. */
#define ONE_THREAD "--threads=1"

static struct ecotlb_far_opts on(const char *store, uint64_t deadline_ms)
{
	return (struct ecotlb_far_opts){ .region_bytes = SIZE,
					 .local_bytes = BUDGET,
					 .store = store,
					 .deadline_ns = deadline_ms * NS_PER_MS };
}

static void touch(const char *path)
{
	CHECK(!close(open(path, O_WRONLY | O_CREAT, 0600)));
}

/* Staged pages count as local but are not in the region, so equal counts mean no write is left. */
static bool has_finished_evicting(struct region it)
{
	uint64_t local = stats_of(it).local_bytes;

	return local <= BUDGET && local == resident_bytes(it.base, it.size);
}

/* The start of the region is remote when it returns. */
static struct region filled(struct ecotlb_far_opts opts)
{
	struct region it = region_new(opts);

	fill(it.base, it.size, 1);
	AWAIT(has_finished_evicting(it));
	CHECK(!resident_bytes(it.base, MIB));
	return it;
}

static void check_one_line(const char *store, const char *cause)
{
	const char *log = take_log();

	CHECK(strstr(log, store) && strstr(log, cause) && !strchr(log, '\n')[1]);
}

static void refused_at_the_start(void)
{
	const char *uri = server_start(ARGS("memory", "7M"));

	CHECK(error_of_create(on(uri, 0)) == ENOSPC);
	check_one_line(uri, "room for 7 MiB, and 8 MiB is needed");
	server_kill();
	CHECK(error_of_create(on(uri, 0)) == EIO);
	check_one_line(uri, "refused");
	server_start(ARGS("-r", "memory", "8M"));
	CHECK(error_of_create(on(uri, 0)) == EROFS);
	server_kill();
	server_start(ARGS("memory", "8M"));
	server_signal(SIGSTOP);
	CHECK(error_of_create(on(uri, 100)) == EIO && strstr(take_log(), "does not answer"));
	server_signal(SIGCONT);
	ecotlb_far_destroy(region_new(on(uri, 0)).far);
	region_new(on(uri, 0));
	CHECK(error_of_create(on(uri, 0)) == EBUSY);
}

static void slow(void)
{
	struct region it = filled(on(
		server_start(ARGS("--filter=delay", "memory", "8M", "rdelay=5ms", "wdelay=50ms")),
		0));

	CHECK(holds(it.base, it.size, 1) && !*take_log());
	CHECK(stats_of(it).peak_local_bytes <= BUDGET + BUDGET / 4);
}

static void *read_one_page(void *page)
{
	(void)*(volatile char *)page;
	return NULL;
}

/* The last thread waits for several deadlines, though the server answers all the while. */
static void crowd(void)
{
	struct ecotlb_far_opts opts =
		on(server_start(ARGS(ONE_THREAD, "--filter=delay", "memory", "8M", "rdelay=5ms")),
		   1000);
	struct region it = filled(opts);
	pthread_t threads[600];

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK(!pthread_create(&threads[i], NULL, read_one_page,
				      it.base + hash_of(i) % (SIZE - BUDGET)));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		CHECK(!pthread_join(threads[i], NULL));
	CHECK(!stats_of(it).lost && !*take_log());
}

static void small_blocks(void)
{
	struct region it = filled(
		on(server_start(ARGS("--filter=blocksize-policy", "memory", "8M",
				     "blocksize-maximum=64K", "blocksize-error-policy=error")),
		   0));

	CHECK(holds(it.base, it.size, 1) && !stats_of(it).store_errors);
}

static void failing_writes(void)
{
	const char *uri = server_start(ARGS("--filter=error", "memory", "8M", "error-pwrite=ENOSPC",
					    "error-pwrite-rate=100%", "error-pwrite-file=fail"));
	struct region it = region_new(on(uri, 500));

	touch("fail");
	fill(it.base, it.size, 1);
	check_one_line(uri, "No space left on device); going over the budget");
	CHECK(holds(it.base, it.size, 1) && !stats_of(it).remote_bytes &&
	      stats_of(it).store_errors > 1);
	CHECK(!unlink("fail"));
	AWAIT(stats_of(it).local_bytes <= BUDGET);
	CHECK(holds(it.base, it.size, 1) && !stats_of(it).lost);
}

static void *mend_later(void *path)
{
	sleep_ms(50);
	unlink(path);
	return NULL;
}

static void failing_reads(void)
{
	const char *uri = server_start(ARGS("--filter=error", "memory", "8M",
					    "error-pread-rate=100%", "error-pread-file=fail"));
	struct region it = filled(on(uri, 1000));
	char *far_end = it.base + MIB - PAGE;
	pthread_t mender;
	int ends[2];

	touch("fail");
	CHECK(!pthread_create(&mender, NULL, mend_later, "fail"));
	CHECK(holds(it.base, PAGE, 1) && !pthread_join(mender, NULL) && !*take_log());

	touch("fail");
	CHECK(signal_from(far_end + 5) == SIGBUS);
	check_one_line(uri, "did not come within 1 s (Input/output error); raising SIGBUS");
	CHECK(ecotlb_far_pin(it.far, far_end - PAGE, 1) == -EIO && !stats_of(it).pinned_bytes);
	CHECK(!unlink("fail") && signal_from(far_end) == SIGBUS && stats_of(it).lost == 1);
	CHECK(!pipe(ends) && write(ends[1], far_end, 1) < 0 && errno == EFAULT);
	CHECK(holds(it.base, MIB - PAGE, 1) && holds_from(it.base + MIB, MIB, SIZE - MIB, 1));
	CHECK(!ecotlb_far_discard(it.far, far_end, PAGE) && holds(far_end, PAGE, 0));
	fill(it.base, it.size, 2);
	CHECK(holds(it.base, it.size, 2));
}

static void silent(void)
{
	const char *uri = server_start(ARGS(ONE_THREAD, "memory", "8M"));
	struct region it = filled(on(uri, 1000));

	server_signal(SIGSTOP);
	CHECK(signal_from(it.base) == SIGBUS);
	check_one_line(uri, "did not come within 1 s");
	server_signal(SIGCONT);
	CHECK(holds_from(it.base + PAGE, PAGE, SIZE - PAGE, 1));
}

static void dropped_while_idle(void)
{
	struct region it =
		filled(on(relay_start(server_start(ARGS(ONE_THREAD, "memory", "8M")), 0), 2000));

	sleep_ms(700);
	relay_forget();
	CHECK(holds(it.base, it.size, 1) && relay_connections() == 2 && !stats_of(it).lost);
	ecotlb_far_destroy(it.far);
}

/* An export with room for a lease is never idle, because the lease is renewed. */
static void dropped_while_leased(void)
{
	struct region it =
		filled(on(relay_start(server_start(ARGS(ONE_THREAD, "memory", "9M")), 0), 4000));

	relay_forget();
	CHECK(holds(it.base, it.size, 1) && relay_connections() == 2 && !stats_of(it).lost);
	ecotlb_far_destroy(it.far);
}

static unsigned lines_with(const char *text)
{
	FILE *log = fopen("requests", "r");
	unsigned count = 0;

	CHECK(log);
	for (char line[512]; fgets(line, sizeof(line), log);)
		count += !!strstr(line, text);
	fclose(log);
	return count;
}

static void *mend_when_tried(void *unused)
{
	AWAIT(lines_with("ESHUTDOWN") >= 3);
	unlink("fail");
	return unused;
}

/* After NBD_ESHUTDOWN a client must disconnect, so each failure has a connection of its own. */
static void shut_down(void)
{
	struct region it =
		filled(on(server_start(ARGS(ONE_THREAD, "--filter=log", "--filter=error", "memory",
					    "8M", "logfile=requests", "error-pread=ESHUTDOWN",
					    "error-pread-rate=100%", "error-pread-file=fail")),
			  0));
	pthread_t mender;

	touch("fail");
	CHECK(!pthread_create(&mender, NULL, mend_when_tried, NULL));
	CHECK(holds(it.base, PAGE, 1) && !pthread_join(mender, NULL));
	CHECK(lines_with(" Connect ") == lines_with("ESHUTDOWN") + 1);
	CHECK(holds(it.base, it.size, 1));
}

static void disconnects(void)
{
	const char *server = server_start(ARGS(ONE_THREAD, "memory", "8M"));

	ecotlb_far_destroy(filled(on(relay_start(server, 0), 0)).far);
	CHECK(relay_saw_disconnect());
}

/* Under LeakSanitizer, this also shows that an open connection is not reported. */
static void exits_connected(void)
{
	CHECK(holds(filled(on(server_start(ARGS(ONE_THREAD, "memory", "8M")), 0)).base, SIZE, 1));
	server_keep_until_exit();
}

/* A second name for the socket gets round the lock on the URI, as a second container does. */
static void leased(void)
{
	const char *uri = server_start(ARGS(ONE_THREAD, "memory", "9M"));
	struct region it = filled(on(uri, 0));
	char other[PATH_MAX];

	snprintf(other, sizeof(other), "%s-too", uri);
	CHECK(!symlink("socket", "socket-too") && error_of_create(on(other, 0)) == EBUSY);
	check_one_line(other, "in use, from another container");
	CHECK(holds(it.base, it.size, 1));
	ecotlb_far_destroy(it.far);
	CHECK(holds(filled(on(other, 0)).base, SIZE, 1));
}

static void *fill_region(void *base)
{
	fill(base, SIZE, 2);
	return NULL;
}

/* The first user is cut off with pages to write, and comes back after the second has taken over. */
static void lease_taken_over(void)
{
	/* With slow reads, writes that do not wait for the lease's record overtake it. */
	const char *const *disk = ARGS("--filter=delay", "file", "disk", "rdelay=20ms");
	struct region first, second;
	char other[PATH_MAX];
	pthread_t writer;
	const char *uri;

	touch("disk");
	CHECK(!truncate("disk", SIZE + MIB));
	uri = server_start(disk);
	snprintf(other, sizeof(other), "%s-too", uri);
	CHECK(!symlink("socket", "socket-too"));
	first = region_new(on(other, 60000));
	CHECK(!unlink("socket-too"));
	server_kill();
	server_start(disk);
	second = filled(on(uri, 0));
	CHECK(!pthread_create(&writer, NULL, fill_region, first.base));
	AWAIT(stats_of(first).local_bytes > BUDGET);
	CHECK(!symlink("socket", "socket-too") && !pthread_join(writer, NULL));
	AWAIT(strstr(take_log(), "another user has taken it over"));
	CHECK(holds(second.base, SIZE, 1) && holds(first.base, SIZE, 2));
}

static void stopped(void)
{
	struct region it = filled(
		on(server_start(ARGS(ONE_THREAD, "--filter=delay", "memory", "8M", "rdelay=200ms")),
		   1000));
	char script[128];
	pid_t stopper;

	/* With reads in flight. */
	snprintf(script, sizeof(script), "sleep 0.1; kill -STOP %d; sleep 1.2; kill -CONT %d",
		 getpid(), getpid());
	stopper = start_program(ARGS("sh", "-c", script));
	CHECK(!ecotlb_far_pin(it.far, it.base, MIB) && !status_of(stopper));
	CHECK(holds(it.base, MIB, 1) && !stats_of(it).store_errors);
}

static void restarted(void)
{
	struct region it;
	const char *uri;

	touch("disk");
	CHECK(!truncate("disk", SIZE));
	uri = server_start(ARGS("file", "disk"));
	it = filled(on(uri, 0));
	server_kill();
	server_start(ARGS("file", "disk"));
	CHECK(holds(it.base, it.size, 1) && !*take_log());

	/* This one comes back with zeros. */
	AWAIT(has_finished_evicting(it));
	server_kill();
	server_start(ARGS("memory", "8M"));
	CHECK(signal_from(it.base + MIB) == SIGBUS);
	check_one_line(uri, "failed its checksum");
}

/* The server keeps what it is sent in a cache of its own, until it is told to flush. */
static void restarted_without_its_cache(void)
{
	const char *const *disk =
		ARGS("--filter=log", "--filter=cache", "file", "disk", "logfile=requests");
	struct region it;

	touch("disk");
	CHECK(!truncate("disk", SIZE + MIB));
	it = filled(on(server_start(disk), 0));
	/* A window has 64 pages here, and each request has two lines. */
	CHECK(lines_with("Flush") / 2 <= SIZE / PAGE / 32);
	for (uint64_t stamp = 1; stamp < 4; stamp++) {
		server_kill();
		server_start(disk);
		CHECK(holds(it.base, it.size, stamp));
		fill(it.base, it.size, stamp + 1);
	}
	CHECK(!stats_of(it).lost);
}

/* As Linux's fsync() may, every fourth flush fails, and loses what was written since the last. */
static void failed_flush(void)
{
	struct region it;

	touch("disk");
	touch("flushed");
	CHECK(!truncate("disk", SIZE) && !truncate("flushed", SIZE));
	it = filled(on(server_start(ARGS(
			       "eval", "get_size=echo 8M",
			       "pread=dd if=disk skip=$4 count=$3 iflag=count_bytes,skip_bytes "
			       "status=none",
			       "pwrite=dd of=disk seek=$4 oflag=seek_bytes conv=notrunc bs=64K "
			       "status=none",
			       "flush=echo >>flushes; if [ $(($(wc -l <flushes) % 4)) = 0 ]; "
			       "then cp flushed disk; echo EIO >&2; exit 1; fi; cp disk flushed")),
		       0));
	CHECK(holds(it.base, it.size, 1) && stats_of(it).store_errors);
}

static void comes_back_changed(void)
{
	struct region it;
	const char *uri;

	touch("disk");
	CHECK(!truncate("disk", SIZE));
	uri = server_start(ARGS("file", "disk"));
	it = filled(on(uri, 1000));
	server_kill();
	server_start(ARGS("--filter=blocksize-policy", "file", "disk", "blocksize-maximum=8K",
			  "blocksize-preferred=4K", "blocksize-error-policy=error"));
	CHECK(holds(it.base, it.size, 1) && !*take_log());

	AWAIT(has_finished_evicting(it));
	server_kill();
	server_start(ARGS("--filter=truncate", "file", "disk", "truncate=4M"));
	CHECK(signal_from(it.base + MIB) == SIGBUS);
	check_one_line(uri, "it has come back smaller");

	server_kill();
	server_start(ARGS("-r", "file", "disk"));
	CHECK(holds(it.base, MIB, 1) && !ecotlb_far_discard(it.far, it.base + MIB, PAGE));
	fill(it.base, it.size, 2);
	check_one_line(uri, "it has come back read-only");
	CHECK(holds(it.base, it.size, 2));
}

static _Atomic bool clone_has_ended;

/* Renews the lease as its owner's clone would: with the same name, and new tokens. */
static void *renew_as_clone(void *unused)
{
	int fd = open("disk", O_RDWR);
	uint64_t record[5];

	CHECK(pread(fd, record, sizeof(record), SIZE + MIB - 64 * KIB) > 0);
	do {
		record[2]++;
		record[4]++;
		CHECK(pwrite(fd, record, sizeof(record), SIZE + MIB - 64 * KIB) > 0);
		sleep_ms(50);
	} while (!clone_has_ended);
	return unused;
}

static void lease_of_a_clone(void)
{
	struct region it;
	pthread_t clone;
	const char *uri;

	touch("disk");
	CHECK(!truncate("disk", SIZE + MIB));
	uri = server_start(ARGS("file", "disk"));
	it = region_new(on(uri, 0));
	CHECK(!pthread_create(&clone, NULL, renew_as_clone, NULL));
	AWAIT(strstr(take_log(), "another user has taken it over"));
	ecotlb_far_destroy(it.far);
	CHECK(error_of_create(on(uri, 0)) == EBUSY);
	clone_has_ended = true;
	CHECK(!pthread_join(clone, NULL));
}

/* The deadline alone would keep these writes in flight for an hour. */
static void writes_end_before_the_lease(void)
{
	struct region it = region_new(
		on(relay_start(server_start(ARGS(ONE_THREAD, "memory", "9M")), 0), 3600000));

	relay_stall();
	fill(it.base, BUDGET + BUDGET / 16, 1);
	relay_await_hang_up();
	fill(it.base, it.size, 2);
	CHECK(holds(it.base, it.size, 2) && relay_connections() == 2);
	relay_resume();
	ecotlb_far_destroy(it.far);
}

static void damaged_file(void)
{
	struct region it = filled(on("file:store", 0));
	int fd = open("store", O_RDWR);
	size_t bad = MIB / 2;

	CHECK(pwrite(fd, "?", 1, (off_t)bad + 100) == 1);
	/* Reading ahead over it harms nothing. */
	CHECK(holds(it.base, bad, 1) && !*take_log());
	CHECK(signal_from(it.base + bad) == SIGBUS);
	check_one_line("file:store", "failed its checksum");
	CHECK(holds_from(it.base + bad + PAGE, bad + PAGE, SIZE - bad - PAGE, 1));
}

/* Writes reach the server after the pager has given up on their connection. */
static void late_write_on(const char *size)
{
	const char *server = server_start(ARGS(ONE_THREAD, "memory", size));
	struct ecotlb_far_opts opts = on(relay_start(server, 0), 1000);
	const size_t rest_size = SIZE - MIB;
	struct region it;
	char *rest;

	/* Single pages, so that whole writes fit in the socket. */
	opts.evict = ECOTLB_FAR_PIPELINED;
	it = filled(opts);
	/* Only the first MiB stays in the store, so that filling the rest needs no read. */
	rest = it.base + MIB;
	CHECK(!ecotlb_far_discard(it.far, rest, rest_size) && relay_connections() == 1);
	relay_stall();
	fill(rest, rest_size, 1);
	fill(rest, rest_size, 2);
	relay_await_hang_up();

	CHECK(holds(it.base, MIB, 1) && relay_connections() == 2);

	/* The newer writes overtake the held ones. */
	CHECK(holds(rest, rest_size, 2));
	AWAIT(stats_of(it).local_bytes <= BUDGET);
	relay_resume();
	AWAIT(stats_of(it).local_bytes <= BUDGET);
	CHECK(holds(rest, rest_size, 2) && !stats_of(it).lost);
	/* Otherwise it would reconnect through the relay while the server's folder is removed. */
	ecotlb_far_destroy(it.far);
}

static void late_write(void)
{
	late_write_on("16M");
	CHECK(!strstr(take_log(), "no spare room"));
}

static void late_write_without_room(void)
{
	late_write_on("8M");
	CHECK(strstr(take_log(), "no spare room"));
}

const struct far_case store_cases[] = {
	{ "bad-servers", refused_at_the_start },
	{ "slow", slow },
	{ "small-blocks", small_blocks },
	{ "failing-writes", failing_writes },
	{ "failing-reads", failing_reads },
	{ "silent", silent },
	{ "stopped", stopped },
	{ "late-write", late_write },
	{ "late-write-full", late_write_without_room },
	{ "crowd", crowd },
	{ "idle", dropped_while_idle },
	{ "dropped", dropped_while_leased },
	{ "shut-down", shut_down },
	{ "disconnect", disconnects },
	{ "lease", leased },
	{ "lease-lost", lease_taken_over },
	{ "restarted", restarted },
	{ "exit-connected", exits_connected },
	{ "damaged", damaged_file },
	{ "unflushed", restarted_without_its_cache },
	{ "failed-flush", failed_flush },
	{ "changed-export", comes_back_changed },
	{ "lease-cloned", lease_of_a_clone },
	{ "lease-fenced", writes_end_before_the_lease },
	{ 0 },
};
