/* SPDX-License-Identifier: MIT */
#include "os/rows.h"

#include "os/log.h"

#include <stdlib.h>

#define FIRST_CAPACITY 16

void *must_have(void *memory)
{
	if (!memory) {
		os_log("out of memory");
		exit(EXIT_FAILURE);
	}
	return memory;
}

/* The place in the index that has this key, or that would. The index is at most half full. */
static uint32_t *place_of(const struct rows *table, const void *row)
{
	uint64_t hash = 0, word;

	for (size_t at = 0; at < table->key_size; at += sizeof(word)) {
		memcpy(&word, (const char *)row + at, sizeof(word));
		hash = hash_mix(hash, word);
	}
	for (hash = hash_mix(hash, 0) >> 32;; hash++) {
		uint32_t *place = &table->index[hash & (2 * table->capacity - 1)];

		if (!*place || !memcmp(rows_at(table, *place), row, table->key_size))
			return place;
	}
}

static void reindex(struct rows *table)
{
	if (!table->key_size)
		return;
	free(table->index);
	table->index = must_have(calloc(2 * (size_t)table->capacity, sizeof(*table->index)));
	for (uint32_t id = 1; id <= table->count; id++)
		*place_of(table, rows_at(table, id)) = id;
}

struct rows rows_new(size_t row_size, size_t key_size)
{
	struct rows table = { .data = must_have(calloc(FIRST_CAPACITY, row_size)),
			      .capacity = FIRST_CAPACITY,
			      .row_size = (uint32_t)row_size,
			      .key_size = (uint32_t)key_size };

	reindex(&table);
	return table;
}

void rows_free(struct rows *table)
{
	free(table->data);
	free(table->index);
}

uint32_t rows_find(const struct rows *table, const void *row)
{
	return table->key_size ? *place_of(table, row) : 0;
}

uint32_t rows_put(struct rows *table, const void *row)
{
	uint32_t id = rows_find(table, row);

	if (id)
		return id;
	id = ++table->count;
	memcpy(rows_at(table, id), row, table->row_size);
	if (id + 1 == table->capacity) {
		table->capacity *= 2;
		table->data =
			must_have(reallocarray(table->data, table->capacity, table->row_size));
		reindex(table);
	} else if (table->key_size) {
		*place_of(table, row) = id;
	}
	return id;
}

void *rows_get(struct rows *table, const void *row)
{
	uint32_t id = rows_put(table, row);

	return rows_at(table, id);
}

void rows_sort(struct rows *table, int (*compare)(const void *, const void *, void *),
	       void *context)
{
	qsort_r(rows_at(table, 1), table->count, table->row_size, compare, context);
	reindex(table);
}

void rows_clear(struct rows *table)
{
	table->count = 0;
	reindex(table);
}
