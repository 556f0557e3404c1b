// SPDX-License-Identifier: MIT
#include "command.hpp"

#include <ecotlb/emu.h>

namespace
{

Json emulate(const std::string &options)
{
	Shell shell("ecotlb emulate --json " + options);

	REQUIRE(shell.code() == 0);
	return Json(shell.out)["results"];
}

} // namespace

TEST_CASE("pcid interrupts every other core, and nothing is stale", "[emulate]")
{
	int cores = GENERATE(1, 2, 5);
	// A core that is switching has left the space, and is rightly not interrupted.
	Json pcid = emulate("--policy pcid --ops 300 --slice 10s --read-after-free --cores " +
			    std::to_string(cores))
			    .at(0);

	CHECK(pcid["policy"].text() == "pcid");
	CHECK(pcid["basis"].text() == "emulated");
	CHECK(pcid["ops"].number() == 300);
	CHECK(pcid["op_ns"].number() > 0);
	CHECK(pcid["interrupts"].number() == 300 * (cores - 1));
	CHECK(pcid["tlb_misses"].number() == 300 * cores);
	CHECK(pcid["faults"].number() == 299 * cores);
	CHECK(pcid["stale_hits"].number() == 0);
	CHECK(pcid["frames_reused"].number() == 299);
	CHECK(pcid["violations"].number() == 0);
}

TEST_CASE("ecotlb interrupts nobody, and a stale hit reaches the old frame", "[emulate]")
{
	Json ecotlb = emulate(std::string("--policy ecotlb --ops 2000 --slice 2ms --slots 2048 "
					  "--read-after-free ") +
			      GENERATE("--cores 2", "--cores 5", "--cores 2 --pages 3"))
			      .at(0);

	CHECK(ecotlb["interrupts"].number() == 0);
	CHECK(ecotlb["sweeps"].number() > 0);
	CHECK(ecotlb["stale_hits"].number() > 0);
	CHECK(ecotlb["frames_reused"].number() > 0);
	CHECK(ecotlb["violations"].number() == 0);
}

TEST_CASE("a full ring falls back to interrupts", "[emulate]")
{
	Json ecotlb = emulate("--policy ecotlb --cores 2 --ops 500 --slots 64 --slice 10s "
			      "--read-after-free")
			      .at(0);

	CHECK(ecotlb["fallbacks"].number() >= 500 - 2 * 64);
	CHECK(ecotlb["interrupts"].number() == ecotlb["fallbacks"].number());
	CHECK(ecotlb["violations"].number() == 0);
}

TEST_CASE("large ranges are flushed whole, and a core waits when all memory is held", "[emulate]")
{
	Json both =
		emulate("--policy pcid,ecotlb --cores 2 --pages 512 --ops 70 --slice 10s --seed 4");

	CHECK(both.at(0)["full_flushes"].number() == 140);
	CHECK(both.at(0)["range_flushes"].number() == 0);
	CHECK(both.at(1)["peak_held_bytes"].number() <= 32768.0 * getpagesize());
	CHECK(both.at(1)["violations"].number() == 0);
}

TEST_CASE("the table says what its figures are", "[emulate]")
{
	Shell shell("ecotlb emulate --ops 10 --slots 128");

	for (const char *part :
	     { "emulated", "tick 1 ms", "slice 30 ms", "slots 128", "pcid", "ecotlb" })
		CHECK(has(shell.out, part));
}

TEST_CASE("in lock-step, counts repeat, and are the same on both engines", "[emulate-uffd]")
{
	const std::string options =
		" --lock-step --cores 3 --ops 400 --tick 100us --slice 300us --workload " +
		std::string(GENERATE("random", "tiering", "swap --ops 30 --policy latr,ecotlb"));

	skip_unless(Shell("ecotlb emulate --engine uffd --ops 1").code() == 0, "userfaultfd");
	Json first = emulate("--engine mprotect" + options);

	CHECK(json_equal(first.value.get(), emulate("--engine uffd" + options).value.get()));
	CHECK(!json_equal(first.value.get(), emulate("--seed 2" + options).value.get()));
	CHECK(first.at(0)["op_ns"].is_null());
}

TEST_CASE("each scheme avoids the interrupts that it is meant to, and no others", "[emulate]")
{
	auto [workload, none, some] = GENERATE(table<std::string, std::string, std::string>({
		{ "madvise", "latr ecotlb attc ideal", "ipi pcid abis hatric" },
		{ "web", "latr ecotlb abis attc ideal", "ipi pcid hatric" },
		{ "numa --ops 4000", "attc ideal", "ipi pcid latr ecotlb abis hatric" },
		// With less memory kswapd falls behind, and a request that reclaims does interrupt.
		{ "swap --footprint 8192", "latr ecotlb attc ideal", "ipi pcid hatric" },
		{ "cow", "abis attc ideal", "ipi pcid latr ecotlb hatric" },
		{ "msync", "abis attc ideal", "ipi pcid latr ecotlb hatric" },
		{ "reclaim --ops 8", "latr ecotlb abis attc ideal", "ipi pcid hatric" },
		{ "anon", "ipi pcid latr ecotlb abis attc hatric ideal", "" },
		{ "tiering --ops 1100", "attc ideal", "ipi pcid latr ecotlb abis hatric" },
	}));
	Json results =
		emulate("--lock-step --cores 2 --tick 100us --ops 100 --workload " + workload);

	for (size_t i = 0; results.at(i).value; i++) {
		std::string policy = results.at(i)["policy"].text();
		bool interrupts = results.at(i)["interrupts"].number() > 0;

		CAPTURE(workload, policy);
		CHECK(!has(interrupts ? none : some, policy));
	}
}

TEST_CASE("a lazy NUMA scan interrupts nobody, and each migration does", "[emulate]")
{
	std::string policy = GENERATE("ipi", "latr", "ecotlb");
	Json result =
		emulate("--lock-step --cores 2 --tick 100us --ops 4000 --workload numa --policy " +
			policy)
			.at(0);
	double for_scans = result["interrupts"].number() - result["migrations"].number();

	CHECK(result["migrations"].number() > 0);
	CHECK((policy == "ipi" ? for_scans > 0 : for_scans == 0));
}

TEST_CASE("a trace has the three phases, and a machine file prices the shootdowns", "[emulate]")
{
	Shell shell("echo '{\"format\": 1, \"shootdown_ns\": 2500}' >machine\n"
		    "ecotlb emulate --json --lock-step --cores 3 --ops 5 --policy latr,pcid,attc "
		    "--machine machine --trace trace --slice 1ms");
	Json results = Json(shell.out)["results"],
	     trace = Json(read_file(shell.folder / "trace"))["traceEvents"];

	CHECK(results.at(0)["simulated_shootdown_ns_per_op"].number() == 0);
	CHECK(results.at(1)["simulated_shootdown_ns_per_op"].number() == 2500);
	for (const char *phase : { "phase 1", "phase 2", "phase 3" })
		CHECK(trace.with("name", phase)["args"]["of"].text() == "munmap");
	CHECK(trace.with("name", "phase 1")["pid"].number() != 1); // the poster has none
}

TEST_CASE("what cannot be run is refused with the reason", "[emulate]")
{
	auto [line, reason] = GENERATE(table<std::string, std::string>({
		{ "ecotlb emulate --kpti --policy ecotlb,latr", "latr cannot run with KPTI" },
		{ "ecotlb emulate --workload numa --nodes 1", "nodes must be from 2" },
		{ "ecotlb emulate --workload msync --cores 65 --pages 512", "pages must be" },
		{ "ecotlb emulate --cores 257", "cores must be from 1 to 256" },
		{ "ecotlb emulate --tick 2ms --slice 1ms", "shorter than the tick" },
		{ "ecotlb emulate --machine /dev/null", "machine '/dev/null': line 1" },
		{ "ECOTLB_DISABLE=userfaultfd ecotlb emulate --engine uffd",
		  "use --engine mprotect" },
	}));
	Shell shell(line);

	CHECK(shell.code() > 0);
	CHECK(has(shell.err, reason));
	CHECK(shell.error_lines() == 1);
}

TEST_CASE("a program's own scheme is judged, and its own mistakes end the run", "[emulate]")
{
	ecotlb_emu_scheme scheme = {};
	ecotlb_emu_workload workload = {};
	ecotlb_emu_opts opts = {};
	ecotlb_emu_result result = {};
	auto before = ecotlb_set_log([](const char *) {});

	scheme.size = sizeof(scheme);
	workload.size = sizeof(workload);
	opts.size = sizeof(opts);
	result.size = sizeof(result);
	opts.cores = 2;
	opts.ops = 50;
	opts.lock_step = 1;
	opts.own_scheme = &scheme;
	CHECK(ecotlb_emu_run(&opts, &result) == -EINVAL);

	scheme.shoot = ecotlb_emu_invalidate; // on its own core alone
	for (const char *name : { "munmap", "anon" }) {
		opts.workload = name;
		CHECK(ecotlb_emu_run(&opts, &result) == 0);
		CHECK((result.violations > 0) == (name == std::string("munmap")));
	}
	opts.workload = "web";
	scheme.free_lazily = [](ecotlb_emu_core *core, const ecotlb_emu_change *change) {
		ecotlb_emu_release(core, change);
		return true;
	};
	CHECK(ecotlb_emu_run(&opts, &result) == 0);
	CHECK(result.violations > 0);
	scheme.free_lazily = [](ecotlb_emu_core *, const ecotlb_emu_change *) { return true; };
	CHECK(ecotlb_emu_run(&opts, &result) == -ECANCELED);

	scheme.free_lazily = nullptr;
	opts.own_workload = &workload;
	workload.run = [](ecotlb_emu_core *core) { // a write that outlives mprotect
		auto *region = static_cast<ecotlb_emu_region *>(ecotlb_emu_shared(core));

		if (ecotlb_emu_id(core) == 1) {
			*region = ecotlb_emu_map(core, 1, 0, 0);
			ecotlb_emu_store(core, region, 0, 0, 1);
		}
		ecotlb_emu_barrier(core);
		if (ecotlb_emu_id(core) == 0)
			ecotlb_emu_protect(core, *region, false);
	};
	workload.shared_size = sizeof(ecotlb_emu_region);
	CHECK(ecotlb_emu_run(&opts, &result) == 0);
	CHECK(result.violations == 1);

	workload.run = [](ecotlb_emu_core *core) { ecotlb_emu_unmap(core, {}); };
	CHECK(ecotlb_emu_run(&opts, &result) == -ECANCELED);
	ecotlb_set_log(before);
}

TEST_CASE("when a core or the command dies, all cores end", "[emulate]")
{
	bool core = GENERATE(true, false);
	Shell shell(std::string("ecotlb emulate --cores 3 --ops 10000000 & run=$!\n"
				"until [ $# = 3 ]; do set -- $(grep -sl \"^PPid:.$run$\" "
				"/proc/[0-9]*/status | cut -d/ -f3); done\n"
				"kill -KILL ") +
		    (core ? "$2" : "$run") +
		    "; wait $run; echo $?\n"
		    "for pid; do while grep -qs '^State:.[^Z]' /proc/$pid/status; do sleep 0.01; "
		    "done; done");

	CHECK(shell.out == (core ? "1\n" : "137\n"));
	CHECK(has(shell.err, "died") == core);
}
