/* SPDX-License-Identifier: MIT */
#include "heap/zero.h"

#include "sys/features.h"
#include "sys/memory.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define CHUNK_PAGES 1024

/*
 * Looking at a blank page wastes about as much time as a written one saves, and looking at an
 * absent one a small part of that. The waste may lead by about the time of one flush.
 */
#define ABSENT_PER_BLANK 64
#define LEAD 64

/* Zeroing this much would empty the caches. Going round them takes half the time. */
#define MIN_STREAMED (8 * MIB)

static void clear(char *page, size_t size, bool stream)
{
#ifdef __SSE2__
	for (__m128i *at = (void *)page; stream && at < (__m128i *)(page + size); at += 4) {
		_mm_stream_si128(at, _mm_setzero_si128());
		_mm_stream_si128(at + 1, _mm_setzero_si128());
		_mm_stream_si128(at + 2, _mm_setzero_si128());
		_mm_stream_si128(at + 3, _mm_setzero_si128());
	}
	if (stream)
		return;
#endif
	(void)stream;
	/* Past 2 KiB, glibc uses `rep stosb`, which can take twice as long for a page. */
	memset(page, 0, size / 2);
	memset(page + size / 2, 0, size / 2);
}

static bool is_blank(const char *page, size_t size)
{
	return !page[0] && !memcmp(page, page + 1, size - 1);
}

static void find_resident(uintptr_t start, size_t pages, unsigned char *resident)
{
	if (!os_feature_allowed(OS_MINCORE) ||
	    os_syscall(SYS_mincore, start, pages * os_page_size(), resident))
		memset(resident, 1, pages);
}

/* mincore() calls a page in swap absent, so absent pages are dropped. That seldom flushes. */
static bool drop(uintptr_t start, uintptr_t end)
{
	return start == end || !os_optional(SYS_madvise, start, end - start, MADV_DONTNEED);
}

uintptr_t zero_while_dense(struct range range, uint64_t *pages)
{
	size_t size = os_page_size(), count = range_length(range) / size;
	bool stream = range_length(range) >= MIN_STREAMED;
	long lead = LEAD * ABSENT_PER_BLANK;
	unsigned char resident[CHUNK_PAGES] = { 0 };
	uintptr_t done = range.start, at = range.start;

	for (size_t i = 0; i < count && lead > 0; i++, at += size) {
		if (i % CHUNK_PAGES == 0)
			find_resident(at, min_u64(count - i, CHUNK_PAGES), resident);
		if (!(resident[i % CHUNK_PAGES] & 1)) {
			lead--;
			continue;
		}
		if (!drop(done, at))
			break;
		/* It may be the shared zero page, and a write to that is a shootdown. */
		if (is_blank((char *)at, size)) {
			lead -= ABSENT_PER_BLANK;
		} else {
			clear((char *)at, size, stream);
			lead += ABSENT_PER_BLANK;
		}
		done = at + size;
		++*pages;
	}
#ifdef __SSE2__
	_mm_sfence(); /* orders streamed stores before the one that gives the range to a thread */
#endif
	return at == range.end && drop(done, at) ? at : done;
}

uint64_t zero_range(struct range range, int flags)
{
	uint64_t pages = 0;

	/* Nobody maps one page to leave it untouched. */
	if (range_length(range) == os_page_size()) {
		clear((char *)range.start, range_length(range), false);
		return 1;
	}
	range.start = zero_while_dense(range, &pages);
	if (!drop(range.start, range.end) &&
	    os_failed(os_syscall(SYS_mmap, range.start, range_length(range), PROT_READ | PROT_WRITE,
				 flags | MAP_FIXED, -1)))
		memset((void *)range.start, 0, range_length(range));
	return pages;
}
