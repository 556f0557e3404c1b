// SPDX-License-Identifier: MIT
// Recordings and reports, with no eBPF.
#include "command.hpp"

#include <sys/mman.h>

extern "C" {
#include "profile/metrics.h"
#include "profile/perf_map.h"
#include "profile/recording_file.h"
#include "render/chart.h"
}

namespace
{

const std::string stored = "'" SOURCE_DIR "/tests/data/recording-1.data'";

struct Recording {
	std::unique_ptr<recording, void (*)(recording *)> it{ recording_new(), recording_free };

	uint32_t add_site(const std::string &name, uint64_t requests)
	{
		const char *text = string_table_add(&it->strings, name.c_str());
		frame place = { nullptr, text, nullptr, 1, text, text, text, 1, nullptr, 0 };
		uint32_t id = recording_frame(it.get(), &place);
		uint32_t task = recording_task(
			it.get(), { requests, requests, text, text, text, 1, 1, 0, 0 });
		uint32_t added = recording_site(
			it.get(), { task, CAUSE_MUNMAP, text, id, id, 0, 0, 0, 0, 0, {} });
		event one = { added, 0, 1, task, 1, 2, 3 };

		static_cast<site *>(vec_at(&it->sites, added))->counts.requests += requests;
		recording_sample(it.get(), added, &id, 1, 1);
		vec_put(&it->events, &one);
		it->about.scope = it->about.command = it->about.kernel = text;
		it->about.duration_ns = it->about.cpu_ns = NS_PER_S;
		it->about.cpus = 2;
		it->about.joined = it->about.timed = it->about.clocked = it->about.event_cap =
			it->about.all_faults = 1;
		return added;
	}

	counts &counts_of(uint32_t id) const
	{
		return static_cast<site *>(vec_at(&it->sites, id))->counts;
	}

	void add_cost(uint32_t id, uint64_t ms) const
	{
		counts_of(id).interrupts = counts_of(id).requests;
		counts_of(id).sender_ns = ms * NS_PER_MS;
	}

	// A call site whose stack is of these modules and functions, innermost first.
	void add_stack(const std::vector<std::pair<const char *, const char *>> &stack)
	{
		std::vector<uint32_t> ids;
		site added = *static_cast<site *>(vec_at(&it->sites, add_site("other", 1)));

		ids.reserve(stack.size());
		for (auto [module, function] : stack) {
			frame place = {};

			place.module = string_table_add(&it->strings, module);
			place.function = string_table_add(&it->strings, function);
			place.offset = ids.size();
			ids.push_back(recording_frame(it.get(), &place));
		}
		added.entry = ids[0];
		added.frame = ids[1];
		added.call = string_table_add(&it->strings, "munmap");
		added.flags = MAP_PRIVATE | MAP_ANONYMOUS;
		added.counts.freed = 1 << 20;
		add_cost(recording_site(it.get(), added), 500);
		recording_sample(it.get(), it->sites.count, ids.data(), ids.size(), 1);
	}

	std::string save(const Shell &folder, const std::string &name) const
	{
		FILE *out = fopen((folder.folder / name).c_str(), "w");

		REQUIRE(recording_write(it.get(), out) == 0);
		fclose(out);
		return " " + (folder.folder / name).string();
	}

	std::string report(const std::string &format) const
	{
		Shell folder("true");

		return Shell("ecotlb report --format " + format + save(folder, "file")).out;
	}
};

std::string metrics_text(const metrics *all)
{
	char *text = nullptr;
	size_t size = 0;
	FILE *out = open_memstream(&text, &size);

	metrics_write(all, out);
	fclose(out);
	return std::unique_ptr<char, void (*)(void *)>(text, free).get();
}

} // namespace

TEST_CASE("a recording of format 1 opens whole", "[report]")
{
	Json json(Shell(std::string(GENERATE("cat", "sed 's/$/\\r/; 1s/^/\\xef\\xbb\\xbf/'",
					     "head -c -1")) +
			" " + stored + " | ecotlb report --json -")
			  .out);
	Json site = json["sites"].at(0);

	CHECK(json["totals"]["requests"].number() == 61);
	CHECK(json["totals"]["received"].number() == 61);
	CHECK(json["totals"]["lost"].number() == 0);
	CHECK(site["function"].text() == "by_munmap");
	CHECK(site["requests"].number() == 30);
	CHECK(site["stacks"].at(0)["frames"].with("function", "main").value);
	CHECK(json["cpu_map"].sum("interrupts") == 61);
	CHECK(json["histograms"]["sender_ns"]["count"].number() == 61);
	CHECK(json["timeline"]["events"].number() == 8);
}

TEST_CASE("a recording of format 1 says which costs it lacks, and format 2 has them", "[report]")
{
	Json old(Shell("ecotlb report --json " + stored).out);
	Json json(Shell("ecotlb report --json '" SOURCE_DIR "/tests/data/recording-2.data'").out);

	CHECK(has(Shell("ecotlb report " + stored).out,
		  "lacks the time in calls, the page faults"));
	CHECK(old["verdict"]["share_of_cpu"].is_null());
	CHECK(old["verdict"]["worth_fixing"].is_null());
	CHECK(old["totals"]["refaults"].is_null());
	CHECK(has(old["verdict"]["site"].text(), "by_munmap"));
	CHECK(has(json["verdict"]["missing"].text(), "no forks, first touches"));
	CHECK(json["verdict"]["first_touches"].is_null());
	CHECK(json["verdict"]["sites"].at(0)["calls"].number() == 30);
	CHECK(json["verdict"]["next_step"].text() == "ecotlb try --sides run -- follow block 30");
	CHECK(json["advice"].at(0)["command"].text() == "ecotlb run -- follow block 30");
}

TEST_CASE("a recording of format 3 has the forks and the first touches", "[report]")
{
	Json json(Shell("ecotlb report --json '" SOURCE_DIR "/tests/data/recording-3.data'").out);

	CHECK(json["verdict"]["missing"].is_null());
	CHECK(json["verdict"]["first_touches"].number() > 256);
	CHECK(json["causes"]["fork"]["calls"].number() == 5);
	CHECK(json["processes"].sum("fault_ns") > 0);
}

TEST_CASE("shootdowns that come once for a page are judged as first touches", "[report]")
{
	Recording recording;
	uint32_t id = recording.add_site("table", 1000);
	site *row = static_cast<site *>(vec_at(&recording.it->sites, id));

	row->cause = CAUSE_COPY_ON_WRITE;
	row->traits = TRAIT_READ_FIRST;
	recording.add_cost(id, 30);
	recording.it->about.touch_ns = recording.it->about.anonymous_touch_ns = 40 * NS_PER_MS;
	CHECK(has(recording.report("text"), "nothing worth fixing"));
	CHECK(has(recording.report("text"), "First touches of new memory are the larger cost"));
	recording.add_cost(id, 170);
	CHECK(Json(recording.report("json"))["advice"].at(0)["topic"].text() == "copy-on-write");
}

TEST_CASE("calls that slept are not said to have cost nothing", "[report]")
{
	Recording recording;
	counts &slept = recording.counts_of(recording.add_site("sleeper", 1));

	slept.calls = 8;
	slept.longest_ns = 11 * NS_PER_MS;
	CHECK(has(recording.report("text"), "under 1 ms    0.0%            8  calls"));
}

TEST_CASE("a diff opens with the verdicts, and tells sites of one name apart", "[report]")
{
	Recording before, after;
	Shell folder("true");

	before.add_stack({ { "libc.so.6", "munmap" }, { "app", "evict" } });
	before.add_stack(
		{ { "libc.so.6", "munmap" }, { "libc.so.6", "munmap" }, { "app", "evict" } });
	after.add_cost(after.add_site("more", 300), 1);
	std::string text = Shell("ecotlb report --diff" + before.save(folder, "before") +
				 after.save(folder, "after"))
				   .out;

	CHECK(text.find("\nVerdict: worth fixing before, and nothing worth fixing after\n") < 50);
	CHECK(!has(text, "_ns"));
	for (const char *site :
	     { "evict in app, by munmap at 0x1", "evict in app, by munmap at 0x2" }) {
		CHECK(has(text, site));
		CHECK(has(before.report("text"), site));
	}
}

TEST_CASE("the verdict turns at 2%, and fits in 29 lines whatever is in it", "[report]")
{
	Recording recording;
	const std::string name(MAX_TEXT - 100, 'w');

	recording.add_cost(recording.add_site("small", 1), 19);
	CHECK(has(recording.report("text"), "nothing worth fixing"));
	for (int i = 0; i < 50; i++)
		recording.add_cost(recording.add_site(name + std::to_string(i), 1), i == 7 ? 2 : 0);
	CHECK(Json(recording.report("json"))["verdict"]["share_of_cpu"].number() == Approx(0.021));
	recording.add_stack({ { "libc.so.6", "munmap" }, { "libjvm.so", "os::release" } });
	for (int what = 0; what < LOSSES; what++)
		recording_lose(recording.it.get(), (loss)what, 1);
	recording.it->about.joined = 0;
	recording.it->about.estimated = 1;
	recording.it->about.caveat = string_table_format(&recording.it->strings, "%1000s", "x");
	vec_put(&recording.it->cpus, std::make_unique<cpu>(cpu{ 0, 1, 1, 1 }).get());
	std::string text = recording.report("text");

	CHECK(has(text, "Verdict: worth fixing"));
	CHECK(has(text, "-XX:+DumpPerfMapAtExit"));
	CHECK(std::count(text.begin(), text.end(), '\n') < 30);
}

TEST_CASE("requests that sent no interrupt get no advice", "[report]")
{
	Recording recording;

	recording.add_stack({ { "libc.so.6", "munmap" }, { "app", "main" } });
	CHECK(Json(recording.report("json"))["advice"].at(0)["topic"].text() == "run");
	recording.counts_of(recording.it->sites.count).interrupts = 0;
	CHECK(!Json(recording.report("json"))["advice"].at(0).value);
}

TEST_CASE("a site is the first frame of the user's own", "[report]")
{
	using Stack = std::vector<std::pair<const char *, const char *>>;
	const char *const libc = "/lib/libc.so.6", *const map = "/tmp/perf-1.map";
	const std::vector<std::tuple<Stack, std::string, std::string>> cases = {
		{ { { libc, "__munmap" },
		    { libc, "__GI___libc_free" },
		    { "app", "evict" },
		    { libc, "start_thread" } },
		  "evict in app, via free",
		  "run" },
		{ { { libc, "__munmap" },
		    { "app", "pages_unmap" },
		    { "app", "_rjem_sdallocx" },
		    { "app", "core::ptr::drop_in_place<T>" },
		    { "app", "app::step" },
		    { "app", "std::rt::lang_start" } },
		  "app::step in app, via core::ptr::drop_in_place",
		  "jemalloc-rust" },
		{ { { libc, "__munmap" },
		    { libc, "cfree" },
		    { "libjvm.so", "Unsafe_FreeMemory0" },
		    { map, "void jdk.internal.misc.Unsafe.freeMemory0(long)" },
		    { map, "void Cache.drop()" } },
		  "void Cache.drop(), via free",
		  "run" },
		{ { { libc, "__munmap" },
		    { libc, "cfree" },
		    { "python3.12", "list_dealloc" },
		    { map, "py::dumps:/usr/lib/python3.12/json/__init__.py" },
		    { map, "py::save:/usr/lib/python3.12/site-packages/app.py" } },
		  "py::save:/usr/lib/python3.12/site-packages/app.py, via free",
		  "run" },
		{ { { libc, "__munmap" },
		    { libc, "cfree" },
		    { "python3.12", "list_dealloc" },
		    { map, "py::copyfile:/usr/lib/python3.12/http/server.py" },
		    { map, "py::run:/usr/lib/python3.12/threading.py" } },
		  "py::copyfile:/usr/lib/python3.12/http/server.py, via free",
		  "run" },
	};

	for (const auto &[stack, name, topic] : cases) {
		Recording recording;

		recording.add_stack(stack);
		recording.counts_of(recording.it->sites.count).refaults = 1;
		Json json(recording.report("json"));

		CHECK(json["verdict"]["site"].text() == name);
		CHECK(json["advice"].at(0)["topic"].text() == topic);
	}
}

TEST_CASE("the report asks for a perf map only if the runtime wrote none", "[report]")
{
	Recording recording;

	// A collector's thread runs no generated code.
	recording.add_stack({ { "libc.so.6", "munmap" }, { "node", "sweep" } });
	CHECK(has(recording.report("text"), "To name"));
	recording.it->about.command = "node --perf-basic-prof --interpreted-frames-native-stack";
	CHECK(!has(recording.report("text"), "To name"));
	recording.add_stack({ { "libc.so.6", "munmap" },
			      { "/bin/node", "free" },
			      { "/tmp/perf-1.map", "JS:~f" } });
	recording.counts_of(recording.it->sites.count).sender_ns = 1;
	CHECK(!has(recording.report("text"), "To name"));
}

TEST_CASE("one line or generated function is one site, whatever its addresses", "[report]")
{
	Recording recording;
	const bool generated = GENERATE(true, false);
	const char *module = generated ? "/tmp/perf-1.map" : "app";

	recording.add_stack({ { "libc.so.6", "munmap" }, { module, "evict" } });
	recording.add_stack(
		{ { "libc.so.6", "munmap" }, { "libc.so.6", "munmap" }, { module, "evict" } });
	for (uint32_t id = 1; id <= recording.it->frames.count && !generated; id++) {
		frame *place = static_cast<frame *>(vec_at(&recording.it->frames, id));

		place->file = string_table_add(&recording.it->strings, "cache.c");
		place->line = 40;
	}
	Json sites = Json(recording.report("json"))["verdict"]["sites"];

	CHECK(sites.at(0)["function"].text() == "evict");
	CHECK(!sites.at(1).value);
}

TEST_CASE("a perf map's later line wins, and its bad lines name nothing", "[report]")
{
	Recording recording;
	std::string map = "1000 20 old\n0x1010 0x10 new name\r\n2000\n2000 x y\n1 1 " +
			  std::string(MAX_TEXT - 5, 'x') + "2000 8 tail\n";
	FILE *in = fmemopen(map.data(), map.size(), "r");
	frame place = {};
	auto name = [&](uint32_t id) {
		const char *function =
			static_cast<frame *>(vec_at(&recording.it->frames, id))->function;

		return std::string(function ? function : "");
	};

	place.module = "/tmp/perf-1.map";
	for (uint64_t address : { 0x1000, 0x101f, 0x1020, 0x2000 }) {
		place.offset = address;
		recording_frame(recording.it.get(), &place);
	}
	perf_map_read(in, recording.it.get(), place.module);
	fclose(in);
	CHECK(name(1) + "," + name(2) + "," + name(3) + "," + name(4) == "old,new name,,");
}

TEST_CASE("a diff tells a site that moved from one that was fixed", "[report]")
{
	Recording before, moved, fixed;
	Shell folder("true");

	before.add_cost(before.add_site("old", 100), 1);
	moved.add_cost(moved.add_site("new", 90), 1);
	fixed.add_cost(fixed.add_site("new", 5), 1);
	const std::string diff = "ecotlb report --diff" + before.save(folder, "before");
	Json json(Shell(diff + fixed.save(folder, "fixed") + " --json").out);
	std::string text = Shell(diff + moved.save(folder, "moved")).out;

	CHECK(has(text, "moved  old: old"));
	CHECK(!has(text, "-100.00%"));
	CHECK(json_is_false(json["sites"].at(0)["moved"].value.get()));
	CHECK(json["totals"].with("name", "interrupts")["change"].number() == -95);
}

TEST_CASE("a site has also moved if another has grown by as much", "[report]")
{
	Recording before, after;
	Shell folder("true");
	auto moved = [&] {
		return json_is_true(
			Json(Shell("ecotlb report --json --diff" + before.save(folder, "before") +
				   after.save(folder, "after"))
				     .out)["sites"]
				.with("name", "old: old")["moved"]
				.value.get());
	};

	before.add_site("old", 100);
	before.add_site("other", 200);
	after.add_site("other", 300);
	CHECK(moved());
	// A longer recording explains the growth.
	after.it->about.duration_ns = 3 * NS_PER_S / 2;
	CHECK(!moved());
}

TEST_CASE("a bad recording is refused with the cause", "[report]")
{
	auto [change, cause] = GENERATE(table<std::string, std::string>({
		{ "head -c 0", "empty" },
		{ "head -c 3000", "cut off" },
		{ "head -n -1", "cut off" },
		{ "sed 's/\"requests\":30/\"requests\":31/'", "checksum" },
		{ "sed 's/\"format\":1/\"format\":4/'", "format is 4" },
		{ "sed 's/\"stack\":/&99/'", "stack is out of range" },
		{ "sed 's/\"cpus\":2/\"cpus\":2000/'", "cpus is out of range" },
		{ "sed 3p", "one too many" },
		{ "sed '$a x'", "after the end" },
		{ "gzip -c", "not a recording" },
	}));
	Shell shell(change + " " + stored + " >bad; ecotlb report bad");

	CHECK(shell.code() == 1);
	CHECK(has(shell.err, cause));
	CHECK(shell.out.empty());
}

TEST_CASE("a huge file is refused unread, and a recording is never overwritten", "[report]")
{
	CHECK(has(Shell("cp " + stored + " big; truncate -s 1G big; ecotlb report big").err,
		  "limit of 512 MiB"));
	Shell same("cp " + stored + " it; ecotlb report -o it it; cmp it " + stored);

	CHECK(same.code() == 0);
	CHECK(has(same.err, "would replace the recording"));
}

TEST_CASE("names stay plain text in every format", "[report]")
{
	const std::string plain =
		"</script><i x=\"'>;\\x1b[2J\\xff\\x0a\\xc2\\x9b\\xe2\\x80\\xae\xc3\xa9&";
	Recording recording;

	uint32_t id = recording.add_site("</script><i x=\"'>;\033[2J\xff\n\xc2\x9b\xe2\x80" +
						 std::string("\xae\xc3\xa9&"),
					 5);
	recording.add_cost(id, 100);
	std::string page = recording.report("html"), folded = recording.report("folded");

	CHECK(Json(recording.report("json"))["sites"].at(0)["function"].text() == plain);
	CHECK(Json(recording.report("perfetto"))["traceEvents"]
		      .with("cat", "request")["args"]["command"]
		      .text() == plain);
	CHECK(has(recording.report("text"), plain));
	CHECK(!has(page, "<i x"));
	CHECK(has(page, "&#60;/script&#62;&#60;i x=&#34;&#39;&#62;;\\x1b"));
	CHECK(!has(page, "http"));
	CHECK(std::count(folded.begin(), folded.end(), ';') == 3);
	CHECK(folded.substr(folded.size() - 11) == "[munmap] 5\n");
}

TEST_CASE("a call site's count is shared between its stacks, and none is lost", "[report]")
{
	Recording recording;
	uint32_t site = recording.add_site("first", 100), other = 2;

	recording.add_site("second", 1);
	recording_sample(recording.it.get(), site, &other, 1, 2);
	CHECK(recording.report("folded") ==
	      "first;second;second;[munmap] 67\nfirst;first;first;[munmap] "
	      "33\nsecond;second;second;[munmap] 1\n");
}

TEST_CASE("full tables merge rows, and shrinking keeps the totals", "[report]")
{
	Recording recording;
	const uint64_t count = MAX_SITES + 100;

	for (uint64_t i = 1; i <= count; i++) {
		recording.add_site(std::to_string(i), i);
		recording_rate(recording.it.get(), { i - 1, 1, 2, 0 });
	}
	CHECK(recording.it->tasks.count <= MAX_TASKS);
	CHECK(recording.it->rates.count <= MAX_RATES);
	CHECK(recording.it->rates.count >= MAX_RATES / 2);
	CHECK(Json(recording.report("json"))["over_time"].sum("requests") == 2 * count);
	while (recording_shrink(recording.it.get()))
		;
	Json json(recording.report("json"));

	CHECK(json["totals"]["requests"].number() * 2 == count * (count + 1));
	CHECK(json["lost"].at(0)["what"].text() == "rows");
	CHECK(has(json["left_out"].text(), "all but the totals"));
}

TEST_CASE("metrics keep to their label sets, and make room when one is idle", "[report]")
{
	metrics *all = metrics_new();
	Recording many, later;

	for (int i = 0; i < MAX_LABEL_SETS + 9; i++)
		many.add_site("old" + std::to_string(i), 1);
	later.add_site("new", 1);
	metrics_add(all, many.it.get());
	CHECK(has(metrics_text(all), "{command=\"(others)\",cgroup=\"\",cause=\"munmap\"} 10\n"));
	metrics_add(all, later.it.get());
	CHECK(!has(metrics_text(all), "\"new\""));
	later.it->about.duration_ns = LABELS_EXPIRE_NS;
	metrics_add(all, later.it.get());
	CHECK(has(metrics_text(all), "{command=\"new\",cgroup=\"new\",cause=\"munmap\"} 1\n"));
	metrics_free(all);
}

TEST_CASE("the innermost telling frame gives the cause", "[report]")
{
	auto cause = [](std::vector<const char *> stack) {
		return std::string(cause_names[cause_of_stack(stack.data(), stack.size()).cause]);
	};

	CHECK(cause({ "arch_tlbbatch_flush", "try_to_unmap_flush", "shrink_folio_list",
		      "kswapd" }) == "reclaim");
	CHECK(cause({ "try_to_unmap_flush", "migrate_pages_batch", "compact_zone", "kcompactd" }) ==
	      "migration");
	CHECK(cause({ "change_protection", "change_prot_numa", "task_numa_work" }) == "migration");
	CHECK(cause({ "pmdp_collapse_flush", "khugepaged" }) == "huge-pages");
	CHECK(cause({ "ptep_clear_flush", "wp_page_copy", "exc_page_fault", "__x64_sys_read" }) ==
	      "copy-on-write");
	CHECK(cause({ "tlb_finish_mmu", "exit_mmap" }) == "other");
}

TEST_CASE("a chart draws a loss below its line of zero")
{
	const chart loss = { "x", "y", { { "a", 0, true, 2, { 1, 2 }, { 10, -10 } } } };
	char *text = nullptr;
	size_t size;
	document doc = {};
	double zero, first, second;

	doc.out = open_memstream(&text, &size);
	doc.html = true;
	chart_draw(&doc, &loss);
	fclose(doc.out);
	std::string svg(text);
	free(text);
	zero = std::stod(svg.substr(svg.find("d=\"M60 ") + 7));
	first = std::stod(svg.substr(svg.find("cy=\"") + 4));
	second = std::stod(svg.substr(svg.find("cy=\"", svg.find("cy=\"") + 1) + 4));
	CHECK(second > zero);
	CHECK(second - zero == Approx(zero - first).margin(0.2));
}
