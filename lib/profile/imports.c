/* SPDX-License-Identifier: MIT */
#include "profile/imports.h"

#include <string.h>

#define CALL_BYTES 6 /* of one through the GOT. A direct call has one less */
#define STUB_BYTES 11

static const uint8_t *code_at(Elf *elf, uint64_t address, size_t size)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		Elf_Data *data;

		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR) ||
		    address - header.sh_addr >= header.sh_size)
			continue;
		data = elf_rawdata(section, NULL);
		if (data && data->d_buf && address - header.sh_addr + size <= data->d_size)
			return (const uint8_t *)data->d_buf + (address - header.sh_addr);
	}
	return NULL;
}

static uint64_t target_of(const uint8_t *displacement, uint64_t next_instruction)
{
	int32_t distance;

	memcpy(&distance, displacement, sizeof(distance));
	return next_instruction + (uint64_t)distance;
}

/* Or 0. A stub's jump may come after endbr64 and a prefix. */
static uint64_t entry_of_stub(Elf *elf, uint64_t stub)
{
	const uint8_t *code = code_at(elf, stub, CALL_BYTES);
	size_t at = 0;

	if (code && !memcmp(code, "\xf3\x0f\x1e\xfa", 4) && (code = code_at(elf, stub, STUB_BYTES)))
		at = code[4] == 0xf2 ? 5 : 4;
	return code && code[at] == 0xff && code[at + 1] == 0x25
		       ? target_of(code + at + 2, stub + at + CALL_BYTES)
		       : 0;
}

static const char *symbol_name(Elf *elf, size_t table, size_t index)
{
	Elf_Scn *section = elf_getscn(elf, table);
	GElf_Shdr header;
	GElf_Sym symbol;

	return index && gelf_getshdr(section, &header) &&
			       gelf_getsym(elf_getdata(section, NULL), (int)index, &symbol)
		       ? elf_strptr(elf, header.sh_link, symbol.st_name)
		       : NULL;
}

static const char *name_of_entry(Elf *elf, uint64_t entry)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Rela relocation;
		GElf_Shdr header;
		Elf_Data *data = gelf_getshdr(section, &header) && header.sh_type == SHT_RELA
					 ? elf_getdata(section, NULL)
					 : NULL;

		for (int i = 0; data && gelf_getrela(data, i, &relocation); i++) {
			if (relocation.r_offset == entry)
				return symbol_name(elf, header.sh_link,
						   GELF_R_SYM(relocation.r_info));
		}
	}
	return NULL;
}

const char *import_called(Elf *elf, uint64_t return_address)
{
	const uint8_t *call = code_at(elf, return_address - CALL_BYTES, CALL_BYTES);
	uint64_t entry = call ? target_of(call + 2, return_address) : 0;

	if (call && call[1] == 0xe8)
		entry = entry_of_stub(elf, entry);
	else if (call && (call[0] != 0xff || call[1] != 0x15))
		entry = 0;
	return entry ? name_of_entry(elf, entry) : NULL;
}
