/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_FAR_LOGGER_H
#define ECOTLB_FAR_LOGGER_H

#include "far/state.h"

/* The body of the logger's thread. Returns after logger_stop(). */
void logger_run(struct pager *pager);
/* Also joins the thread. */
/* To those in `rights`. */
void logger_set_rights(struct pager *pager);
void logger_stop(struct pager *pager);
/* To the log, from the pager's thread. */
void pager_log(struct pager *pager, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
