/* SPDX-License-Identifier: BSD-2-Clause */
#include "network.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <netpacket/packet.h>
#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/owned.h"

/* Only this thread moves, so keel's own stay where they are. Returns the way back. */
static int enter(enum side side)
{
	const char *far = getenv("FABTESTS_FAR");
	int home, there;

	if (!far)
		fail("this program runs only in the network of suites/lib/udp.sh");
	home = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
	require(home >= 0);
	if (side == NEAR)
		return home;
	there = open(far, O_RDONLY | O_CLOEXEC);
	must(setns(there, CLONE_NEWNET));
	close(there);
	return home;
}

static void leave(int home)
{
	must(setns(home, CLONE_NEWNET));
	close(home);
}

struct name name_at(const char *host, uint16_t port)
{
	struct sockaddr_in addr = { .sin_family = AF_INET, .sin_port = htons(port) };
	struct name name = { .len = sizeof(addr) };

	require_eq(inet_pton(AF_INET, host, &addr.sin_addr), 1);
	memcpy(&name.addr, &addr, sizeof(addr));
	return name;
}

struct sockaddr_in inet_of(struct name name)
{
	struct sockaddr_in addr;

	require_eq(name.len, sizeof(addr));
	memcpy(&addr, &name.addr, sizeof(addr));
	return addr;
}

void ip(enum side side, const char *format, ...)
{
	char line[128], *words[16] = { "ip" }, *rest = line;
	int home = enter(side), status;
	va_list args;
	pid_t pid;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	for (size_t i = 1; rest && i + 1 < ARRAY_SIZE(words); i++)
		words[i] = strsep(&rest, " ");
	/* With no environment, so that a sanitizer is not preloaded into it. */
	must(posix_spawnp(&pid, "ip", NULL, NULL, words, (char *[]){ NULL }));
	leave(home);
	require_eq(waitpid(pid, &status, 0), pid);
	must(status);
}

/* The file has pairs of lines: names, and their figures. */
long far_count(const char *protocol, const char *name)
{
	char names[1024], figures[1024];
	int home = enter(FAR);
	FILE *file = fopen("/proc/thread-self/net/snmp", "re");
	long count = -1;

	leave(home);
	require(file);
	while (fgets(names, sizeof(names), file) && fgets(figures, sizeof(figures), file)) {
		char *next_name = names, *next_figure = figures;

		if (strcmp(strsep(&next_name, ":"), protocol) != 0)
			continue;
		while (next_name && next_figure) {
			long figure = strtol(strsep(&next_figure, " "), NULL, 10);

			if (!strcmp(strsep(&next_name, " \n"), name))
				count = figure;
		}
	}
	fclose(file);
	require(count >= 0);
	return count;
}

struct far_socket far_open(const char *host)
{
	int home = enter(FAR);
	struct far_socket far = { socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), name_at(host, 0) };
	socklen_t len = far.name.len;

	leave(home);
	require(far.fd >= 0);
	must(bind(far.fd, (struct sockaddr *)&far.name.addr, len));
	must(getsockname(far.fd, (struct sockaddr *)&far.name.addr, &len));
	return far;
}

void far_send(struct far_socket far, struct name to, struct buffer message)
{
	require_eq(
		sendto(far.fd, message.data, message.len, 0, (struct sockaddr *)&to.addr, to.len),
		message.len);
}

bool far_has_mail(struct far_socket far, int wait_ms)
{
	return poll(&(struct pollfd){ .fd = far.fd, .events = POLLIN }, 1, wait_ms) == 1;
}

void far_await(struct far_socket far, struct name from, struct buffer message)
{
	struct buffer got = { .len = message.len, .data = scratch(message.len + 1) };
	struct name sender = { 0 };
	socklen_t len = sizeof(sender.addr);

	wait_until(far_has_mail(far, 1));
	require_eq(
		recvfrom(far.fd, got.data, got.len + 1, 0, (struct sockaddr *)&sender.addr, &len),
		message.len);
	sender.len = len;
	require(holds(got, message.seed));
	require(same_name(sender, from));
}

int wire_open(void)
{
	int home = enter(FAR), fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
	struct sockaddr_ll wire = { .sll_family = AF_PACKET,
				    .sll_protocol = htons(ETHERTYPE_IP),
				    .sll_ifindex = (int)if_nametoindex("wire") };

	leave(home);
	require(fd >= 0 && wire.sll_ifindex);
	must(bind(fd, (struct sockaddr *)&wire, sizeof(wire)));
	return fd;
}

void wire_await(int wire, uint8_t frame[ETH_ZLEN])
{
	require_eq(poll(&(struct pollfd){ .fd = wire, .events = POLLIN }, 1, PATIENCE_MS), 1);
	require_eq(recv(wire, frame, ETH_ZLEN, MSG_DONTWAIT), ETH_ZLEN);
}
