/* SPDX-License-Identifier: MIT */
/* Result files of the subcommands. A file that cannot be written ends the command. */
#ifndef ECOTLB_TOOLS_OUTPUT_H
#define ECOTLB_TOOLS_OUTPUT_H

#include <jansson.h>
#include <stdio.h>

/* These take the reference. */
void cli_print_json(FILE *out, json_t *json);
void cli_write_json(const char *path, json_t *json);

/* A file that is put together in memory, and then written whole, unless `path` is NULL. */
struct cli_buffer {
	FILE *out;
	char *text;
	size_t size;
};

FILE *cli_buffer_begin(struct cli_buffer *buffer);
void cli_buffer_end(struct cli_buffer *buffer, const char *path);

#endif
