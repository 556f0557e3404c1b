/* SPDX-License-Identifier: MIT */
/* An exec. The launcher's run goes on in the new program, but not in a child's. */
#ifndef ECOTLB_CORES_EXEC_H
#define ECOTLB_CORES_EXEC_H

#include "cores/run.h"

/* `report_fd` is -1 if there is no launcher. */
void exec_init(int report_fd);
/* execve or execveat. */
long exec_call(const struct call *call);

#endif
