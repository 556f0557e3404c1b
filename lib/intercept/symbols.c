/* SPDX-License-Identifier: MIT */
#include "intercept/symbols.h"

#include "util/base.h"

#include <sys/auxv.h>

#pragma weak _r_debug

/* Through the program's own headers, since musl has no _r_debug. */
static const struct r_debug *linker_state(void)
{
	const ElfW(Phdr) *headers = (const void *)getauxval(AT_PHDR);
	uintptr_t base = 0;

	for (size_t i = 0; !&_r_debug && i < getauxval(AT_PHNUM); i++) {
		if (headers[i].p_type == PT_PHDR)
			base = (uintptr_t)headers - headers[i].p_vaddr;
		for (const ElfW(Dyn) *entry = (const void *)(base + headers[i].p_vaddr);
		     headers[i].p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++) {
			if (entry->d_tag == DT_DEBUG)
				return (const void *)entry->d_un.d_ptr;
		}
	}
	return &_r_debug;
}

uintptr_t symbols_linker_code(void)
{
	return linker_state()->r_brk;
}

const struct link_map *symbols_self(void)
{
	const struct r_debug *linker = linker_state();
	const struct link_map *object = linker ? linker->r_map : NULL;

	while (object && object->l_ld != _DYNAMIC)
		object = object->l_next;
	return object;
}

static const void *table_of(const struct link_map *object, ElfW(Sxword) tag)
{
	for (const ElfW(Dyn) *entry = object->l_ld; entry->d_tag != DT_NULL; entry++) {
		ElfW(Addr) address = entry->d_un.d_ptr;

		/* The dynamic linker does not relocate a section that is read-only. */
		if (entry->d_tag == tag)
			return (void *)(address < object->l_addr ? address + object->l_addr
								 : address);
	}
	return NULL;
}

void *symbols_find(const struct link_map *object, const char *name)
{
	const struct {
		uint32_t buckets, first_symbol, filter_words, filter_shift;
		ElfW(Addr) filter[];
	} *table = object ? table_of(object, DT_GNU_HASH) : NULL;
	const uint32_t *buckets, *chain;
	const ElfW(Sym) * symbols;
	uint32_t hash = 5381;

	if (!table || !table->buckets)
		return NULL;
	for (const char *letter = name; *letter; letter++)
		hash = hash * 33 + (unsigned char)*letter;
	buckets = (const uint32_t *)&table->filter[table->filter_words];
	chain = buckets + table->buckets;
	symbols = table_of(object, DT_SYMTAB);
	/* The lowest bit marks the last symbol of a bucket. */
	for (uint32_t i = buckets[hash % table->buckets]; i;
	     i = chain[i - table->first_symbol] & 1 ? 0 : i + 1) {
		if (symbols[i].st_shndx != SHN_UNDEF &&
		    symbols_equal((const char *)table_of(object, DT_STRTAB) + symbols[i].st_name,
				  name))
			return (void *)(object->l_addr + symbols[i].st_value);
	}
	return NULL;
}

const struct link_map *symbols_next_object(const char *name)
{
	const struct link_map *object = symbols_self();

	while (object && (object = object->l_next) && !symbols_find(object, name))
		;
	return object;
}

void *symbols_next(const char *name)
{
	return symbols_find(symbols_next_object(name), name);
}
