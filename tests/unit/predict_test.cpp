// SPDX-License-Identifier: MIT
// ecotlb predict, on recordings that are made here, so that the right answer is known.
#include "command.hpp"

#include <sys/mman.h>

extern "C" {
#include "profile/recording_file.h"
}

namespace
{

constexpr uint64_t US = 1000, ROUNDS = 200, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS;

// The thread on CPU 0 works in rounds of 1 ms, in which a call takes 5 us and a touch 100 us.
struct Program {
	std::unique_ptr<recording, void (*)(recording *)> it{ recording_new(), recording_free };
	uint64_t now = 0, pid = 1, pages = 4, flags = ANONYMOUS, file = 0, traits = 0;
	uint64_t free_kind = STEP_UNMAP, touch_ns = 100 * US;
	bool reads_first = false;

	step &add(uint64_t kind, uint64_t cpu, uint64_t ns = 0)
	{
		step one = {};

		one.kind = kind;
		one.time_ns = now += ns + US;
		one.cpu = cpu;
		one.pid = pid;
		one.tid = pid + cpu;
		one.ns = ns;
		one.page = 1000;
		one.pages = pages;
		return *static_cast<step *>(vec_at(&it->steps, vec_put(&it->steps, &one)));
	}

	void round(bool touched_elsewhere = false)
	{
		uint64_t end = now + 1000 * US;
		step &mapped = add(STEP_MAP, 0, 5 * US);

		mapped.flags = flags;
		mapped.prot = flags & MAP_ANONYMOUS ? PROT_READ | PROT_WRITE : PROT_READ;
		mapped.file = file;
		if (reads_first)
			add(STEP_FLUSH, 0).flushes = 1;
		add(STEP_TOUCH, 0, touch_ns).shootdown_ns = reads_first ? US : 0;
		if (touched_elsewhere)
			add(STEP_TOUCH, 1);
		step &freed = add(free_kind, 0, 5 * US);

		freed.flushes = 1;
		freed.traits = traits;
		now = end;
	}

	Program &beside_a_busy_thread(bool touched_elsewhere = false)
	{
		add(STEP_RUN, 1);
		for (uint64_t i = 0; i < ROUNDS; i++)
			round(touched_elsewhere);
		return *this;
	}

	// The file is `in`, in the folder of the shell line.
	Shell run(const std::string &line, uint64_t interrupts = ROUNDS)
	{
		Shell folder("true");
		FILE *out = fopen((folder.folder / "in").c_str(), "w");
		window whole = { 0, now + US, interrupts };

		vec_clear(&it->windows);
		vec_put(&it->windows, &whole);
		it->about.duration_ns = 2 * whole.ns;
		it->about.cpus = 2;
		REQUIRE((!recording_write(it.get(), out) && !fclose(out)));
		return Shell("cp " + (folder.folder / "in").string() + " in; " + line);
	}

	// The recording is given the interrupts that its replay has, so that it passes the check.
	Json predict(const std::string &options = "")
	{
		Json first(run("ecotlb predict --json in --policy linux").out);

		return Json(run("ecotlb predict --json in " + options,
				first["check"]["replayed_interrupts"].number())
				    .out);
	}

	double result(const std::string &policy, const std::string &key)
	{
		return predict("--policy " + policy)["results"]
			.with("policy", policy)[key]
			.number();
	}
};

} // namespace

TEST_CASE("a free interrupts a busy thread of its process, under the schemes that do so")
{
	Json json = Program().beside_a_busy_thread().predict();
	Json results = json["results"];

	CHECK(json["check"]["measured_interrupts"].number() == ROUNDS);
	CHECK(json["check"]["replayed_interrupts"].number() == ROUNDS);
	CHECK(json["check"]["measured_call_ns"].number() == 10 * US * ROUNDS);
	CHECK(json["check"]["copied_call_ns"].number() == 10 * US * ROUNDS);
	CHECK(json["coverage"].number() == 0.5);
	CHECK(results.at(0)["policy"].text() == "linux");
	CHECK(results.at(0)["speedup"].number() == 1);
	CHECK(results.sum("cores") == 2 * 12);
	for (const char *policy : { "ipi", "pcid", "hatric", "invlpgb", "luf" })
		CHECK(results.with("policy", policy)["interrupts"].number() == ROUNDS);
	for (const char *policy : { "latr", "ecotlb", "abis", "attc", "ideal", "reuse" }) {
		CHECK(results.with("policy", policy)["interrupts"].number() == 0);
		CHECK(results.with("policy", policy)["basis"].text() == "simulated");
	}
	CHECK(results.with("policy", "ideal")["call_ns"].number() <
	      results.at(0)["call_ns"].number());
	// reuse spares the calls and the faults, which are 110 us of each round.
	CHECK(results.with("policy", "reuse")["speedup"].number() ==
	      Approx(1000.0 / 890).epsilon(0.01));
}

TEST_CASE("a CPU that runs no thread of the process is spared, unless it idles as tables are freed")
{
	auto [traits, left_for, expected] =
		GENERATE(table<int, int, int>({ { 0, 0, 0 },
						{ STEP_FREES_TABLES, 0, ROUNDS },
						{ STEP_FREES_TABLES, STEP_TO_OTHER, 0 } }));
	Program program;

	program.traits = traits;
	for (uint64_t i = 0; i < ROUNDS; i++) {
		program.add(STEP_RUN, 1);
		program.add(STEP_LEAVE, 1).traits = left_for;
		program.round();
	}
	CHECK(program.result("linux", "interrupts") == expected);
}

TEST_CASE("processes do not interrupt each other, even if they are more than the spaces")
{
	Program program;

	program.pid = 100;
	program.add(STEP_RUN, 1);
	for (program.pid = 1; program.pid < 40; program.pid++)
		program.round();
	CHECK(program.predict()["results"].sum("interrupts") == 0);
}

TEST_CASE("more cores run more copies, in one address space")
{
	Program program;
	Json results = program.beside_a_busy_thread().predict(
		"--extrapolate --cores 1..8 --policy linux")["results"];
	Shell shell = program.run("ecotlb predict in --extrapolate --cores 2..8:2 --sockets 2 "
				  "--html page; cat page >&2");

	for (size_t cores = 2; cores <= 8; cores += 2) {
		Json result = results.at(cores - 1);

		CHECK(result["cores"].number() == cores);
		CHECK(json_is_true(result["extrapolated"].value.get()) == (cores > 2));
		CHECK(result["calls"].number() == cores * ROUNDS);
		// The copies start one after another.
		CHECK(result["interrupts"].number() ==
		      Approx(ROUNDS * cores * (cores - 1) / 2).epsilon(0.05));
	}
	CHECK(results.at(0)["interrupts"].number() == 0);
	CHECK(has(shell.out, "more copies of the busy threads"));
	CHECK(has(shell.out, "own locks"));
	CHECK(has(shell.out, "Simulated on 8 cores in 2 sockets, extrapolated"));
	CHECK(has(shell.err, "<polyline"));
}

TEST_CASE("threads sleep for a lock that a munmap holds for long, and are then spared")
{
	Program program;

	program.add(STEP_RUN, 1);
	for (uint64_t i = 0; i < ROUNDS; i++)
		program.add(STEP_UNMAP, i % 2, 50 * US).flushes = 1;
	Json result = program.predict("--extrapolate --cores 32 --policy linux")["results"].at(0);

	CHECK(result["asleep_ns"].number() > 5 * result["call_ns"].number());
	CHECK(result["interrupts"].number() < 8 * result["calls"].number());
}

TEST_CASE("a long recording is sampled for many cores, wherever its calls are")
{
	auto [bursts, quiet_after] = GENERATE(table<int, int>({ { 40, 0 }, { 1, 19 }, { 5, 3 } }));
	Program program;

	for (int i = 0; i < bursts; i++)
		program.beside_a_busy_thread().now += quiet_after * ROUNDS * 1000 * US;
	Json results = program.predict("--extrapolate --cores 128 --policy reuse")["results"];

	CHECK(results.at(0)["sampled"].number() < 0.5);
	CHECK(results.at(0)["calls"].number() == Approx(bursts * ROUNDS * 128).epsilon(0.02));
	CHECK(results.at(0)["interrupts"].number() > 0.25 * bursts * ROUNDS * 64 * 127);
	CHECK(results.at(1)["speedup"].number() > 1 + 0.08 / (1 + quiet_after));
	CHECK(results.at(1)["speedup"].number() < 1 + 1.0 / (1 + quiet_after));
}

TEST_CASE("a calibration that the recording's shootdowns contradict is set aside")
{
	Program program;

	program.beside_a_busy_thread().it->about.machine =
		R"({"format":1,"parameters":{"cores":{"value":2,"from":"measured"},)"
		R"("delivery_ns":{"value":70000,"from":"measured"}}})";
	for (uint32_t id = 1; id <= program.it->steps.count; id++) {
		step *one = static_cast<step *>(vec_at(&program.it->steps, id));

		one->shootdown_ns = one->flushes * 3 * US;
	}
	CHECK(program.predict()["parameters"]["delivery_ns"]["value"].number() == 3 * US);
	CHECK(has(program.run("ecotlb predict in").out, "too busy"));
}

TEST_CASE("waking takes as long as in the recording, on any machine")
{
	Program program;

	for (uint64_t i = 0; i < ROUNDS; i++) {
		program.add(STEP_LEAVE, 1, 10 * US);
		program.add(STEP_UNMAP, 0, 500 * US);
		program.now += 6 * US;
		program.add(STEP_RUN, 1);
	}
	CHECK(program.predict("--machine skylake-8 --cores 2 --policy linux")["parameters"]
									     ["wake_ns"]["value"]
										     .number() ==
	      7 * US);
}

TEST_CASE("abis interrupts only if another CPU has touched the range")
{
	CHECK(Program().beside_a_busy_thread(true).result("abis", "interrupts") == ROUNDS);
}

TEST_CASE("a lazy scheme holds every page of a long range")
{
	Program program;

	program.pages = 10000;
	program.add(STEP_RUN, 1);
	program.round();
	for (const char *policy : { "latr", "ecotlb", "reuse" })
		CHECK(program.result(policy, "peak_held_bytes") == 10000 * 4096);
	CHECK(program.result("linux", "peak_held_bytes") == 0);
}

TEST_CASE("reuse leaves alone what ecotlb run does")
{
	auto [flags, kind, traits, pages, expected] = GENERATE(table<int, int, int, int, int>({
		{ MAP_SHARED, STEP_UNMAP, 0, 4, 0 },
		{ MAP_SHARED | MAP_ANONYMOUS, STEP_UNMAP, 0, 4, ROUNDS },
		{ ANONYMOUS, STEP_DISCARD, 0, 64, ROUNDS },
		{ ANONYMOUS, STEP_DISCARD, STEP_BY_LIBC, 4, ROUNDS },
		{ ANONYMOUS, STEP_DISCARD, STEP_BY_LIBC, 64, 0 },
		{ ANONYMOUS, STEP_UNMAP, STEP_DIRECT, 4, ROUNDS },
		{ ANONYMOUS, STEP_CHANGE, 0, 4, ROUNDS },
	}));
	Program program;

	program.flags = flags;
	program.free_kind = kind;
	program.traits = traits;
	program.pages = pages;
	CHECK(program.beside_a_busy_thread().result("reuse", "interrupts") == expected);
	CHECK((program.result("ecotlb", "interrupts") > 0) == (kind == STEP_CHANGE));
}

TEST_CASE("reuse saves the flush of a write to the zero page")
{
	Program program;

	program.reads_first = true;
	CHECK(program.beside_a_busy_thread().result("linux", "interrupts") == 2 * ROUNDS);
	CHECK(program.result("reuse", "interrupts") == 1);
}

TEST_CASE("a speedup of reuse that the probes would hide is left out")
{
	Program program;

	program.touch_ns = 400 * US;
	CHECK(program.beside_a_busy_thread()
		      .predict()["results"]
		      .with("policy", "reuse")["speedup"]
		      .is_null());
	CHECK(has(program.run("ecotlb predict in --policy reuse").out, "too large to predict"));
	CHECK(!has(
		program.run("ecotlb predict in --policy reuse --extrapolate --cores 2..3 --html -")
			.out,
		"nan"));
}

TEST_CASE("a slowdown comes with its cause")
{
	Program program;
	Shell shell = program.beside_a_busy_thread().run(
		R"(echo '{"format":1,"parameters":{"cores":{"value":2,"from":"assumed"},)"
		R"("sweep_ns":{"value":100000,"from":"assumed"}}}' >slow
		ecotlb predict in --machine slow --policy latr,ideal)");

	CHECK(has(shell.out, "latr is slower than linux: it spent"));
	CHECK(has(shell.out, "ms more in sweeps"));
	CHECK(!has(shell.out, "ideal is slower"));
}

TEST_CASE("reuse saves no fault on another file")
{
	Program program;

	program.flags = MAP_SHARED;
	program.add(STEP_RUN, 1);
	for (program.file = 1; program.file <= ROUNDS; program.file++)
		program.round();
	CHECK(program.result("reuse", "speedup") < 1.02);
}

TEST_CASE("a replay that is over a quarter off predicts nothing")
{
	Program program;
	const std::string line = "ecotlb predict in --policy linux";

	program.beside_a_busy_thread();
	CHECK(program.run(line, 161).code() == 0);
	CHECK(program.run(line, 159).code() == 1);
	CHECK(has(program.run(line, 159).out.substr(0, 400), "Nothing is predicted"));
	CHECK(!has(program.run(line + ",ideal --html -", 159).out, "peedup"));
	CHECK(has(program.run(line + " --json", 270).err, "cannot predict 'in'"));
	CHECK(has(program.run(line + " --json", 270).out, "\"results\": []"));
	CHECK(has(program.run(line + " --json", 270).out, "\"trusted\": false"));
	// The recorded machine decides, and not the one that is asked for.
	CHECK(program.run(line + " --machine numa-120 --cores 2").code() == 0);
	program.it->about.machine =
		R"({"format":1,"parameters":{"cores":{"value":2,"from":"measured"},)"
		R"("delivery_ns":{"value":9000,"from":"measured"}}})";
	CHECK(program.run(line).code() == 1);
}

TEST_CASE("a machine sets the cores and the costs, and a scheme may be one's own")
{
	Program program;
	Json small = program.beside_a_busy_thread().predict(
		"--extrapolate --machine skylake-8 --policy ideal");
	Json slow = program.predict(
		"--extrapolate --machine numa-120 --cores 8 --sockets 8 --policy ideal");
	Shell own = program.run("cc -shared -fPIC -I'" SOURCE_DIR
				"/include' -o mine.so '" SOURCE_DIR "/lib/emu/policy/ecotlb.c'\n"
				"ecotlb predict --json in --policy ./mine.so >mine\n"
				"ecotlb predict --json - --policy ecotlb <in | cmp - mine");

	CHECK(small["results"].at(1)["cores"].number() == 8);
	CHECK(slow["results"].at(0)["call_ns"].number() >
	      small["results"].at(0)["call_ns"].number());
	CHECK(own.code() == 0);
}

TEST_CASE("what cannot be replayed is refused in one line")
{
	auto [line, code, message] = GENERATE(table<std::string, int, std::string>({
		{ "ecotlb predict '" SOURCE_DIR "/tests/data/recording-1.data'", 1,
		  "record --replay" },
		{ "ecotlb predict '" SOURCE_DIR "/tests/data/recording-2.data'", 1,
		  "record --replay" },
		{ "ecotlb predict", 1, "ecotlb.data" },
		{ "head -c 5000 in | ecotlb predict -", 1, "cut off" },
		{ "sed 's/:5000,/:5001,/' in | ecotlb predict -", 1, "checksum" },
		{ "sed 's/\"touch\"/\"poke\"/' in | ecotlb predict -", 1, "kind is out of range" },
		{ "truncate -s 1G in; ecotlb predict in", 1, "limit of 512 MiB" },
		{ "ecotlb predict in --cores 3", 1, "3 cores from a recording of 2" },
		{ "ecotlb predict in --cores 1..8:3 --json", 1, "7 cores from a recording of 2" },
		{ "ecotlb predict in --machine numa-120", 1, "--extrapolate" },
		{ "ecotlb predict in --cores 2000", 2, "1024" },
		{ "ecotlb predict in --cores 8..4", 2, "--cores" },
		{ "ecotlb predict in --policy nope", 2, "nope" },
		{ "ecotlb predict in --machine nope", 1, "nope" },
		{ "ecotlb predict in --html in", 2, "would replace" },
		{ "ecotlb predict in in", 2, "'in'" },
	}));
	Shell shell = Program().beside_a_busy_thread().run(line);

	CAPTURE(line, shell.err);
	CHECK(shell.code() == code);
	CHECK(shell.error_lines() == 1);
	CHECK(has(shell.err, message));
	CHECK(shell.out.empty());
}

TEST_CASE("steps that no program can have made are refused")
{
	auto [field, value] = GENERATE(table<uint64_t step::*, uint64_t>({
		{ &step::time_ns, 1 },
		{ &step::ns, UINT64_C(1) << 62 },
		{ &step::pages, UINT64_C(1) << 40 },
		{ &step::flushes, UINT64_C(1) << 32 },
	}));
	Program program;

	program.beside_a_busy_thread().add(STEP_UNMAP, 0).*field = value;
	CHECK(has(program.run("ecotlb predict in").err, "cannot replay 'in'"));
}

TEST_CASE("a stored replay opens, for predict and for report")
{
	const std::string stored = " --json '" SOURCE_DIR "/tests/data/recording-2-replay.data'";
	Json json(Shell("ecotlb predict --policy ecotlb" + stored).out), check = json["check"];

	CHECK(check["replayed_interrupts"].number() ==
	      Approx(check["measured_interrupts"].number()).epsilon(0.15));
	CHECK(check["measured_interrupts"].number() > 20);
	// It has 12 calls of munmap and 8 of madvise.
	CHECK(json["results"].at(1)["interrupts"].number() <=
	      json["results"].at(0)["interrupts"].number() - 20);
	CHECK(Shell("ecotlb report" + stored).code() == 0);
}
