/* SPDX-License-Identifier: MIT */
/* Names and lines, from a module or from its separate debug file. */
#define HAVE_DECL_BASENAME 1 /* for libiberty */
#include "profile/symbols.h"
#include "bpf/profile.h"
#include "profile/imports.h"
#include "profile/place.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <libiberty/demangle.h>
#include <stdlib.h>
#include <unistd.h>

static const char *add_name(struct string_table *strings, const char *name)
{
	char *bare, *plain;
	const char *text;

	if (!name)
		return NULL;
	bare = must_have(strndup(name, strcspn(name, "@")));
	plain = rust_demangle(bare, DMGL_NO_OPTS)
			?: cplus_demangle_v3(bare, DMGL_PARAMS | DMGL_ANSI);
	text = string_table_add(strings, plain ?: bare);
	free(plain);
	free(bare);
	return text;
}

static bool find_unit(Dwarf *dwarf, Dwarf_Addr address, Dwarf_Die *unit)
{
	if (dwarf_addrdie(dwarf, address, unit))
		return true;
	/* clang writes no index of addresses. */
	for (Dwarf_CU *at = NULL; !dwarf_get_units(dwarf, at, &at, NULL, NULL, unit, NULL);) {
		if (dwarf_haspc(unit, address) > 0)
			return true;
	}
	return false;
}

static const char *innermost_inlined(struct string_table *strings, Dwarf_Die *unit,
				     Dwarf_Addr address)
{
	const char *name = NULL;
	Dwarf_Attribute attribute;
	Dwarf_Die *scopes = NULL;
	int count = dwarf_getscopes(unit, address, &scopes);

	for (int i = 0; i < count && !name; i++) {
		if (dwarf_tag(&scopes[i]) == DW_TAG_inlined_subroutine)
			name = dwarf_formstring(dwarf_attr_integrate(&scopes[i], DW_AT_linkage_name,
								     &attribute))
				       ?: dwarf_diename(&scopes[i]);
	}
	free(scopes);
	return add_name(strings, name);
}

static void resolve(Dwfl_Module *module, struct string_table *strings, struct frame *frame)
{
	Dwarf_Addr bias = 0, address;
	const char *name;
	Dwarf_Line *line;
	GElf_Sym symbol;
	GElf_Off offset;
	Dwarf_Die unit;
	Dwarf *dwarf;
	int number = 0;

	dwfl_module_getelf(module, &bias);
	address = frame->offset + bias;
	name = dwfl_module_addrinfo(module, address, &offset, &symbol, NULL, NULL, NULL);
	/* In a stripped file, the nearest symbol is of some other function. */
	if (name && offset < symbol.st_size)
		frame->function = add_name(strings, name);

	dwarf = dwfl_module_getdwarf(module, &bias);
	if (!dwarf || !find_unit(dwarf, address - bias, &unit))
		return;
	line = dwarf_getsrc_die(&unit, address - bias);
	if (line && !dwarf_lineno(line, &number) && number > 0) {
		frame->file = string_table_add(strings, dwarf_linesrc(line, NULL, NULL));
		frame->line = (uint64_t)number;
	}
	frame->inlined = innermost_inlined(strings, &unit, address - bias);
}

/* `*opened` is NULL if it cannot be read. */
static Dwfl *open_module(const struct module *module, Dwfl_Module **opened)
{
	static const Dwfl_Callbacks callbacks = { .find_elf = dwfl_build_id_find_elf,
						  .find_debuginfo = dwfl_standard_find_debuginfo };
	Dwfl *dwfl = must_have(dwfl_begin(&callbacks));
	int fd = dup(module->fd);

	*opened = fd < 0 ? NULL : dwfl_report_elf(dwfl, module->path, module->path, fd, 0, true);
	if (!*opened && fd >= 0)
		close(fd);
	dwfl_report_end(dwfl, NULL, NULL);
	return dwfl;
}

/* By its table of size classes, which a stripped static program has too. */
static bool has_musl_malloc(Elf *elf)
{
	static const uint16_t sizes[] = { 9, 10, 12, 15, 18, 20, 25, 31, 36, 42, 50, 63 };
	size_t names;

	if (!elf || elf_getshdrstrndx(elf, &names))
		return false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(elf, names, header.sh_name)
					   : NULL;
		Elf_Data *data =
			name && !strcmp(name, ".rodata") ? elf_rawdata(section, NULL) : NULL;

		if (data && data->d_buf)
			return memmem(data->d_buf, data->d_size, sizes, sizeof(sizes));
	}
	return false;
}

static void resolve_module(const struct module *module, struct recording *recording)
{
	const char *path = string_table_add(&recording->strings, module->path);
	const char *build_id = string_table_add(&recording->strings, module->build_id);
	Dwfl_Module *opened;
	Dwfl *dwfl = open_module(module, &opened);
	Dwarf_Addr bias;
	Elf *elf = opened ? dwfl_module_getelf(opened, &bias) : NULL;
	bool musl = has_musl_malloc(elf);

	vec_each(struct frame, frame, &recording->frames) {
		if (!opened || frame->module != path || frame->build_id != build_id)
			continue;
		resolve(opened, &recording->strings, frame);
		frame->musl = musl;
		frame->callee =
			add_name(&recording->strings, import_called(elf, frame->offset + 1));
	}
	dwfl_end(dwfl);
}

static bool has_empty_frame(Dwarf_CFI *cfi, uint64_t address)
{
	Dwarf_Frame *rules = NULL;
	Dwarf_Op *ops;
	size_t count;
	bool is_empty = cfi && !dwarf_cfi_addrframe(cfi, address, &rules) &&
			!dwarf_frame_cfa(rules, &ops, &count) && count == 1 &&
			ops->atom == DW_OP_bregx && ops->number == REGISTER_SP &&
			ops->number2 == sizeof(uint64_t);

	free(rules);
	return is_empty;
}

bool place_name(struct string_table *strings, const char *path, uint64_t file_offset,
		struct frame *frame)
{
	struct modules modules = modules_new();
	struct stat file = { .st_ino = 0 };
	struct module *module;
	Dwfl_Module *opened;
	bool is_leaf;
	Dwfl *dwfl;

	stat(path, &file);
	module = modules_get(&modules, path, file.st_ino);
	module_open(module, 0, 0, 0);
	*frame = (struct frame){ .module = string_table_add(strings, path),
				 .offset = module_address(module, file_offset) };
	dwfl = open_module(module, &opened);
	if (opened)
		resolve(opened, strings, frame);
	is_leaf = opened && has_empty_frame(module_cfi(&modules, module), frame->offset);
	dwfl_end(dwfl);
	modules_free(&modules);
	return is_leaf;
}

void symbols_resolve(struct modules *modules, struct recording *recording)
{
	vec_each(struct module *, module, &modules->all) {
		if ((*module)->fd >= 0 && module_is_unchanged(*module))
			resolve_module(*module, recording);
	}
}
