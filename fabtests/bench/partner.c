/* SPDX-License-Identifier: BSD-2-Clause */
#include "partner.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
	JOIN_ATTEMPTS = 600,
	JOIN_PAUSE_US = 50000
};

static int channel;
static bool leads;

static struct addrinfo *resolve(const char *host_and_port)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	const char *colon = strrchr(host_and_port, ':');
	struct addrinfo *found;
	char host[NI_MAXHOST];

	if (!colon)
		die("'%s' is not HOST:PORT", host_and_port);
	snprintf(host, sizeof(host), "%.*s", (int)(colon - host_and_port), host_and_port);
	if (getaddrinfo(host, colon + 1, &hints, &found))
		die("cannot resolve %s", host_and_port);
	return found;
}

static int accept_partner(const struct addrinfo *address)
{
	int listener = socket(address->ai_family, SOCK_STREAM, 0), fd;

	require(listener >= 0, "socket");
	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	require(!bind(listener, address->ai_addr, address->ai_addrlen) && !listen(listener, 1),
		"listening for the partner");
	fd = accept(listener, NULL, NULL);
	require(fd >= 0, "accept");
	close(listener);
	return fd;
}

/* The leader may start later. */
static int join_leader(const struct addrinfo *address)
{
	for (int attempt = 0; attempt < JOIN_ATTEMPTS; attempt++) {
		int fd = socket(address->ai_family, SOCK_STREAM, 0);

		require(fd >= 0, "socket");
		if (!connect(fd, address->ai_addr, address->ai_addrlen))
			return fd;
		close(fd);
		usleep(JOIN_PAUSE_US);
	}
	die("nobody listens at %s", options.join);
}

static void fork_partner(void)
{
	int ends[2];
	pid_t child;

	require(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends), "socketpair");
	child = fork();
	require(child >= 0, "fork");
	leads = child;
	channel = ends[leads];
	close(ends[!leads]);
	if (!leads)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
}

bool partner_start(void)
{
	struct addrinfo *address;

	if (!options.listen && !options.join) {
		fork_partner();
		return leads;
	}
	leads = options.listen;
	address = resolve(leads ? options.listen : options.join);
	channel = leads ? accept_partner(address) : join_leader(address);
	freeaddrinfo(address);
	setsockopt(channel, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	return leads;
}

static void swap_while_polling(void *bytes, size_t size, struct port *port)
{
	bool told = send(channel, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;

	while (port && !poll(&(struct pollfd){ channel, POLLIN, 0 }, 1, 0))
		port_poll(port);
	if (!told || recv(channel, bytes, size, MSG_WAITALL) != (ssize_t)size)
		die("the partner has gone");
}

void partner_swap(void *bytes, size_t size)
{
	swap_while_polling(bytes, size, NULL);
}

void partner_meet(struct port *port)
{
	swap_while_polling(&(char){ 0 }, 1, port);
}

uint64_t partner_agree(uint64_t number)
{
	uint64_t theirs = number;

	partner_swap(&theirs, sizeof(theirs));
	return leads ? number : theirs;
}

/* Two that spin on one CPU would measure the scheduler. Other threads stay free to move. */
static void take_own_cpu(void)
{
	cpu_set_t allowed, own;
	int skip = leads;

	if (options.listen || options.join || options.yield ||
	    sched_getaffinity(0, sizeof(allowed), &allowed) || CPU_COUNT(&allowed) < 2)
		return;
	CPU_ZERO(&own);
	for (int cpu = 0; !CPU_COUNT(&own); cpu++) {
		if (CPU_ISSET(cpu, &allowed) && !skip--)
			CPU_SET(cpu, &own);
	}
	sched_setaffinity(0, sizeof(own), &own);
}

struct port *partner_open_port(size_t size)
{
	struct name name;
	struct port *port = port_open(size, &name);

	partner_swap(&name, sizeof(name));
	port->stack->meet(port, &name, leads);
	while (!port_is_ready(port))
		sched_yield();
	take_own_cpu();
	return port;
}

/* The second meeting does not poll, so neither sees the other's exit as a failure. */
void partner_finish(struct port *port)
{
	partner_meet(port);
	partner_meet(NULL);
}
