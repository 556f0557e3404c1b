/* SPDX-License-Identifier: MIT */
/* ripgrep over real source text: the system's headers, copied until there are enough. */
#include "bench.h"
#include "print.h"
#include "sys/call.h"
#include "sys/clock.h"
#include "sys/cpus.h"

#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdlib.h>
#include <unistd.h>

#define SOURCE "/usr/include"
#define FILES_PER_FOLDER 100

static unsigned copied;

static int copy_file(const char *path, const struct stat *file, int type, struct FTW *where)
{
	FILE *in = type == FTW_F && file->st_size ? fopen(path, "re") : NULL;
	char *text = in ? malloc((size_t)file->st_size) : NULL, name[64];

	(void)where;
	if (text) {
		snprintf(name, sizeof(name), "tree/%u/%u.h", copied / FILES_PER_FOLDER, copied);
		scratch_write(name, text, fread(text, 1, (size_t)file->st_size, in));
		copied++;
	}
	free(text);
	if (in)
		fclose(in);
	return copied == SEARCH_FILES;
}

/* Of the lines in any order, since two threads print them in none. */
static uint64_t digest(const char *text)
{
	uint64_t sum = 0;

	for (uint64_t line = 0; *text; text++) {
		line = hash_mix(line + 1, (unsigned char)*text);
		if (*text == '\n') {
			sum += line;
			line = 0;
		}
	}
	return sum;
}

struct search {
	char *tree;
	uint64_t digest;
};

static struct sample run(const struct side *side, void *context)
{
	struct search *search = context;
	int64_t interrupts = os_tlb_interrupts();
	uint64_t began = os_now_ns();
	struct child child = child_start(side->prefix, ARGS("rg", "--no-config", "-j2", "--mmap",
							    "-n", "mmap", search->tree));
	char *output = child_finish(&child);
	struct sample sample = sample_of(&child, SEARCH_FILES,
					 (double)(os_now_ns() - began) / SEARCH_FILES, interrupts);

	search->digest = search->digest ?: digest(output);
	if (search->digest != digest(output))
		errx(1, "rg printed different lines under '%s'", side->name);
	free(output);
	return sample;
}

char *search_make_tree(void)
{
	char *tree = scratch_path("tree");
	int folder;

	scratch_write("tree/.keep", "", 0);
	while (copied < SEARCH_FILES) {
		if (nftw(SOURCE, copy_file, 8, FTW_PHYS) < 0 || !copied)
			errx(1, "cannot copy files from " SOURCE);
	}
	/* Writeback would compete with the search. */
	folder = open(tree, O_RDONLY | O_CLOEXEC);
	if (folder < 0 || syncfs(folder) || close(folder))
		err(1, "cannot sync %s", tree);
	return tree;
}

void bench_rg(void)
{
	struct side sides[] = { STOCK, ECOTLB_RUN(DEFERS_MOST, "--files", "--") };
	struct search search = { .tree = search_make_tree() };

	run(&sides[0], &search);
	interleave(sides, 2, run, &search);
	print_sides("file", sides, 2);
	print_gains(&sides[0], &sides[1]);
	puts("  identical output: in every run");
	free(search.tree);
}
