/* SPDX-License-Identifier: MIT */
#include "os/output.h"

#include "base.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

int os_check_output(const char *path)
{
	struct stat file;
	int fd;

	if (!strcmp(path, "-"))
		return 0;
	if (!stat(path, &file)) {
		if (S_ISDIR(file.st_mode))
			return -EISDIR;
		return access(path, W_OK) ? -errno : 0;
	}
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (fd < 0)
		return errno == EEXIST ? 0 : -errno; /* a link to a file that is yet to be made */
	close(fd);
	unlink(path);
	return 0;
}

static int write_all(int fd, const char *text)
{
	for (size_t left = strlen(text); left;) {
		ssize_t written = write(fd, text, left);

		if (written < 0 && errno != EINTR)
			return -errno;
		if (written > 0) {
			text += written;
			left -= (size_t)written;
		}
	}
	return 0;
}

static int write_and_close(int fd, const char *text)
{
	int error = write_all(fd, text);

	return close(fd) && !error ? -errno : error;
}

/* Opens a file beside `path` to rename over it, or returns -1 if it must be written in place. */
static int open_draft(const char *path, char draft[PATH_MAX])
{
	struct stat old;
	bool exists = !lstat(path, &old);
	int fd;

	if ((exists && (!S_ISREG(old.st_mode) || old.st_uid != geteuid())) ||
	    snprintf(draft, PATH_MAX, "%s.%d.tmp", path, getpid()) >= PATH_MAX)
		return -1;
	fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	if (fd >= 0 && exists)
		fchmod(fd, old.st_mode & 0777);
	return fd;
}

int os_write_output(const char *path, const char *text)
{
	char draft[PATH_MAX];
	int fd, error;

	if (!strcmp(path, "-"))
		return write_all(STDOUT_FILENO, text);
	fd = open_draft(path, draft);
	if (fd >= 0) {
		error = write_and_close(fd, text);
		if (!error && !rename(draft, path))
			return 0;
		unlink(draft);
		if (error)
			return error;
	}
	fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
	return fd < 0 ? -errno : write_and_close(fd, text);
}
