/* SPDX-License-Identifier: MIT */
/*
 * Damages a recording at random, mends its checksum, and has whatever is accepted reported in every
 * format and replayed, under the sanitizers. The profiler's small parsers get random text too.
 *
 *   fuzz RECORDING [ROUNDS [SEED]]
 */
#include "../fuzz.h"
#include "compare/outcomes.h"
#include "profile/address.h"
#include "profile/perf_map.h"
#include "profile/recording_file.h"
#include "profile/report/formats.h"
#include "sys/cpus.h"

#include <jansson.h>
#include <zlib.h>

static const char *const pieces[] = {
	"0",
	"1",
	"2",
	"-1",
	"1023",
	"1024",
	"9223372036854775806",
	"4611686018427387904",
	"1e99",
	"null",
	"\"\"",
	"\"\\u001b\"",
	"\"\\ud800\"",
	"{",
	"}",
	"[",
	"]",
	",",
	":",
	"-",
	"\n",
	"\r\n",
	"\xff",
	"\xe2\x80",
	"0 ffffffffffffffff ",
	"0x1000 20 ",
	" ",
	"\"silent\":\"x\",",
	"{\"node\":{\"caller\":1}}\n",
	"{\"site\":{}}\n",
	"{\"sample\":{\"weight\":3}}\n",
	"{\"event\":{}}\n",
	"{\"rate\":{}}\n",
	"{\"lost\":{}}\n",
};

static void damage(void)
{
	size_t at = below(length), roll = below(10);
	char *next = strstr(text + at, roll < 6 ? "\":" : "\n");

	if (roll == 9 || !next) {
		splice_in(at, below(4), pieces[below(ARRAY_SIZE(pieces))]);
	} else if (roll < 6) { /* a number, which is likeliest to get past the reader */
		at = (size_t)(next - text) + 2;
		if (strspn(text + at, "0123456789"))
			splice_in(at, strspn(text + at, "0123456789"), pieces[below(8)]);
	} else if (roll < 8) {
		splice_in((size_t)(next - text) + 1, 0, pieces[ARRAY_SIZE(pieces) - 1 - below(6)]);
	} else {
		splice_in((size_t)(next - text), strcspn(next + 1, "\n") + 1, "");
	}
}

static void mend_checksum(void)
{
	uLong sum = 0;

	for (size_t i = 0; i < length; i++)
		sum = text[i] == '\n' ? sum : crc32(sum, (Bytef *)text + i, 1);
	length += (size_t)sprintf(text + length, "{\"crc32\":%lu}\n", sum);
}

static void predict(const struct recording *recording, FILE *out)
{
	uint32_t cores = 1 + (uint32_t)below(9);
	struct prediction prediction = { recording, .cores = cores, .last_cores = cores, .step = 1,
					 .extrapolate = true };

	if (prediction_refusal(recording))
		return;
	/* Only a damaged machine may stop it. */
	if (prediction_run(&prediction)) {
		outcomes_show(&(struct document){ .out = out, .html = below(2) }, &prediction);
		json_decref(must_have(outcomes_to_json(&prediction)));
	} else {
		CHECK(!prediction.recorded_cores);
	}
	prediction_free(&prediction);
}

static bool report_all(FILE *out)
{
	FILE *in = fmemopen(text, length, "r");
	struct read_error read_error = { "" };
	struct recording *recording = recording_read(in, &read_error);
	struct summary summary;

	fclose(in);
	CHECK(!recording != !*read_error.why);
	if (!recording)
		return false;
	summary = summary_of(recording);
	for (const struct report_format *format = report_formats; format->name; format++) {
		(format->write_full ?: format->write)(out, &summary, 5);
		if (format->write_diff)
			format->write_diff(out, &summary, &summary, 5);
	}
	summary_free(&summary);
	predict(recording, out);
	recording_free(recording);
	return true;
}

static void try_perf_map(char *map)
{
	struct recording *recording = recording_new();
	const char *module = string_table_format(&recording->strings, PERF_MAP_PATH, 1);
	FILE *in = fmemopen(map, strlen(map) + 1, "r");

	for (size_t count = below(4); count; count--)
		recording_frame(recording,
				&(struct frame){ .module = module, .offset = below(0x2000) - 1 });
	perf_map_read(in, recording, module);
	vec_each(struct frame, frame, &recording->frames)
		CHECK(!frame->function ||
		      (strchr(map, ' ') && !strpbrk(frame->function, "\033\n")));
	fclose(in);
	recording_free(recording);
}

static void try_small_parsers(void)
{
	struct string_table strings = string_table_new();
	struct address address;
	const char *plain;
	json_t *as_json;
	cpu_set_t cpus;
	char *exact;

	for (*text = length = 0; below(6);)
		splice_in(length, 0,
			  below(4) ? pieces[below(ARRAY_SIZE(pieces))]
				   : (char[]){ (char)below(256), 0 });
	exact = strdup(text);
	CHECK(!address_parse(exact, &address) || (*address.host && *address.port));
	try_perf_map(exact);
	CHECK(!os_parse_cpus(exact, &cpus) || CPU_COUNT(&cpus));
	plain = string_table_add(&strings, exact);
	as_json = json_string(plain ?: "");
	CHECK(as_json && string_table_add(&strings, plain) == plain &&
	      !strpbrk(plain ?: "", "\033\n\r\177"));
	json_decref(as_json);
	string_table_free(&strings);
	free(exact);
}

int main(int argc, char **argv)
{
	static char original[ROOM / 2];
	FILE *in = fopen(argv[1], "r"), *out = fopen("/dev/null", "w");
	unsigned long rounds = argc > 2 ? strtoul(argv[2], NULL, 10) : 1000, accepted = 0;

	seed = argc > 3 ? strtoull(argv[3], NULL, 10) : 1;
	CHECK(in && out && fread(original, 1, sizeof(original) - 1, in) && feof(in));
	*strstr(original, "{\"crc32\"") = '\0';
	for (unsigned long round = 0; round < rounds; round++) {
		length = strlen(memcpy(text, original, sizeof(original)));
		for (size_t times = 1 + below(4); times; times--)
			damage();
		mend_checksum();
		length -= below(20) ? 0 : below(length);
		accepted += report_all(out);
		for (int i = 0; i < 20; i++)
			try_small_parsers();
	}
	printf("%lu of %lu accepted\n", accepted, rounds);
	CHECK(accepted > rounds / 10 && accepted < rounds);
	return fclose(in) || fclose(out);
}
