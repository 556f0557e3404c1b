/* SPDX-License-Identifier: MIT */
/* What each argument of a system call is. */
#ifndef ECOTLB_CORES_LAYOUTS_H
#define ECOTLB_CORES_LAYOUTS_H

#include "cores/run.h"

/* The letters are those of the table in layouts.c. */
enum layout_kind {
	NUMBER = '-',
	STRING = 's',
	CHANGEABLE = 'c', /* read, written or both, and at most `size` bytes */
	BYTES_IN = 'i',	  /* the next argument is the length */
	BYTES_OUT = 'o',  /* likewise, and the result is the length that was written */
	VECTOR_IN = 'v',
	VECTOR_OUT = 'V',
	MESSAGE_IN = 'm',
	MESSAGE_OUT = 'M'
};

/* For an ioctl, whose own data can give its size. */
#define UNKNOWN_SIZE (16 * PAGE)

struct layout {
	enum layout_kind kind;
	size_t size;
	size_t unit;
};

struct layout layout_of(const struct call *call, int index);
/* Whether its memory holds no further pointers that Linux may follow. */
bool layout_is_complete(const struct call *call);

#endif
