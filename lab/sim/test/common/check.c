/* SPDX-License-Identifier: BSD-2-Clause */
#include "check.h"

#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static bool forked;
static char current_case[128];

void fail_at(struct place place, const char *format, ...)
{
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);

	/* Only the test's own process may talk to Criterion. */
	if (!forked)
		cr_assert_fail("%s:%d: %s %s", place.file, place.line, text, current_case);
	fprintf(stderr, "%s:%d: in the peer: %s\n", place.file, place.line, text);
	_exit(1);
}

void require_eq_at(struct place place, const char *text, long long actual, long long wanted)
{
	if (actual != wanted)
		fail_at(place, "%s is %lld, not %lld", text, actual, wanted);
}

void in_case(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(current_case, sizeof(current_case), format, args);
	va_end(args);
}

long long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

bool is_readable(int fd, int wait_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, wait_ms) == 1;
}

bool is_filled(const uint8_t *bytes, uint8_t value, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (bytes[i] != value)
			return false;
	return true;
}

struct peer peer_fork(void (*run)(struct peer *parent))
{
	struct peer peer;
	int ends[2];

	must(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
	peer.pid = fork();
	require(peer.pid >= 0);
	peer.socket = ends[!peer.pid];
	close(ends[!!peer.pid]);
	if (peer.pid)
		return peer;

	forked = true;
	/* A test that fails must not leave a stopped process behind. */
	must(prctl(PR_SET_PDEATHSIG, SIGKILL));
	run(&peer);
	_exit(0);
}

void peer_tell(struct peer *peer, const void *data, size_t size)
{
	require_eq(write(peer->socket, data, size), size);
}

void peer_hear(struct peer *peer, void *data, size_t size)
{
	require_eq(read(peer->socket, data, size), size);
}

void peer_kill(struct peer *peer)
{
	int status;

	must(kill(peer->pid, SIGKILL));
	require_eq(waitpid(peer->pid, &status, 0), peer->pid);
	require(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
	close(peer->socket);
}
