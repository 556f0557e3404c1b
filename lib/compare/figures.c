/* SPDX-License-Identifier: MIT */
/* The published results, from a table as a spreadsheet or a person saves it. */
#include "compare/figures.h"
#include "compare/csv_table.h"
#include "render/document.h"
#include "sys/log.h"

#include <math.h>
#include <strings.h>

#define DIGITS "0123456789"
#define ABSENT UINT32_MAX

EMBED(papers_figures, "lib/compare/figures.csv");

/* In the order of a table that has no header. */
enum field {
	ID,
	PAPER,
	PLACE,
	VALUE,
	UNIT,
	FIELDS
};

static const char *const field_names[FIELDS] = { "id", "paper", "place", "value", "unit" };

struct sheet {
	struct csv_table table;
	char separator;
	uint32_t columns[FIELDS];
	uint32_t width;
	const struct csv_row *row; /* the one being read */
};

#define REFUSE(sheet, format, ...) \
	(os_log("line %u of the figures: " format, (sheet)->row->line, ##__VA_ARGS__), false)

static const char *cell_of(const struct sheet *sheet, enum field field)
{
	return csv_table_cell(&sheet->table, sheet->row, sheet->columns[field]);
}

static const struct experiment *find_experiment(const char *id)
{
	const struct experiment *experiment = experiments;

	while (experiment->id && strcasecmp(experiment->id, id) != 0)
		experiment++;
	return experiment->id ? experiment : NULL;
}

/* How many of `to` make one `from`, or NAN. */
static double conversion(const char *from, const char *to)
{
	static const struct {
		const char *name, *to;
		double factor;
	} units[] = {
		{ "%", "%", 1 },
		{ "percent", "%", 1 },
		{ "1/s", "1/s", 1 },
		{ "/s", "1/s", 1 },
		{ "cores", "cores", 1 },
		{ "ns", "us", 1e-3 },
		{ "us", "us", 1 },
		{ "\xc2\xb5s", "us", 1 },
		{ "\xce\xbcs", "us", 1 },
		{ "ms", "us", 1e3 },
		{ "s", "us", 1e6 },
		{ "B", "MB", 1e-6 },
		{ "KB", "MB", 1e-3 },
		{ "MB", "MB", 1 },
		{ "GB", "MB", 1e3 },
		{ "KiB", "MB", KIB / 1e6 },
		{ "MiB", "MB", MIB / 1e6 },
		{ "GiB", "MB", GIB / 1e6 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		if (!strcasecmp(units[i].name, from) && !strcmp(units[i].to, to))
			return units[i].factor;
	}
	return NAN;
}

/* Whether a mark may be between thousands. A point can be only where semicolons separate. */
static bool is_ambiguous(const struct sheet *sheet, const char *number)
{
	const char *digits = number + strspn(number, "+-");
	size_t whole = strspn(digits, DIGITS);

	return whole >= 1 && whole <= 3 && *digits != '0' &&
	       (digits[whole] == ',' || (digits[whole] == '.' && sheet->separator == ';')) &&
	       strspn(digits + whole + 1, DIGITS) == 3 && !strpbrk(digits, "eE");
}

/* The unit is in its column, or after the number, or the same in both. */
static bool read_value(const struct sheet *sheet, struct figure *figure)
{
	const char *text = cell_of(sheet, VALUE), *unit = cell_of(sheet, UNIT), *suffix,
		   *wanted = metric_unit(figure->experiment->metric);
	char number[64], *end;
	double factor;

	snprintf(number, sizeof(number), "%.*s", (int)strspn(text, DIGITS "+-.,eE"), text);
	suffix = text + strlen(number);
	suffix += strspn(suffix, " ");
	if (is_ambiguous(sheet, number))
		return REFUSE(sheet,
			      "'%.64s' may have decimals or thousands; write it without the "
			      "separator, or with a fourth decimal",
			      text);
	if (strchr(number, ','))
		*strchr(number, ',') = '.';
	figure->published = strtod(number, &end);
	unit = *unit ? unit : suffix;
	factor = conversion(unit, wanted);
	if (end == number || *end || !(fabs(figure->published) <= 1e12))
		return REFUSE(sheet,
			      "the value '%.64s' is not a number, in ASCII digits, up to 1e12",
			      text);
	if (isnan(factor))
		return REFUSE(sheet,
			      "%s is in %s, and the unit '%.64s' cannot be converted to that",
			      figure->experiment->id, wanted, unit);
	if (*suffix && conversion(suffix, wanted) != factor)
		return REFUSE(sheet, "the value '%.64s' is not a number in its unit, %.64s", text,
			      unit);
	figure->published *= factor;
	return true;
}

/* A row of units, a total, or the end of a code block. */
static bool is_decoration(const struct sheet *sheet)
{
	const char *id = cell_of(sheet, ID);

	return (!*id && !strpbrk(cell_of(sheet, VALUE), DIGITS)) || !strcasecmp(id, "total") ||
	       !strcmp(csv_table_cell(&sheet->table, sheet->row, 0), "```");
}

static bool read_row(const struct sheet *sheet, struct vec *figures)
{
	struct figure figure = { find_experiment(cell_of(sheet, ID)), cell_of(sheet, PAPER),
				 cell_of(sheet, PLACE), .published = 0 };

	if (!figure.experiment)
		return is_decoration(sheet) ||
		       REFUSE(sheet, "'%.64s' is not an id that ecotlb compare lists",
			      cell_of(sheet, ID));
	if (sheet->row->count > sheet->width)
		return REFUSE(sheet,
			      "it has %u cells, and the table has %u columns; quote any cell that "
			      "holds the separator",
			      sheet->row->count, sheet->width);
	return read_value(sheet, &figure) && vec_put(figures, &figure);
}

static bool is_header(struct sheet *sheet)
{
	for (int field = 0; field < FIELDS; field++) {
		sheet->columns[field] = ABSENT;
		for (uint32_t column = sheet->row->count; column-- > 0;) {
			if (!strcasecmp(csv_table_cell(&sheet->table, sheet->row, column),
					field_names[field]))
				sheet->columns[field] = column;
		}
	}
	sheet->width = sheet->row->count;
	return sheet->columns[ID] != ABSENT && sheet->columns[VALUE] != ABSENT;
}

/* Finds the columns and the first row of data. What comes before a header is a title. */
static bool find_start(struct sheet *sheet)
{
	vec_each(const struct csv_row, row, &sheet->table.rows) {
		sheet->row = row;
		if (is_header(sheet)) {
			sheet->row++;
			return true;
		}
		if (!find_experiment(csv_table_cell(&sheet->table, row, ID)))
			continue;
		for (uint32_t field = 0; field < FIELDS; field++)
			sheet->columns[field] = field;
		sheet->width = FIELDS;
		/* With no header, an earlier row may be a figure with a mistyped id. */
		sheet->row = vec_at(&sheet->table.rows, 1);
		return true;
	}
	return false;
}

static bool read_rows(struct sheet *sheet, struct vec *figures)
{
	for (; vec_id(&sheet->table.rows, sheet->row) <= sheet->table.rows.count; sheet->row++) {
		if (!read_row(sheet, figures))
			return false;
	}
	if (!figures->count)
		os_log("the table of figures has a header and no rows");
	return figures->count;
}

bool figures_parse(const char *text, struct vec *figures, struct string_table *strings)
{
	uint32_t bad_line = UINT32_MAX;
	bool found = false, good = false;

	text = skip_byte_order_mark(text ?: papers_figures);
	*figures = vec_new(sizeof(struct figure), 0);
	for (const char *separator = ",;\t"; *separator && !found; separator++) {
		struct sheet sheet = { csv_table_parse(text, *separator, strings), *separator,
				       .width = 0 };

		found = find_start(&sheet);
		bad_line = found ? sheet.table.bad_line : min_u64(bad_line, sheet.table.bad_line);
		good = found && !bad_line && read_rows(&sheet, figures);
		csv_table_free(&sheet.table);
	}
	if (bad_line)
		os_log("line %u of the figures: a quote is misplaced, or is not closed", bad_line);
	else if (!found)
		os_log("the table of figures has no header with id and value, and no row that "
		       "starts with an id that ecotlb compare lists");
	return good;
}
