/* SPDX-License-Identifier: BSD-2-Clause */
#include "ping_socket.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <rdma/fi_errno.h>
#include <string.h>
#include <unistd.h>

#include "util.h"

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

enum {
	RETRY_MS = 100,
	/* A name may have several addresses, of which the first drops what is sent to it. */
	ATTEMPT_MS = 3000,
};

static bool fail_with_errno(struct failure *failure, const char *what)
{
	return fail(failure, what, errno, strerror(errno));
}

/* Sets errno if it returns false. */
static bool await(int fd, short events, int64_t deadline)
{
	for (;;) {
		int64_t left = deadline - now_ms();
		int ready = poll(&(struct pollfd){ fd, events, 0 }, 1,
				 left < 0 ? 0 : (int)(left < INT_MAX ? left : INT_MAX));

		if (ready > 0)
			return true;
		if (!ready && left <= 0) {
			errno = ETIMEDOUT;
			return false;
		}
	}
}

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

static struct addrinfo *resolve(const char *host, unsigned int port, struct failure *failure)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM,
					.ai_flags = AI_NUMERICSERV | (host ? 0 : AI_PASSIVE) };
	struct addrinfo *found = NULL;
	char service[16];
	int ret;

	snprintf(service, sizeof(service), "%u", port);
	ret = getaddrinfo(host, service, &hints, &found);
	if (ret)
		fail(failure, host ? host : "getaddrinfo", FI_EADDRNOTAVAIL, gai_strerror(ret));
	return ret ? NULL : found;
}

static int listen_at(const struct addrinfo *address, struct failure *failure)
{
	int fd = socket(address->ai_family, SOCK_STREAM | SOCKET_FLAGS, 0);

	if (fd < 0) {
		fail_with_errno(failure, "socket");
		return -1;
	}
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	if (!bind(fd, address->ai_addr, address->ai_addrlen) && !listen(fd, 1))
		return fd;
	fail_with_errno(failure, "cannot listen");
	close(fd);
	return -1;
}

int ping_socket_listen(const char *host, unsigned int port, struct failure *failure)
{
	struct addrinfo *found = resolve(host, port, failure);
	int fd = -1;

	/* IPv6's wildcard takes both families. */
	for (const struct addrinfo *each = found; each && !host && fd < 0; each = each->ai_next) {
		if (each->ai_family == AF_INET6)
			fd = listen_at(each, failure);
	}
	for (const struct addrinfo *each = found; each && fd < 0; each = each->ai_next)
		fd = listen_at(each, failure);
	if (found)
		freeaddrinfo(found);
	return fd;
}

int ping_socket_accept(int listener, int64_t deadline, struct failure *failure)
{
	while (await(listener, POLLIN, deadline)) {
		int fd = accept4(listener, NULL, NULL, SOCKET_FLAGS);

		if (fd >= 0) {
			set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
			return fd;
		}
		if (errno != EAGAIN && errno != ECONNABORTED)
			break;
	}
	fail_with_errno(failure, "no client has come");
	return -1;
}

static int connect_to(const struct addrinfo *address, int64_t deadline)
{
	int fd = socket(address->ai_family, SOCK_STREAM | SOCKET_FLAGS, 0), error;

	if (fd < 0)
		return -1;
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	if ((connect(fd, address->ai_addr, address->ai_addrlen) && errno != EINPROGRESS) ||
	    !await(fd, POLLOUT, deadline) ||
	    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) }))
		error = errno;
	if (!error)
		return fd;
	close(fd);
	errno = error;
	return -1;
}

int ping_socket_connect(const char *host, unsigned int port, int64_t deadline,
			struct failure *failure)
{
	struct addrinfo *found = resolve(host, port, failure);
	int fd = -1;

	if (!found)
		return -1;
	for (const struct addrinfo *each = found;; each = each->ai_next ? each->ai_next : found) {
		int64_t limit = now_ms() + ATTEMPT_MS;

		fd = connect_to(each, limit < deadline ? limit : deadline);
		if (fd >= 0)
			break;
		fail_with_errno(failure, "cannot reach a listener");
		if (now_ms() + RETRY_MS >= deadline)
			break;
		if (!each->ai_next)
			poll(NULL, 0, RETRY_MS);
	}
	freeaddrinfo(found);
	return fd;
}

bool ping_socket_swap(int fd, const void *own, void *peers, size_t size, int64_t deadline,
		      struct failure *failure)
{
	size_t sent = 0, received = 0;

	while (received < size || sent < size) {
		ssize_t ret;

		if (!await(fd, sent < size ? POLLOUT : POLLIN, deadline))
			return fail_with_errno(failure, "the peer's keelctl does not answer");
		ret = sent < size ? send(fd, (const char *)own + sent, size - sent, MSG_NOSIGNAL)
				  : recv(fd, (char *)peers + received, size - received, 0);
		if (ret > 0)
			*(sent < size ? &sent : &received) += ret;
		else if (!ret || errno != EAGAIN)
			return fail(failure, "the peer's keelctl", FI_ECONNRESET, "it has gone");
	}
	return true;
}

void ping_clean_text(char *text, size_t size)
{
	text[size - 1] = '\0';
	for (; *text; text++) {
		if (!isprint((unsigned char)*text))
			*text = '?';
	}
}
