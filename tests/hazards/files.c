/* SPDX-License-Identifier: MIT */
/* A revived file mapping must show the file as it is, and a lingering one must hold nothing. */
#include "hazard.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

static int open_new(const char *name, int byte)
{
	write_file(name, 2 * page, byte);
	return open(name, O_RDONLY);
}

/* Maps by name, checks, frees. Returns where it was. */
static char *read_once(int byte, int flags)
{
	int fd = open("data", O_RDONLY);
	char *memory = map_file(fd, 2 * page, flags);

	CHECK(is_filled(memory, 2 * page, byte) && !close(fd));
	unmap_deferred(memory, 2 * page);
	return memory;
}

static void exit_quietly(int signal)
{
	_exit(signal != SIGBUS);
}

HAZARD(file_is_seen_as_it_is_now, FILES)
{
	for (int flags = MAP_SHARED; flags <= MAP_PRIVATE; flags++) {
		char *first, *writer;

		write_file("data", 2 * page, 1);
		read_once(1, flags);
		first = read_once(1, flags);
		CHECK(!lazy || (read_once(1, flags) == first) == (reusing && flags == MAP_SHARED));
		write_file("data", 2 * page, 2);
		read_once(2, flags);

		/* Through a mapping, where the second write changes no timestamp. */
		writer = mmap(NULL, 2 * page, RW, MAP_SHARED, open("data", O_RDWR), 0);
		for (int byte = 3; byte <= 4; byte++) {
			memset(writer, byte, 2 * page);
			read_once(byte, flags);
		}
		write_file("other", 2 * page, 5);
		CHECK(!rename("other", "data"));
		read_once(5, flags);
		CHECK(!unlink("data"));
		write_file("data", 2 * page, 6);
		read_once(6, flags);
	}
	CHECK(!truncate("data", 1));
	signal(SIGBUS, exit_quietly);
	((volatile char *)map_file(open("data", O_RDONLY), 2 * page, MAP_SHARED))[page];
	CHECK(!"a read past the end of the file gives SIGBUS");
}

HAZARD(unreadable_descriptor_fails, FILES)
{
	write_file("data", 2 * page, 1);
	read_once(1, MAP_SHARED);
	read_once(1, MAP_SHARED);
	CHECK(mmap(NULL, 2 * page, PROT_READ, MAP_SHARED, open("data", O_WRONLY), 0) ==
		      MAP_FAILED &&
	      errno == EACCES);
	CHECK(mmap(NULL, 2 * page, PROT_READ, MAP_SHARED, open("data", O_PATH), 0) == MAP_FAILED &&
	      errno == EBADF);
	CHECK(mmap(NULL, 2 * page, PROT_READ, MAP_SHARED, 999, 0) == MAP_FAILED && errno == EBADF);
	CHECK(mmap(NULL, 2 * page, RW, MAP_SHARED, open("data", O_RDONLY), 0) == MAP_FAILED &&
	      errno == EACCES);
	/* A mapping from a writable descriptor can be made writable, and one revived could not. */
	CHECK(!mprotect(map_file(open("data", O_RDWR), 2 * page, MAP_SHARED), page, RW));
}

HAZARD(written_private_mapping_is_not_revived, FILES)
{
	int fd = open_new("data", 1);
	char *memory = map_file(fd, 2 * page, MAP_PRIVATE);

	CHECK(!mprotect(memory, page, RW));
	memset(memory, 2, page);
	CHECK(!mprotect(memory, page, PROT_READ) && !munmap(memory, 2 * page));
	read_once(1, MAP_PRIVATE);

	memory = memset(mmap(NULL, page, RW, MAP_PRIVATE, fd, 0), 3, page);
	CHECK(!munmap(memory, page));
	CHECK(is_filled(mmap(NULL, page, RW, MAP_PRIVATE, fd, 0), page, 1));
}

HAZARD(part_of_a_file_mapping_is_not_revived, FILES)
{
	int fd = open_new("data", 2);
	char *memory;

	write_file("data", page, 1);
	memory = map_file(fd, 2 * page, MAP_SHARED);
	unmap_deferred(memory + page, page);
	CHECK(is_filled(map_file(fd, page, MAP_SHARED), page, 1));
}

static int take_flock(int fd, bool exclusive)
{
	return flock(fd, (exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB);
}

static int take_open_file_lock(int fd, bool exclusive)
{
	return fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = exclusive ? F_WRLCK : F_RDLCK });
}

static void map_free_and_close(int fd)
{
	CHECK(!munmap(map_file(fd, page, MAP_SHARED), page) && !close(fd));
}

HAZARD(locks_end_with_the_descriptor, FILES)
{
	for (int i = 0; i < 6; i++) {
		int (*take)(int, bool) = i < 3 ? take_flock : take_open_file_lock;
		char name[] = { (char)('a' + i), '\0' }, *memory;
		int fd = open_new(name, 1), when = i % 3;

		CHECK(when != 0 || !take(fd, false));
		memory = map_file(fd, page, MAP_SHARED);
		CHECK(when != 1 || !take(fd, false));
		CHECK(!munmap(memory, page));
		CHECK(when != 2 || (is_mapped(memory) == lazy && !take(fd, false)));
		CHECK(!close(fd) && !take(open(name, O_RDWR), true));
	}
}

HAZARD(inherited_lock_ends_with_the_descriptor, FILES)
{
	const int fd = 900;

	if (!getenv("LOCKED")) {
		int first = open_new("data", 1);

		CHECK(!take_flock(first, false) && dup2(first, fd) == fd && !close(first));
		run_again_with(__func__, "LOCKED", "1");
	}
	unmap_deferred(map_file(open_new("other", 1), page, MAP_SHARED), page);
	map_free_and_close(fd);
	CHECK(!take_flock(open("data", O_RDONLY), true));
}

HAZARD(fetched_lock_ends_with_the_descriptor, FILES)
{
	int (*fetch)(int, int, unsigned) = dlsym(RTLD_DEFAULT, "pidfd_getfd");
	int fd, copy;

	unmap_deferred(map_file(open_new("other", 1), page, MAP_SHARED), page);
	fd = open_new("data", 1);
	CHECK(!unseen(SYS_flock, fd, LOCK_SH, 0, 0));
	copy = fetch ? fetch((int)syscall(SYS_pidfd_open, getpid(), 0), fd, 0) : -1;
	skip_unless(copy >= 0, "pidfd_getfd()");
	CHECK(!close(fd));
	map_free_and_close(copy);
	CHECK(!take_flock(open("data", O_RDONLY), true));
}

HAZARD(received_lock_ends_with_the_descriptor, FILES)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = "";
	struct msghdr message = { .msg_control = control, .msg_controllen = sizeof(control) };
	struct cmsghdr *part = CMSG_FIRSTHDR(&message);
	int fd = open_new("data", 1), ends[2];

	*part = (struct cmsghdr){ CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(part), &fd, sizeof(fd));
	CHECK(!unseen(SYS_flock, fd, LOCK_SH, 0, 0) && !socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
	CHECK(!sendmsg(ends[0], &message, 0) && !close(fd) && !recvmsg(ends[1], &message, 0));
	memcpy(&fd, CMSG_DATA(part), sizeof(fd));
	map_free_and_close(fd);
	CHECK(!take_flock(open("data", O_RDONLY), true));
}

HAZARD(written_program_can_be_run, FILES)
{
	int fd = open("true", O_RDWR | O_CREAT, 0755);

	CHECK(sendfile(fd, open("/bin/true", O_RDONLY), NULL, GIB) > 0);
	map_free_and_close(fd);
	CHECK(!system("./true"));
}

HAZARD(memfd_can_be_sealed, FILES)
{
	int fd = memfd_create("sealed", MFD_ALLOW_SEALING);

	CHECK(!ftruncate(fd, (off_t)page));
	map_free_and_close(dup(fd));
	CHECK(!fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE));
}
