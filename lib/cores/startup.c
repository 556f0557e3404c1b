/* SPDX-License-Identifier: MIT */
#include "cores/startup.h"
#include "cores/thread.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define FILE_NAME "ecotlb-startup"
#define MAX_MAPPINGS 8192
#define MAX_STACK GIB
#define STACK_GAP MIB
/* More than glibc's struct pthread, which follows the thread pointer. */
#define THREAD_BLOCK PAGE

/* Fields of /proc/self/stat, as proc(5) numbers them. */
enum {
	STAT_THREADS = 20,
	STAT_CODE = 26,
	STAT_STACK = 28,
	STAT_DATA = 45,
	STAT_BRK = 47,
	STAT_ARGUMENTS,
	STAT_ENVIRONMENT = 50,
	STAT_FIELDS = 52
};

struct mapping {
	struct range range;
	uint64_t offset;
	int prot;
	bool is_private;
	const char *path;
};

/* The runtime's own image, whose variables stay private. */
extern const char __ehdr_start[], _end[]; /* NOLINT(bugprone-reserved-identifier) */

static char text[MIB];
static struct mapping mappings[MAX_MAPPINGS], *last = mappings;
static uint64_t stat_fields[STAT_FIELDS];
static struct range stack_range; /* with all the room that it can grow into */
static int memory_fd;		 /* in which each byte's offset is its address */

static int read_text(const char *path)
{
	long fd = os_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC), length = fd;
	size_t used = 0;

	while (fd >= 0 &&
	       (length = os_syscall(SYS_read, fd, text + used, sizeof(text) - 1 - used)) > 0)
		used += length;
	os_syscall(SYS_close, fd);
	text[used] = '\0';
	return length < 0 ? (int)length : used == sizeof(text) - 1 ? -E2BIG : 0;
}

static int read_mappings(void)
{
	int error = read_text("/proc/self/maps");
	char *rest = text;

	last = mappings;
	for (char *at; !error && *(at = strsep(&rest, "\n")); last++) {
		if (last == mappings + MAX_MAPPINGS)
			return -E2BIG;
		last->range.start = strtoull(at, &at, 16);
		last->range.end = strtoull(at + 1, &at, 16);
		last->prot = (at[1] == 'r' ? PROT_READ : 0) | (at[2] == 'w' ? PROT_WRITE : 0) |
			     (at[3] == 'x' ? PROT_EXEC : 0);
		last->is_private = at[4] == 'p';
		last->offset = strtoull(at + 5, &at, 16);
		last->path = at + strcspn(at, "/[");
	}
	return error;
}

int startup_read(void)
{
	int error = read_text("/proc/self/stat");
	const char *at = strrchr(text, ')');

	for (int field = 3; at && field < STAT_FIELDS && (at = strchr(at + 1, ' ')); field++)
		stat_fields[field] = strtoull(at, NULL, 10);
	return error ?: stat_fields[STAT_THREADS] > 1 ? -EBUSY : read_mappings();
}

static const struct mapping *mapping_at(uintptr_t address)
{
	for (const struct mapping *it = mappings; it < last; it++) {
		if (address - it->range.start < range_length(it->range))
			return it;
	}
	return NULL;
}

uintptr_t startup_copy_tls(void)
{
	uintptr_t pointer = (uintptr_t)pthread_self(), *copy;
	struct range wanted = { (uintptr_t)&errno - PAGE, pointer + THREAD_BLOCK };
	struct range range =
		range_overlap(mapping_at(pointer)->range,
			      range_of_pages(wanted.start, range_length(wanted), PAGE));
	char *memory = run_map_private(range_length(range));

	memcpy(memory, (void *)range.start, range_length(range));
	/* The first and third words of the block point to it. */
	copy = (uintptr_t *)(memory + (pointer - range.start));
	copy[0] = copy[2] = (uintptr_t)copy;
	return (uintptr_t)copy;
}

static void check(long result)
{
	if (os_failed(result))
		run_fail("cannot copy the program's static data: error %ld", -result);
}

/* Maps from `start`, which may be below the range. */
static void share(struct range range, uintptr_t start, int prot)
{
	static const char zeros[PAGE];

	for (uintptr_t page = range.start; page < range.end; page += PAGE) {
		if (page && memcmp((void *)page, zeros, PAGE) != 0)
			check(os_syscall(SYS_pwrite64, memory_fd, page, PAGE, page));
	}
	if (start < range.end)
		check(os_syscall(SYS_mmap, start, range.end - start, prot, MAP_SHARED | MAP_FIXED,
				 memory_fd, start));
}

/* Linux reads a command line only from private memory. Best effort. */
static void move_command_line(void)
{
	const uint64_t *field = stat_fields;
	size_t size = field[STAT_ENVIRONMENT + 1] - field[STAT_ARGUMENTS];
	uintptr_t copy =
		(uintptr_t)memcpy(run_map_private(size), (void *)field[STAT_ARGUMENTS], size);
	uintptr_t middle = copy + field[STAT_ENVIRONMENT] - field[STAT_ARGUMENTS];
	struct prctl_mm_map map = { field[STAT_CODE],
				    field[STAT_CODE + 1],
				    field[STAT_DATA],
				    field[STAT_DATA + 1],
				    field[STAT_BRK],
				    os_syscall(SYS_brk, 0),
				    field[STAT_STACK],
				    copy,
				    middle,
				    middle,
				    copy + size,
				    .exe_fd = UINT32_MAX };

	os_syscall(SYS_prctl, PR_SET_MM, PR_SET_MM_MAP, &map, sizeof(map));
}

static bool is_copied(const struct mapping *mapping)
{
	return mapping->is_private && mapping->prot & PROT_WRITE;
}

static uintptr_t bottom_of_stack(uint64_t limit)
{
	return stack_range.end - round_up(min_u64(limit, range_length(stack_range)), PAGE);
}

void startup_grow_stack(uint64_t limit)
{
	uintptr_t bottom = bottom_of_stack(limit);

	thread_call_everywhere(
		(struct call){ SYS_mprotect,
			       { bottom, stack_range.end - bottom, PROT_READ | PROT_WRITE },
			       NULL },
		NULL, 0);
}

void startup_share(void)
{
	struct range own = range_of_pages((uintptr_t)__ehdr_start, _end - __ehdr_start, PAGE);
	struct rlimit stack = { 0 };

	os_syscall(SYS_getrlimit, RLIMIT_STACK, &stack);
	move_command_line();
	memory_fd = run_hide_descriptor(os_syscall(SYS_memfd_create, FILE_NAME, MFD_CLOEXEC));
	check(memory_fd < 0 ? memory_fd : os_syscall(SYS_ftruncate, memory_fd, 1ULL << 47));
	for (struct mapping *it = mappings; it < last; it++) {
		struct range below = range_overlap(it->range, (struct range){ 0, own.start }),
			     above = range_overlap(it->range,
						   (struct range){ own.end, UINTPTR_MAX });

		if (!is_copied(it))
			continue;
		if (!strcmp(it->path, "[stack]")) {
			/* It may have grown since it was read. */
			struct range used = { it->range.start - 16 * PAGE, it->range.end };

			it->range.start =
				max_u64(it[-1].range.end + STACK_GAP, used.end - MAX_STACK);
			stack_range = it->range;
			share(range_overlap(used, it->range), it->range.start, it->prot);
			os_syscall(SYS_mprotect, it->range.start,
				   bottom_of_stack(stack.rlim_cur) - it->range.start, PROT_NONE);
			continue;
		}
		share(below, below.start, it->prot);
		share(above, above.start, it->prot);
	}
}

/* libc's data is missing for a moment, so this calls none of libc. */
static void unshare_mapping(const struct mapping *it)
{
	long end = (long)it->range.end, data, hole;

	check(os_syscall(SYS_mmap, it->range.start, range_length(it->range), PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1));
	for (long at = (long)it->range.start;
	     at < end && (data = os_syscall(SYS_lseek, memory_fd, at, SEEK_DATA)) >= 0 &&
	     data < end;) {
		hole = (long)min_u64(os_syscall(SYS_lseek, memory_fd, data, SEEK_HOLE), end);
		at = os_syscall(SYS_pread64, memory_fd, data, hole - data, data);
		check(at ?: -EIO);
		at += data;
	}
	os_syscall(SYS_mprotect, it->range.start, range_length(it->range), it->prot);
}

void startup_unshare(void)
{
	if (read_mappings())
		run_fail("cannot emulate fork without /proc");
	for (const struct mapping *it = mappings; it < last; it++) {
		if (strstr(it->path, FILE_NAME))
			unshare_mapping(it);
	}
}

static long change(const struct call *call, const struct mapping *it, struct range range)
{
	/* Unmapped addresses could go to the runtime, differently in each core. */
	uint64_t prot =
		call->number == SYS_munmap ? PROT_NONE : call->arg[2] & ~(uint64_t)PROT_GROWSDOWN;

	if (call->number != SYS_madvise) {
		if (prot & PROT_WRITE && it->is_private && !is_copied(it))
			run_refuse(call, "to write to what was read-only when the program started");
		return thread_call_everywhere(
			(struct call){
				SYS_mprotect, { range.start, range_length(range), prot }, NULL },
			NULL, 0);
	}
	if (!is_copied(it))
		return 0;
	if (*it->path == '/')
		run_refuse(call, "of the program's initialized data");
	return os_syscall(SYS_fallocate, memory_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			  range.start, range_length(range));
}

long startup_change(const struct call *call, struct range range)
{
	size_t covered = 0;
	long error = 0;

	for (const struct mapping *it = mappings; !error && it < last; it++) {
		struct range part = range_overlap(it->range, range);

		covered += range_length(part);
		error = range_length(part) ? change(call, it, part) : 0;
	}
	return error ?: covered < range_length(range) && call->number != SYS_munmap ? -ENOMEM : 0;
}

bool startup_find_code(struct code_place *place)
{
	const struct mapping *it = mapping_at(place->address);

	if (!it || !(it->prot & PROT_EXEC))
		return false;
	place->offset = it->offset + (place->address - it->range.start);
	memcpy(place->path, it->path, strnlen(it->path, sizeof(place->path) - 1));
	return true;
}
