/* SPDX-License-Identifier: MIT */
#include "apache.h"

#include "sys/call.h"
#include "sys/clock.h"
#include "sys/cpus.h"

#include <arpa/inet.h>
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#define PAGE_BYTES 10240
#define START_TIMEOUT_NS (30 * NS_PER_S) /* in QEMU, loading the profiler alone may take 10 */

struct site {
	unsigned files;
	bool one_process;
	struct apache_load load;
	struct sockaddr_in address;
	unsigned bodies_checked;
};

static void make_page(char page[PAGE_BYTES], unsigned file)
{
	for (unsigned i = 0; i < PAGE_BYTES; i++)
		page[i] = (char)('a' + (hash_mix(hash_mix(1, file), i) >> 32) % 26);
}

static void write_site(const struct site *site)
{
	char page[PAGE_BYTES], name[32];

	for (unsigned file = 0; file < site->files; file++) {
		make_page(page, file);
		snprintf(name, sizeof(name), "www/%u.html", file);
		scratch_write(name, page, sizeof(page));
	}
	snprintf(page, sizeof(page),
		 "local all, turn = {}, 0\n"
		 "function init() for i = 0, %u do all[i] = wrk.format(nil, '/' .. i .. '.html') "
		 "end end\n"
		 "function request() turn = (turn + 1) %% %u; return all[turn] end\n",
		 site->files - 1, site->files);
	scratch_write("rotate.lua", page, strlen(page));
}

static void write_config(const struct site *site, const struct side *side)
{
	char text[2048];

	snprintf(text, sizeof(text),
		 "LoadModule mpm_event_module /usr/lib/apache2/modules/mod_mpm_event.so\n"
		 "LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so\n"
		 "ServerName localhost\nListen 127.0.0.1:%u\n%s"
		 "DefaultRuntimeDir .\nPidFile apache.pid\nErrorLog error.log\nDocumentRoot www\n"
		 "ServerLimit 1\nStartServers 1\nThreadsPerChild 25\nMaxRequestWorkers 25\n"
		 "MinSpareThreads 1\nMaxKeepAliveRequests 0\nEnableSendfile Off\nEnableMMAP %s\n",
		 ntohs(site->address.sin_port), geteuid() ? "" : "User #65534\nGroup #65534\n",
		 side->no_mmap ? "Off" : "On");
	scratch_write("apache.conf", text, strlen(text));
}

static void choose_port(struct site *site)
{
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	socklen_t size = sizeof(site->address);

	site->address = (struct sockaddr_in){ .sin_family = AF_INET,
					      .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	if (bind(fd, (struct sockaddr *)&site->address, size) ||
	    getsockname(fd, (struct sockaddr *)&site->address, &size))
		err(1, "cannot find a port on loopback");
	close(fd);
}

/* Returns false if nothing listens yet. A wrong answer ends the program. */
static bool check_body(struct site *site, unsigned file)
{
	const struct timeval timeout = { START_TIMEOUT_NS / NS_PER_S, 0 };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	char reply[2 * PAGE_BYTES] = "", page[PAGE_BYTES], *body;
	ssize_t length;

	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	if (connect(fd, (struct sockaddr *)&site->address, sizeof(site->address))) {
		close(fd);
		return false;
	}
	dprintf(fd, "GET /%u.html HTTP/1.0\r\n\r\n", file);
	length = recv(fd, reply, sizeof(reply) - 1, MSG_WAITALL);
	close(fd);
	make_page(page, file);
	body = strstr(reply, "\r\n\r\n");
	if (!body || reply + length - (body + 4) != PAGE_BYTES ||
	    memcmp(body + 4, page, PAGE_BYTES) != 0)
		errx(1, "Apache's answer for /%u.html is not the file: '%.*s'", file,
		     (int)strcspn(reply, "\r\n"), reply);
	site->bodies_checked++;
	return true;
}

static struct child start_server(struct site *site, const struct side *side)
{
	uint64_t deadline = os_now_ns() + START_TIMEOUT_NS;
	char *root = scratch_path(".");
	struct child server;

	choose_port(site);
	write_config(site, side);
	server = child_start(side->prefix, ARGS(APACHE_COMMAND, "-d", root, "-f", "apache.conf",
						site->one_process ? "-X" : "-DFOREGROUND"));
	free(root);
	while (!check_body(site, 0)) {
		if (!child_running(&server) || os_now_ns() > deadline)
			errx(1, "Apache did not start");
		os_sleep_ns(10 * NS_PER_MS);
	}
	return server;
}

static struct child start_load(const struct site *site, unsigned seconds)
{
	char *script = scratch_path("rotate.lua"), url[64], duration[16], threads[16],
	     connections[16];
	struct child load;

	snprintf(url, sizeof(url), "http://127.0.0.1:%u/0.html", ntohs(site->address.sin_port));
	snprintf(duration, sizeof(duration), "-d%us", seconds);
	snprintf(threads, sizeof(threads), "-t%u", site->load.clients);
	snprintf(connections, sizeof(connections), "-c%u", 16 * site->load.clients);
	load = child_start(NULL, ARGS("wrk", threads, connections, duration, url,
				      site->files > 1 ? "-s" : NULL, script));
	free(script);
	return load;
}

static double number_before(const char *text, const char *label)
{
	const char *at = strstr(text, label);

	if (!at)
		errx(1, "wrk did not print '%s'", label);
	while (at > text && at[-1] != '\n')
		at--;
	return strtod(at, NULL);
}

static struct sample run(const struct side *side, void *context)
{
	static const char rate_label[] = "Requests/sec:";
	struct site *site = context;
	struct child server = start_server(site, side);
	int64_t interrupts = os_tlb_interrupts();
	struct child load = start_load(site, site->load.seconds);
	char *report = child_finish(&load), *rate = strstr(report, rate_label), *errors;
	double requests = number_before(report, " requests in ");
	struct sample sample;

	if (!rate || requests < 1 || strstr(report, "Non-2xx"))
		errx(1, "the load failed:\n%s", report);
	if ((errors = strstr(report, "Socket errors")))
		warnx("%s: %.*s", side->name, (int)strcspn(errors, "\n"), errors);
	child_stop(&server);
	sample = sample_of(&server, requests, NS_PER_S / strtod(rate + strlen(rate_label), NULL),
			   interrupts);
	free(report);
	return sample;
}

/* In a run of its own, so that checking takes no time from the measured ones. */
static struct sample check_under_load(const struct side *side, void *context)
{
	struct site *site = context;
	struct child server = start_server(site, side), load = start_load(site, 1);
	unsigned checked = 0;

	for (; child_running(&load) || checked < site->files; checked++) {
		if (!check_body(site, checked % site->files))
			errx(1, "Apache stopped answering");
	}
	free(child_finish(&load));
	child_stop(&server);
	return (struct sample){ .ops = checked };
}

unsigned apache_compare(struct side *sides, unsigned count, unsigned files, unsigned seconds)
{
	struct site site = { .files = files, .load = { seconds, 1 } };
	unsigned checked;

	write_site(&site);
	prove(&sides[1], check_under_load, &site);
	prove(&ECOTLB_RUN(DEFERS_MOST, "--files", "--madvise", "--"), check_under_load, &site);
	checked = site.bodies_checked;
	interleave(sides, count, run, &site);
	return checked;
}

void apache_interleave(struct side *sides, unsigned count, unsigned rounds, struct apache_load load)
{
	struct site site = { .files = 1, .load = load };

	write_site(&site);
	interleave_rounds(sides, count, rounds, run, &site);
}

void apache_serve_alone(const char *const *prefix)
{
	struct site site = { .files = 1, .one_process = true, .load = { 1, 1 } };
	struct child server, load;

	write_site(&site);
	server = start_server(&site, &(struct side){ .prefix = prefix });
	load = start_load(&site, site.load.seconds);
	free(child_finish(&load));
	free(child_interrupt(&server));
}
