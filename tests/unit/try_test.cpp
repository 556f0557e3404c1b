// SPDX-License-Identifier: MIT
#include "command.hpp"

namespace
{

// Starts a child and a daemon, and writes down their ids.
const std::string litter = R"sh(cat >litter <<-'END'
	sleep 300 & echo $! >>pids
	setsid sh -c 'echo $$ >>pids; touch daemon; exec sleep 300' &
	until [ -e daemon ]; do sleep 0.01; done; touch ready
	END
	left() { for pid in $(cat pids); do ! [ -e /proc/$pid ] || echo left; done; }
)sh";

} // namespace

TEST_CASE("try names the side that is faster, and drops those that misbehave", "[try]")
{
	Shell shell(R"sh(cat >job <<-'END'
		[ -z "$ECOTLB_MADVISE" ] || echo other
		case $LD_PRELOAD in *malloc*) exit 3 ;; esac
		case $GLIBC_TUNABLES in *threshold=33554432*) kill -9 $$ ;; *mmap_max*) sleep 0.02 ;; *) sleep 0.4 ;; esac
		END
		ecotlb try --rounds 4 --json -- sh job 'a b' "$(printf 'it\047s\033')")sh");
	Json json(shell.out), best = json["sides"].with("name", "glibc-mmap");

	CHECK(shell.err.find("will run many times") < shell.err.find("round 1 of at most 4"));
	CHECK(json["best"].text() == "glibc-mmap");
	CHECK(best["low"].number() < best["speedup"].number());
	CHECK(best["speedup"].number() < best["high"].number());
	CHECK(has(best["command"].text(), "mmap_max=0"));
	CHECK(has(best["command"].text(), " sh job 'a b' $'it\\'s\\x1b'"));
	CHECK(json["sides"].at(0)["name"].text() == "stock");
	CHECK(json["sides"].with("name", "run")["peak_rss_bytes"].number() > 0);
	CHECK(has(json["dropped"].with("name", "run-madvise")["why"].text(), "output differs"));
	CHECK(has(json["dropped"].with("name", "glibc-trim")["why"].text(), "signal 9"));
	CHECK(!json["sides"].with("name", "run-madvise").value);
}

TEST_CASE("try runs each side that applies, and each saves faults where it should", "[try]")
{
	skip_unless(Shell("follow compute 1").code() == 0, "a second CPU");
	Json sides = Json(Shell("ecotlb try --rounds 2 --json -- follow heap 40").out)["sides"];

	for (size_t i = 1; sides.at(i).value; i++) {
		CAPTURE(sides.at(i)["name"].text());
		CHECK(sides.at(i)["faults"].number() < sides.at(0)["faults"].number() / 2);
	}
	CHECK(sides.with("name", "glibc-trim").value);
	CHECK(!sides.with("name", "jemalloc").value);
	if (sides.with("name", "use-jemalloc").value) {
		Json own = Json(
			Shell("ecotlb try --rounds 2 --json -- env LD_PRELOAD=libjemalloc.so.2 "
			      "sleep 0.1")
				.out)["sides"];

		CHECK(own.with("name", "jemalloc").value);
		CHECK(!own.with("name", "glibc-trim").value);
	}
}

TEST_CASE("try has a side only where the first run calls for it, or --sides does", "[try]")
{
	auto sides = [](const std::string &rest) {
		return Json(Shell("ecotlb try --rounds 2 --json " + rest).out)["sides"];
	};

	skip_unless(Shell("follow compute 1").code() == 0, "a second CPU");
	Json plain = sides("-- sleep 0.05"), chosen = sides("--sides 'Run-Files, go' -- true");

	for (const char *name : { "run-files", "use-huge-pages", "stack-cache" })
		CHECK(!plain.with("name", name).value);
	CHECK(sides("-- follow stack-cache 200").with("name", "stack-cache").value);
	CHECK(sides("-- follow data 2000").with("name", "run-files").value);
	if (has(read_file("/sys/kernel/mm/transparent_hugepage/enabled"), "[madvise]"))
		CHECK(sides("-- follow keep 2").with("name", "use-huge-pages").value);
	CHECK(chosen.at(1)["name"].text() + chosen.at(2)["name"].text() == "run-filesgo");
	CHECK(!chosen.at(3).value);
}

TEST_CASE("try gives each run the same input, and compares only a stable output", "[try]")
{
	Shell same("echo text >in; ecotlb try --rounds 2 -- grep text <in");
	Shell varying("ecotlb try --rounds 2 -- sh -c 'echo $$'");

	CHECK(same.code() == 0);
	CHECK(!has(same.out, "Dropped"));
	CHECK(!has(same.out, "not compared"));
	CHECK(!has(varying.out, "Dropped"));
	CHECK(has(varying.out, "differs between stock runs"));
}

TEST_CASE("with --load, the load is timed once the server is ready", "[try]")
{
	Shell shell(
		R"sh(ecotlb try --rounds 2 --sides run --json --load 'test -e up && echo >>loads' -- \
		sh -c 'trap "rm up; exit" TERM; echo $$ >>pids; sleep 0.1; touch up; sleep 300 & wait'
		for pid in $(cat pids); do ! [ -e /proc/$pid ] || echo left >&2; done)sh");
	Shell dead("ecotlb try --load false -- sh -c 'echo no port >&2; exit 4'");
	std::string pids = read_file(shell.folder / "pids");

	// One load to warm each server, and one to time.
	CHECK((long)read_file(shell.folder / "loads").size() ==
	      2 * std::count(pids.begin(), pids.end(), '\n'));
	CHECK(Json(shell.out)["sides"].with("name", "run")["wall_ns"].number() > 0);
	CHECK(Json(shell.out)["sides"].with("name", "run")["idle_rss_bytes"].number() > 0);
	CHECK(!has(shell.err, "left"));
	CHECK(dead.code() == 1);
	CHECK(has(dead.err, "| no port"));
	CHECK(has(dead.err, "the server ended with exit status 4"));
}

TEST_CASE("try warns of a load that needs no server, and of a pipe that it cannot repeat", "[try]")
{
	const std::string deaf = "succeeded while the server was stopped", pipe = "is a pipe";
	const std::string server =
		R"sh( -- sh -c 'trap "rm up; exit" TERM; touch up; sleep 300 & wait' </dev/null)sh";
	Shell text("ecotlb try --rounds 2 --sides stock --load true" + server);
	Shell json(
		"echo text | ecotlb try --rounds 2 --sides stock --json --load true -- sleep 300");
	Shell sound("ecotlb try --rounds 2 --sides stock --json --load 'until [ -e up ]; do sleep "
		    "0.01; done'" +
		    server);

	CHECK(has(text.out, deaf));
	CHECK(has(json.err, deaf));
	CHECK(json_is_false(Json(json.out)["load_needs_server"].value.get()));
	CHECK(json_is_true(Json(sound.out)["load_needs_server"].value.get()));
	CHECK(!has(sound.err, deaf));
	CHECK(has(json.err, pipe));
	CHECK(!has(sound.err, pipe));
}

TEST_CASE("a side's setting is not undone by the command's own env", "[try]")
{
	Shell shell(R"sh(echo 'echo "$GLIBC_TUNABLES $LD_PRELOAD $A" >>seen' >job
		ecotlb try --rounds 2 --json -- env 'A=a b' LD_PRELOAD=libm.so.6 \
			GLIBC_TUNABLES=glibc.malloc.perturb=0 sh job)sh");
	std::string seen = read_file(shell.folder / "seen");
	std::string line = Json(shell.out)["sides"].with("name", "glibc-mmap")["command"].text();
	Shell pasted(R"sh(echo 'echo "$GLIBC_TUNABLES $LD_PRELOAD $A"' >job; )sh" + line);

	CHECK(has(seen, "libecotlb-preload.so"));
	CHECK(has(pasted.out, "glibc.malloc.perturb=0:glibc.malloc.mmap_max=0"));
	CHECK(has(pasted.out, " libm.so.6 a b\n"));
	CHECK(has(seen, pasted.out));
}

TEST_CASE("try shows only whole lines of a failing command's complaint", "[try]")
{
	Shell shell("ecotlb try -- sh -c 'yes first-to-last | head -100 >&2; exit 3' 2>&1 | "
		    "grep -F '|' | sort -u");

	CHECK(shell.out == "ecotlb: | first-to-last\n");
}

TEST_CASE("a failing command or a signal leaves no process behind", "[try]")
{
	Shell failed(litter + "ecotlb try -- sh -c '. ./litter; exit 5'; echo $?; left");
	std::string signal = GENERATE("INT", "TERM");
	Shell ended(litter + "ecotlb try -- sh -c '. ./litter; wait' & tool=$!\n" +
		    "until [ -e ready ]; do sleep 0.01; done; kill -" + signal +
		    " $tool; wait $tool; echo $?; left");

	CHECK(failed.out == "1\n");
	CHECK(has(failed.err, "exit status 5"));
	CHECK(ended.out == (signal == "INT" ? "130\n" : "143\n"));
}

TEST_CASE("try refuses bad options in one line", "[try]")
{
	Shell shell(std::string("ecotlb try ") +
		    GENERATE("", "--rounds 1 true", "--rounds 201 true", "--load -- true",
			     "--fast true", "--sides fork true", "--sides , true"));

	CHECK(shell.code() == 2);
	CHECK(shell.error_lines() == 1);
	CHECK(Shell("ecotlb try -- ./absent").code() == 127);
}
