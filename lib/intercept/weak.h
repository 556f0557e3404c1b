/* SPDX-License-Identifier: MIT */
/*
 * The build puts this before every source file of the preload libraries. Children inherit those,
 * and one that is linked with musl would not start if they needed a name that only glibc has.
 */
#include <dlfcn.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#pragma weak dladdr1
#pragma weak getcpu
#pragma weak secure_getenv
#pragma weak strerrordesc_np
/* From glibc 2.38, these stand for names of its own. */
#pragma weak strtol
#pragma weak strtoull
