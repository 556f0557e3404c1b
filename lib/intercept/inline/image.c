/* SPDX-License-Identifier: MIT */
/* The table in .eh_frame_hdr gives the function round a candidate, from whose start it is decoded.
 */
#include "intercept/inline/image.h"

#include "util/range.h"

#include <link.h>

/* Decoding falls into step within a few instructions. */
#define LEAD_IN 64

/* A version, and the encodings that every linker uses: 4 bytes each, relative to the header. */
#define TABLE_FORMAT 0x3b031b01
#define TABLE_COUNT 8
#define TABLE_ENTRIES 12
#define FDE_LENGTH_OF_CODE 12

struct image {
	const uint8_t *bytes;
	size_t size;
	ElfW(Ehdr) header;
	ElfW(Phdr) table; /* past the end of the file if there is none */
};

/* Zero past the end of the file. */
static void read_at(const struct image *image, uint64_t offset, void *to, size_t size)
{
	memset(to, 0, size);
	if (offset < image->size && size <= image->size - offset)
		memcpy(to, image->bytes + offset, size);
}

static int32_t word_at(const struct image *image, uint64_t offset)
{
	int32_t word;

	read_at(image, offset, &word, sizeof(word));
	return word;
}

/* The addresses of the last function that starts at or before `address`, if any. */
static struct range function_before(const struct image *image, uint64_t address)
{
	const ElfW(Phdr) *table = &image->table;
	uint64_t low = 0, high = (uint32_t)word_at(image, table->p_offset + TABLE_COUNT), entry,
		 start;

	if (word_at(image, table->p_offset) != TABLE_FORMAT)
		return (struct range){ 0 };
	while (low < high) {
		uint64_t middle = (low + high) / 2;

		entry = table->p_offset + TABLE_ENTRIES + 8 * middle;
		if (table->p_vaddr + word_at(image, entry) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return (struct range){ 0 };
	entry = table->p_offset + TABLE_ENTRIES + 8 * (low - 1);
	start = table->p_vaddr + word_at(image, entry);
	entry = table->p_offset + word_at(image, entry + 4);
	return (struct range){ start,
			       start + (uint32_t)word_at(image, entry + FDE_LENGTH_OF_CODE) };
}

static enum inline_use check_segment(const struct image *image, const ElfW(Phdr) * segment)
{
	size_t offset = min_u64(segment->p_offset, image->size);
	size_t size = min_u64(segment->p_filesz, image->size - offset);
	const uint8_t *code = image->bytes + offset;
	enum inline_use use = INLINE_NONE;

	for (size_t at = 0;
	     (at = (size_t)(code_find_call(code + at, code + size) - code)) < size;) {
		struct range part = function_before(image, segment->p_vaddr + at);
		bool is_function;

		part = (struct range){ part.start - segment->p_vaddr, part.end - segment->p_vaddr };
		is_function = part.start <= at && at < part.end && part.end <= size;
		if (!is_function)
			part = (struct range){ at - min_u64(at, LEAD_IN), min_u64(at + 4, size) };
		use = max_u64(use, code_check(code + part.start, code + part.end, is_function));
		at = is_function ? part.end : at + 1;
	}
	return use;
}

enum inline_use image_check(const uint8_t *bytes, size_t size)
{
	struct image image = { bytes, size, .table.p_offset = size };
	enum inline_use use = INLINE_NONE;
	ElfW(Phdr) segment;

	read_at(&image, 0, &image.header, sizeof(image.header));
	if (memcmp(image.header.e_ident, ELFMAG, SELFMAG) != 0)
		return check_segment(&image, &(ElfW(Phdr)){ .p_filesz = size });
	for (int pass = 0; pass < 2; pass++) {
		for (size_t i = 0; i < image.header.e_phnum; i++) {
			read_at(&image, image.header.e_phoff + i * sizeof(segment), &segment,
				sizeof(segment));
			if (segment.p_type == PT_GNU_EH_FRAME)
				image.table = segment;
			else if (pass && segment.p_type == PT_LOAD && segment.p_flags & PF_X)
				use = max_u64(use, check_segment(&image, &segment));
		}
	}
	return use;
}
