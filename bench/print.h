/* SPDX-License-Identifier: MIT */
/* Tables of sides, and single figures. A figure that is NAN is unavailable. */
#ifndef ECOTLB_BENCH_PRINT_H
#define ECOTLB_BENCH_PRINT_H

#include "measure/sides.h"

void print_sides(const char *operation, const struct side *sides, unsigned count);
void print_figure(const char *what, double value, const char *unit);
void print_gains(const struct side *stock, const struct side *ours);

#endif
