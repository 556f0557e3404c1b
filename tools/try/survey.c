/* SPDX-License-Identifier: MIT */
#include "survey.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct file {
	char path[PATH_MAX];
};

struct vec survey_begin(void)
{
	return vec_new(sizeof(struct file), sizeof(struct file));
}

static bool is_named(const char *path, const char *start)
{
	return !strncmp(basename(path), start, strlen(start));
}

void survey_note(struct vec *files, pid_t pid)
{
	char line[PATH_MAX + 128];
	FILE *maps;

	snprintf(line, sizeof(line), "/proc/%d/maps", pid);
	maps = fopen(line, "re");
	while (maps && fgets(line, sizeof(line), maps)) {
		const char *path = strchr(line, '/');
		struct file file = { "" };

		/* Our own files have every signature. */
		if (!path || !strstr(line, " r-xp ") || is_named(path, "ecotlb") ||
		    is_named(path, "libecotlb"))
			continue;
		snprintf(file.path, sizeof(file.path), "%.*s", (int)strcspn(path, "\n"), path);
		vec_put(files, &file);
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
struct survey survey_end(struct vec *files)
{
	struct survey survey = { .is_static = files->count };

	vec_each(struct file, file, files) {
		find_signatures(&survey, file->path);
		survey.is_static &= !is_named(file->path, "ld-");
		survey.replaces_malloc |= is_named(file->path, "libjemalloc") ||
					  is_named(file->path, "libmimalloc") ||
					  is_named(file->path, "libtcmalloc");
	}
	vec_free(files);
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

bool survey_allows(const struct survey *survey, enum remedy_id id)
{
	switch (id) {
	case REMEDY_RUN:
	case REMEDY_FILES:
	case REMEDY_MADVISE:
		return true;
	case REMEDY_GLIBC_MMAP:
	case REMEDY_GLIBC_TRIM:
		return !survey->replaces_malloc &&
		       !(survey->is_static && survey->has_signature[REMEDY_GO]);
	case REMEDY_USE_JEMALLOC:
	case REMEDY_USE_MIMALLOC:
	case REMEDY_USE_TCMALLOC:
		return !survey->replaces_malloc && !survey->is_static &&
		       is_installed(strchr(remedies[id].prefix, '=') + 1);
	case REMEDY_JEMALLOC:
		return survey->has_signature[id] && !survey->has_signature[REMEDY_RUST_JEMALLOC];
	default:
		return survey->has_signature[id];
	}
}
