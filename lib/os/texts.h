/* SPDX-License-Identifier: MIT */
/* A pool of texts from outside, each kept once and made safe to print. */
#ifndef ECOTLB_OS_TEXTS_H
#define ECOTLB_OS_TEXTS_H

#include "os/rows.h"

#define MAX_TEXT 2048

struct texts {
	struct rows all;
};

struct texts texts_new(void);
void texts_free(struct texts *texts);

/*
 * Equal texts give the same pointer, and NULL or "" gives NULL. The bytes of bad UTF-8, and of
 * characters that control a terminal or reorder a line, become \xNN. It is cut to MAX_TEXT.
 */
const char *texts_add(struct texts *texts, const char *text);
const char *texts_format(struct texts *texts, const char *format, ...) PRINTF_LIKE(2, 3);

/* A file of under `limit` bytes and a zero, to be freed; or NULL with errno, EFBIG if too large. */
char *read_whole_file(const char *path, size_t limit, size_t *length);

/* Past the byte order mark that some editors put at the start of a file. */
const char *skip_byte_order_mark(const char *text);

#endif
