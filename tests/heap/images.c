/* SPDX-License-Identifier: MIT */
/*
 * The search for inline system calls.
 *
 *   images fuzz FILE   on damaged copies of a library that has one
 *   images survey      on the files that are named on standard input, naming those that have one
 */
#include "../check.h"
#include "intercept/inline/image.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>

static uint8_t *map_file(const char *path, size_t *size)
{
	int fd = open(path, O_RDONLY);
	uint8_t *bytes =
		mmap(NULL, *size = (size_t)lseek(fd, 0, SEEK_END), PROT_READ, MAP_PRIVATE, fd, 0);

	CHECK(bytes != MAP_FAILED && !close(fd));
	return bytes;
}

static void fuzz(const char *path)
{
	size_t whole;
	const uint8_t *bytes = map_file(path, &whole);
	uint64_t random = 1;

	CHECK(image_check(bytes, whole) >= INLINE_MEMORY);
	for (int round = 0; round < 20000; round++) {
		size_t size = round % 4 ? whole : 1 + next_random(&random) % whole;
		uint8_t *copy = memcpy(malloc(size), bytes, size);

		/* The headers, the code and the table of functions each start a page. */
		for (uint32_t left = 1 + next_random(&random) % 30; left; left--) {
			size_t at = (next_random(&random) % 3 * 4096 + next_random(&random) % 600) %
				    size;

			copy[at] = (uint8_t)next_random(&random);
			if (left % 4 == 0 && at + 2 <= size)
				memcpy(copy + at, (const uint8_t[]){ 0x0f, 0x05 }, 2);
		}
		CHECK(image_check(copy, size) <= INLINE_GIFT);
		free(copy);
	}
}

static void survey(void)
{
	for (char path[PATH_MAX]; fgets(path, sizeof(path), stdin);) {
		uint8_t *bytes;
		size_t size;

		path[strcspn(path, "\n")] = '\0';
		bytes = map_file(path, &size);
		if (image_check(bytes, size))
			puts(path);
		munmap(bytes, size);
	}
}

int main(int argc, char **argv)
{
	if (argc == 3)
		fuzz(argv[2]);
	else
		survey();
	return 0;
}
