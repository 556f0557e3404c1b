/* SPDX-License-Identifier: MIT */
#include "output.h"

#include "cli.h"
#include "sys/output.h"
#include "util/vec.h"

static void write_text(const char *path, const char *text)
{
	cli_exit_unless_written(path, os_write_output(path, text));
}

void cli_print_json(FILE *out, json_t *json)
{
	json_dumpf(must_have(json), out, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
	fputc('\n', out);
	json_decref(json);
}

void cli_write_json(const char *path, json_t *json)
{
	struct cli_buffer buffer;

	cli_print_json(cli_buffer_begin(&buffer), json);
	cli_buffer_end(&buffer, path);
}

FILE *cli_buffer_begin(struct cli_buffer *buffer)
{
	return buffer->out = must_have(open_memstream(&buffer->text, &buffer->size));
}

void cli_buffer_end(struct cli_buffer *buffer, const char *path)
{
	if (fclose(buffer->out))
		cli_exit(EXIT_FAILURE, "out of memory");
	if (path)
		write_text(path, buffer->text);
	free(buffer->text);
}
