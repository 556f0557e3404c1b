/* SPDX-License-Identifier: MIT */
/* Launches the commands that the user names, and those of the benchmarks. */
#ifndef ECOTLB_SYS_SPAWN_H
#define ECOTLB_SYS_SPAWN_H

#include <sys/types.h>

/*
 * Runs the command as execvp() finds it, and returns its pid or a negative errno. The child is
 * killed when the caller ends. `prepare` runs in the child first, and may choose another signal.
 */
pid_t os_spawn(char *const *command, void (*prepare)(void *context), void *context);

#endif
