/* SPDX-License-Identifier: MIT */
/* The real library's figures for `compare`, from a program of its own, which starts servers. */
#ifndef ECOTLB_TOOLS_MEASURE_H
#define ECOTLB_TOOLS_MEASURE_H

#include <jansson.h>

/* An object of numbers, or one with only "why". */
json_t *measure_job(const char *job);

#endif
