// SPDX-License-Identifier: MIT
#include "command.hpp"

#include <sched.h>

namespace
{

void need_two_cpus()
{
	cpu_set_t cpus;

	sched_getaffinity(0, sizeof(cpus), &cpus);
	skip_unless(CPU_COUNT(&cpus) > 1, "a second CPU");
}

void check_machine(const Json &machine)
{
	Json first = machine["points"].at(0);

	CHECK(machine["format"].number() == 1);
	CHECK(machine["basis"].text() == "measured");
	CHECK(first["pages"].number() == 1);
	CHECK(first["targets"].number() == 1);
	CHECK(machine["points"].at(4)["pages"].number() == 512);
	CHECK(machine["munmap_ns"].number() > 0);
	for (const char *cost : { "page_ns", "fault_ns", "copy_ns", "wake_ns" }) {
		CHECK(machine["parameters"][cost]["value"].number() > 0);
		CHECK(machine["parameters"][cost]["from"].text() == "measured");
	}
	CHECK(first["madvise_ns"]["p50"].number() > 0);
	CHECK(first["mprotect_ns"]["p50"].number() > 0);
	CHECK(machine["munmap_ns"].number() == first["munmap_ns"]["p50"].number());
	CHECK(machine["shootdown_ns"].number() == first["shootdown_ns"]["p50"].number());
}

Json calibrate_with_probes(const std::string &variables)
{
	need_two_cpus();
	Json machine(Shell(variables + " ecotlb calibrate --json").out);
	Json first = machine["points"].at(0);

	// A refusal by the verifier would be our fault.
	REQUIRE(!has(machine["why"].text(), "refused"));
	skip_unless(machine["method"].text() == "ebpf", machine["why"].text());
	check_machine(machine);
	CHECK(first["shootdown_ns"]["p99"].number() >= machine["shootdown_ns"].number());
	CHECK(machine["probe_ns"].number() > 0);
	CHECK(first["delivery_ns"]["p50"].number() > 0);
	CHECK(first["handler_ns"]["p99"].number() > 0);
	CHECK(first["delivery_ns"]["p50"].number() < machine["shootdown_ns"].number());
	return machine;
}

} // namespace

TEST_CASE("calibration splits a shootdown with eBPF", "[calibrate-ebpf]")
{
	CHECK(!calibrate_with_probes("")["events"].text().empty());
}

TEST_CASE("calibration works without the csd events", "[calibrate-vectors]")
{
	CHECK(calibrate_with_probes("ECOTLB_DISABLE=csd_events")["events"].text() ==
	      "call_function");
}

TEST_CASE("calibration falls back to timing, and says so", "[calibrate-timing]")
{
	need_two_cpus();
	Shell shell(
		geteuid()
			? "ECOTLB_DISABLE=bpf ecotlb calibrate"
			: "cp \"$BUILD/ecotlb\" .; chmod 777 .\n"
			  "setpriv --reuid 65534 --regid 65534 --clear-groups ./ecotlb calibrate");
	Json machine(read_file(shell.folder / "ecotlb-machine.json"));

	CHECK(has(shell.err, "fell back to timing"));
	CHECK(has(shell.out, "unavailable"));
	CHECK(machine["method"].text() == "timing");
	CHECK(json_is_null(machine["points"].at(0)["shootdown_ns"]["p99"].value.get()));
	CHECK(json_is_null(machine["points"].at(0)["handler_ns"].value.get()));
	check_machine(machine);
}

TEST_CASE("calibration on one CPU is refused", "[cli]")
{
	Shell shell("taskset -c " + std::to_string(sched_getcpu()) +
		    " ecotlb calibrate -o m.json; echo $?; ls");

	CHECK(shell.out == "1\n");
	CHECK(has(shell.err, "two CPUs"));
}
