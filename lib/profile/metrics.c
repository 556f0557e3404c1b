/* SPDX-License-Identifier: MIT */
#include "profile/metrics.h"

#include <inttypes.h>
#include <stdlib.h>

struct series {
	char *command;
	char *cgroup;
	uint64_t seen_at;
	uint64_t requests[CAUSES];
	struct counts sent;
	uint64_t received;
	uint64_t received_ns;
	uint64_t call_ns;
	uint64_t fault_ns;
};

enum need {
	NEEDS_NOTHING,
	NEEDS_JOIN,
	NEEDS_CLOCK,
	NEEDS
};

struct metrics {
	bool available[NEEDS];
	uint64_t now;
	uint64_t lost[LOSSES];
	unsigned count;
	struct series all[MAX_LABEL_SETS]; /* the first is for the others */
};

static void label(struct series *series, const char *command, const char *cgroup)
{
	free(series->command);
	free(series->cgroup);
	*series = (struct series){ .command = must_have(strdup(command)),
				   .cgroup = must_have(strdup(cgroup)) };
}

struct metrics *metrics_new(void)
{
	struct metrics *metrics = must_have(calloc(1, sizeof(*metrics)));

	label(&metrics->all[metrics->count++], OTHERS, "");
	return metrics;
}

void metrics_free(struct metrics *metrics)
{
	for (unsigned i = 0; i < metrics->count; i++) {
		free(metrics->all[i].command);
		free(metrics->all[i].cgroup);
	}
	free(metrics);
}

static struct series *series_of(struct metrics *metrics, const struct task *task)
{
	const char *command = task->process ?: OTHERS, *cgroup = task->cgroup ?: "";
	struct series *series, *idle = NULL;

	for (series = metrics->all; series < metrics->all + metrics->count; series++) {
		if (!strcmp(series->command, command) && !strcmp(series->cgroup, cgroup))
			break;
		if (series > metrics->all && metrics->now - series->seen_at > LABELS_EXPIRE_NS)
			idle = series;
	}
	if (series == metrics->all + metrics->count) {
		series = metrics->count < MAX_LABEL_SETS ? &metrics->all[metrics->count++] : idle;
		if (!series)
			return metrics->all;
		label(series, command, cgroup);
	}
	series->seen_at = metrics->now;
	return series;
}

void metrics_add(struct metrics *metrics, const struct recording *recording)
{
	metrics->available[NEEDS_JOIN] = recording->about.joined;
	metrics->available[NEEDS_CLOCK] = recording->about.clocked;
	metrics->now += recording->about.duration_ns;
	vec_each(struct site, site, &recording->sites) {
		struct series *series = series_of(metrics, vec_at(&recording->tasks, site->task));

		series->requests[site->cause] += site->counts.requests;
		counts_add(&series->sent, &site->counts);
	}
	vec_each(struct task, task, &recording->tasks) {
		struct series *series = series_of(metrics, task);

		series->received += task->received;
		series->received_ns += task->handler_ns;
		series->call_ns += task->call_ns;
		series->fault_ns += task->fault_ns;
	}
	vec_each(struct lost, lost, &recording->losses)
		metrics->lost[lost->what] += lost->count;
}

static void write_value(FILE *out, const char *text)
{
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			putc('\\', out);
		putc(*text, out);
	}
}

static void write_labels(FILE *out, const char *name, const struct series *series)
{
	fprintf(out, "ecotlb_%s_total{command=\"", name);
	write_value(out, series->command);
	fputs("\",cgroup=\"", out);
	write_value(out, series->cgroup);
	putc('"', out);
}

static void write_header(FILE *out, const char *name, const char *help)
{
	fprintf(out, "# HELP ecotlb_%s_total %s Measured.\n# TYPE ecotlb_%s_total counter\n", name,
		help, name);
}

static const struct {
	const char *name;
	const char *help;
	size_t offset;
	enum need need;
} counters[] = {
	{ "full_flushes", "Requests to flush everything.", offsetof(struct series, sent.full),
	  NEEDS_NOTHING },
	{ "pages", "Pages in the other requests.", offsetof(struct series, sent.pages),
	  NEEDS_NOTHING },
	{ "interrupts", "Interrupts sent.", offsetof(struct series, sent.interrupts), NEEDS_JOIN },
	{ "sender_seconds", "Time spent waiting for victims.",
	  offsetof(struct series, sent.sender_ns), NEEDS_JOIN },
	{ "victim_seconds", "Time that the victims spent flushing.",
	  offsetof(struct series, sent.handler_ns), NEEDS_JOIN },
	{ "received", "Interrupts taken.", offsetof(struct series, received), NEEDS_NOTHING },
	{ "received_seconds", "Time spent in those.", offsetof(struct series, received_ns),
	  NEEDS_NOTHING },
	{ "free_seconds", "Sampled time in calls that free or protect memory, or fork.",
	  offsetof(struct series, call_ns), NEEDS_CLOCK },
	{ "fault_seconds", "Sampled time in page faults.", offsetof(struct series, fault_ns),
	  NEEDS_CLOCK },
};

void metrics_write(const struct metrics *metrics, FILE *out)
{
	const struct series *end = metrics->all + metrics->count;

	write_header(out, "requests", "Requests for a TLB shootdown.");
	for (const struct series *series = metrics->all; series < end; series++) {
		for (int cause = 0; cause < CAUSES; cause++) {
			if (!series->requests[cause])
				continue;
			write_labels(out, "requests", series);
			fprintf(out, ",cause=\"%s\"} %" PRIu64 "\n", cause_names[cause],
				series->requests[cause]);
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
		if (counters[i].need && !metrics->available[counters[i].need])
			continue;
		write_header(out, counters[i].name, counters[i].help);
		for (const struct series *series = metrics->all; series < end; series++) {
			uint64_t value =
				*(const uint64_t *)((const char *)series + counters[i].offset);

			write_labels(out, counters[i].name, series);
			if (strstr(counters[i].name, "seconds"))
				fprintf(out, "} %.9f\n", (double)value / NS_PER_S);
			else
				fprintf(out, "} %" PRIu64 "\n", value);
		}
	}
	write_header(out, "lost", "Events that were lost or merged.");
	for (int loss = 0; loss < LOSSES; loss++)
		fprintf(out, "ecotlb_lost_total{what=\"%s\"} %" PRIu64 "\n", loss_names[loss],
			metrics->lost[loss]);
}
