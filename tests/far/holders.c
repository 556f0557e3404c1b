/* SPDX-License-Identifier: MIT */
/*
 * Each way in which the kernel writes to a page that it holds, while another thread forces
 * eviction. For `ecotlb run --far`, with a budget of 4 MiB. FAR_SECONDS lengthens each case.
 */
#include "far_test.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <linux/openat2.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>

#define SIZE (8 * MIB)
#define FIXED_SIZE (2 * MIB) /* within the usual RLIMIT_MEMLOCK */
#define FEATURE_MOVE (1 << 16)
#define MSEAL 462
#define LEAST_ROUNDS 6

/* Has the kernel put the bytes that fill() gives for `stamp` into the buffer. */
typedef void deliverer(char *buffer, size_t size, uint64_t stamp);

static _Atomic bool over;
static _Atomic unsigned passes;
static bool goes_unseen;    /* though the kernel tells of other pins */
static bool is_unannounced; /* no call through libc shows the pins, so eviction goes on */
static int file;

static char *map(size_t size, int type)
{
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, type | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

static bool is_disabled(const char *feature)
{
	return strstr(getenv("ECOTLB_DISABLE") ?: "", feature);
}

static bool kernel_tells_pins(void)
{
	struct uffdio_api api = { .api = UFFD_API };
	int fd = (int)syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);

	CHECK(fd >= 0 && !ioctl(fd, UFFDIO_API, &api) && !close(fd));
	return api.features & FEATURE_MOVE && !is_disabled("uffd_move");
}

static void *press(void *memory)
{
	for (uint64_t stamp = 1; !over; stamp++, passes++) {
		CHECK(holds(memory, SIZE, stamp - 1));
		fill(memory, SIZE, stamp);
	}
	return NULL;
}

static void check_deliveries(char *buffer, size_t size, deliverer *deliver)
{
	time_t end = time(NULL) + strtol(getenv("FAR_SECONDS") ?: "0", NULL, 10);
	char *other = map(2 * SIZE, MAP_PRIVATE);
	pthread_t thread;
	uint64_t stamp;

	fill(other + SIZE, SIZE, 1);
	CHECK(!pthread_create(&thread, NULL, press, other));
	for (stamp = 1; stamp <= LEAST_ROUNDS || time(NULL) < end; stamp++) {
		deliver(buffer, size, stamp);
		CHECK(holds(buffer, size, stamp));
	}
	over = true;
	CHECK(!pthread_join(thread, NULL));
	printf("%zu pages delivered and checked\n", (size_t)(stamp - 1) * size / PAGE);
	/* Eviction goes on if pinned pages can be told from the rest, and otherwise has stopped. */
	CHECK(holds(other + SIZE, SIZE, 1));
	CHECK((resident_bytes(other, 2 * SIZE) < SIZE) ==
	      (is_unannounced || (kernel_tells_pins() && !goes_unseen)));
}

/* Shared memory is never far. */
static char *source_of(size_t size, uint64_t stamp)
{
	static char *source;

	source = source ?: map(SIZE, MAP_SHARED);
	fill(source, size, stamp);
	return source;
}

static void write_file(size_t size, uint64_t stamp)
{
	CHECK(pwrite(file, source_of(size, stamp), size, 0) == (ssize_t)size);
}

/* So that every case has pages go out and come back, even if eviction then stops. */
static char *paged_buffer(void)
{
	char *buffer = map(SIZE, MAP_PRIVATE);

	fill(buffer, SIZE, 99);
	CHECK(holds(buffer, SIZE, 99));
	return buffer;
}

static void by_read(char *buffer, size_t size, uint64_t stamp)
{
	write_file(size, stamp);
	CHECK(pread(file, buffer, size, 0) == (ssize_t)size);
}

static void open_direct(void)
{
	file = mkostemp((char[]){ "direct-XXXXXX" }, O_DIRECT);
	skip_unless(file >= 0, "a file system with O_DIRECT");
}

static void direct_read(void)
{
	char *buffer = paged_buffer();

	open_direct();
	check_deliveries(buffer, SIZE, by_read);
}

static void direct_read_by_openat2(void)
{
	struct open_how how = { .flags = O_RDWR | O_CREAT | O_DIRECT, .mode = 0600 };
	char *buffer = paged_buffer();

	file = (int)syscall(SYS_openat2, AT_FDCWD, "direct", &how, sizeof(how));
	skip_unless(file >= 0, "openat2, and a file system with O_DIRECT");
	check_deliveries(buffer, SIZE, by_read);
}

static aio_context_t aio;

static void by_aio(char *buffer, size_t size, uint64_t stamp)
{
	struct iocb request = { .aio_lio_opcode = IOCB_CMD_PREAD,
				.aio_fildes = (uint32_t)file,
				.aio_buf = (uintptr_t)buffer,
				.aio_nbytes = size };
	struct io_event event;

	write_file(size, stamp);
	CHECK(syscall(SYS_io_submit, aio, 1, &(struct iocb *){ &request }) == 1);
	CHECK(syscall(SYS_io_getevents, aio, 1, 1, &event, NULL) == 1 && event.res == (long)size);
}

static void asynchronous_read(void)
{
	char *buffer = paged_buffer();

	skip_unless(!syscall(SYS_io_setup, 1, &aio), "AIO");
	open_direct();
	check_deliveries(buffer, SIZE, by_aio);
}

static struct io_uring_params ring;
static struct io_uring_sqe *submission;
static char *queues;
static int ring_fd;

static void by_fixed_read(char *buffer, size_t size, uint64_t stamp)
{
	unsigned before = passes;

	write_file(size, stamp);
	/* The clock hand has then been past the buffer. */
	AWAIT(passes > before + 1);
	*submission = (struct io_uring_sqe){ .opcode = IORING_OP_READ_FIXED,
					     .fd = file,
					     .addr = (uintptr_t)buffer,
					     .len = (uint32_t)size };
	++*(_Atomic uint32_t *)(queues + ring.sq_off.tail);
	CHECK(syscall(SYS_io_uring_enter, ring_fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1);
	CHECK(((struct io_uring_cqe *)(queues + ring.cq_off.cqes))[(stamp - 1) % ring.cq_entries]
		      .res == (int)size);
	++*(_Atomic uint32_t *)(queues + ring.cq_off.head);
}

static void registered_buffer(void)
{
	char *around = paged_buffer(), *buffer = around + MIB + 3 * PAGE;

	ring_fd = (int)syscall(SYS_io_uring_setup, 1, &ring);
	skip_unless(ring_fd >= 0, "io_uring");
	queues = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, ring_fd, IORING_OFF_SQ_RING);
	submission = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, ring_fd, IORING_OFF_SQES);
	CHECK(queues != MAP_FAILED && submission != MAP_FAILED);
	skip_unless(!syscall(SYS_io_uring_register, ring_fd, IORING_REGISTER_BUFFERS,
			     &(struct iovec){ buffer, FIXED_SIZE }, 1),
		    "2 MiB of locked memory");
	file = open("plain", O_RDWR | O_CREAT, 0600);
	check_deliveries(buffer, FIXED_SIZE, by_fixed_read);
	if (!kernel_tells_pins())
		return;
	/* Only the pinned pages were left alone, and they go too once they are let go. */
	CHECK(resident_bytes(buffer, FIXED_SIZE) == FIXED_SIZE);
	CHECK(!resident_bytes(buffer - PAGE, PAGE) && !resident_bytes(buffer + FIXED_SIZE, PAGE));
	CHECK(!syscall(SYS_io_uring_register, ring_fd, IORING_UNREGISTER_BUFFERS, NULL, 0));
	AWAIT(!munmap(paged_buffer(), SIZE) && !resident_bytes(buffer, FIXED_SIZE));
}

static int orders[2], receipts[2];

static void by_other_process(char *buffer, size_t size, uint64_t stamp)
{
	ssize_t written;

	source_of(size, stamp);
	CHECK(write(orders[1], &(struct iovec){ buffer, size }, sizeof(struct iovec)) > 0);
	CHECK(read(receipts[0], &written, sizeof(written)) > 0);
	skip_unless(written != -EPERM, "the right to trace a parent");
	CHECK(written == (ssize_t)size);
}

static void other_process(void)
{
	char *source = source_of(SIZE, 0);

	is_unannounced = true;
	CHECK(!pipe(orders) && !pipe(receipts));
	if (fork()) {
		check_deliveries(paged_buffer(), SIZE, by_other_process);
		return;
	}
	close(orders[1]);
	for (struct iovec to; read(orders[0], &to, sizeof(to)) > 0;) {
		ssize_t written = process_vm_writev(
			getppid(), &(struct iovec){ source, to.iov_len }, 1, &to, 1, 0);

		written = written < 0 ? -errno : written;
		CHECK(write(receipts[1], &written, sizeof(written)) > 0);
	}
	_exit(0);
}

static void by_fuse(char *buffer, size_t size, uint64_t stamp)
{
	source_of(size, stamp);
	CHECK(pread(file, buffer, size, 0) == (ssize_t)size);
}

static void fuse_read(void)
{
	const char *path = fuse_start(source_of(SIZE, 0), SIZE);
	char *buffer = paged_buffer();

	goes_unseen = is_disabled("fuse_pins") || syscall(MSEAL, 0L, 0L, 0L);
	file = open(path, O_RDONLY);
	CHECK(file >= 0);
	check_deliveries(buffer, SIZE, by_fuse);
	CHECK(!close(file));
	fuse_stop();
}

/* Functions that open a file inside libc. The current folder is the FUSE file system. */
static bool open_within_libc(int way)
{
	if (way == 0)
		return mkstemp((char[]){ "XXXXXX" }) >= 0;
	if (way == 1)
		return mkstemps((char[]){ "XXXXXX.x" }, 2) >= 0;
	if (way == 2)
		return freopen("file", "r", stdin);
	/* The mount is in the test's own namespace. */
	return !mount(".", P_tmpdir, NULL, MS_BIND, NULL) && tmpfile() &&
	       !umount2(P_tmpdir, MNT_DETACH);
}

/* For a kernel whose FUSE does not pin. */
static void fuse_openers(void)
{
	char *folder = dirname(strdupa(fuse_start(source_of(SIZE, 0), SIZE)));

	for (int way = 0; way < 4; way++) {
		pid_t child = fork();

		if (child) {
			CHECK(!status_of(child));
			continue;
		}
		CHECK(resident_bytes(paged_buffer(), SIZE) < SIZE);
		CHECK(!chdir(folder) && open_within_libc(way));
		CHECK(resident_bytes(paged_buffer(), SIZE) == SIZE);
		_exit(0);
	}
	fuse_stop();
}

const struct far_case holder_cases[] = {
	{ "direct", direct_read },	    { "openat2", direct_read_by_openat2 },
	{ "aio", asynchronous_read },	    { "io-uring", registered_buffer },
	{ "other-process", other_process }, { "fuse", fuse_read },
	{ "fuse-openers", fuse_openers },   { 0 },
};
