/* SPDX-License-Identifier: MIT */
#include "cores/files.h"
#include "sys/log.h"

#include <fcntl.h>
#include <stdio.h>

#define MAX_FILES 65536

struct file {
	dev_t device;
	ino_t inode;
	int fd; /* 0 if the place is free */
	bool writable;
	bool has_name;
	_Atomic uint64_t pages;
};

static struct {
	uint32_t count;			    /* the first place is never used */
	_Atomic ino_t locking[MAX_THREADS]; /* the file that a core is about to lock, or 0 */
	struct file files[MAX_FILES];
} * shared;

void files_init(void)
{
	shared = run_map_shared(sizeof(*shared));
	shared->count = 1;
}

static struct file *file_of(uint64_t identity)
{
	return &shared->files[files_number(identity)];
}

/* Closing any descriptor of a file drops the record locks that the program has on it. */
static bool may_close(int fd, ino_t inode)
{
	struct flock lock = { .l_type = F_WRLCK };

	for (uint32_t id = 0; id < self->machine->config.cores; id++) {
		if (shared->locking[id] == inode)
			return false;
	}
	return os_syscall(SYS_fcntl, fd, F_OFD_GETLK, &lock) || lock.l_type == F_UNLCK;
}

/* Opened anew if it can be, since a duplicate would keep a flock() after the program's close. */
static int keep(int fd, const struct stat *file, bool writable)
{
	char path[32];
	long opened;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	opened = may_close(fd, file->st_ino)
			 ? os_syscall(SYS_openat, AT_FDCWD, path,
				      (writable ? O_RDWR : O_RDONLY) | O_NONBLOCK | O_CLOEXEC)
			 : -EBUSY;
	return opened < 0 ? run_keep_descriptor(fd) : run_hide_descriptor(opened);
}

uint64_t files_find(const struct call *call, int fd, const struct stat *file, bool is_shared)
{
	bool writable = is_shared && (os_syscall(SYS_fcntl, fd, F_GETFL) & O_ACCMODE) == O_RDWR;
	struct file *end = shared->files + shared->count, *place = end;

	for (struct file *it = end - 1; it > shared->files; it--) {
		if (it->fd && it->inode == file->st_ino && it->device == file->st_dev &&
		    it->writable == writable)
			return (uint64_t)(it - shared->files) << FILE_SHIFT;
		place = it->fd ? place : it;
	}
	fd = place == shared->files + MAX_FILES ? -EMFILE : keep(fd, file, writable);
	if (fd < 0)
		run_refuse(call, "of more files at once than half of `ulimit -Hn`");
	shared->count += place == end;
	place->device = file->st_dev;
	place->inode = file->st_ino;
	place->fd = fd;
	place->writable = writable;
	place->has_name = file->st_nlink;
	return (uint64_t)(place - shared->files) << FILE_SHIFT;
}

void files_add_pages(uint64_t identity, uint64_t pages)
{
	if (files_number(identity))
		file_of(identity)->pages += pages;
}

/* Any core may release a page, so the closing waits for one that has the lock. */
static void release_page(uint64_t identity)
{
	files_add_pages(identity, UINT64_MAX);
}

void files_close_unused(void)
{
	for (struct file *it = shared->files + shared->count;
	     !is_vfork_child && --it > shared->files;) {
		if (it->fd && !it->pages && may_close(it->fd, it->inode)) {
			run_close_descriptor(it->fd);
			it->fd = 0;
		}
		shared->count -= !it->fd && it == shared->files + shared->count - 1;
	}
}

bool files_any_written(void)
{
	for (const struct file *it = shared->files; it < shared->files + shared->count; it++) {
		if (it->fd && it->writable && it->has_name)
			return true;
	}
	return false;
}

void files_note_locking(int fd)
{
	struct stat file = { .st_ino = 0 };

	if (fd >= 0)
		os_syscall(SYS_fstat, fd, &file);
	shared->locking[self->id] = file.st_ino;
}

int files_descriptor(uint64_t identity)
{
	return file_of(identity)->fd;
}

bool files_is_writable(uint64_t identity)
{
	return file_of(identity)->writable;
}

bool files_is_past_end(uint64_t identity)
{
	struct stat file;

	return !os_syscall(SYS_fstat, files_descriptor(identity), &file) &&
	       files_offset(identity) >= (uint64_t)file.st_size;
}

static void read_page(uint64_t identity, void *to)
{
	long length = os_syscall(SYS_pread64, files_descriptor(identity), to, PAGE,
				 files_offset(identity));

	if (length < 0)
		run_fail("cannot read a page that mmap has mapped: %s",
			 os_error_text((int)-length));
	memset((char *)to + length, 0, PAGE - length);
}

const struct emu_program files_for_kernel = { read_page, release_page };
