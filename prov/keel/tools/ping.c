/* SPDX-License-Identifier: BSD-2-Clause */
/* keelctl ping */
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ping_paths.h"
#include "ping_socket.h"
#include "util.h"

/* Raise the number with any change to what crosses the socket, or to the steps. */
#define MAGIC "keelctl ping 1"

enum {
	DEFAULT_PORT = 18520,
	DEFAULT_STEP_MS = 10000,
	DEFAULT_LISTEN_MS = 120000,
	/* The client chooses the time for a step, and must not keep a listener for ever. */
	LONGEST_STEP_MS = 600000,
	GREETING_MS = 5000,
};

struct greeting {
	char magic[16];
	uint32_t byte_order;
	uint32_t step_ms; /* the client's counts */
};

static bool greet(struct ping_session *session, const struct ping_host *own, struct ping_host *peer,
		  struct failure *failure)
{
	const struct greeting greeting = { MAGIC, 1, session->step_ms };
	const int64_t deadline = now_ms() + (session->is_client ? 2 : 1) * (int64_t)GREETING_MS;
	struct greeting answer;

	if (!ping_socket_swap(session->socket, &greeting, &answer, sizeof(answer), deadline,
			      failure))
		return false;
	if (memcmp(answer.magic, greeting.magic, sizeof(answer.magic)) != 0 ||
	    answer.byte_order != greeting.byte_order || answer.step_ms > LONGEST_STEP_MS)
		return fail(failure, "the peer", FI_ENOPROTOOPT,
			    "it is not this release of keelctl ping");
	if (!session->is_client)
		session->step_ms = answer.step_ms;
	if (!ping_socket_swap(session->socket, own, peer, sizeof(*peer), deadline, failure))
		return false;
	ping_host_clean(peer);
	return true;
}

/* What connects and is no keelctl, such as a port scanner, does not use the listener up. */
static bool await_client(struct ping_session *session, const struct options *options,
			 const struct ping_host *own, struct ping_host *peer,
			 struct failure *failure)
{
	const unsigned int port = options->port ? options->port : DEFAULT_PORT;
	const int64_t wait_ms = options->timeout_ms ? options->timeout_ms : DEFAULT_LISTEN_MS;
	const int64_t deadline = now_ms() + wait_ms;
	int listener = ping_socket_listen(options->host, port, failure);

	if (listener < 0)
		return false;
	say("listening on TCP port %u, for %g s", port, (double)wait_ms / 1000);
	do {
		session->socket = ping_socket_accept(listener, deadline, failure);
		if (session->socket < 0 || greet(session, own, peer, failure))
			break;
		say("a connection is ignored: %s", failure->text);
		close(session->socket);
		session->socket = -1;
	} while (now_ms() < deadline);
	close(listener);
	return session->socket >= 0;
}

static bool reach_listener(struct ping_session *session, const struct options *options,
			   const struct ping_host *own, struct ping_host *peer,
			   struct failure *failure)
{
	const unsigned int port = options->port ? options->port : DEFAULT_PORT;

	session->step_ms = options->timeout_ms ? options->timeout_ms : DEFAULT_STEP_MS;
	if (session->step_ms > LONGEST_STEP_MS)
		session->step_ms = LONGEST_STEP_MS;
	say("connecting to %s, TCP port %u", options->host, port);
	session->socket =
		ping_socket_connect(options->host, port, now_ms() + session->step_ms, failure);
	return session->socket >= 0 && greet(session, own, peer, failure);
}

static void report_no_peer(struct report *report, const struct options *options,
			   const struct failure *failure)
{
	const char *remedy = "start `keelctl ping --listen` on that host, name it by an address "
			     "that works, and let TCP through to its --port";

	if (failure->error == FI_ENOPROTOOPT)
		remedy = "run the same release of keelctl on both hosts, on a --port that nothing "
			 "else uses";
	else if (options->listen)
		remedy =
			failure->error == FI_ETIMEDOUT
				? "run `keelctl ping` with this host's name on the other host, or "
				  "wait longer with --timeout"
				: "listen on an address of this host, and on a --port that is free";
	report_finding(report, (struct topic){ .check = "peer" }, LEVEL_ERROR, "%s", failure->text);
	report_remedy(report, "%s", remedy);
}

int run_ping(const struct options *options)
{
	struct ping_session session = { .socket = -1, .is_client = !options->listen };
	struct ping_host own, peer;
	struct failure failure;
	struct report report;

	/* Each step has been agreed on by then, or has failed, so closing owes the peer nothing. */
	setenv("FI_KEEL_CLOSE_TIMEOUT", "100ms", 1);
	if (!ping_host_read(&own))
		return STATUS_TROUBLE;
	report_begin(&report, options->json);
	ping_host_report(&report, &own, false);
	if ((options->listen ? await_client : reach_listener)(&session, options, &own, &peer,
							      &failure)) {
		ping_host_report(&report, &peer, true);
	} else {
		report_no_peer(&report, options, &failure);
		session.is_lost = true;
		peer.rail_count = 0;
	}
	ping_try_paths(&report, &session, &own, &peer);
	if (session.socket >= 0)
		close(session.socket);
	return report_end(&report, "between the two hosts");
}
