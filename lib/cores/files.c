/* SPDX-License-Identifier: MIT */
#include "cores/files.h"
#include "sys/log.h"

#include <fcntl.h>

#define MAX_FILES 65536

struct file {
	dev_t device;
	ino_t inode;
	int fd; /* 0 if the place is free, and -1 if it only notes a lock */
	bool writable;
	bool record_locked; /* closing any descriptor of the file would drop such a lock */
	bool holds_lock;
	_Atomic uint64_t pages;
};

static struct {
	uint32_t count; /* the first place is never used */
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

static bool is_same(const struct file *it, const struct stat *file)
{
	return it->fd && it->inode == file->st_ino && it->device == file->st_dev;
}

/* It has the locks that the file's other places have. */
static struct file *add(const struct stat *file, int fd, bool writable)
{
	struct file added = { file->st_dev, file->st_ino, fd, writable, .pages = 0 };
	struct file *end = shared->files + shared->count, *place = end;

	for (struct file *it = end - 1; it > shared->files; it--) {
		place = it->fd ? place : it;
		added.record_locked |= is_same(it, file) && it->record_locked;
		added.holds_lock |= is_same(it, file) && it->holds_lock;
	}
	if (place == shared->files + MAX_FILES)
		run_fail("the program has mapped or locked over %d files", MAX_FILES);
	shared->count += place == end;
	return memcpy(place, &added, sizeof(added));
}

uint64_t files_find(const struct call *call, int fd, const struct stat *file)
{
	bool writable = (os_syscall(SYS_fcntl, fd, F_GETFL) & O_ACCMODE) == O_RDWR;
	struct file *it = shared->files + shared->count;

	while (--it > shared->files &&
	       !(it->fd > 0 && is_same(it, file) && it->writable == writable))
		;
	if (it == shared->files) {
		fd = run_keep_descriptor(fd);
		if (fd < 0)
			run_refuse(call, "of more files at once than half of `ulimit -Hn`");
		it = add(file, fd, writable);
	}
	return (uint64_t)(it - shared->files) << FILE_SHIFT;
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
		if (it->fd > 0 && !it->pages && !it->record_locked) {
			run_close_descriptor(it->fd);
			it->fd = 0;
		}
		shared->count -= !it->fd && it == shared->files + shared->count - 1;
	}
}

void files_note_lock(int fd, bool record)
{
	bool noted = false;
	struct stat file;

	if (os_syscall(SYS_fstat, fd, &file))
		return;
	for (struct file *it = shared->files; it < shared->files + shared->count; it++)
		noted |= is_same(it, &file) && it->fd < 0;
	if (!noted)
		add(&file, -1, false);
	for (struct file *it = shared->files; it < shared->files + shared->count; it++)
		*(record ? &it->record_locked : &it->holds_lock) |= is_same(it, &file);
}

bool files_holds_lock(uint64_t identity)
{
	return file_of(identity)->holds_lock;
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
