// SPDX-License-Identifier: MIT
#include "command.hpp"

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
	Json pcid = emulate("--policy pcid --ops 300 --read-after-free --cores " +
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
	Json both = emulate("--cores 2 --pages 512 --ops 70 --slice 10s --seed 4");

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
