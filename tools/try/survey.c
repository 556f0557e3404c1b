/* SPDX-License-Identifier: MIT */
#include "survey.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Below these, a side could not matter. */
#define LEAST_HUGE_PAGE_BYTES (32 * MIB)
#define LEAST_THREADS_STARTED 100
#define CACHED_STACKS 5 /* of 8 MiB, in glibc's 40 */

struct file {
	char path[PATH_MAX];

	bool is_code;
	bool is_read_by_threads;
};

static uint64_t number_in_row(const char *path, const char *row)
{
	FILE *in = fopen(path, "re");
	uint64_t number = 0;
	char line[256];

	while (in && fgets(line, sizeof(line), in)) {
		if (!strncmp(line, row, strlen(row)))
			number = strtoull(line + strlen(row), NULL, 10);
	}
	if (in)
		fclose(in);
	return number;
}

uint64_t process_status(pid_t pid, const char *row)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	return number_in_row(path, row);
}

static uint64_t tasks_started(void)
{
	return number_in_row("/proc/stat", "processes ");
}

struct surveyor survey_begin(void)
{
	return (struct surveyor){ { .tasks_started = tasks_started() },
				  VEC_OF(struct file, is_code) };
}

static bool is_named(const char *path, const char *start)
{
	return !strncmp(basename(path), start, strlen(start));
}

void survey_note(struct surveyor *surveyor, pid_t pid)
{
	uint64_t threads = process_status(pid, "Threads:");
	char line[PATH_MAX + 128];
	FILE *maps;

	surveyor->survey.most_threads = max_u64(surveyor->survey.most_threads, threads);
	snprintf(line, sizeof(line), "/proc/%d/maps", pid);
	maps = fopen(line, "re");
	while (maps && fgets(line, sizeof(line), maps)) {
		const char *path = strchr(line, '/');
		struct file key = { .path = "" }, *file;

		/* Our own files have every signature, and libc keeps its own data mapped. */
		if (!path || is_named(path, "ecotlb") || is_named(path, "libecotlb") ||
		    strstr(path, "/locale/") || strstr(path, "/gconv/"))
			continue;
		snprintf(key.path, sizeof(key.path), "%.*s", (int)strcspn(path, "\n"), path);
		file = vec_get(&surveyor->files, &key);
		file->is_code |= strstr(line, " r-xp ") != NULL;
		file->is_read_by_threads |= threads > 1 && strstr(line, " r--");
	}
	if (maps)
		fclose(maps);
}

static void find_signatures(struct survey *survey, const char *path)
{
	struct stat file;
	int fd =
		!stat(path, &file) && S_ISREG(file.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	void *bytes;

	if (fd < 0)
		return;
	bytes = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	close(fd);
	if (bytes == MAP_FAILED)
		return;
	for (int id = 0; id < REMEDIES; id++) {
		const char *signature = remedies[id].signature;

		survey->has_signature[id] |= signature && memmem(bytes, (size_t)file.st_size,
								 signature, strlen(signature));
	}
	munmap(bytes, (size_t)file.st_size);
}

/* A command that was too quick to be seen is taken to be an ordinary one. */
struct survey survey_end(struct surveyor *surveyor)
{
	struct survey survey = surveyor->survey;

	survey.tasks_started = tasks_started() - survey.tasks_started;
	vec_each(struct file, file, &surveyor->files)
		survey.is_static |= file->is_code;
	vec_each(struct file, file, &surveyor->files) {
		survey.maps_data |= !file->is_code && file->is_read_by_threads;
		if (!file->is_code)
			continue;
		find_signatures(&survey, file->path);
		survey.is_static &= !is_named(file->path, "ld-");
		survey.replaces_malloc |= is_named(file->path, "libjemalloc") ||
					  is_named(file->path, "libmimalloc") ||
					  is_named(file->path, "libtcmalloc");
	}
	vec_free(&surveyor->files);
	return survey;
}

/* Where the dynamic linker would look. To load an allocator here would not be safe. */
static bool is_installed(const char *library)
{
	void *self = dlopen(NULL, RTLD_LAZY);
	Dl_serinfo size, *folders;
	char path[PATH_MAX];
	bool found = false;

	if (dlinfo(self, RTLD_DI_SERINFOSIZE, &size))
		return false;
	folders = must_have(malloc(max_u64(size.dls_size, sizeof(size))));
	*folders = size;
	if (dlinfo(self, RTLD_DI_SERINFO, folders))
		folders->dls_cnt = 0;
	for (const Dl_serpath *at = folders->dls_serpath;
	     at < folders->dls_serpath + folders->dls_cnt && !found; at++) {
		snprintf(path, sizeof(path), "%s/%s", at->dls_name, library);
		found = !access(path, R_OK);
	}
	free(folders);
	return found;
}

bool remedy_is_installed(enum remedy_id id)
{
	static const char preload[] = "LD_PRELOAD=";
	const char *prefix = remedies[id].prefix;

	return strncmp(prefix, preload, strlen(preload)) != 0 ||
	       is_installed(prefix + strlen(preload));
}

/* glibc's setting does nothing if they are on for everything, or off. */
static bool huge_pages_are_by_advice(void)
{
	FILE *in = fopen("/sys/kernel/mm/transparent_hugepage/enabled", "re");
	char line[64];
	bool found = in && fgets(line, sizeof(line), in) && strstr(line, "[madvise]");

	if (in)
		fclose(in);
	return found;
}

bool survey_allows(const struct survey *survey, enum remedy_id id)
{
	bool has_glibc = !(survey->is_static && survey->has_signature[REMEDY_GO]);

	switch (id) {
	case REMEDY_RUN:
	case REMEDY_MADVISE:
		return true;
	case REMEDY_FILES:
		return survey->maps_data;
	case REMEDY_GLIBC_MMAP:
	case REMEDY_GLIBC_TRIM:
		return has_glibc && !survey->replaces_malloc;
	case REMEDY_USE_HUGE_PAGES:
		return has_glibc && !survey->replaces_malloc && huge_pages_are_by_advice() &&
		       fmin(survey->peak_rss, survey->faults * getpagesize()) >=
			       LEAST_HUGE_PAGE_BYTES;
	case REMEDY_STACK_CACHE:
		return has_glibc && survey->most_threads > CACHED_STACKS &&
		       survey->tasks_started >= survey->most_threads + LEAST_THREADS_STARTED;
	case REMEDY_USE_JEMALLOC:
	case REMEDY_USE_MIMALLOC:
	case REMEDY_USE_TCMALLOC:
		return !survey->replaces_malloc && !survey->is_static && remedy_is_installed(id);
	case REMEDY_JEMALLOC:
		return survey->has_signature[id] && !survey->has_signature[REMEDY_RUST_JEMALLOC];
	default:
		return survey->has_signature[id];
	}
}
