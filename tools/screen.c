/* SPDX-License-Identifier: MIT */
#include "screen.h"
#include "profile/report/sections.h"
#include "profile/report/tasks.h"

#include <curses.h>
#include <locale.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

#define MAP_CELL 9
#define LEAST_MAP_SIDE 2
#define PLAIN_WIDTH 80
#define LEAST_ROWS 3

/* Returns the text, which the caller frees. */
static char *render(struct summary *summary, const struct view *view, unsigned rows, unsigned width)
{
	char *text = NULL, clock[16] = "";
	size_t size = 0;
	FILE *out = must_have(open_memstream(&text, &size));
	struct document doc = { .out = out, .tight = true, .width = width };
	time_t now = time(NULL);

	strftime(clock, sizeof(clock), "%T", localtime(&now));
	fprintf(out, "%s  measured: %.0f requests/s, %.0f interrupts/s; %s\n", clock,
		(double)summary->total.requests / summary->seconds,
		(double)summary->received / summary->seconds, summary->about->scope);
	show_warnings(&doc, summary);
	sort_tasks(summary, view->sort);
	show_tasks(&doc, summary, view->grouping, view->sort, rows);
	if (view->map && summary->received)
		show_cpu_map(&doc, summary, max_u64(width / MAP_CELL, LEAST_MAP_SIDE + 2) - 2);
	fclose(out);
	return text;
}

static unsigned count_lines(const char *text)
{
	unsigned lines = 0;

	for (; *text; text++)
		lines += *text == '\n';
	return lines;
}

/* The rows of tasks that leave room for the rest. */
static unsigned rows_that_fit(struct summary *summary, const struct view *view, unsigned height,
			      unsigned width)
{
	char *rest = render(summary, view, 0, width);
	unsigned lines = count_lines(rest);

	free(rest);
	return max_u64(height, lines + LEAST_ROWS) - lines;
}

/* Ends the line where it would run over. */
static char *clip(char *line, unsigned width)
{
	mbstate_t state = { 0 };
	char *at = line;

	while (*at) {
		wchar_t character;
		ssize_t bytes = (ssize_t)mbrtowc(&character, at, strlen(at), &state);
		unsigned columns = bytes > 0 && wcwidth(character) >= 0 ? wcwidth(character) : 1;

		if (columns > width)
			break;
		width -= columns;
		at += bytes > 0 ? bytes : 1;
	}
	*at = '\0';
	return line;
}

void view_print(struct summary *summary, const struct view *view)
{
	struct winsize size = { 0 };
	unsigned height;
	char *text;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) || size.ws_row < 3 || !size.ws_col) {
		text = render(summary, view, MAX_TASKS, PLAIN_WIDTH);
		fputs(text, stdout);
		free(text);
		return;
	}
	setlocale(LC_CTYPE, "");
	height = size.ws_row - 2; /* an empty line follows, and then the cursor */
	text = render(summary, view, rows_that_fit(summary, view, height, size.ws_col),
		      size.ws_col);
	for (char *line = text, *end; height-- && (end = strchr(line, '\n')); line = end + 1) {
		*end = '\0';
		puts(clip(line, size.ws_col));
	}
	free(text);
}

static SCREEN *screen;

bool screen_open(void)
{
	setlocale(LC_CTYPE, "");
	screen = newterm(NULL, stdout, stdin);
	if (screen && !tigetstr("cup"))
		screen_close();
	if (!screen)
		return false;
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	nodelay(stdscr, true);
	return true;
}

void screen_close(void)
{
	if (!screen)
		return;
	endwin();
	delscreen(screen);
	screen = NULL;
}

void screen_draw(struct summary *summary, struct view *view)
{
	unsigned height = (unsigned)LINES - 1, width = (unsigned)COLS, row = 0;
	char *text = render(summary, view,
			    rows_that_fit(summary, view, height, width) + view->first, width);
	char keys[128];

	view->first = min_u64(view->first, max_u64(count_lines(text), height) - height);
	erase();
	for (char *line = text, *end; row < height + view->first && (end = strchr(line, '\n'));
	     line = end + 1, row++) {
		*end = '\0';
		attrset(strstr(line, "SUM% FREE%") ? A_REVERSE : A_NORMAL);
		if (row >= view->first)
			mvaddstr((int)(row - view->first), 0, clip(line, width));
	}
	snprintf(keys, sizeof(keys), "q quit  t %s  c cgroups  m CPU map  < > sort: %s",
		 view->grouping == BY_PROCESS ? "threads" : "processes", measure_names[view->sort]);
	attrset(A_BOLD);
	mvaddnstr(LINES - 1, 0, keys, COLS - 1);
	refresh();
	free(text);
}

bool screen_keys(struct view *view)
{
	for (int key; (key = getch()) != ERR;) {
		if (key == 'q')
			return false;
		if (key == 't' || key == 'H')
			view->grouping = view->grouping == BY_PROCESS ? BY_THREAD : BY_PROCESS;
		else if (key == 'c')
			view->grouping = view->grouping == BY_CGROUP ? BY_PROCESS : BY_CGROUP;
		else if (key == 'm')
			view->map = !view->map;
		else if (key == '>' || key == KEY_RIGHT)
			view->sort = (view->sort + 1) % MEASURES;
		else if (key == '<' || key == KEY_LEFT)
			view->sort = (view->sort + MEASURES - 1) % MEASURES;
		else if (key == KEY_DOWN)
			view->first++;
		else if (key == KEY_UP && view->first)
			view->first--;
	}
	return true;
}
