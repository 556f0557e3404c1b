/* SPDX-License-Identifier: MIT */
#ifndef ECOTLB_CORES_START_H
#define ECOTLB_CORES_START_H

#include "cores/report.h"

/*
 * Makes the calling process the first core of a run with the report's settings. `scheme` may be
 * NULL, and `report_fd` is -1 if there is no launcher. Returns 0, or a negative errno after logging
 * the cause, with the process as it was.
 */
int start_run(struct cores_report *its_report, const struct ecotlb_emu_scheme *scheme,
	      int report_fd);

#endif
