/* SPDX-License-Identifier: MIT */
/*
 * A thread that logs for the pager. The pager has a table of descriptors to itself, so it must not
 * run the program's log callback.
 */
#include "far/logger.h"
#include "sys/clock.h"
#include "sys/log.h"
#include "sys/thread.h"

#include <stdarg.h>

/* The callback may itself be waiting for a far page. */
#define LOG_TIMEOUT NS_PER_S

enum log_state {
	LOG_IDLE,
	LOG_PENDING,
	LOG_RIGHTS,
	LOG_STOP
};

void logger_run(struct pager *pager)
{
	/* The load pairs with set_log_state(), and the exchange with pager_log(). */
	for (uint32_t state; (state = pager->log_state) != LOG_STOP;) {
		if (state == LOG_IDLE) {
			os_futex_wait(&pager->log_state, LOG_IDLE, OS_NO_DEADLINE);
			continue;
		}
		if (state == LOG_RIGHTS)
			os_set_rights(&pager->rights);
		else
			os_log("%s", pager->message.text);
		atomic_compare_exchange_strong(&pager->log_state, &state, LOG_IDLE);
		os_futex_wake(&pager->log_state);
	}
}

static void set_log_state(struct pager *pager, enum log_state state)
{
	pager->log_state = state; /* pairs with logger_run() */
	os_futex_wake(&pager->log_state);
}

static void await_logger(struct pager *pager)
{
	uint64_t deadline = os_now_ns() + LOG_TIMEOUT;

	for (uint32_t state; (state = pager->log_state) != LOG_IDLE &&
			     os_futex_wait(&pager->log_state, state, deadline) != -ETIMEDOUT;)
		;
}

/* It waits, so that the line is out before a signal ends the process. */
void pager_log(struct pager *pager, const char *format, ...)
{
	va_list args;

	if (pager->log_state !=
	    LOG_IDLE) /* pairs with logger_run(), which is done with the message */
		return;
	va_start(args, format);
	vsnprintf(pager->message.text, sizeof(pager->message.text), format, args);
	va_end(args);
	set_log_state(pager, LOG_PENDING);
	await_logger(pager);
}

void logger_set_rights(struct pager *pager)
{
	set_log_state(pager, LOG_RIGHTS);
	await_logger(pager);
}

void logger_stop(struct pager *pager)
{
	set_log_state(pager, LOG_STOP);
	os_helper_join(&pager->logger);
}
