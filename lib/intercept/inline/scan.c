/* SPDX-License-Identifier: MIT */
#include "intercept/inline/scan.h"

#include "intercept/inline/image.h"
#include "intercept/symbols.h"
#include "lazy/ranges.h"
#include "sys/lock.h"
#include "sys/memory.h"
#include "sys/task.h"

#include <fcntl.h>
#include <limits.h>

#define MAPS "/proc/thread-self/maps"
#define WINDOW (16 * MIB)

static struct lock lock; /* guards the rest. Its holder has signals blocked */
static bool has_scanned;
static uintptr_t exempt[3];    /* code of libc, of the dynamic linker, and ours */
static uint64_t checked[1024]; /* hashes of lines of MAPS */
static char text[2 * PATH_MAX];
static enum inline_use worst;
static char far_reason[PATH_MAX + 128];
static struct range window;
static size_t window_used;

/* Code that cannot be read may do anything. */
static void note(enum inline_use use, const char *path)
{
	if (use > worst)
		lazy_name_culprit(path);
	/* liburing's only such call is advice about its own rings. */
	if (WITH_FAR && use >= INLINE_MOVE && !*far_reason && !strstr(path, "/liburing"))
		stpcpy(stpncpy(far_reason, path, strnlen(path, PATH_MAX)),
		       " can make madvise, mremap, vmsplice or fork calls inline, which would lose "
		       "pages");
	worst = max_u64(worst, use);
}

static void close_window(void)
{
	if (window.start)
		os_syscall(SYS_munmap, window.start, range_length(window));
	window = (struct range){ 0 };
	window_used = 0;
}

/* Files are mapped side by side, so that one shootdown ends many. */
static long map_file(long fd, size_t size)
{
	size_t length = round_up(size, os_page_size());
	long start;

	if (window_used + length > range_length(window)) {
		close_window();
		start = os_syscall(SYS_mmap, NULL, max_u64(length, WINDOW), PROT_NONE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1);
		if (os_failed(start))
			return start;
		window = (struct range){ start, start + max_u64(length, WINDOW) };
	}
	start = (long)(window.start + window_used);
	window_used += length;
	return os_syscall(SYS_mmap, start, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd);
}

static enum inline_use check_file(const char *path)
{
	long fd = os_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	long size = fd < 0 ? fd : os_syscall(SYS_lseek, fd, 0, SEEK_END);
	long bytes = size < 0 ? size : map_file(fd, (size_t)size);
	struct flock held = { .l_type = F_WRLCK };

	/* Closing any descriptor of a file ends the record locks that its table has on that file.
	 */
	if (fd >= 0 && (os_syscall(SYS_fcntl, fd, F_OFD_GETLK, &held) || held.l_pid <= 0))
		os_syscall(SYS_close, fd);
	return os_failed(bytes) ? INLINE_MEMORY : image_check((const uint8_t *)bytes, (size_t)size);
}

/* Not strtoul(), which needs a thread that libc has set up. */
static uintptr_t read_address(const char **at)
{
	uintptr_t address = 0;

	for (; **at >= '0'; ++*at)
		address = address * 16 + (unsigned)(**at <= '9' ? **at - '0' : **at - 'a' + 10);
	++*at;
	return address;
}

static void check_line(const char *line)
{
	const char *at = line, *path = strchr(line, '/');
	uintptr_t start = read_address(&at), end = read_address(&at);
	uint64_t hash = 1, *entry;

	if (!path || at[2] != 'x')
		return;
	for (size_t i = 0; i < ARRAY_SIZE(exempt); i++) {
		if (start <= exempt[i] && exempt[i] < end)
			return;
	}
	for (at = line; *at; at++)
		hash = hash_mix(hash, (uint8_t)*at);
	entry = &checked[(hash >> 32) % ARRAY_SIZE(checked)];
	if (*entry != hash)
		note(check_file(path), path);
	*entry = hash;
}

static void *read_maps(void *unused)
{
	long fd = os_syscall(SYS_openat, AT_FDCWD, MAPS, O_RDONLY | O_CLOEXEC), length = fd;
	size_t kept = 0;

	while (fd >= 0 &&
	       (length = os_syscall(SYS_read, fd, text + kept, sizeof(text) - kept)) > 0) {
		char *line = text, *end = text + kept + length;

		for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line)));
		     line = newline + 1) {
			*newline = '\0';
			check_line(line);
		}
		kept = (size_t)(end - line);
		memmove(text, line, kept);
	}
	close_window();
	if (length < 0 || kept)
		note(INLINE_MEMORY, MAPS);
	if (fd >= 0)
		os_syscall(SYS_close, fd);
	return unused;
}

static const char *scan(bool again, bool is_filtered)
{
	const char *reason;
	uint64_t signals = os_block_signals();

	lock_acquire(&lock);
	if (has_scanned == again && (WITH_FAR || !heaps_lasting_reason(MAPPINGS))) {
		exempt[0] = (uintptr_t)symbols_find(symbols_libc(), "munmap");
		exempt[1] = symbols_linker_code();
		exempt[2] = (uintptr_t)scan;
		/* A filter that came after the start may forbid even reading a file. */
		if (is_filtered)
			note(INLINE_MEMORY, "a library that was loaded under a seccomp filter");
		else if (os_with_own_descriptors(read_maps, NULL))
			note(INLINE_MEMORY, MAPS);
		has_scanned = true;
	}
	if (worst)
		lazy_turn_off(MAPPINGS, PASS_INLINE);
	if (worst == INLINE_GIFT && !WITH_FAR)
		lazy_turn_off(BLOCKS, PASS_INLINE);
	reason = *far_reason ? far_reason : NULL;
	lock_release(&lock);
	os_restore_signals(signals);
	return reason;
}

void scan_once(void)
{
	scan(false, false);
}

const char *scan_for_far(void)
{
	return scan(false, false);
}

const char *scan_again(bool is_filtered)
{
	return scan(true, is_filtered);
}

void scan_in_child(void)
{
	lock = (struct lock){ 0 };
}
