// SPDX-License-Identifier: MIT
// `hazards --churn N` makes N one-page cycles beside a second thread.
#include "command.hpp"

#include <csignal>

TEST_CASE("bad input gets one line that names the cause", "[cli]")
{
	const struct {
		const char *line;
		int code;
		const char *cause;
	} cases[] = {
		{ "", 2, "no command" },
		{ "fly", 2, "'fly'" },
		{ "run", 2, "no command" },
		{ "run --stats --", 2, "no command" },
		{ "run --fast -- true", 2, "'--fast'" },
		{ "run --stats=1 -- true", 2, "--stats takes no value" },
		{ "run --hold", 2, "--hold needs a value" },
		{ "run --json -- true", 2, "--json needs a value" },
		{ "run --hold lots -- true", 2, "'lots' is not a size" },
		{ "run --hold 9T -- true", 2, "64 KiB to 1 TiB" },
		{ "run --hold \"$(printf 'a\\n\\033b')\" -- true", 2, "'a??b'" },
		{ "run --epoch 30 -- true", 2, "with a unit" },
		{ "run --json no/such.json -- echo ran", 1, "no/such.json" },
		{ "run -- no-such-program", 127, "no-such-program" },
		{ "run --stats -- no-such-program", 127, "no-such-program" },
		{ "run -- /etc/passwd", 126, "denied" },
		{ "emulate --policy pcid,magic", 2, "'magic' is not one of: ipi, pcid" },
		{ "emulate --cores 257", 2, "1 to 256" },
		{ "emulate --slots 48", 2, "power of two" },
		{ "emulate --tick 5ms --slice 1ms", 2, "shorter than the tick" },
		{ "emulate now", 2, "'now'" },
		{ "emulate --ops 1 >/dev/full", 1, "No space" },
		{ "calibrate -o no/such.json", 1, "no/such.json" },
		{ "calibrate -x", 2, "'-x'" },
	};

	for (const auto &bad : cases) {
		Shell shell(std::string("ecotlb ") + bad.line);

		CAPTURE(bad.line, shell.err);
		CHECK(shell.code() == bad.code);
		CHECK(shell.error_lines() == 1);
		CHECK(has(shell.err, bad.cause));
		CHECK(shell.out.empty());
	}
}

TEST_CASE("help goes to standard output", "[cli]")
{
	Shell shell(std::string("ecotlb ") +
		    GENERATE("", "run", "emulate", "calibrate", "predict") + " --help");

	CHECK(shell.code() == 0);
	CHECK(shell.out.rfind("usage: ecotlb", 0) == 0);
}

TEST_CASE("run ends as its command ended", "[cli]")
{
	std::string run = GENERATE("exec ecotlb run ", "exec ecotlb run --stats ");

	CHECK(Shell(run + "-- sh -c 'exit 42'").code() == 42);
	CHECK(Shell(run + "-- sh -c 'kill -KILL $$'").code() == -SIGKILL);
	CHECK(Shell(run + "printf '%s|' --stats 'a b'").out == "--stats|a b|");
}

TEST_CASE("run passes a signal on, and still reports", "[cli]")
{
	Shell shell("mkfifo up; ecotlb run --json out.json -- sh -c 'echo >up; exec sleep 60' &\n"
		    "read line <up; kill $!; wait $!; echo $? >&2; cat out.json");

	CHECK(has(shell.err, "143"));
	CHECK(Json(shell.out)["processes"].number() >= 1);
}

TEST_CASE("counts are summed over children, killed ones too", "[cli]")
{
	Shell shell(std::string(GENERATE(
			    "ecotlb run --stats --json out.json --epoch 1min --",
			    "ECOTLB_STATS=1 ECOTLB_JSON=out.json ECOTLB_EPOCH=60s ecotlb run",
			    "ECOTLB_STATS=yes ECOTLB_JSON=out.json ECOTLB_EPOCH=60s "
			    "LD_PRELOAD=$BUILD/libecotlb-preload.so")) +
		    " sh -c 'cd /; hazards --churn 100; hazards --churn 23 KILL; true'; cat "
		    "out.json");
	Json json(shell.out);

	CHECK(json["format"].number() == 1);
	CHECK(json["deferred"].number() == 123);
	CHECK(json["reused"].number() == 121);
	CHECK(json["passed_through"].number() == 4); // two each, while they were cold
	CHECK(json["batches"].number() == 0);
	CHECK(json["peak_held_bytes"].number() == 2 * getpagesize());
	CHECK(json["largest_peak_bytes"].number() == getpagesize());
	CHECK(json_is_false(json["still_running"].value.get()));
	CHECK(has(shell.err, "123 deferred"));
}

TEST_CASE("the options reach the library", "[cli]")
{
	Json json(
		Shell("ecotlb run --json - --no-reuse --hold 256KiB -- hazards --churn 1000").out);

	CHECK(json["reused"].number() == 0);
	CHECK(json["batches"].number() > 0);
	CHECK(json["peak_held_bytes"].number() <= 256 << 10);
}

TEST_CASE("without reuse, frees are released 128 at a time", "[cli]")
{
	std::string disable = GENERATE("", "ECOTLB_DISABLE=process_madvise ");
	Json json(Shell(disable +
			"ecotlb run --json - --epoch 1min --no-reuse -- hazards --churn 12800")
			  .out);

	CHECK(json["deferred"].number() == 12800);
	CHECK(json["batches"].number() == 100);
}

TEST_CASE("a bad variable gets one warning, and then the default", "[cli]")
{
	std::string variable = GENERATE("ECOTLB_HOLD=lots", "ECOTLB_HOLD=-1", "ECOTLB_EPOCH=0ms",
					"ECOTLB_NO_REUSE=maybe", "ECOTLB_DISABLE=wings");
	Shell shell(variable +
		    GENERATE(" ecotlb run --json - --",
			     " ECOTLB_JSON=- LD_PRELOAD=$BUILD/libecotlb-preload.so") +
		    " sh -c 'hazards --churn 1000; hazards --churn 1; true'");

	CHECK(shell.code() == 0);
	CHECK(shell.error_lines() == 1);
	CHECK(has(shell.err, variable.substr(0, variable.find('='))));
	CHECK(Json(shell.out)["reused"].number() > 900);
}

TEST_CASE("a report that cannot be made does not harm the command or an old file", "[cli]")
{
	CHECK(Shell("ECOTLB_JSON=no/such.json ecotlb run -- echo ran").out == "ran\n");
	CHECK(Shell("echo old >f; ecotlb run --json f -- no-such-program; cat f").out == "old\n");
	CHECK(Shell("ecotlb run --json /dev/full -- true").code() == 1);
}

TEST_CASE("a program that does not load the library has no counts", "[cli]")
{
	Shell shell("echo 'int main(void) { return 0; }' | cc -static -x c -\n"
		    "ecotlb run --stats --json - ./a.out");

	CHECK(has(shell.err, "unavailable"));
	CHECK(json_is_null(Json(shell.out)["deferred"].value.get()));
}

TEST_CASE("the counts say why little was intercepted, and what to try", "[cli]")
{
	Shell idle("ecotlb run --stats -- true"), busy("ecotlb run --stats -- hazards --churn 500");

	CHECK(has(idle.err, "Little or nothing was intercepted"));
	CHECK(has(idle.err, "Blocks under 128 KiB"));
	CHECK(has(busy.err, "500 deferred"));
	CHECK(!has(busy.err, "intercepted"));
}

TEST_CASE("a call that passes through is counted under its reason", "[cli]")
{
	Shell shell("ecotlb run --stats --epoch 1min --json - -- hazards --case "
		    "inline_call_in_an_earlier_library default");
	Json reasons = Json(shell.out)["passed_through_by_reason"];

	CHECK(reasons["cold"].number() == 1);
	CHECK(reasons["inline"].number() == 1);
	CHECK(reasons["kind"].number() == 0);
	CHECK(has(shell.err, "/libinline-mmap.so\n"));
}

TEST_CASE("children that are linked with musl or a sanitizer still start", "[cli]")
{
	std::string compiler =
		GENERATE("musl-gcc", "gcc -fsanitize=address", "gcc -fsanitize=undefined");
	std::string under =
		GENERATE("ecotlb run --stats --", "LD_PRELOAD=$BUILD/libecotlb-preload.so");
	Shell shell(R"sh(cat >child.c <<-END
		#include <stdio.h>
		#include <stdlib.h>
		#include <sys/mman.h>
		int main(void) {
			for (int i = 0; i < 300; i++) {
				free(realloc(calloc(1, 1 << 20), 1 << 21));
				munmap(mmap(0, 1 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1 << 20);
			}
			return puts("ran") < 0;
		}
		END
		)sh" +
		    compiler + " child.c && " + under + " sh -c 'setarch -R ./a.out'");

	CAPTURE(compiler, under, shell.err);
	CHECK(shell.out == "ran\n");
}

TEST_CASE("each kind of reuse is counted, with its pages", "[cli]")
{
	auto counts = [](const std::string &name) {
		return Json(Shell("ecotlb run --epoch 60s --json - -- hazards --case " + name +
				  " default")
				    .out);
	};
	Json block = counts("block_is_held_and_reused");

	CHECK(block["malloc_held"].number() == 2);
	CHECK(block["malloc_reused"].number() == 1);
	CHECK(block["reused_pages"].number() == 19.0 * (1 << 20) / getpagesize() + 1);
	CHECK(counts("reservation_is_closed_and_zero")["reused_reservations"].number() > 0);
	CHECK(counts("huge_reservation_is_held_as_nothing")["largest_peak_bytes"].number() ==
	      60 * getpagesize());
}

TEST_CASE("a refused madvise is counted under its reason", "[cli]")
{
	std::string program =
		" -- hazards --case unsuitable_ranges_are_not_zeroed_in_place default";
	Shell shell("ecotlb run --madvise --stats --json -" + program);
	Json reasons = Json(shell.out)["madvise_passed_by_reason"];

	CHECK(reasons["kind"].number() == 2);
	CHECK(reasons["limit"].number() == 1);
	CHECK(reasons["pinned"].number() == 1);
	CHECK(Json(shell.out)["madvise_calls"].number() == 5); // one before any constructor
	CHECK(has(shell.err, "1: the limit on pages kept in place was reached"));
	CHECK(reasons["off"].number() == 0);
	reasons = Json(Shell("ecotlb run --json -" + program).out)["madvise_passed_by_reason"];
	CHECK(reasons["off"].number() == 4);
	CHECK(reasons["stopped"].number() == 1);
}

TEST_CASE("run says when its command has left processes running", "[cli]")
{
	Shell shell("mkfifo up go\n"
		    "ecotlb run --json - sh -c '(echo >up; read line <go) & read line <up'\n"
		    "echo >go");

	CHECK(json_is_true(Json(shell.out)["still_running"].value.get()));
}

TEST_CASE("run works from a folder with a space in its name", "[cli]")
{
	Shell shell("mkdir 'a b'; cp \"$BUILD/ecotlb\" \"$BUILD/libecotlb-preload.so\" 'a b'\n"
		    "'a b/ecotlb' run --json - -- hazards --churn 5");

	CHECK(Json(shell.out)["deferred"].number() == 5);
}

TEST_CASE("the libraries need little, and export only what is meant", "[cli]")
{
	CHECK(!has(Shell("readelf -d \"$BUILD\"/libecotlb-preload.so").out, "numa"));
	CHECK(Shell("readelf -d \"$BUILD\"/libecotlb*.so | grep NEEDED | grep -vE "
		    "'lib(c|dl|pthread|numa)\\.so|ld-linux'")
		      .out.empty());
	CHECK(Shell("nm -D --defined-only \"$BUILD/libecotlb.so\" | grep -o ' T [a-z_]*' | cut "
		    "-c4- | sort")
		      .out ==
	      Shell("grep -h --exclude=cores.h ^ECOTLB_API '" SOURCE_DIR
		    "'/include/ecotlb/*.h '" SOURCE_DIR
		    "/lib/emu/access.h' | grep -o 'ecotlb_[a-z_]*(' | tr -d '(' | sort")
		      .out);
}
