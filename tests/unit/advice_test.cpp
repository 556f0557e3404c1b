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

// Pastes the report's next step.
void check_next_step(const std::string &topic, const std::string &setup, const std::string &work)
{
	CAPTURE(topic, setup, work);
	Shell shell(setup + "\necotlb record -- " + work + " && ecotlb report --json -o before\n" +
		    "ecotlb record -- sh -c \"$(ecotlb report | tail -1)\"" + report);
	Json before(read_file(shell.folder / "before"));

	CHECK(before["advice"].at(0)["topic"].text() == topic);
	CHECK(harm(Json(shell.out)) < harm(before) / 2);
}

void check_change(const std::string &topic, int count, const std::string &setup = "")
{
	CAPTURE(topic);
	const std::string record =
		setup + " ecotlb record -- follow " + topic + " " + std::to_string(count);
	Json before(Shell(record + report).out), after(Shell(record + " fixed &&" + report).out);

	CHECK(before["advice"].at(0)["topic"].text() == topic);
	CHECK(harm(after) < harm(before) / 2);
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
	need_to_run("[ -z \"$(env LD_PRELOAD=" + library + " true 2>&1)\" ]", library);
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
		CHECK(json["reach"]["run"].number() == 0);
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
	check_change("mprotect", 2000);
	check_change("copy-on-write", 500, any_share);
	check_change("fork", 20, any_share);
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
