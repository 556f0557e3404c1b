/* SPDX-License-Identifier: MIT */
#include "sys/per_process.h"

#include "sys/memory.h"

void *per_process_create(struct per_process *pointer, size_t size, void (*init)(void *object))
{
	struct per_process_page *old = pointer->page, *page;
	void *object = per_process_get(pointer);

	if (object)
		return object;
	page = os_map_unforked(sizeof(*page));
	object = page ? os_map(size) : NULL;
	if (object) {
		if (init)
			init(object);
		page->object = object;
		page->pid = os_feature_allowed(OS_WIPE_ON_FORK) ? 0 : os_optional(SYS_getpid);
		/* Pairs with per_process_get(). */
		if (atomic_compare_exchange_strong(&pointer->page, &old, page))
			return object;
	}
	os_unmap(object, size);
	os_unmap(page, sizeof(*page));
	return per_process_get(pointer);
}

void per_process_clear(struct per_process *pointer)
{
	pointer->page = NULL;
}
