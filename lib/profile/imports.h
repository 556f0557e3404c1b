/* SPDX-License-Identifier: MIT */
/* Which imported function an x86-64 call goes to. After a tail call, no frame has its name. */
#ifndef ECOTLB_PROFILE_IMPORTS_H
#define ECOTLB_PROFILE_IMPORTS_H

#include <gelf.h>

/* NULL unless a call through the PLT or the GOT ends just before that address of the file. */
const char *import_called(Elf *elf, uint64_t return_address);

#endif
