/* SPDX-License-Identifier: MIT */
/*
 * A workload of one's own, under three schemes: a producer maps a buffer for each message, and a
 * consumer on another core reads and frees it.
 *
 *   cc emu_workload.c -lecotlb
 */
#include <ecotlb/emu.h>
#include <inttypes.h>
#include <stdio.h>

#define MESSAGES 2000

static void run(struct ecotlb_emu_core *core)
{
	struct ecotlb_emu_region *mailbox = ecotlb_emu_shared(core);

	for (uint64_t message = 1; message <= MESSAGES; message++) {
		if (ecotlb_emu_id(core) == 0) {
			*mailbox = ecotlb_emu_map(core, 1, 0, 0);
			ecotlb_emu_store(core, mailbox, 0, 0, message);
		}
		ecotlb_emu_barrier(core);
		if (ecotlb_emu_id(core) == 1) {
			uint64_t began = ecotlb_emu_now(core);

			ecotlb_emu_expect(core, ecotlb_emu_load(core, mailbox, 0, 0), message);
			ecotlb_emu_unmap(core, *mailbox);
			ecotlb_emu_done(core, began);
		}
		ecotlb_emu_barrier(core);
	}
}

int main(void)
{
	static const char *const schemes[] = { "pcid", "abis", "latr" };
	const struct ecotlb_emu_workload workload = { .size = sizeof(workload),
						      .name = "messages",
						      .run = run,
						      .shared_size =
							      sizeof(struct ecotlb_emu_region) };

	for (int i = 0; i < 3; i++) {
		struct ecotlb_emu_opts opts = { .size = sizeof(opts),
						.policy = schemes[i],
						.own_workload = &workload,
						.cores = 2,
						.ops = MESSAGES };
		struct ecotlb_emu_result result = { .size = sizeof(result) };

		if (ecotlb_emu_run(&opts, &result) || result.violations || result.ops != MESSAGES)
			return 1;
		printf("%s: %.0f ns a message and %" PRIu64 " interrupts, emulated\n", schemes[i],
		       result.op_p50_ns, result.interrupts);
	}
	return 0;
}
