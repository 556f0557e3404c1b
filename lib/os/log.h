/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_OS_LOG_H
#define ECOTLB_OS_LOG_H

#include "base.h"

/* One line to the log callback. Control characters in it become '?'. Keeps errno. */
void os_log(const char *format, ...) PRINTF_LIKE(1, 2);

#endif
