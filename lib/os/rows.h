/* SPDX-License-Identifier: MIT */
/*
 * Rows in the order they were added, found by their first bytes. Ids start at 1; row 0 is all zero
 * and stands for none. Adding moves the rows. For the command only: it exits when memory runs out.
 */
#ifndef ECOTLB_OS_ROWS_H
#define ECOTLB_OS_ROWS_H

#include "base.h"

struct rows {
	void *data;
	uint32_t *index;
	uint32_t count;
	uint32_t capacity;
	uint32_t row_size;
	uint32_t key_size; /* a multiple of 8, with no padding; 0 for a plain list */
};

/* The key is what comes before `first_value`. */
#define ROWS_OF(type, first_value) rows_new(sizeof(type), offsetof(type, first_value))
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `row` */
#define rows_each(type, row, table) \
	for (type *row = (type *)(table)->data + 1; row <= (type *)(table)->data + (table)->count; \
	     row++)
/* NOLINTEND(bugprone-macro-parentheses) */

struct rows rows_new(size_t row_size, size_t key_size);
void rows_free(struct rows *table);

static inline void *rows_at(const struct rows *table, uint64_t id)
{
	return (char *)table->data + id * table->row_size;
}

static inline uint32_t rows_id(const struct rows *table, const void *row)
{
	return (uint32_t)(((const char *)row - (char *)table->data) / table->row_size);
}

/* The id of the row with the same key, or 0. */
uint32_t rows_find(const struct rows *table, const void *row);
/* The same, but a copy of `row` is added if there is none. */
uint32_t rows_put(struct rows *table, const void *row);
void *rows_get(struct rows *table, const void *row);
/* Changes the ids. */
void rows_sort(struct rows *table, int (*compare)(const void *, const void *, void *),
	       void *context);
void rows_clear(struct rows *table);

/* Exits if it is NULL. */
void *must_have(void *memory);

#endif
