// SPDX-License-Identifier: MIT
// The whole cost, the user's own code and what `run` is offered for, on the real kernel.
#include "profiler.hpp"

TEST_CASE("the verdict has the calls and the faults, and names the caller of free",
	  "[profile-verdict]")
{
	need_profiler();
	need("perf_events");
	Shell shell("ecotlb record -- follow block 200 alone; ecotlb report >text; "
		    "ecotlb report --format html -o page" +
		    report);
	Json json(shell.out), verdict = json["verdict"], site = verdict["sites"].at(0);
	std::string text = read_file(shell.folder / "text"),
		    page = read_file(shell.folder / "page");

	CHECK(json_is_true(verdict["worth_fixing"].value.get()));
	CHECK(has(verdict["site"].text(), "free_huge_block at follow.c:"));
	CHECK(has(verdict["site"].text(), ", via free"));
	CHECK(site["calls"].number() == 200);
	// One fault for each page of a MiB, unless huge pages are on for everything.
	if (!has(read_file("/sys/kernel/mm/transparent_hugepage/enabled"), "[always]"))
		CHECK(site["refaults"].number() == Approx(199 * 256).epsilon(0.02));
	// The program does nothing else.
	CHECK(verdict["share_of_cpu"].number() > 0.4);
	CHECK(verdict["share_of_cpu"].number() <= 1);
	CHECK(site["refault_ns"].number() > site["call_ns"].number());
	CHECK(verdict["worst_stall_ns"].number() >= site["call_ns"].number() / 200);
	CHECK(std::count(text.begin(), text.end(), '\n') < 30);
	CHECK(page.find("Verdict: worth fixing") < page.find("Totals"));
}

TEST_CASE("a program with nothing to gain gets no advice", "[profile-verdict]")
{
	need_profiler();
	need("perf_events");
	Shell shell("ecotlb record -- sh -c 'follow compute 3000; follow munmap 5'; ecotlb report "
		    "--full >&2" +
		    report);
	Json json(shell.out);

	CHECK(has(shell.err, "nothing worth fixing"));
	CHECK(!has(shell.err, "ecotlb run"));
	CHECK(json_is_false(json["verdict"]["worth_fixing"].value.get()));
	CHECK(json["verdict"]["next_step"].is_null());
	CHECK(!json["advice"].at(0).value);
}

TEST_CASE("in a storm, the costs are scaled up from a part of the calls", "[profile-storm]")
{
	need_profiler();
	Json json(Shell("ecotlb record -- causes madvise 30000" + report).out);
	Json site = json["sites"].with("function", "by_madvise");

	CHECK(site["calls"].number() == Approx(30000).epsilon(0.03));
	CHECK(site["refaults"].number() == Approx(30000).epsilon(0.03));
	CHECK(json["advice"].with("topic", "run-madvise")["share"].number() > 0.95);
	// A loaded machine may not reach the rate of a storm.
	if (30000 * 1e9 / json["duration_ns"].number() > 2 * 10000)
		CHECK(json_is_true(json["costs_sampled"].value.get()));
}

TEST_CASE("the refaults of a free whose slot has gone are charged to no other site",
	  "[profile-storm]")
{
	need_profiler();
	Json sites = Json(Shell("ecotlb record -- follow late 1 alone" + report).out)["sites"];

	CHECK(sites.with("command", "(others)")["refaults"].number() >= 256);
}

TEST_CASE("an exit is the process's, and not a sleeping thread's", "[profile-verdict]")
{
	need_profiler();
	Json json(Shell("ecotlb record -- sh -c 'for i in $(seq 30); do follow compute 1; done'" +
			report)
			  .out);
	Json exits = json["sites"].with("call", "exit");

	CHECK(exits["requests"].number() > 0);
	CHECK(exits["function"].is_null());
	CHECK(exits["cost_ns"].number() == 0);
}

TEST_CASE("memory is counted when it comes back at a new address, or is populated",
	  "[profile-refaults]")
{
	need_profiler();
	auto [work, pages] = GENERATE(table<std::string, double>(
		{ { "elsewhere", 16 }, { "populate", 256 }, { "advise-populate", 256 } }));
	Json json(Shell("ecotlb record -- follow " + work + " 300 alone" + report).out);

	CHECK(json["causes"]["munmap"]["refaults"].number() == Approx(299 * pages).epsilon(0.01));
	CHECK(json["verdict"]["first_touches"].number() < pages + 500);
}

TEST_CASE("a fork is charged with its copy-on-write faults", "[profile-refaults]")
{
	need_profiler();
	Shell shell("ecotlb record -- follow fork 20 alone; ecotlb report >&2" + report);
	Json site = Json(shell.out)["sites"].with("cause", "fork");

	CHECK(site["calls"].number() == 20);
	CHECK(site["refaults"].number() >= 19 * 256);
	CHECK(site["refaults"].number() < 20 * 400);
	CHECK(has(shell.err, "forks and their copy-on-write faults"));
}

TEST_CASE("run is offered for the frees that it removes, and for no others", "[profile-passed]")
{
	need_profiler();
	std::string work =
		GENERATE("munmap 3000", "block 500", "heap 300", "small 300", "shared 1000",
			 "direct 1000", "madvise 1000", "placed 1000", "populate 300",
			 "discard-shared 1000", "munmap 60", "trim-top 200", "tuned 300");
	CAPTURE(work);
	const std::string record = "ECOTLB_DISABLE=perf_events ecotlb record -- ";
	Json stock(Shell(record + "follow " + work + report).out);
	Json lazy(Shell(record + "ecotlb run --madvise -- follow " + work + report).out);
	auto frees = [](const Json &json) {
		return json["causes"]["munmap"]["requests"].number() +
		       json["causes"]["madvise"]["requests"].number() +
		       json["causes"]["brk"]["requests"].number();
	};

	CHECK(has(stock["advice"].at(0)["topic"].text(), "run") ==
	      (frees(lazy) < frees(stock) / 2));
}

TEST_CASE("a command's recording has the shootdowns that others send it", "[profile-foreign]")
{
	need_profiler();
	need("csd_events");
	need_to_run("[ $(stat -fc %T $BUILD) != tmpfs ]", "a disk");
	Shell shell(R"sh(ecotlb record -- sh -c 'echo $$ >pid; exec follow dirty 100000000000' &
		until [ "$file" ]; do sleep 0.02; file=$(find /proc/$(cat pid)/fd -lname '*/profile/#*'); done
		for i in $(seq 40); do sync -d $file; sleep 0.01; done
		kill $!; wait; ecotlb report >&2)sh" +
		    report);
	Json site = Json(shell.out)["sites"].with("command", "sync");

	CHECK(site["cause"].text() == "writeback");
	CHECK(json_is_true(site["foreign"].value.get()));
	CHECK(site["interrupts"].number() > 0);
	CHECK(has(shell.err, "Other tasks sent"));
}

TEST_CASE("a perf map names generated code, and the report says how to get one", "[profile-node]")
{
	need_profiler();
	need_to_run("node --version", "node");
	const std::string script = R"sh(cat >job.js <<-END
		function makeBuffers() {
			for (let i = 0; i < 100; i++) { Buffer.allocUnsafe(40 << 20).fill(1, 0, 1 << 20); gc(); }
		}
		makeBuffers(); console.error(process.pid);
		END
		ecotlb record -- node --expose-gc --no-concurrent-array-buffer-sweeping )sh";
	const std::string flags = "--perf-basic-prof --interpreted-frames-native-stack";
	Json bare(Shell(script + "job.js" + report).out);
	Json named(Shell(script + flags + " job.js 2>log; rm /tmp/perf-$(head -1 log).map" + report)
			   .out);

	CHECK(has(bare["verdict"]["hint"].text(), flags));
	CHECK(has(named["verdict"]["site"].text(), "makeBuffers"));
	CHECK(named["verdict"]["hint"].is_null());
}

TEST_CASE("a Python site is the user's function, beyond the standard library's", "[profile-python]")
{
	const std::string find =
		R"sh(for python in python3 python3.12 python3.13 ~/.pyenv/versions/3.1[2-9]*/bin/python3; do
		$python -X perf -c 'import os, sys; os.remove(f"/tmp/perf-{os.getpid()}.map")' 2>/dev/null && break
		python=false; done
	)sh";

	need_profiler();
	need_to_run(find + "$python -V", "Python 3.12 or later, with -X perf");
	Json json(Shell(find + R"sh(cat >job.py <<-END
		import os, string
		text = "x" * (33 << 20) + " y"
		def capitalize_all(): [string.capwords(text) and None for _ in range(3)]
		capitalize_all()
		print(os.getpid())
		END
		ecotlb record -- $python -X perf job.py >pid; rm /tmp/perf-$(cat pid).map)sh" +
			report)
			  .out);

	CHECK(has(json["verdict"]["site"].text(), "py::capitalize_all:"));
	for (size_t i = 0; json["verdict"]["sites"].at(i).value; i++)
		CHECK(!has(json["verdict"]["sites"].at(i)["function"].text(), "string.py"));
}
