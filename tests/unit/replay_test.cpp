// SPDX-License-Identifier: MIT
// record --replay on the real kernel. Each tag is a test of its own, so that it can skip.
#include "profiler.hpp"

namespace
{

const std::string predict = "\necotlb predict --json --policy ecotlb";

// Counts, on stderr, the steps of a kind whose other fields match.
std::string count(const std::string &kind, const std::string &fields)
{
	return "\ngrep -cE '\"kind\":\"" + kind + "\".*" + fields + "' ecotlb.data >&2";
}

void check_interrupts(const Json &json)
{
	CHECK(json["check"]["replayed_interrupts"].number() ==
	      Approx(json["check"]["measured_interrupts"].number()).epsilon(0.1));
}

} // namespace

TEST_CASE("every call, touch and flush is kept, and replayed", "[profile-replay]")
{
	need_profiler();
	Shell shell("ecotlb record --replay -- causes munmap 500 madvise 400 mprotect 300 "
		    "copy-on-write 200 2>/dev/null" +
		    count("unmap", "\"pages\":3,.*\"flushes\":1") +
		    count("discard", "\"pages\":1,.*\"flushes\":1") +
		    count("change", "\"pages\":1,.*\"flushes\":1") + count("flush", "") +
		    count("touch", "\"pages\":3,") + predict + " 2>/dev/null");
	int unmaps = 0, discards = 0, changes = 0, flushes = 0, touches = 0;
	Json json(shell.out);

	std::istringstream(shell.err) >> unmaps >> discards >> changes >> flushes >> touches;
	CHECK(unmaps == 500);
	CHECK(discards == 400);
	CHECK(changes >= 300);
	CHECK(flushes >= 200);
	// A switch of threads parts a run of touches.
	CHECK(touches >= 450);
	CHECK(json["coverage"].number() > 0.8);
	CHECK(json["check"]["measured_interrupts"].number() > 1200);
	check_interrupts(json);
	// An emulated or busy machine may calibrate so badly that predict has to refuse.
	double time_error = json["check"]["replayed_call_ns"].number() /
				    json["check"]["measured_call_ns"].number() -
			    1;

	if (std::abs(time_error) > 0.25)
		CHECK(!json["results"].at(0).value);
	else
		CHECK(json["results"].at(1)["interrupts"].number() <
		      json["results"].at(0)["interrupts"].number() - 800);
	CHECK(has(json["parameters"]["delivery_ns"]["from"].text(), "measured"));
}

TEST_CASE("past its rate, it keeps whole windows and says so", "[profile-replay-storm]")
{
	need_profiler();
	Shell shell("ecotlb record --replay -- causes munmap 200000" + predict +
		    "\necotlb report --json >report");
	Json json(shell.out), totals = Json(read_file(shell.folder / "report"))["totals"];

	CHECK(has(shell.err, "covers"));
	CHECK(json["coverage"].number() < 0.5);
	CHECK(json["check"]["measured_interrupts"].number() > 100);
	check_interrupts(json);
	CHECK(totals["requests"].number() > 190000);
}

TEST_CASE("a replay needs every CPU", "[profile-replay]")
{
	need_profiler();
	CHECK(Shell("ecotlb record --replay --cpu 0 -- true").code() == 2);
}
