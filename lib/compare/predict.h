/* SPDX-License-Identifier: MIT */
/* Replays a recording under several schemes and numbers of cores, and checks the replay. */
#ifndef ECOTLB_COMPARE_PREDICT_H
#define ECOTLB_COMPARE_PREDICT_H

#include "compare/machines.h"
#include "emu/emu.h"
#include "profile/recording.h"

/* A replay that differs from its recording by more than this is not to be trusted. */
#define CHECK_TOLERANCE 0.25

/*
 * The time of the recorder's probes counts as computing, though it goes with the faults that
 * `reuse` removes. It can be two fifths of their time, so a larger speedup may be over 25% off.
 */
#define MOST_REUSE_SPEEDUP 1.5

/* Its counts and times are for the whole of the windows, on every copy of the threads. */
struct outcome {
	const char *policy;
	uint32_t cores;
	uint32_t sockets;
	bool extrapolated; /* the recording has fewer cores */
	double calls;
	double call_ns;
	double asleep_ns;
	double fault_ns;
	double sweep_ns;
	uint64_t memory_waits;
	double interrupts;
	uint64_t peak_held_bytes;
	double duration_ns;
	double speedup; /* NAN if the probes hide it */
	double sampled; /* the share of the windows' time that was replayed */
};

struct prediction {
	/* The caller's. Zeros select the recorded machine, and every scheme. */
	const struct recording *recording;
	const char *machine;
	uint32_t cores, last_cores, step;
	uint32_t sockets;
	bool extrapolate; /* allow more cores than were recorded */
	struct emu_policy_list policies;
	void (*progress)(uint64_t done, uint64_t total);

	struct machine_file recorded, chosen;
	uint32_t recorded_cores;
	bool delivery_is_recorded; /* and not calibrated */
	bool probes_hide_reuse;	   /* it is past MOST_REUSE_SPEEDUP on the recorded machine */
	struct {
		uint64_t interrupts;
		uint64_t call_ns;
	} measured, replayed;
	uint64_t copied_ns; /* the part of the replayed call time that is from the recording */
	struct vec outcomes;
	double runs, run_share; /* for progress: the replays so far, and what the next one adds */
};

/* NULL, or why the recording cannot be replayed. */
const char *prediction_refusal(const struct recording *recording);
/*
 * Returns false after logging the cause. Either way, prediction_free() must follow. A prediction
 * that is not trusted has no outcomes.
 */
bool prediction_run(struct prediction *prediction);
void prediction_free(struct prediction *prediction);

bool prediction_is_trusted(const struct prediction *prediction);

#endif
