/* SPDX-License-Identifier: MIT */
#include "intercept/far/holders.h"

#include "intercept/far/private.h"
#include "intercept/far/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/statfs.h>

#ifndef FUSE_SUPER_MAGIC /* before Linux 5.17 */
#define FUSE_SUPER_MAGIC 0x65735546
#endif

_Atomic bool holders_pin_for_long;

static _Atomic bool is_ready;
static bool pins_are_detected, fuse_reads_are_detected;

static uint32_t file_system_of(int fd)
{
	struct statfs system = { 0 };

	os_syscall(SYS_fstatfs, fd, &system);
	return (uint32_t)system.f_type;
}

/* The others, such as NFS, may take only a reference to each page, which nothing reveals. */
static bool pins_for_direct_io(int fd)
{
	static const uint32_t known[] = {
		EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,	 BTRFS_SUPER_MAGIC,
		F2FS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC /* and so the disks in /dev */,
		PIPEFS_MAGIC
	};
	uint32_t type = file_system_of(fd);

	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (type == known[i])
			return true;
	}
	return false;
}

void holders_saw_descriptor(int fd)
{
	long flags = is_ready && !heap_is_private ? os_syscall(SYS_fcntl, fd, F_GETFL) : 0;

	if (is_ready && !fuse_reads_are_detected && file_system_of(fd) == FUSE_SUPER_MAGIC)
		far_stop("it uses a FUSE file, and this kernel cannot tell which pages are pinned");
	if (flags <= 0 || !(flags & O_DIRECT))
		return;
	if (!pins_are_detected)
		far_stop("it uses O_DIRECT, and this kernel cannot tell which pages are pinned");
	else if (!pins_for_direct_io(fd))
		far_stop("it uses O_DIRECT on a file system that may not pin the pages");
}

void holders_saw_open(int fd, long flags)
{
	/* A FUSE server can choose direct I/O by itself. */
	if (fd >= 0 && (flags & O_DIRECT || (is_ready && !fuse_reads_are_detected)))
		holders_saw_descriptor(fd);
}

void holders_saw_pins(void)
{
	if (!holders_pin_for_long)
		holders_pin_for_long = true; /* pairs with pins_need_check() and holders_init() */
	if (is_ready && !pins_are_detected)
		far_stop("it may have the kernel or a device hold on to its pages, and this kernel "
			 "cannot tell which");
}

void holders_init(void)
{
	DIR *descriptors = opendir("/proc/self/fd");

	pins_are_detected = pager_detects_pins();
	fuse_reads_are_detected = pager_detects_fuse_reads();
	is_ready = true; /* either a call sees this, or what follows sees that call's effect */
	if (holders_pin_for_long)
		holders_saw_pins();
	if (!descriptors)
		return;
	for (struct dirent *entry; (entry = readdir(descriptors));) {
		if (*entry->d_name != '.')
			holders_saw_descriptor((int)strtol(entry->d_name, NULL, 10));
	}
	closedir(descriptors);
}
