// SPDX-License-Identifier: MIT
// top, record and doctor on the real kernel. Each tag is a test of its own, so that it can skip.
#include "profiler.hpp"

namespace
{

// For a command in the background, whose stderr goes to `log`.
const std::string started = " 2>log & tool=$!; until [ -s log ]; do sleep 0.02; done\n";

// Other work can take the second CPU between a check and a call, and the kernel then asks nothing.
void check_count(const Json &count, double calls)
{
	CHECK(count.number() <= calls);
	CHECK(count.number() >= calls * 0.97);
}

void check_site(const Json &json, const std::string &function, const std::string &cause,
		double calls)
{
	CAPTURE(function);
	size_t index = 0;

	// A function may have sites of several causes: fork() has page faults too.
	while (json["sites"].at(index).value &&
	       (json["sites"].at(index)["function"].text() != function ||
		json["sites"].at(index)["cause"].text() != cause))
		index++;
	Json site = json["sites"].at(index);

	CHECK(site["cause"].text() == cause);
	CHECK(has(site["file"].text(), "causes.c"));
	check_count(site["requests"], calls);
}

} // namespace

TEST_CASE("each cause gets its count and its function, beside another storm", "[profile-causes]")
{
	need_profiler();
	// Where there are four CPUs, the recorder and the storm keep off the workload's two. If the
	// recorder takes the busy thread's CPU during a fork, the kernel has no CPU to flush.
	Json json(Shell(R"sh(cp $BUILD/tests/profile/causes storm
		cpus=$(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status)
		apart=$(taskset -c 2,3 nproc 2>/dev/null | grep -qx 2 && echo taskset -c 2,3)
		$apart nice -19 ./storm munmap 100000000 & storm=$!
		$apart ecotlb record -- taskset -c $cpus sh -c '
			causes munmap 1000 madvise 900 mprotect 800 brk 600
			causes mremap 700 mremap-too 650
			causes copy-on-write 500 fork 40 mmap 300'
		kill $storm &&)sh" +
			report)
			  .out);

	check_site(json, "by_munmap", "munmap", 1000);
	check_site(json, "by_madvise", "madvise", 900);
	check_site(json, "by_mprotect", "mprotect", 800);
	check_site(json, "by_mremap", "mremap", 700);
	check_site(json, "by_mremap_too", "mremap", 650);
	check_site(json, "by_brk", "brk", 600);
	check_site(json, "by_copy_on_write", "copy-on-write", 500);
	check_site(json, "by_fork", "fork", 40);
	// The loader unmaps ld.so.cache, which is a request too if the process has changed CPUs.
	double requests = 1000, pages = 3000;

	for (size_t index = 0; json["sites"].at(index).value; index++) {
		Json site = json["sites"].at(index);

		if (site["cause"].text() == "munmap" && site["function"].text() != "by_munmap") {
			requests += site["requests"].number();
			pages += site["pages"].number();
		}
	}
	CHECK(requests < 1010);
	check_count(json["causes"]["munmap"]["requests"], requests);
	check_count(json["causes"]["munmap"]["pages"], pages);
	CHECK(json["causes"]["mmap"]["requests"].number() >= 290);
	// Without the csd events, an interrupt within one of our own programs is missed, and
	// counted.
	Json nested = json["lost"].with("what", "nested");
	CHECK(json["totals"]["lost"].number() ==
	      (nested.value && json["cpu_map"].is_null() ? nested["count"].number() : 0));
	CHECK(!json["sites"].with("command", "storm").value);
	// Whole stacks, though there are no frame pointers.
	CHECK(json["sites"].at(0)["stacks"].at(0)["frames"].with("function", "main").value);
	CHECK(json["sites"]
		      .at(0)["stacks"]
		      .at(0)["frames"]
		      .with("function", "__x64_sys_munmap")
		      .value);
}

// The limit is a million, which takes seconds. Each kernel's verifier counts differently.
TEST_CASE("no probe needs a tenth of the verifier's limit", "[profile-causes]")
{
	need_profiler();
	Shell shell(
		R"sh(ecotlb record --replay -- sh -c 'grep -sh ^verified_insns /proc/$PPID/fdinfo/*' |
		cut -f2 | sort -n | tail -1)sh");

	CHECK(std::stoi(shell.out) < 100000);
}

TEST_CASE("the kernel's own causes are told by their stacks", "[profile-kernel-causes]")
{
	const std::string work = "causes reclaim 50 migration 80 huge-pages 7 writeback 40";

	need_profiler();
	need_to_run(work + " && [ $(stat -fc %T $BUILD) != tmpfs ]",
		    "mbind, MADV_COLLAPSE and a disk");
	Json json(Shell("ecotlb record -- " + work + report).out);

	check_site(json, "by_migration", "migration", 80);
	check_site(json, "by_huge_pages", "huge-pages", 7);
	check_site(json, "by_writeback", "writeback", 40);
	// Some kernels flush once more, to clear the access bit.
	CHECK(json["sites"].with("function", "by_reclaim")["cause"].text() == "reclaim");
	CHECK(json["causes"]["reclaim"]["requests"].number() >= 45);
}

TEST_CASE("senders are joined to victims, as /proc/interrupts counts them", "[profile-join]")
{
	need_profiler();
	need("csd_events");
	Shell shell("count() { awk '$1 == \"TLB:\" { for (i = 2; i <= NF; i++) n += $i; print n }' "
		    "/proc/interrupts; }\n"
		    "ecotlb record -a --events 100" +
		    started +
		    "before=$(count); causes munmap ${TEST_STORM-30000} copy-on-write 3000; echo "
		    "$(($(count) - "
		    "before)) >&2\n"
		    "kill -INT $tool; wait $tool; ecotlb report --format perfetto -o trace" +
		    report);
	Json json(shell.out), totals = json["totals"], times = json["histograms"];
	Json trace = Json(read_file(shell.folder / "trace"))["traceEvents"];

	CHECK(totals["received"].number() == Approx(std::stod(shell.err)).epsilon(0.02));
	CHECK(totals["interrupts"].number() == totals["received"].number());
	CHECK(totals["lost"].number() == 0);
	CHECK(json["threads"].with("command", "causes")["sender_ns"].number() > 0);
	CHECK(times["sender_ns"]["p50"].number() >= times["delivery_ns"]["p50"].number());
	CHECK(times["handler_ns"]["count"].number() ==
	      Approx(totals["received"].number()).epsilon(0.1));
	CHECK(json["timeline"]["events"].number() == 100);
	CHECK(json_is_true(json["timeline"]["capped"].value.get()));
	CHECK(trace.with("ph", "s")["id"].number() == trace.with("ph", "f")["id"].number());
	CHECK(trace.with("ph", "s")["tid"].number() != trace.with("ph", "f")["tid"].number());
}

TEST_CASE("what a kernel does not offer is unavailable, and not 0", "[profile-fallbacks]")
{
	need_profiler();
	Json old(
		Shell("ECOTLB_DISABLE=csd_events ecotlb record -- causes munmap 500" + report).out);
	Shell silent("export ECOTLB_DISABLE=flush_events; ecotlb top 1 1; echo $? >&2\n"
		     "ecotlb record -- causes munmap 500; ecotlb report >&2" +
		     report);
	Json no_perf(
		Shell("ECOTLB_DISABLE=perf_events ecotlb record -- causes munmap 30000" + report)
			.out);

	check_site(old, "by_munmap", "munmap", 500);
	CHECK(old["totals"]["received"].number() > 100);
	CHECK(old["histograms"]["handler_ns"]["p50"].number() > 0);
	CHECK(old["totals"]["sender_ns"].is_null());
	CHECK(old["cpu_map"].is_null());
	CHECK(has(old["unavailable"].text(), "csd"));
	CHECK(Json(silent.out)["totals"]["requests"].is_null());
	CHECK(has(silent.err, "fire no event: ECOTLB_DISABLE names flush_events\n1\n"));
	CHECK(has(silent.err, "Unavailable: every count"));
	check_site(no_perf, "by_munmap", "munmap", 30000);
	CHECK(has(doctor_check("csd_events", "ECOTLB_DISABLE=csd_events")["fix"].text(), "6.5"));
}

TEST_CASE("call sites are named with what a file offers", "[profile-symbols]")
{
	need_profiler();
	need_to_run("objcopy --version", "binutils");
	const std::string split =
		"objcopy --only-keep-debug $BUILD/tests/profile/causes bare.debug\n"
		"objcopy -S --add-gnu-debuglink=bare.debug $BUILD/tests/profile/causes bare\n";
	const std::string record =
		"ecotlb record -- ./bare munmap 200; rm -f bare bare.debug" + report;
	Json site = Json(Shell(split + "rm bare.debug\n" + record).out)["sites"].at(0);

	check_site(Json(Shell(split + record).out), "by_munmap", "munmap", 200);
	CHECK(site["function"].is_null());
	CHECK(has(site["module"].text(), "/bare"));
	CHECK(site["build_id"].text().size() >= 16);
	CHECK(has(Shell("addr2line -f -e $BUILD/tests/profile/causes $(printf %x " +
			std::to_string((long)site["offset"].number()) + ")")
			  .out,
		  "by_munmap"));

	Shell mangled("objcopy --redefine-sym by_munmap=_ZN5cache5evictEPKc --redefine-sym "
		      "by_madvise=_RNvCs1234_4pool5purge "
		      "$BUILD/tests/profile/causes cxx\n"
		      "ecotlb record -- ./cxx munmap 200 madvise 100" +
		      report);
	check_site(Json(mangled.out), "cache::evict(char const*)", "munmap", 200);
	check_site(Json(mangled.out), "pool::purge", "madvise", 100);
}

TEST_CASE("the advice follows from who made the calls", "[profile-advice]")
{
	need_profiler();
	Json json(Shell("ecotlb record -- sh -c 'follow munmap 5000; follow madvise 3000; follow "
			"direct 2000'" +
			report)
			  .out);
	Json diff(Shell("ecotlb record -o before -- causes munmap 5000\n"
			"ecotlb record -o after -- ecotlb run -- causes free 100\n"
			"ecotlb report --diff before after --json")
			  .out);

	CHECK(json["advice"].with("topic", "run")["share"].number() == Approx(0.5).margin(0.03));
	CHECK(json["advice"].with("topic", "run-madvise")["share"].number() ==
	      Approx(0.3).margin(0.03));
	CHECK(json["advice"].with("topic", "direct")["share"].number() == Approx(0.2).margin(0.03));
	CHECK(diff["sites"].at(0)["name"].text() == "causes: by_munmap");
	CHECK(diff["sites"].at(0)["change"].number() < -4800);
}

TEST_CASE("a pid is followed until it ends, through more threads than there are slots",
	  "[profile-pid]")
{
	need_profiler();
	Json json(Shell("causes wait go munmap 100 threads 20000 & target=$!; ecotlb record -p "
			"$target" +
			started + "touch go; wait $tool" + report)
			  .out);

	CHECK(json["sites"].with("function", "by_munmap").value);
	CHECK(json["causes"]["munmap"]["requests"].number() == Approx(20100).epsilon(0.03));
	CHECK(json["cpus"].sum("requests") == json["totals"]["requests"].number());
	CHECK(json["lost"].with("what", "rows")["count"].number() > 0);
	CHECK(!json["lost"].with("what", "slots").value);
}

TEST_CASE("record works in a pid namespace, and with two capabilities", "[profile-confined]")
{
	need_profiler();
	need_to_run("unshare -pf --mount-proc true", "root, for namespaces");
	const std::string nobody = "cp $BUILD/ecotlb $BUILD/tests/profile/causes .; chmod 777 .\n"
				   "setpriv --reuid 65534 --regid 65534 --clear-groups ";
	Json inside(Shell(std::string(GENERATE("unshare -pf --mount-proc", "unshare -pf")) +
			  " ecotlb record -- causes munmap 300" + report)
			    .out);
	Shell denied(nobody + "./ecotlb record -- touch ran; echo $?; ls");

	check_site(inside, "by_munmap", "munmap", 300);
	// A task outside the profiler's namespace would have pid 0.
	CHECK(inside["processes"].at(0)["pid"].number() > 1);
	CHECK(inside["processes"].at(0)["pid"].number() < 10);
	check_site(Json(Shell(nobody +
			      "--inh-caps +bpf,+perfmon --ambient-caps +bpf,+perfmon ./ecotlb "
			      "record -- ./causes munmap 30000" +
			      report)
				.out),
		   "by_munmap", "munmap", 30000);
	CHECK(denied.out == "1\ncauses\necotlb\n");
	CHECK(has(denied.err, "CAP_BPF and CAP_PERFMON"));
}

TEST_CASE("a cgroup is followed and named", "[profile-cgroup]")
{
	const std::string group = "name=ecotlb-test-$$; group=$(findmnt -nft cgroup2 -o "
				  "target)/$name; mkdir $group || exit 1\n"
				  "trap 'rmdir $group' EXIT\n";

	need_profiler();
	need("cgroup2");
	need_to_run(group, "a cgroup of its own");
	Json json(Shell(group +
			"ecotlb record --cgroup $name -- sh -c \"causes madvise 200 && echo 0 "
			">$group/cgroup.procs && exec causes munmap 300\"" +
			report)
			  .out);

	check_count(json["causes"]["munmap"]["requests"], 300);
	CHECK(json["causes"]["madvise"]["requests"].number() == 0);
	CHECK(has(json["processes"].at(0)["cgroup"].text(), "/ecotlb-test-"));
}

TEST_CASE("a CPU filter keeps what those CPUs receive", "[profile-cpu]")
{
	need_profiler();
	need("csd_events");
	Json pairs = Json(Shell("ecotlb record -- causes munmap 300" + report).out)["cpu_map"];
	size_t busiest = pairs.at(0)["interrupts"].number() < 100;
	Json json(Shell("ecotlb record --cpu " +
			std::to_string((int)pairs.at(busiest)["victim"].number()) +
			" -- causes munmap 300" + report)
			  .out);
	Json site = json["sites"].with("function", "by_munmap");

	CHECK(site["requests"].number() > 150);
	CHECK(site["requests"].number() == site["interrupts"].number());
}

TEST_CASE("record ends as its command did, and keeps what it has", "[profile-endings]")
{
	need_profiler();
	Shell failed("ecotlb record -- sh -c 'causes munmap 50; exit 7'; echo $? >&2" + report);
	Shell interrupted("ecotlb record -- sh -c 'causes munmap 50; echo >&2; exec sleep 60'" +
			  started + "kill $tool; wait $tool; echo $? >&2" + report);
	Shell limited("export TMPDIR=$PWD; (ulimit -f 32; ecotlb record -- causes munmap 3000); "
		      "echo $? >&2" +
		      report);
	Shell device("export TMPDIR=$PWD; ecotlb record -o /dev/full -- causes munmap 3000; echo "
		     "$? >&2" +
		     report + " ecotlb-*.data");

	CHECK(has(failed.err, "\n7\n"));
	check_site(Json(failed.out), "by_munmap", "munmap", 50);
	CHECK(has(interrupted.err, "143\n"));
	check_site(Json(interrupted.out), "by_munmap", "munmap", 50);
	CHECK(has(limited.err, "without the timeline"));
	CHECK(has(limited.err, "\n1\n"));
	check_site(Json(limited.out), "by_munmap", "munmap", 3000);
	CHECK(has(device.err, "No space left on device"));
	check_site(Json(device.out), "by_munmap", "munmap", 3000);
}

TEST_CASE("the recording outlives a closed stderr, and a command that will not end",
	  "[profile-endings]")
{
	need_profiler();
	Shell piped("ecotlb record -a --duration 300ms 2>&1 | head -1 >&2" + report);
	Shell deaf(
		"ecotlb record -- sh -c 'trap \"\" TERM; causes munmap 50; echo >&2; until [ -e go "
		"]; do sleep 0.1; done'" +
		started +
		"kill $tool; until [ -e ecotlb.data ]; do sleep 0.1; done; touch go; wait $tool" +
		report);

	CHECK(Json(piped.out)["totals"]["lost"].number() == 0);
	check_site(Json(deaf.out), "by_munmap", "munmap", 50);
}

TEST_CASE("in a storm, a rare call site is still timed whole", "[profile-join]")
{
	need_profiler();
	need("csd_events");
	Json json(
		Shell("ecotlb record --events 0 -- causes munmap 20000 madvise 2 mprotect 2 brk 2" +
		      report)
			.out);
	double requests = json["causes"]["munmap"]["requests"].number();

	// Times are sampled from 2,560 requests a second, which an emulated CPU may not reach.
	check_site(json, "by_munmap", "munmap", 20000);
	if (requests * 1e9 / json["duration_ns"].number() > 2 * 2560)
		CHECK(json_is_true(json["times_sampled"].value.get()));
	for (const char *function : { "by_madvise", "by_mprotect", "by_brk" }) {
		CAPTURE(function);
		Json site = json["sites"].with("function", function);

		CHECK(site["interrupts"].number() > 0);
		CHECK(site["sender_ns"].number() > 0);
		CHECK(site["victims_ns"].number() > 0);
	}
}

TEST_CASE("a disk that fills meanwhile still gets the recording", "[profile-disk]")
{
	need_profiler();
	need_to_run("unshare -m mount -t tmpfs none .", "root, to mount a small disk");
	Shell shell("mkdir disk; TMPDIR=$PWD unshare -m sh -c 'mount -t tmpfs -o size=128k none "
		    "disk; cd disk\n"
		    "ecotlb record -- sh -c \"causes munmap 3000; cat /dev/zero >filler; true\"" +
		    report + "; cat /dev/zero >>filler; ecotlb record -- echo ran'");

	CHECK(has(shell.err, "kept the whole recording in"));
	check_site(Json(shell.out), "by_munmap", "munmap", 3000);
}

TEST_CASE("top prints tables, JSON lines, metrics and a screen", "[profile-top]")
{
	need_profiler();
	Shell shell(R"sh(causes name 'a"<b>;\' munmap 100000000 & storm=$!
		ecotlb top -p $storm 0.2 2 >tables
		ecotlb top -p $storm --json 0.2 2 >lines
		ecotlb top --prometheus 0 0.1)sh" +
		    started + R"sh(
		port=$(sed -E 's|.*127.0.0.1:([0-9]+)/.*|\1|' log)
		until grep -qs 'cause=' metrics; do
			bash -c "exec 3<>/dev/tcp/127.0.0.1/$port 4<>/dev/tcp/127.0.0.1/$port
				printf 'GET /metrics HTTP/1.0\r\n\r\n' >&4; cat <&4" >metrics || break
		done
		{ until grep -qs munmap screen; do sleep 0.1; done; printf 't>'
		  until grep -qs processes screen; do sleep 0.1; done; printf q; } |
			TERM=xterm script -qfec 'stty cols 100 rows 24; ecotlb top' screen >/dev/null
		echo $?
		causes name a-name-of-15-by threads 100000000 & threads=$!
		script -qec 'stty cols 80 rows 24; ecotlb top -t 0.5 1' /dev/null </dev/null >fitted
		kill $storm $threads $tool; wait $tool; echo $?)sh");
	std::string lines = read_file(shell.folder / "lines"),
		    tables = read_file(shell.folder / "tables");
	Json process = Json(lines.substr(lines.find('\n')))["processes"].at(0);

	CHECK(shell.out == "0\n0\n");
	CHECK(has(tables, "munmap    a\"<b>;\\\n"));
	CHECK(!has(tables, "\033"));
	CHECK(process["leading_cause"].text() == "munmap");
	// More requests than the margin below could hide.
	CHECK(process["requests"].number() > 2);
	CHECK(process["pages"].number() == Approx(3 * process["requests"].number()).margin(6));
	CHECK(has(read_file(shell.folder / "metrics"),
		  R"(ecotlb_requests_total{command="a\"<b>;\\",cgroup=")"));
	CHECK(has(read_file(shell.folder / "screen"), "sort: "));

	std::istringstream fitted(read_file(shell.folder / "fitted"));
	int rows = 0;

	for (std::string line; std::getline(fitted, line, '\r') && fitted.get(); rows++)
		CHECK(line.size() <= 80);
	CHECK(has(fitted.str(), "a-name-of-15-by"));
	CHECK(rows < 24);
}

TEST_CASE("top finds a process that causes no shootdown, by its faults and frees", "[profile-top]")
{
	need_profiler();
	need("perf_events");
	Shell shell(R"sh(follow block 100000000 alone & churn=$!
		ecotlb top --by-cgroup 0.5 1 >&2; ecotlb top --json 2 1; kill $churn)sh");
	Json json(shell.out), first = json["processes"].at(0);
	Json own = json["processes"].with("command", "follow");

	CHECK(first["total_ns"].number() >= own["total_ns"].number());
	CHECK(own["free_ns"].number() > 0);
	CHECK(own["fault_ns"].number() > own["free_ns"].number());
	CHECK(own["total_ns"].number() == own["free_ns"].number() + own["fault_ns"].number() +
						  json_number_value(own["sender_ns"].value.get()) +
						  json_number_value(own["victims_ns"].value.get()));
	CHECK(json["cgroups"].sum("fault_ns") == json["processes"].sum("fault_ns"));
	CHECK(has(shell.err, "FREE% FAULT%"));
	CHECK(has(shell.err, "CGROUP\n"));
}

TEST_CASE("idle connections do not keep a scrape waiting", "[profile-scrape]")
{
	need_profiler();
	need("perf_events");
	// The idle ones would be closed after 10 s.
	Shell shell("ecotlb top --prometheus 0 0.1" + started + R"sh(
		sleep 0.5; port=$(sed -E 's|.*127.0.0.1:([0-9]+)/.*|\1|' log)
		timeout 8 bash -c "for i in {1..700}; do exec {fd}<>/dev/tcp/127.0.0.1/$port; done
			printf 'GET /metrics HTTP/1.0\r\n\r\n' >&\$fd; cat <&\$fd"
		kill $tool)sh");

	CHECK(has(shell.out, "ecotlb_free_seconds_total{"));
	CHECK(has(shell.out, "ecotlb_fault_seconds_total{"));
}

TEST_CASE("the profiler's commands refuse bad options in one line", "[cli]")
{
	auto [line, code] = GENERATE(table<std::string, int>({
		{ "record", 2 },
		{ "record -a -p 1", 2 },
		{ "record -p x", 2 },
		{ "record -p 4194303", 1 },
		{ "record -a -o /nowhere/file", 1 },
		{ "record -a --events 500001", 2 },
		{ "top --cpu 99999", 2 },
		{ "top --cpu 1-", 2 },
		{ "top --cgroup /tmp", 1 },
		{ "top 0", 2 },
		{ "top 1 2 3", 2 },
		{ "top --sort size", 2 },
		{ "top --prometheus host", 2 },
		{ "report", 1 },
		{ "report --format pdf x", 2 },
		{ "report --diff x", 2 },
		{ "report x --nonsense", 2 },
		{ "report --diff --format folded x y", 2 },
		{ "doctor now", 2 },
	}));
	Shell shell("ecotlb " + line);

	CHECK(shell.code() == code);
	CHECK(shell.error_lines() == 1);
	CHECK(shell.out.empty());
}
