/* SPDX-License-Identifier: MIT */
#include "profile/recording.h"

#include <stdlib.h>

const char *const loss_names[LOSSES] = {
	[LOSS_SLOTS] = "slots", [LOSS_REQUESTS] = "requests", [LOSS_INTERRUPTS] = "interrupts",
	[LOSS_RING] = "ring",	[LOSS_NESTED] = "nested",     [LOSS_MAPPINGS] = "mappings",
	[LOSS_ROWS] = "rows",
};

const char *const histogram_names[HISTOGRAMS] = {
	[HISTOGRAM_DELIVERY] = "delivery_ns",
	[HISTOGRAM_HANDLER] = "handler_ns",
	[HISTOGRAM_SENDER] = "sender_ns",
	[HISTOGRAM_PAGES] = "pages",
};

struct recording *recording_new(void)
{
	struct recording *recording = must_have(malloc(sizeof(*recording)));

	*recording = (struct recording){
		.texts = texts_new(),
		.tasks = ROWS_OF(struct task, received),
		.frames = ROWS_OF(struct frame, function),
		.nodes = rows_new(sizeof(struct node), sizeof(struct node)),
		.sites = ROWS_OF(struct site, counts),
		.samples = ROWS_OF(struct sampled, weight),
		.cpus = ROWS_OF(struct cpu, requests),
		.pairs = ROWS_OF(struct pair, interrupts),
		.buckets = ROWS_OF(struct bucket, count),
		.rates = rows_new(sizeof(struct rate), 0),
		.events = rows_new(sizeof(struct event), 0),
		.losses = ROWS_OF(struct lost, count),
	};
	return recording;
}

void recording_free(struct recording *recording)
{
	if (!recording)
		return;
	texts_free(&recording->texts);
	rows_free(&recording->tasks);
	rows_free(&recording->frames);
	rows_free(&recording->nodes);
	rows_free(&recording->sites);
	rows_free(&recording->samples);
	rows_free(&recording->cpus);
	rows_free(&recording->pairs);
	rows_free(&recording->buckets);
	rows_free(&recording->rates);
	rows_free(&recording->events);
	rows_free(&recording->losses);
	free(recording);
}

void recording_lose(struct recording *recording, enum loss what, uint64_t count)
{
	if (count)
		((struct lost *)rows_get(&recording->losses, &(struct lost){ what, 0 }))->count +=
			count;
}

static uint32_t put_below(struct rows *table, const void *row, uint32_t limit)
{
	return table->count < limit ? rows_put(table, row) : rows_find(table, row);
}

static uint32_t put_or_lose(struct recording *recording, struct rows *table, const void *row,
			    uint32_t limit)
{
	uint32_t id = put_below(table, row, limit);

	recording_lose(recording, LOSS_ROWS, !id);
	return id;
}

static uint32_t other_tasks(struct recording *recording)
{
	const char *others = texts_add(&recording->texts, OTHERS);

	return rows_put(&recording->tasks, &(struct task){ .process = others, .thread = others });
}

/* As the table fills: by thread, then by process, then by name. */
uint32_t recording_task(struct recording *recording, struct task task)
{
	uint32_t id = put_or_lose(recording, &recording->tasks, &task, MAX_TASKS / 2);

	task.tid = 0;
	task.thread = id ? NULL : texts_add(&recording->texts, OTHERS);
	id = id ?: put_below(&recording->tasks, &task, MAX_TASKS / 4 * 3);
	task.pid = 0;
	return id ?: put_below(&recording->tasks, &task, MAX_TASKS - 1) ?: other_tasks(recording);
}

/* Likewise: without its task, then with only its cause. */
uint32_t recording_site(struct recording *recording, struct site site)
{
	uint32_t id = put_or_lose(recording, &recording->sites, &site, MAX_SITES / 4 * 3);

	if (id)
		return id;
	site.task = other_tasks(recording);
	return put_below(&recording->sites, &site, MAX_SITES - CAUSES)
		       ?: rows_put(&recording->sites,
				   &(struct site){ .task = site.task, .cause = site.cause });
}

uint32_t recording_frame(struct recording *recording, const struct frame *frame)
{
	return put_or_lose(recording, &recording->frames, frame, MAX_FRAMES);
}

void recording_sample(struct recording *recording, uint32_t site, const uint32_t *frames,
		      unsigned count, uint64_t weight)
{
	struct sampled sample = { .site = site };
	uint32_t id;

	while (count--) {
		sample.stack =
			put_or_lose(recording, &recording->nodes,
				    &(struct node){ sample.stack, frames[count] }, MAX_NODES);
		if (!sample.stack)
			break;
	}
	/* Its weight goes to no stack rather than to the site's others. */
	id = put_or_lose(recording, &recording->samples, &sample, MAX_SAMPLES - MAX_SITES)
		     ?: rows_put(&recording->samples, &(struct sampled){ .site = site });
	((struct sampled *)rows_at(&recording->samples, id))->weight += weight;
}

static void extend(struct rate *rate, const struct rate *next)
{
	rate->ns += next->ns;
	rate->requests += next->requests;
	rate->received += next->received;
}

/* When the table is full, neighbours merge. New rows grow to about the length of the others. */
void recording_rate(struct recording *recording, struct rate rate)
{
	struct rows *table = &recording->rates;
	struct rate *rates = rows_at(table, 1), *last = rows_at(table, table->count);

	if (table->count && last->ns + rate.ns / 2 < rate.start_ns / table->count) {
		extend(last, &rate);
		return;
	}
	if (table->count == MAX_RATES) {
		table->count /= 2;
		for (size_t i = 0; i < table->count; i++) {
			rates[i] = rates[2 * i];
			extend(&rates[i], &rates[2 * i + 1]);
		}
	}
	rows_put(table, &rate);
}

/* Keeps only what tells one cause from another. */
static void merge_sites(struct recording *recording)
{
	struct counts sums[CAUSES] = { 0 };

	rows_each(struct site, site, &recording->sites)
		counts_add(&sums[site->cause], &site->counts);
	rows_clear(&recording->sites);
	rows_clear(&recording->tasks);
	rows_clear(&recording->frames);
	rows_clear(&recording->pairs);
	rows_clear(&recording->buckets);
	rows_clear(&recording->rates);
	for (int cause = 0; cause < CAUSES; cause++) {
		if (sums[cause].requests)
			rows_put(&recording->sites, &(struct site){ .task = other_tasks(recording),
								    .cause = cause,
								    .counts = sums[cause] });
	}
}

static void keep_only_sites_frames(struct recording *recording)
{
	struct rows old = recording->frames;

	recording->frames = ROWS_OF(struct frame, function);
	rows_each(struct site, site, &recording->sites) {
		site->entry =
			site->entry ? rows_put(&recording->frames, rows_at(&old, site->entry)) : 0;
		site->frame =
			site->frame ? rows_put(&recording->frames, rows_at(&old, site->frame)) : 0;
	}
	rows_free(&old);
}

bool recording_shrink(struct recording *recording)
{
	const char *left_out;

	if (recording->events.count) {
		rows_clear(&recording->events);
		left_out = "the timeline";
	} else if (recording->samples.count) {
		rows_clear(&recording->samples);
		rows_clear(&recording->nodes);
		keep_only_sites_frames(recording);
		left_out = "the timeline and the stacks";
	} else if (recording->rates.count) {
		merge_sites(recording);
		left_out = "all but the totals by cause and by CPU";
	} else {
		return false;
	}
	recording->about.left_out = texts_add(&recording->texts, left_out);
	return true;
}
