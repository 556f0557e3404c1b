/* SPDX-License-Identifier: MIT */
/*
 * A recording as JSON lines: the format, a line for each row, and a checksum of all before it. A
 * row refers only to earlier ones. Line ends are not in the checksum, so an editor may change them.
 */
#include "profile/recording_file.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <zlib.h>

#define MAGIC "ecotlb recording"
#define MAX_LINE 32768
#define MAX_FILE (512 * MIB)

enum field_type {
	NUMBER,
	TEXT,
	CPU,
	WORD, /* one of `words` */
	ID,   /* of a row in the table at `limit` */
};

struct field {
	const char *name;
	size_t offset;
	enum field_type type;
	size_t limit;
	const char *const *words;
};

#define IN(table) offsetof(struct recording, table)
#define FIELD(row, member, ...) \
	{ \
		.name = #member, .offset = offsetof(struct row, member), .type = __VA_ARGS__ \
	}
#define COUNT(member) \
	{ \
		.name = #member, .offset = offsetof(struct site, counts.member) \
	}

static const struct kind {
	const char *name;
	size_t table; /* 0 for `about` */
	uint32_t most;
	struct field fields[23];
} kinds[] = {
	/* clang-format off */
	{ "about", 0, 1, {
		FIELD(about, scope, TEXT), FIELD(about, kernel, TEXT), FIELD(about, started, NUMBER),
		FIELD(about, duration_ns, NUMBER), FIELD(about, cpus, NUMBER),
		FIELD(about, joined, NUMBER), FIELD(about, event_cap, NUMBER),
		FIELD(about, nested, NUMBER), FIELD(about, silent, TEXT), FIELD(about, caveat, TEXT),
		FIELD(about, left_out, TEXT), FIELD(about, stormy, NUMBER),
		FIELD(about, command, TEXT), FIELD(about, timed, NUMBER),
		FIELD(about, clocked, NUMBER), FIELD(about, cpu_ns, NUMBER),
		FIELD(about, estimated, NUMBER), FIELD(about, machine, TEXT),
		FIELD(about, all_faults, NUMBER), FIELD(about, touches, NUMBER),
		FIELD(about, touch_ns, NUMBER), FIELD(about, anonymous_touch_ns, NUMBER) } },
	{ "lost", IN(losses), LOSSES, {
		FIELD(lost, what, WORD, LOSSES, loss_names), FIELD(lost, count, NUMBER) } },
	{ "task", IN(tasks), MAX_TASKS, {
		FIELD(task, pid, NUMBER), FIELD(task, tid, NUMBER), FIELD(task, process, TEXT),
		FIELD(task, thread, TEXT), FIELD(task, cgroup, TEXT), FIELD(task, received, NUMBER),
		FIELD(task, handler_ns, NUMBER), FIELD(task, call_ns, NUMBER),
		FIELD(task, fault_ns, NUMBER) } },
	{ "frame", IN(frames), MAX_FRAMES, {
		FIELD(frame, kernel, TEXT), FIELD(frame, module, TEXT), FIELD(frame, build_id, TEXT),
		FIELD(frame, offset, NUMBER), FIELD(frame, function, TEXT),
		FIELD(frame, inlined, TEXT), FIELD(frame, file, TEXT), FIELD(frame, line, NUMBER),
		FIELD(frame, callee, TEXT), FIELD(frame, musl, NUMBER) } },
	{ "node", IN(nodes), MAX_NODES, {
		FIELD(node, caller, ID, IN(nodes)), FIELD(node, frame, ID, IN(frames)) } },
	{ "site", IN(sites), MAX_SITES, {
		FIELD(site, task, ID, IN(tasks)), FIELD(site, cause, WORD, CAUSES, cause_names),
		FIELD(site, call, TEXT), FIELD(site, entry, ID, IN(frames)),
		FIELD(site, frame, ID, IN(frames)), COUNT(requests), COUNT(full), COUNT(pages),
		COUNT(interrupts), COUNT(sender_ns), COUNT(handler_ns), COUNT(calls),
		COUNT(call_ns), COUNT(freed), COUNT(refaults), COUNT(refault_ns), COUNT(longest_ns),
		FIELD(site, flags, NUMBER), FIELD(site, prot, NUMBER),
		FIELD(site, size_class, NUMBER), FIELD(site, traits, NUMBER),
		FIELD(site, filesystem, NUMBER) } },
	{ "sample", IN(samples), MAX_SAMPLES, {
		FIELD(sampled, site, ID, IN(sites)), FIELD(sampled, stack, ID, IN(nodes)),
		FIELD(sampled, weight, NUMBER) } },
	{ "cpu", IN(cpus), PROFILE_CPUS, {
		FIELD(cpu, cpu, CPU), FIELD(cpu, requests, NUMBER), FIELD(cpu, received, NUMBER),
		FIELD(cpu, handler_ns, NUMBER) } },
	{ "pair", IN(pairs), PROFILE_CPUS * PROFILE_CPUS, {
		FIELD(pair, sender, CPU), FIELD(pair, victim, CPU), FIELD(pair, interrupts, NUMBER) } },
	{ "bucket", IN(buckets), HISTOGRAMS * BUCKETS, {
		FIELD(bucket, histogram, WORD, HISTOGRAMS, histogram_names),
		FIELD(bucket, low, NUMBER), FIELD(bucket, high, NUMBER),
		FIELD(bucket, count, NUMBER) } },
	{ "rate", IN(rates), MAX_RATES, {
		FIELD(rate, start_ns, NUMBER), FIELD(rate, ns, NUMBER), FIELD(rate, requests, NUMBER),
		FIELD(rate, received, NUMBER) } },
	{ "event", IN(events), MAX_EVENTS, {
		FIELD(event, site, ID, IN(sites)), FIELD(event, sender, CPU),
		FIELD(event, sent_ns, NUMBER), FIELD(event, task, ID, IN(tasks)),
		FIELD(event, victim, CPU), FIELD(event, entered_ns, NUMBER),
		FIELD(event, left_ns, NUMBER) } },
	{ "window", IN(windows), MAX_WINDOWS, {
		FIELD(window, start_ns, NUMBER), FIELD(window, ns, NUMBER),
		FIELD(window, interrupts, NUMBER) } },
	{ "step", IN(steps), MAX_STEPS, {
		FIELD(step, kind, WORD, STEP_KINDS, step_names), FIELD(step, time_ns, NUMBER),
		FIELD(step, cpu, CPU), FIELD(step, pid, NUMBER), FIELD(step, tid, NUMBER),
		FIELD(step, page, NUMBER), FIELD(step, pages, NUMBER), FIELD(step, ns, NUMBER),
		FIELD(step, shootdown_ns, NUMBER), FIELD(step, flushes, NUMBER),
		FIELD(step, traits, NUMBER), FIELD(step, flags, NUMBER), FIELD(step, prot, NUMBER),
		FIELD(step, file, NUMBER) } },
	/* clang-format on */
};

union any_row {
	struct about about;
	struct task task;
	struct frame frame;
	struct site site;
	struct event event;
	struct step step;
};

static struct vec *table_at(const struct recording *recording, size_t offset)
{
	return (struct vec *)((char *)recording + offset);
}

static uLong add_to_sum(uLong sum, const char *line)
{
	return crc32(sum, (const Bytef *)line, (uInt)strlen(line));
}

/* Writing. A field that is 0 or NULL is left out. */

static void write_line(FILE *out, json_t *json, uLong *sum)
{
	char *line = must_have(json_dumps(json, JSON_COMPACT));

	*sum = add_to_sum(*sum, line);
	fprintf(out, "%s\n", line);
	free(line);
	json_decref(json);
}

static json_t *row_to_json(const struct kind *kind, const char *row)
{
	json_t *json = json_object();

	for (const struct field *field = kind->fields; field->name; field++) {
		const char *text =
			field->type == TEXT ? *(const char **)(row + field->offset) : NULL;
		uint64_t number =
			field->type == TEXT ? 0 : *(const uint64_t *)(row + field->offset);

		if (field->type == WORD)
			text = field->words[number];
		if (text)
			json_object_set_new(json, field->name, json_string(text));
		else if (number && number <= INT64_MAX)
			json_object_set_new(json, field->name, json_integer((json_int_t)number));
	}
	return json_pack("{so}", kind->name, json);
}

int recording_write(const struct recording *recording, FILE *out)
{
	uLong sum = 0;

	write_line(out, json_pack("{sssi}", "file", MAGIC, "format", RECORDING_FORMAT), &sum);
	write_line(out, row_to_json(kinds, (const char *)&recording->about), &sum);
	for (const struct kind *kind = kinds + 1; kind < kinds + ARRAY_SIZE(kinds); kind++) {
		const struct vec *table = table_at(recording, kind->table);

		for (uint32_t id = 1; id <= table->count && !ferror(out); id++)
			write_line(out, row_to_json(kind, vec_at(table, id)), &sum);
	}
	write_line(out, json_pack("{sI}", "crc32", (json_int_t)sum), &sum);
	return fflush(out) || ferror(out) ? -(errno ?: EIO) : 0;
}

/* Reading */

struct reader {
	FILE *in;
	struct recording *recording;
	struct read_error *read_error;
	uint64_t number, bytes;
	bool whole; /* the line had its end */
	char line[MAX_LINE];
};

static PRINTF_LIKE(2, 3) bool refuse(struct reader *reader, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reader->read_error->why, sizeof(reader->read_error->why), format, arguments);
	va_end(arguments);
	return false;
}

static bool damaged(struct reader *reader, const char *what, const char *how)
{
	return refuse(reader, "it is damaged: in line %" PRIu64 ", %s %s", reader->number, what,
		      how);
}

static bool next_line(struct reader *reader)
{
	if (!fgets(reader->line, sizeof(reader->line), reader->in))
		return false;
	reader->number++;
	reader->bytes += strlen(reader->line);
	reader->whole = strchr(reader->line, '\n') || !feof(reader->in);
	reader->line[strcspn(reader->line, "\r\n")] = '\0';
	return true;
}

static bool read_field(struct reader *reader, const struct field *field, json_t *json, char *place)
{
	const char *text = json_string_value(json);
	uint64_t number = (uint64_t)json_integer_value(json), limit = INT64_MAX;

	if (field->type == TEXT) {
		*(const char **)place = string_table_add(&reader->recording->strings, text);
		return text || damaged(reader, field->name, "is not a text");
	}
	if (field->type == WORD) {
		for (number = 0;
		     text && number < field->limit && strcmp(text, field->words[number]) != 0;)
			number++;
		limit = text ? field->limit : 0;
	} else if (!json_is_integer(json)) {
		return damaged(reader, field->name, "is not a whole number");
	} else if (field->type == CPU) {
		limit = reader->recording->about.cpus;
	} else if (field->type == ID) {
		limit = table_at(reader->recording, field->limit)->count + 1ULL;
	}
	*(uint64_t *)place = number;
	return number < limit || damaged(reader, field->name, "is out of range");
}

static bool read_row(struct reader *reader, const struct kind *kind, json_t *json)
{
	struct recording *recording = reader->recording;
	struct vec *table = table_at(recording, kind->table);
	union any_row row;

	memset(&row, 0, sizeof(row));
	if (!json_is_object(json) || (reader->number == 2) != !kind->table)
		return damaged(reader, kind->name, "is out of place");
	for (const struct field *field = kind->fields; field->name; field++) {
		json_t *value = json_object_get(json, field->name);

		if (value && !read_field(reader, field, value, (char *)&row + field->offset))
			return false;
	}
	if (!kind->table) {
		recording->about = row.about;
		return (row.about.cpus && row.about.cpus <= PROFILE_CPUS) ||
		       damaged(reader, "cpus", "is out of range");
	}
	if (table->count == kind->most || vec_find(table, &row))
		return damaged(reader, kind->name, "is one too many");
	return vec_put(table, &row);
}

static bool read_line(struct reader *reader, json_t *json)
{
	if (!json && !reader->whole)
		return refuse(reader, "it is cut off in line %" PRIu64, reader->number);
	for (const struct kind *kind = kinds; json && kind < kinds + ARRAY_SIZE(kinds); kind++) {
		if (json_object_get(json, kind->name))
			return read_row(reader, kind, json_object_get(json, kind->name));
	}
	return damaged(reader, "the text", "is not a row");
}

static bool read_format(struct reader *reader, uLong *sum)
{
	const char *line, *magic = "";
	json_int_t format = 0;
	json_t *json;
	bool ours;

	if (!next_line(reader))
		return refuse(reader, "%s", ferror(reader->in) ? strerror(errno) : "it is empty");
	line = skip_byte_order_mark(reader->line);
	*sum = add_to_sum(0, line);
	json = json_loads(line, 0, NULL);
	ours = !json_unpack(json, "{sssI}", "file", &magic, "format", &format) &&
	       !strcmp(magic, MAGIC);
	json_decref(json);
	if (!ours || format < 1)
		return refuse(reader, "it is not a recording from 'ecotlb record'");
	return format <= RECORDING_FORMAT ||
	       refuse(reader, "its format is %lld, and this ecotlb reads up to %d; use a newer one",
		      format, RECORDING_FORMAT);
}

static bool too_large(struct reader *reader)
{
	return refuse(reader, "it is over the limit of %" PRIu64 " MiB", MAX_FILE / MIB);
}

static bool read_all(struct reader *reader)
{
	json_int_t stored = -1;
	struct stat file;
	uLong sum = 0;

	if (!read_format(reader, &sum))
		return false;
	if (!fstat(fileno(reader->in), &file) && (uint64_t)file.st_size > MAX_FILE)
		return too_large(reader);
	while (stored < 0 && next_line(reader)) {
		json_t *json = json_loads(reader->line, 0, NULL);
		bool good = (reader->number > 2 && json_object_get(json, "crc32") &&
			     !json_unpack(json, "{sI}", "crc32", &stored)) ||
			    read_line(reader, json);

		json_decref(json);
		if (!good)
			return false;
		if (reader->bytes > MAX_FILE)
			return too_large(reader);
		if (stored < 0)
			sum = add_to_sum(sum, reader->line);
	}
	if (ferror(reader->in))
		return refuse(reader, "%s", strerror(errno));
	if (stored < 0)
		return refuse(reader, "it is cut off after line %" PRIu64, reader->number);
	if ((uLong)stored != sum)
		return refuse(reader, "it is damaged: the checksum is wrong");
	while (next_line(reader)) {
		if (*reader->line || reader->bytes > MAX_FILE)
			return damaged(reader, "the text", "comes after the end");
	}
	return true;
}

struct recording *recording_read(FILE *in, struct read_error *read_error)
{
	struct reader reader = { .in = in, .recording = recording_new(), .read_error = read_error };

	if (read_all(&reader))
		return reader.recording;
	recording_free(reader.recording);
	return NULL;
}
