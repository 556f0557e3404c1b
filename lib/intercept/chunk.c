/* SPDX-License-Identifier: MIT */
/* See sysmalloc_mmap() and munmap_chunk() in glibc's malloc.c. */
#include "intercept/chunk.h"

#include "heap/heap.h"
#include "sys/memory.h"

#define IS_MAPPED 2
#define FLAGS 7

/* glibc maps a new block of this size, and learns no new threshold from its free. */
#define ALWAYS_MAPPED (33 * MIB)

struct header {
	size_t offset; /* of the header, in the mapping */
	size_t size;   /* from there, with the flags */
};

/* What the size leaves out at the end of the mapping: nothing, or from glibc 2.43 a header. */
static _Atomic size_t trailer;

static struct header *header_of(const void *block)
{
	return (struct header *)block - 1;
}

bool chunk_learn(void *(*allocate)(size_t), void (*release)(void *))
{
	struct header header = { 0 };
	void *block = &header;
	bool is_known = false;

	/* Its heap may have that much free. */
	for (size_t size = ALWAYS_MAPPED; block && !(header.size & IS_MAPPED); size *= 2) {
		block = allocate(size);
		header = block ? *header_of(block) : (struct header){ 0 };
		is_known = (header.size & FLAGS) == IS_MAPPED && !header.offset &&
			   (uintptr_t)block % os_page_size() == CHUNK_HEADER;
		release(block);
	}
	trailer = -(header.size & ~FLAGS) % os_page_size();
	return is_known && (!trailer || trailer == CHUNK_HEADER);
}

size_t chunk_length(size_t offset, size_t size)
{
	return size < HEAP_MAX_ZONE ? round_up(offset + size + trailer, os_page_size()) : 0;
}

void *chunk_make(struct range pages, size_t offset)
{
	char *block = (char *)pages.start + offset;

	offset -= CHUNK_HEADER;
	*header_of(block) =
		(struct header){ offset, (range_length(pages) - offset - trailer) | IS_MAPPED };
	return block;
}

struct range chunk_pages(const void *block)
{
	const struct header *header = header_of(block);
	uintptr_t start = (uintptr_t)header - header->offset;
	uintptr_t end = (uintptr_t)header + (header->size & ~FLAGS) + trailer;

	if ((header->size & FLAGS) != IS_MAPPED || header->offset >= os_page_size() ||
	    (start | end) % os_page_size() || end <= start)
		return (struct range){ 0 };
	return (struct range){ start, end };
}
