// SPDX-License-Identifier: MIT
#pragma once

#include "catch.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <jansson.h>
#include <memory>
#include <sstream>
#include <string>
#include <sys/wait.h>

inline std::string read_file(const std::filesystem::path &path)
{
	std::stringstream text;

	text << std::ifstream(path).rdbuf();
	return text.str();
}

inline bool has(const std::string &text, const std::string &part)
{
	return text.find(part) != std::string::npos;
}

// Catch2 2 has no skips, so a case that calls this is a test of its own, and CTest reads the
// status.
inline void skip_unless(bool present, const std::string &missing)
{
	if (present)
		return;
	printf("skipped: %s\n", missing.c_str());
	exit(77);
}

// To put before a command: the first CPU that this process may use.
inline const std::string on_one_cpu =
	"taskset -c $(sed -n 's/^Cpus_allowed_list:.\\([0-9]*\\).*/\\1/p' /proc/self/status) ";

struct Json {
	std::shared_ptr<json_t> value;

	explicit Json(json_t *owned) : value(owned, json_decref)
	{
	}

	explicit Json(const std::string &text) : Json(json_loads(text.c_str(), 0, nullptr))
	{
		CAPTURE(text);
		REQUIRE(value);
	}

	Json operator[](const std::string &key) const
	{
		return Json(json_incref(json_object_get(value.get(), key.c_str())));
	}

	Json at(size_t index) const
	{
		return Json(json_incref(json_array_get(value.get(), index)));
	}

	// The first element that has this text under this key.
	Json with(const std::string &key, const std::string &wanted) const
	{
		size_t index = 0;

		while (at(index).value && at(index)[key].text() != wanted)
			index++;
		return at(index);
	}

	double sum(const std::string &key) const
	{
		double total = 0;

		for (size_t index = 0; at(index).value; index++)
			total += at(index)[key].number();
		return total;
	}

	bool is_null() const
	{
		return json_is_null(value.get());
	}

	double number() const
	{
		REQUIRE(json_is_number(value.get()));
		return json_number_value(value.get());
	}

	std::string text() const
	{
		return json_is_string(value.get()) ? json_string_value(value.get()) : "";
	}
};

// Runs a shell line in a folder of its own, with the build's programs on the path.
struct Shell {
	std::filesystem::path folder;
	int status;
	std::string out, err;

	explicit Shell(const std::string &line)
	{
		std::string name = std::filesystem::temp_directory_path() / "ecotlb-test-XXXXXX";

		folder = mkdtemp(name.data());
		std::ofstream(folder / ".script")
			<< "BUILD='" BUILD_DIR
			   "'; PATH=$BUILD:$BUILD/tests/hazards:$BUILD/tests/profile:$PATH\n"
			<< line << '\n';
		status = std::system(
			("cd '" + name + "' && exec sh ./.script >.out 2>.err").c_str());
		out = read_file(folder / ".out");
		err = read_file(folder / ".err");
		UNSCOPED_INFO(line << "\n" << out << err);
	}

	~Shell()
	{
		std::error_code ignored;

		std::filesystem::remove_all(folder, ignored);
	}

	int code() const
	{
		return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
	}

	long error_lines() const
	{
		return std::count(err.begin(), err.end(), '\n');
	}
};
