/* SPDX-License-Identifier: MIT */
#include "cores/launch.h"
#include "sys/call.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

/* Linux's limits for `#!`. */
#define MAX_INTERPRETERS 5
#define FIRST_LINE 256

static const char *judge(long fd, const Elf64_Ehdr *header)
{
	char linker[FIRST_LINE] = "";
	struct stat file = { .st_mode = 0 };
	Elf64_Phdr segment;

	if (header->e_machine != EM_X86_64 || header->e_ident[EI_CLASS] != ELFCLASS64)
		return "is no x86-64 program";
	os_syscall(SYS_fstat, fd, &file);
	if ((file.st_mode & S_ISUID && file.st_uid != os_syscall(SYS_getuid)) ||
	    (file.st_mode & S_ISGID && file.st_gid != os_syscall(SYS_getgid)))
		return "is setuid or setgid";
	for (int i = 0; i < header->e_phnum &&
			os_syscall(SYS_pread64, fd, &segment, sizeof(segment),
				   header->e_phoff + i * sizeof(segment)) == sizeof(segment);
	     i++) {
		if (segment.p_type == PT_INTERP)
			os_syscall(SYS_pread64, fd, linker, sizeof(linker) - 1, segment.p_offset);
	}
	return !*linker			    ? "is statically linked"
	       : strstr(linker, "ld-linux") ? NULL
					    : "does not use glibc";
}

const char *launch_obstacle(const char *path)
{
	union {
		char text[FIRST_LINE + 1];
		Elf64_Ehdr header;
	} start;
	const char *obstacle = NULL;

	for (int depth = 0; path && depth < MAX_INTERPRETERS; depth++) {
		long fd = os_syscall(SYS_access, path, X_OK)
				  ?: os_syscall(SYS_openat, AT_FDCWD, path,
						O_RDONLY | O_NONBLOCK | O_CLOEXEC);
		char *name = start.text + strlen("#!");

		if (fd < 0)
			break;
		memset(&start, 0, sizeof(start));
		os_syscall(SYS_pread64, fd, &start, FIRST_LINE, 0);
		if (!memcmp(&start, ELFMAG, SELFMAG))
			obstacle = judge(fd, &start.header);
		os_syscall(SYS_close, fd);
		path = NULL;
		if (!strncmp(start.text, "#!", strlen("#!"))) {
			path = name += strspn(name, " \t");
			name[strcspn(name, " \t\n")] = '\0';
		}
	}
	return obstacle;
}
