/* SPDX-License-Identifier: MIT */
/* Apache with one mpm_event process of 25 threads on loopback, loaded by wrk -t1 -c16. */
#ifndef ECOTLB_TOOLS_MEASURE_APACHE_H
#define ECOTLB_TOOLS_MEASURE_APACHE_H

#include "sides.h"

#define APACHE_COMMAND "/usr/sbin/apache2"

/*
 * Loads a server of `files` pages of 10 KB on each side. Returns the number of bodies that the
 * second side was checked on.
 */
unsigned apache_compare(struct side *sides, unsigned count, unsigned files, unsigned seconds);

struct apache_load {
	unsigned seconds;
	unsigned clients; /* threads of wrk, with 16 connections each */
};

/* The same for one page, with no check under load. */
void apache_interleave(struct side *sides, unsigned count, unsigned rounds,
		       struct apache_load load);

/* Loads a server that has no parent process for a second, as `ecotlb emulate` needs. */
void apache_serve_alone(const char *const *prefix);

#endif
