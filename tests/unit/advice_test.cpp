// SPDX-License-Identifier: MIT
// Each piece of advice is given for work that calls for it, and following it removes the cost.
#include "profiler.hpp"

namespace
{

// Counts, so that no test depends on the machine's speed.
double harm(const Json &json)
{
	double sum = 0;

	for (size_t i = 0; json["sites"].at(i).value; i++) {
		Json site = json["sites"].at(i);

		// Other work on the machine may interrupt ours.
		if (json_is_false(site["foreign"].value.get()))
			sum += site["requests"].number() + site["refaults"].number();
	}
	return sum;
}

// Pastes the command of the report's first remedy.
void check_next_step(const std::string &topic, const std::string &setup, const std::string &work)
{
	CAPTURE(topic, setup, work);
	Shell shell(
		setup + "\necotlb record -- " + work + " && ecotlb report --json -o before\n" +
		R"sh(ecotlb record -- sh -c "$(sed -n '/"advice"/,$s/^   "command": "\(.*\)",$/\1/p' before | head -1)")sh" +
		report);
	Json before(read_file(shell.folder / "before"));

	CHECK(before["advice"].at(0)["topic"].text() == topic);
	CHECK(has(before["verdict"]["next_step"].text(), "ecotlb try --sides " + topic));
	CHECK(harm(Json(shell.out)) < harm(before) / 2);
}

void check_change(const std::string &topic, int count, const std::string &setup = "",
		  const std::string &under = "")
{
	CAPTURE(topic);
	const std::string record = setup + " ecotlb record -- " + under + " follow " + topic + " " +
				   std::to_string(count);
	Json before(Shell(record + report).out), after(Shell(record + " fixed &&" + report).out);

	Json first = before["advice"].at(0);

	CHECK((first["topic"].text() == topic || first["uses"].with("topic", topic).value));
	// The kernel counts no pages for so large a range, but the times differ a hundredfold.
	if (topic == "mprotect-range")
		CHECK(after["verdict"]["cost_ns"].number() <
		      before["verdict"]["cost_ns"].number() / 2);
	else
		CHECK(harm(after) < harm(before) / 2);
}

void need_library(const std::string &library)
{
	need_to_run("[ -z \"$(env LD_PRELOAD=" + library + " true 2>&1)\" ]", library);
}

// Without a CPU time there is advice whatever the share, which for these depends on the hardware.
const std::string any_share = "ECOTLB_DISABLE=perf_events";

void check_stats_advice(const std::string &setup, const std::string &options,
			const std::string &work, const std::string &count)
{
	CAPTURE(setup, options);
	Shell shell(setup + "\necotlb run --stats --json before " + options + " -- " + work +
		    " 2>log\nECOTLB_JSON=- $(sed -n 's/.* Use: \\(.*\\) COMMAND$/\\1/p' log) " +
		    work);

	CHECK(Json(read_file(shell.folder / "before"))[count].number() < 20);
	CHECK(Json(shell.out)[count].number() > 180);
}

} // namespace

TEST_CASE("the next step helps, when it is ecotlb or a setting of glibc's", "[profile-next-step]")
{
	need_profiler();
	check_next_step("run", "", "follow munmap 1000");
	check_next_step("run", "", "follow block 100");
	check_next_step("run", "", "follow heap 50");
	check_next_step("run-madvise", "", "follow madvise 300");
	check_next_step("run-unlimited", "ulimit -Sv 1000000000000", "follow munmap 1000");
	check_next_step("run-files", "", "follow file 3000");
	check_next_step("run", "", "follow block 100 alone");
	check_next_step("run", "", "follow heap 50 alone");
	check_next_step("glibc-trim", "", "follow small 100");
	check_next_step("stack-cache", "export " + any_share, "follow stack-cache 100");
}

TEST_CASE("each side of the line that the report ends with halves the faults",
	  "[profile-allocators]")
{
	need_profiler();
	auto [work, sides] = GENERATE(table<std::string, size_t>({
		{ "follow small 100", 3 },
		{ "ecotlb run -- follow madvise 300", 1 },
		{ "env LD_PRELOAD=libjemalloc.so.2 follow jemalloc-calloc 100", 1 },
	}));
	need_library("libjemalloc.so.2");
	need_library("libmimalloc.so.2");
	need_library("libtcmalloc_minimal.so.4");
	Json tried(Shell("ecotlb record -- " + work +
			 "; eval \"$(ecotlb report | tail -1 | sed 's/ try / try --rounds 2 --json "
			 "/')\"")
			   .out);

	for (size_t i = 1; i <= sides; i++)
		CHECK(tried["sides"].at(i)["faults"].number() <
		      tried["sides"].at(0)["faults"].number() / 2);
}

TEST_CASE("huge pages are offered for first touches, and halve them", "[profile-huge-pages]")
{
	need_profiler();
	need("perf_events");
	need_to_run("grep -F '[madvise]' /sys/kernel/mm/transparent_hugepage/enabled && "
		    "ld.so --list-tunables | grep malloc.hugetlb",
		    "huge pages by advice, and glibc 2.35");
	Shell shell("ecotlb record -- follow keep 32 alone; ecotlb report >&2" + report);
	Json before(shell.out);
	Json after(
		Shell("ecotlb record -- env " + before["advice"].at(0)["command"].text() + report)
			.out);

	CHECK(has(shell.err, "First touches of new memory are the larger cost"));
	CHECK(has(shell.err, "ecotlb try --sides use-huge-pages -- follow keep 32 alone\n"));
	CHECK(before["verdict"]["first_touches"].number() == Approx(32 * 8192).epsilon(0.02));
	CHECK(after["verdict"]["first_touches"].number() < 32 * 8192 / 2.0);
}

TEST_CASE("musl's malloc is known, and another allocator helps", "[profile-musl]")
{
	need_profiler();
	need_to_run("musl-gcc --version", "musl-gcc");
	const std::string build = "musl-gcc -O2 '" SOURCE_DIR "/tests/profile/trees.c' " +
				  std::string(GENERATE("-static", "-static -s", ""));
	const std::string record = " && ecotlb record -- ./a.out" + report;
	Json before(Shell(build + record).out), after(Shell(build + " -DOWN_MALLOC" + record).out);

	CHECK(before["advice"].at(0)["topic"].text() == "musl");
	CHECK(harm(after) < harm(before) / 2);
}

TEST_CASE("wasmtime's settings are named, and help", "[profile-wasmtime]")
{
	const std::string python = "env PYTHONPATH=$BUILD/downloads/python /usr/bin/python3 ";
	auto after = [&](const std::string &step) {
		return Json(Shell("ecotlb record -- " + python +
				  "'" SOURCE_DIR "/tests/profile/instances.py' " + step + report)
				    .out);
	};

	need_profiler();
	need_to_run(python + "-c 'import wasmtime'", "wasmtime for Python");
	Json stock = after("0"), pooled = after("1"), resident = after("2");

	CHECK(stock["advice"].at(0)["topic"].text() == "wasmtime-pooling");
	CHECK(pooled["advice"].at(0)["topic"].text() == "wasmtime-resident");
	CHECK(harm(resident) < std::min(harm(stock), harm(pooled)) / 2);
}

TEST_CASE("a change to how jemalloc is called helps", "[profile-allocators]")
{
	need_profiler();
	need_library("libjemalloc.so.2");
	check_change("purge", 200, "", "env LD_PRELOAD=libjemalloc.so.2");
	check_change("jemalloc-calloc", 200, "", "env LD_PRELOAD=libjemalloc.so.2");
}

TEST_CASE("a long free is told to leave its lock, which other threads then get",
	  "[profile-changes]")
{
	need_profiler();
	Shell before("ecotlb record -- follow unlocked 20 >waits" + report);

	CHECK(Json(before.out)["advice"].at(0)["topic"].text() == "unlocked");
	CHECK(Shell("follow unlocked 20 fixed").out.size() <
	      read_file(before.folder / "waits").size() / 2);
}

TEST_CASE("the next step helps, when it is another allocator's setting", "[profile-allocators]")
{
	auto [topic, library, eager] = GENERATE(table<std::string, std::string, std::string>({
		{ "jemalloc", "libjemalloc.so.2", "MALLOC_CONF=dirty_decay_ms:0" },
		{ "mimalloc", "libmimalloc.so.2",
		  "MIMALLOC_DECOMMIT_DELAY=0 MIMALLOC_PURGE_DELAY=0" },
		{ "tcmalloc", "libtcmalloc_minimal.so.4", "TCMALLOC_AGGRESSIVE_DECOMMIT=true" },
	}));

	need_profiler();
	need_library(library);
	check_next_step(topic, "export " + eager, "env LD_PRELOAD=" + library + " follow heap 50");
	check_next_step(topic, "",
			"env " + eager + " LD_PRELOAD=" + library +
				" ecotlb run -- follow heap 50");
}

TEST_CASE("the next step helps a command that is already under env or ecotlb run",
	  "[profile-next-step]")
{
	need_profiler();
	check_next_step("run", "", "env 'A=a b' LD_PRELOAD=libm.so.6 follow munmap 1000");
	check_next_step("glibc-trim", "",
			"env GLIBC_TUNABLES=glibc.malloc.perturb=0 follow small 100");
	check_next_step("run-madvise", "", "ecotlb run -- follow madvise 300");
	check_next_step("run-files", "", "ecotlb run -- follow file 3000");
	check_next_step("glibc-mmap", "", "ecotlb run --no-reuse -- follow block 100");

	for (const char *work : { "shared 1000", "direct 1000" }) {
		Json json(Shell("ecotlb record -- ecotlb run -- follow " + (work + report)).out);

		CHECK(json["advice"].at(0)["topic"].text() == "direct");
	}
}

TEST_CASE("the next step helps a Go program", "[profile-go]")
{
	need_profiler();
	need_to_run("go version", "Go");
	const std::string build = R"sh(cat >churn.go <<-END
		package main
		import "runtime/debug"
		var block []byte
		func main() {
			for i := 0; i < 40; i++ {
				block = make([]byte, 1<<20)
				for at := 0; at < len(block); at += 4096 { block[at] = 1 }
				block = nil
				debug.FreeOSMemory()
			}
		}
		END
		GOCACHE=$BUILD/tests/go-cache GOTOOLCHAIN=local CGO_ENABLED=0 go build churn.go)sh";

	check_next_step("go", build, "./churn");
}

TEST_CASE("each change to the program helps", "[profile-changes]")
{
	need_profiler();
	check_change("direct", 1000);
	check_change("threads", 200);
	check_change("mremap", 1000);
	check_change("mprotect-barrier", 2000);
	check_change("mprotect-code", 2000);
	check_change("mprotect-guard", 300);
	check_change("mprotect-range", 500);
	check_change("fixed-mmap", 500);
	check_change("malloc-trim", 500);
	check_change("copy-on-write", 500, any_share);
	check_change("fork", 20);
}

TEST_CASE("each change helps against the kernel's own work", "[profile-kernel-changes]")
{
	need_profiler();
	need_to_run(
		"follow migration 1 && follow huge-pages 1 && [ $(stat -fc %T $BUILD) != tmpfs ]",
		"mbind, MADV_COLLAPSE and a disk");
	check_change("reclaim", 100, any_share);
	check_change("migration", 200, any_share);
	check_change("huge-pages", 40, any_share);
	check_change("writeback", 100, any_share);
}

TEST_CASE("the advice of run --stats helps", "[stats-advice]")
{
	need_to_run("follow compute 1", "a second CPU");
	check_stats_advice("", "", "follow madvise 200", "madvise_in_place");
	check_stats_advice("", "--madvise --hold 64K", "follow madvise 200", "madvise_in_place");
	check_stats_advice("", "", "follow file 400", "deferred");
	check_stats_advice("ulimit -Sv 1000000000000", "", "follow munmap 400", "deferred");
}

TEST_CASE("run --stats gives the true reason for a lack of gain", "[stats-advice]")
{
	auto stats = [](const std::string &setup, const std::string &rest) {
		return Shell(setup + " ecotlb run --stats " + rest + " alone").err;
	};

	need_library("libjemalloc.so.2");
	CHECK(has(stats("LD_PRELOAD=libjemalloc.so.2", "-- follow heap 5"),
		  "allocator is not glibc's"));
	CHECK(has(stats("MALLOC_TOP_PAD_=4096", "-- follow block 50"),
		  "Blocks were left to glibc"));
	CHECK(has(stats("", "-- follow madvise 200"), "--madvise was not given"));
	CHECK(!has(stats("", "-- follow block 50"), "saved"));
	std::string limited = stats("ulimit -Sv 1000000000000;", "--madvise -- follow madvise 200");

	CHECK(has(limited, "madvise 200 calls: 0 done in place"));
	CHECK(!has(limited, "not given"));
}
