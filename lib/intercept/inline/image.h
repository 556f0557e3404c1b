/* SPDX-License-Identifier: MIT */
/* Checks the code of an ELF file for inline system calls. */
#ifndef ECOTLB_INTERCEPT_INLINE_IMAGE_H
#define ECOTLB_INTERCEPT_INLINE_IMAGE_H

#include "intercept/inline/code.h"

/* The bytes may be anything. A file that is no ELF is taken to be all code. */
enum inline_use image_check(const uint8_t *bytes, size_t size);

#endif
