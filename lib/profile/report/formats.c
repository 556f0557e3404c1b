/* SPDX-License-Identifier: MIT */
#include "profile/report/report.h"

const struct report_format report_formats[] = {
	{ "text", report_text, diff_text }, { "json", report_json, diff_json },
	{ "folded", report_folded, NULL },  { "perfetto", report_perfetto, NULL },
	{ "html", report_html, diff_html }, { 0 },
};
