/* SPDX-License-Identifier: MIT */
#include "sys/task.h"

int os_task_start(struct os_task *task, void *(*fn)(void *), void *arg)
{
	return os_helper_start(&task->helper, fn, arg);
}

void os_task_join(struct os_task *task)
{
	os_helper_join(&task->helper);
}
