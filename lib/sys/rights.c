/* SPDX-License-Identifier: MIT */
#include "sys/rights.h"

#include "sys/features.h"

#include <linux/capability.h>
#include <linux/securebits.h>
#include <sys/prctl.h>

#define HEADER (&(struct __user_cap_header_struct){ _LINUX_CAPABILITY_VERSION_3, 0 })
#define JOIN(data, set) ((uint64_t)(data)[1].set << 32 | (data)[0].set)

int os_get_rights(struct os_rights *rights)
{
	struct __user_cap_data_struct data[2] = { 0 };
	long error = os_optional(SYS_capget, HEADER, data);

	*rights = (struct os_rights){ JOIN(data, effective), JOIN(data, permitted),
				      JOIN(data, inheritable),
				      os_optional(SYS_prctl, PR_GET_SECUREBITS) };
	return (int)error;
}

static void set_capabilities(uint64_t effective, uint64_t permitted, uint64_t inheritable)
{
	struct __user_cap_data_struct data[2];

	for (int i = 0; i < 2; i++)
		data[i] = (struct __user_cap_data_struct){ (uint32_t)(effective >> 32 * i),
							   (uint32_t)(permitted >> 32 * i),
							   (uint32_t)(inheritable >> 32 * i) };
	os_syscall(SYS_capset, HEADER, data);
}

void os_set_rights(const struct os_rights *rights)
{
	struct os_rights own;

	if (os_get_rights(&own))
		return;
	/* Each bit but SECBIT_KEEP_CAPS needs CAP_SETPCAP. */
	set_capabilities(own.permitted, own.permitted, own.inheritable);
	if (os_syscall(SYS_prctl, PR_SET_SECUREBITS, rights->secure_bits))
		os_syscall(SYS_prctl, PR_SET_KEEPCAPS, !!(rights->secure_bits & SECBIT_KEEP_CAPS));
	set_capabilities(rights->effective & own.permitted, rights->permitted & own.permitted,
			 rights->inheritable & own.inheritable);
}
