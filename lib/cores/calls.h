/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_CORES_CALLS_H
#define ECOTLB_CORES_CALLS_H

#include "cores/run.h"

/* Serves a system call of the program's, refuses it, or passes it to Linux. */
long calls_serve(const struct call *call);

#endif
