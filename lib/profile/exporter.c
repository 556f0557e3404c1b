/* SPDX-License-Identifier: MIT */
#include "profile/exporter.h"

#include <microhttpd.h>
#include <netdb.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_CLIENTS 256U
#define MAX_TURNS 64
#define IDLE_SECONDS 10U

/* The sockets of the latest connections, or 0. A process has one exporter. */
static int latest[MAX_CLIENTS / 2];

/* A scrape is over long before so many more have come, so the oldest is idle, and makes room. */
static void on_connection(void *unused, struct MHD_Connection *connection, void **place,
			  enum MHD_ConnectionNotificationCode event)
{
	static unsigned next;
	int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
	int *entry = *place;

	(void)unused;
	if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
		*entry = *entry == fd ? 0 : *entry;
		return;
	}
	*place = entry = &latest[next++ % ARRAY_SIZE(latest)];
	if (*entry)
		shutdown(*entry, SHUT_RDWR);
	*entry = fd;
}

static enum MHD_Result answer(void *metrics, struct MHD_Connection *connection, const char *path,
			      const char *method, const char *version, const char *upload,
			      size_t *upload_size, void **state)
{
	unsigned status = MHD_HTTP_OK;
	struct MHD_Response *response;
	enum MHD_Result result;
	char *body = NULL;
	size_t size = 0;
	FILE *out = must_have(open_memstream(&body, &size));

	(void)version, (void)upload, (void)upload_size, (void)state;
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		status = MHD_HTTP_METHOD_NOT_ALLOWED;
	else if (strcmp(path, "/metrics") != 0 && strcmp(path, "/") != 0)
		status = MHD_HTTP_NOT_FOUND;
	if (status == MHD_HTTP_OK)
		metrics_write(metrics, out);
	else
		fputs("Only GET /metrics is served.\n", out);
	fclose(out);
	response = must_have(MHD_create_response_from_buffer(size, body, MHD_RESPMEM_MUST_COPY));
	free(body);
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
				"text/plain; version=0.0.4; charset=utf-8");
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}

/* The library does not say why it could not bind, so it gets a socket that is listening. */
static int listen_at(const struct addrinfo *at)
{
	int fd = socket(at->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), error;

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (!bind(fd, at->ai_addr, at->ai_addrlen) && !listen(fd, SOMAXCONN))
		return fd;
	error = -errno;
	close(fd);
	return error;
}

struct MHD_Daemon *exporter_start(struct address *address, struct metrics *metrics,
				  const char **why)
{
	struct addrinfo hints = { .ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM }, *found;
	int error = getaddrinfo(address->host, address->port, &hints, &found), fd = -EADDRNOTAVAIL;
	struct sockaddr_storage bound;
	socklen_t size = sizeof(bound);

	if (error) {
		*why = gai_strerror(error);
		return NULL;
	}
	for (const struct addrinfo *at = found; at && fd < 0; at = at->ai_next)
		fd = listen_at(at);
	freeaddrinfo(found);
	if (fd < 0) {
		*why = strerror(-fd);
		return NULL;
	}
	if (!getsockname(fd, (struct sockaddr *)&bound, &size))
		getnameinfo((struct sockaddr *)&bound, size, NULL, 0, address->port,
			    sizeof(address->port), NI_NUMERICSERV);
	*why = "libmicrohttpd did not start";
	return MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, answer, metrics,
				MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT,
				MAX_CLIENTS, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS,
				MHD_OPTION_NOTIFY_CONNECTION, on_connection, NULL, MHD_OPTION_END);
}

void exporter_stop(struct MHD_Daemon *daemon)
{
	MHD_stop_daemon(daemon);
}

int exporter_descriptor(struct MHD_Daemon *daemon)
{
	return MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

void exporter_serve(struct MHD_Daemon *daemon)
{
	MHD_UNSIGNED_LONG_LONG wait_ms = 0;

	/* Its events are edge-triggered, so work may be left that no poll would show. */
	for (int turns = 0; turns < MAX_TURNS && !wait_ms; turns++) {
		MHD_run(daemon);
		if (MHD_get_timeout(daemon, &wait_ms) != MHD_YES)
			break;
	}
}
