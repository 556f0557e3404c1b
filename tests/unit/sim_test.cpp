// SPDX-License-Identifier: MIT
// The simulator, machine files, and the comparison with the papers.
#include "command.hpp"

namespace
{

const std::string sim = "ecotlb emulate --engine sim ";
const std::string machines = "cp -r '" SOURCE_DIR "/machines' .\n";

double munmap_ns(const std::string &line)
{
	return Json(Shell(line + " --json --ops 50").out)["results"].at(0)["op_ns"].number();
}

Shell compare(const std::string &table, const std::string &options = "")
{
	return Shell("printf %s '" + table +
		     "' >file; ecotlb compare --no-measure --figures file " + options);
}

} // namespace

TEST_CASE("the shipped machines give back their inputs", "[sim]")
{
	CHECK(munmap_ns(sim + "--policy pcid") == Approx(5060).epsilon(0.03));
	CHECK(munmap_ns(sim + "--policy ipi") == Approx(8120).epsilon(0.03));
	CHECK(munmap_ns(sim + "--policy pcid --machine numa-120") ==
	      Approx(108000 / 0.692).epsilon(0.03));
}

TEST_CASE("the same seed gives the same bytes, and another seed others", "[sim]")
{
	const std::string line = sim + "--workload random --ops 500 --cores 5 --json";

	CHECK(Shell(line).out == Shell(line).out);
	CHECK(!json_equal(Json(Shell(line).out)["results"].value.get(),
			  Json(Shell(line + " --seed 2").out)["results"].value.get()));
}

TEST_CASE("in lock-step, simulated counts equal emulated ones", "[sim]")
{
	const std::string line =
		"ecotlb emulate --csv --lock-step --cores 3 --tlb 64 --tick 100us --slice 300us "
		"--workload " +
		std::string(GENERATE("random --ops 600", "munmap --ops 50", "web --ops 30",
				     "numa --ops 40", "tiering --ops 300"));
	Shell real(line), simulated(line + " --engine sim | sed s/simulated,/emulated,/");

	REQUIRE(real.code() == 0);
	// Only whether the host has three CPUs may differ.
	CHECK(Shell("cat <<'END' | sed s/,true,/,false,/\n" + real.out + "END").out ==
	      simulated.out);
}

TEST_CASE("cores take the address-space lock in turn, whatever interrupts them", "[sim]")
{
	Json result = Json(Shell(sim + "--workload web --policy ipi --cores 48 --ops 2400 --json")
				   .out)["results"]
			      .at(0);

	CHECK(result["op_p99_ns"].number() < 3 * result["op_p50_ns"].number());
}

TEST_CASE("a machine whose ticks leave no time is refused", "[sim]")
{
	Shell shell(
		R"(echo '{"format": 1, "parameters": {"sweep_ns": {"value": 1e6, "from": "assumed"}}}' >file; )" +
		sim + "--machine file --policy latr");

	CHECK(shell.code() != 0);
	CHECK(has(shell.err, "sweep_ns, switch_ns and flush_ns must add up to"));
}

TEST_CASE("a sweep's time includes its invalidations", "[sim]")
{
	Shell shell(
		R"(echo '{"format": 1, "parameters": {"sweep_ns": {"value": 20000, "from": "assumed"}}}' >file; )" +
		sim + "--machine file --policy latr --workload web --cores 2 --ops 200 --json");
	Json result = Json(shell.out)["results"].at(0);

	REQUIRE(result["sweeps"].number() > 0);
	CHECK(result["sweep_ns"].number() / result["sweeps"].number() ==
	      Approx(20000).epsilon(0.001));
}

TEST_CASE("a range of cores is swept, up to 1024", "[sim]")
{
	Json results = Json(
		Shell(sim + "--policy pcid --cores 2..1024:511 --ops 3 --json").out)["results"];

	CHECK(results.at(2)["cores"].number() == 1024);
	CHECK(results.at(2)["interrupts"].number() == 3 * 1023);
	CHECK(results.at(2)["op_ns"].number() > results.at(1)["op_ns"].number());
	CHECK(Shell(sim + "--policy pcid,latr --cores 1..3 --ops 3 --csv | cut -d, -f1,2").out ==
	      "cores,policy\n1,pcid\n1,latr\n2,pcid\n2,latr\n3,pcid\n3,latr\n");
}

TEST_CASE("a machine file reads the same however it was saved", "[sim]")
{
	const std::string run =
		" machines/commodity-16.json >file; " + sim + "--policy pcid --machine file";
	double plain = munmap_ns(machines + "cat" + run);

	CHECK(munmap_ns(machines + "sed 's/$/\\r/; 1s/^/\\xef\\xbb\\xbf/'" + run) == plain);
	CHECK(munmap_ns(machines + "sed -E '2d; $s/^/,\"format\": 1/'" + run) == plain);
}

TEST_CASE("a bad machine file is refused with the file, key and limit", "[sim]")
{
	auto [change, reason] = GENERATE(table<std::string, std::string>({
		{ "s/about/abut/", "'file': there is no key 'abut'" },
		{ "s/post_ns/pots_ns/", "'file': there is no parameter 'pots_ns'" },
		{ "s/132.3/-1/", "'file': post_ns must be a number from 0 to 10000000" },
		{ "s/: 16,/: 1025,/", "'file': cores must be a whole number from 1 to 1024" },
		{ "s/input: latr.post/a guess/", "starts with measured, input or assumed" },
		{ "s/\"format\": 1/\"format\": 2/", "format must be 1" },
		{ "2s/^/\"points\": [{\"munmap_ns\": {\"p50\": -1}}],/",
		  "'file': points[0].munmap_ns.p50 must be a number, and at least 0" },
		{ "s/\"format\": 1/\"format\": \"1\"/",
		  "format must be a number, and is a string" },
		{ "/format/d", "format must be a number, and is missing" },
		{ "s/132.3/null/", "post_ns must be a number, and is null" },
		{ "s/132.3/\"132.3\"/", "post_ns must be a number, and is a string" },
		{ "s/{.*latr.post.*}/null/", "post_ns is null" },
		{ "s/\"input: latr.post\"/null/", "the \"from\" of post_ns is null" },
		{ "2s/^/\"cpus\": null,/", "cpus must be a number, and is null" },
		{ "2s/^/\"points\": [{\"pages\": null}],/", "pages must be a number, and is null" },
		{ "$d", "'file': line" },
	}));
	Shell shell(machines + "sed '" + change + "' machines/commodity-16.json >file; " + sim +
		    "--machine file");

	CHECK(shell.code() == 1);
	CHECK(has(shell.err, reason));
}

TEST_CASE("what calibrate has measured sets the parameters", "[sim]")
{
	Json json(Shell(sim + "--policy pcid --ops 50 --json --machine '" SOURCE_DIR
			      "/tests/data/machine-1.json'")
			  .out);
	Json file(read_file(SOURCE_DIR "/tests/data/machine-1.json"));

	CHECK(json["cores"].number() == 2);
	CHECK(json["parameters"]["delivery_ns"]["from"].text() == "measured");
	CHECK(json["results"].at(0)["op_ns"].number() ==
	      Approx(file["munmap_ns"].number()).epsilon(0.03));
}

TEST_CASE("a published result moves nothing of ours, and an interrupt's cost does", "[sim]")
{
	const std::string figures =
		"grep -E '^id|16.gain|make' '" SOURCE_DIR "/lib/compare/figures.csv' ";
	const std::string run = " >figures; ecotlb compare --json --no-measure --figures figures";
	Json rows = Json(Shell(figures + run).out)["rows"];
	Json changed = Json(Shell(figures + "| sed -E 's/[0-9.]+,%/99,%/'" + run).out)["rows"];
	Json slower = Json(
		Shell(machines +
		      "sed -i -E 's/(send_ns\": \\{ \"value\": )[0-9.]+/\\1600/' machines/*\n" +
		      figures + run + " --machines machines")
			.out)["rows"];

	for (const char *id : { "eco.munmap16.gain", "latr.munmap16.gain" }) {
		CHECK(changed.with("id", id)["published"].number() == 99);
		CHECK(changed.with("id", id)["ours"].number() ==
		      rows.with("id", id)["ours"].number());
		CHECK(!changed.with("id", id)["why"].text().empty());
		CHECK(slower.with("id", id)["ours"].number() >
		      rows.with("id", id)["ours"].number() + 5);
	}
	CHECK(rows.with("id", "eco.make.gain")["ours"].is_null());
	CHECK(!rows.with("id", "eco.make.gain")["why"].text().empty());
}

TEST_CASE("a table of figures reads the same however it was saved", "[sim]")
{
	static const std::string plain =
		compare("id,paper,place,value,unit\neco.munmap16,ecoTLB,Table 3,2.55,us\n").out;
	std::string table = GENERATE(
		"eco.munmap16,ecoTLB,Table 3,2.55,us",
		"\xef\xbb\xbfid,paper,place,value,unit\r\neco.munmap16,ecoTLB,Table "
		"3,2.55,us\r\n\r\n",
		"Results\r\rID , Paper,Place,Value,Unit,\r,,,(mean),\r eco.munmap16 , ecoTLB,Table "
		"3,2550,ns,\r,,,,",
		"sep=;\nid;paper;place;value;unit\neco.munmap16;ecoTLB;Table "
		"3;2,55;\xc2\xb5s\nTotal;;;2,55;",
		"unit\tnote\tvalue\tplace\tpaper\tid\nms\t\t2.55E-3\tTable 3\tecoTLB\teco.munmap16",
		"\"id\",\"paper\",\"place\",\"value\"\n\"eco.munmap16\",\"ecoTLB\",\"Table "
		"3\",\"2550 ns\"");

	CHECK(has(plain, "2.55 us"));
	CHECK(compare(table).out == plain);
}

TEST_CASE("a table of figures that cannot be read for sure is refused with its line", "[sim]")
{
	auto [row, reason] = GENERATE(table<std::string, std::string>({
		{ "eco.munmap16,a,b,2.55,us,more", "it has 6 cells" },
		{ "eco.munmap17,a,b,2.55,us", "'eco.munmap17' is not an id" },
		{ "eco.munmap16,a,b,2.55,%", "eco.munmap16 is in us, and the unit '%' cannot" },
		{ "eco.munmap16,a,b,2.55,", "eco.munmap16 is in us, and the unit '' cannot" },
		{ "eco.munmap16,a,b,2.55 ns,us",
		  "the value '2.55 ns' is not a number in its unit" },
		{ "eco.munmap16,a,b,\"2,550\",ns", "'2,550' may have decimals or thousands" },
		{ "eco.munmap16,a,b,nan,us", "the value 'nan' is not a number" },
		{ "eco.munmap16,a,\"b,2.55,us", "a quote is misplaced" },
	}));
	Shell shell = compare("id,paper,place,value,unit\r\n\r\n" + row + "\r\n");

	CHECK(shell.code() == 1);
	CHECK(has(shell.err, "line 3 of the figures: " + reason));
}

TEST_CASE("a figure's text stays text", "[sim]")
{
	const std::string table = "eco.munmap16,\"a, \"\"b\"\"\",\x1b[1m\xff \xc3\xa9,2.55,us";
	Json row = Json(compare(table, "--json").out)["rows"].at(0);

	CHECK(row["paper"].text() == "a, \"b\"");
	CHECK(row["place"].text() == "\\x1b[1m\\xff \xc3\xa9");
}

TEST_CASE("the score counts independent rows apart from the others", "[sim]")
{
	auto ours = [](const std::string &id) {
		return Json(compare("id,value\n" + id + ",1%", "--json").out)["rows"]
			.at(0)["ours"]
			.number();
	};
	auto row = [](double value) { return "abis.cow.gain," + std::to_string(value) + "%\n"; };
	const double cow = ours("abis.cow.gain");
	// Only the first of the four is within 25%, and one answer would do for the next two.
	const std::string table = "id,value\neco.munmap16.gain,49.6%\n" + row(cow / 1.24) +
				  row(cow / 3) + row(cow / 3.3) + row(-cow) +
				  "eco.make.gain,1000%\nlatr.ipi16,9us";
	Json json(compare(table, "--json").out);
	Json expected(
		std::string(R"({"independent": 5, "independent_within": 1, "constant_within": 2,
		"implied": 1, "implied_within": 1, "wrong_sign": 1, "no_counterpart": 1, "checks": 1,
		"checks_within": 0})"));
	Json check = json["checks"].at(0);

	CHECK(json["summary"]["constant"].number() == Approx(0.75 * cow / 3).epsilon(0.001));
	json_object_del(json["summary"].value.get(), "constant");
	CHECK(json_equal(json["summary"].value.get(), expected.value.get()));
	CHECK(has(compare(table).out, "simulator's\n  Independent results within 25%: 1 of 5."));
	CHECK(Json(compare("id,value\n" + row(cow / 1.26), "--json")
			   .out)["summary"]["independent_within"]
		      .number() == 0);
	CHECK(json["rows"].at(0)["with_64_slots"].number() < json["rows"].at(0)["ours"].number());
	CHECK(json_is_true(json["rows"].at(5)["miss"].value.get()));
	CHECK(check["slots"].number() == 64);
	CHECK(json["rows"].at(0)["slots"].number() == 16384);
	CHECK(check["with_cheaper_costs"].number() < check["ours"].number());
	CHECK(check["with_dearer_costs"].number() > check["ours"].number());
}

TEST_CASE("a ring holds no more than its slots", "[sim]")
{
	Json row = Json(compare("id,value\neco.held.max,630MB", "--json").out)["rows"].at(0);

	CHECK(row["with_64_slots"].number() == Approx(64 * 512 * 4096 / 1e6).epsilon(0.05));
}

TEST_CASE("a row's range covers the constants of its workload", "[sim]")
{
	Json row = Json(compare("id,value\nattc.native.gain,12.8%", "--json").out)["rows"].at(0);

	CHECK(row["moved_by"].text() == "work_ns");
	CHECK(row["least"].number() < 0.6 * row["ours"].number());
	CHECK(row["most"].number() > 1.6 * row["ours"].number());
	CHECK(has(row["constants"]["work_ns"]["from"].text(), "assumed"));
}

TEST_CASE("ecotlb flushes everything at most once for each context switch", "[sim]")
{
	Json result = Json(Shell(sim +
				 "--machine no-invpcid-12 --workload dedup --ops 4000 --json "
				 "--policy ecotlb" +
				 GENERATE("", " --kpti"))
				   .out)["results"]
			      .at(0);

	CHECK(result["full_flushes"].number() <= result["context_switches"].number());
	CHECK(result["context_switches"].number() < 60);
}

TEST_CASE("more cores than a machine has make its sockets larger, unless told otherwise", "[sim]")
{
	const std::string line = sim + "--policy linux --cores 64 --machine '" SOURCE_DIR
				       "/tests/data/machine-1.json'";

	CHECK(has(Shell(line + " --ops 1").out, "as 1 socket with up to 64 cores.\n"));
	CHECK(has(Shell(line + " --ops 1").out, "only 2 cores, so these times are extrapolated"));
	CHECK(has(Shell(line + " --ops 1 --sockets 8").out,
		  "as 8 sockets with up to 8 cores each"));
	CHECK(munmap_ns(line + " --sockets 8") > munmap_ns(line));
	CHECK(has(Shell("ecotlb emulate --sockets 2").err, "only the sim engine has sockets"));
}

TEST_CASE("a calibration prices each call's pages apart", "[sim]")
{
	auto [work, ns] = GENERATE(table<std::string, double>({ { "munmap", 9000 + 200 * 255 },
								{ "madvise", 7000 + 200 * 255 },
								{ "mprotect", 6500 + 10 * 255 } }));
	std::string points;

	for (int pages : { 1, 64, 512 }) {
		auto field = [=](const std::string &name, int first, int each) {
			return ",\"" + name +
			       "_ns\":{\"p50\":" + std::to_string(first + each * (pages - 1)) + "}";
		};

		points += std::string(points.empty() ? "" : ",") +
			  "{\"targets\":1,\"pages\":" + std::to_string(pages) +
			  field("munmap", 9000, 200) + field("munmap_alone", 4000, 200) +
			  field("madvise", 7000, 200) + field("mprotect", 6500, 10) + "}";
	}
	CHECK(munmap_ns("echo '{\"format\":1,\"cpus\":2,\"points\":[" + points + "]}' >file; " +
			sim + "--machine file --policy linux --pages 256 --workload " + work) ==
	      Approx(ns).epsilon(0.03));
}

TEST_CASE("the real library is measured beside the simulator, or says why not", "[sim]")
{
	const std::string figures =
		"grep eco.munmap16.gain '" SOURCE_DIR "/lib/compare/figures.csv' >file; ";
	const std::string run = "ecotlb compare --json --figures file";
	Json one_cpu = Json(Shell(figures + on_one_cpu + run).out)["rows"].at(0)["measured"];
	Json row = Json(Shell(figures + run).out)["rows"].at(0);

	CHECK(one_cpu["ours"].is_null());
	CHECK(has(one_cpu["why"].text(), "one CPU"));
	CHECK(row["basis"].text() == "simulated");
	CHECK(row["measured"]["basis"].text() == "measured");
	if (Shell("nproc").out != "1\n")
		CHECK(row["measured"]["difference"].number() ==
		      Approx(row["measured"]["ours"].number() - 49.6));
}

TEST_CASE("compare's page has its curves and the published points, and loads nothing",
	  "[compare-page]")
{
	Shell shell("grep eco.munmap16.gain '" SOURCE_DIR "/lib/compare/figures.csv' >file; "
		    "ecotlb compare --no-measure --figures file --html page");
	std::string page = read_file(shell.folder / "page");

	CHECK(has(page, "By pages, on commodity-16"));
	CHECK(has(page, "ecoTLB, published"));
	CHECK(has(page, "<svg"));
	CHECK(!has(page, "src="));
}
