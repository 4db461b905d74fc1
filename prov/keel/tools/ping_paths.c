/* SPDX-License-Identifier: BSD-2-Clause */
#include "ping_paths.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "util.h"

enum {
	/* Most clusters with a network for each rail do not route between them. */
	UNROUTED_MS = 1000,
	/* Eight rails have 56 such pairs. */
	MANY_PATHS = 16,
	UNROUTED_OF_MANY_MS = 250,
};

struct path {
	const struct ping_rail *own, *peer;
	struct ping_result result;
	bool is_noted; /* its ports need not reach each other, and do not */
};

struct paths {
	struct report *report;
	struct ping_session *session;
	const struct ping_host *own, *peer;
	struct path path[PING_MAX_RAILS * PING_MAX_RAILS];
	size_t count, tried;
	bool any_works, any_routed_works;
};

/* AF_IB, IPv6 or IPv4. */
static int family_of(const struct fi_keel_address *address)
{
	static const uint8_t mapped[12] = { [10] = 0xff, 0xff };

	if (address->type == FI_KEEL_GID_IB)
		return AF_IB;
	return memcmp(address->raw, mapped, sizeof(mapped)) ? AF_INET6 : AF_INET;
}

static bool can_pair(const struct ping_rail *a, const struct ping_rail *b)
{
	return ping_rail_is_usable(a) && ping_rail_is_usable(b) && a->port.link == b->port.link &&
	       family_of(&a->address) == family_of(&b->address);
}

static bool share_network(const struct ping_rail *a, const struct ping_rail *b)
{
	return can_pair(a, b) && !strcmp(a->network, b->network);
}

static bool has_partner(const struct ping_rail *rail, const struct ping_host *others)
{
	for (size_t i = 0; i < others->rail_count; i++) {
		if (share_network(rail, &others->rails[i]))
			return true;
	}
	return false;
}

static bool has_numbered_subnets(const struct ping_host *host)
{
	for (size_t i = 0; i < host->rail_count; i++) {
		if (strchr(host->rails[i].network, '#'))
			return true;
	}
	return false;
}

/* Each host numbers InfiniBand subnets with one prefix by itself, so the names then say nothing. */
static bool may_cross_subnets(const struct paths *paths, const struct path *path)
{
	return family_of(&path->own->address) == AF_IB &&
	       (has_numbered_subnets(paths->own) || has_numbered_subnets(paths->peer));
}

/* Both sides get the same order. */
static void list_paths(struct paths *paths)
{
	const bool is_client = paths->session->is_client;
	const struct ping_host *client = is_client ? paths->own : paths->peer;
	const struct ping_host *listener = is_client ? paths->peer : paths->own;

	for (size_t i = 0; i < client->rail_count; i++) {
		for (size_t j = 0; j < listener->rail_count; j++) {
			const struct ping_rail *from = &client->rails[i], *to = &listener->rails[j];

			if (can_pair(from, to))
				paths->path[paths->count++] =
					(struct path){ .own = is_client ? from : to,
						       .peer = is_client ? to : from };
		}
	}
}

static bool is_silence(const struct failure *failure)
{
	return failure->error == FI_ETIMEDOUT || failure->error == FI_EHOSTUNREACH ||
	       failure->error == FI_ENETUNREACH || failure->error == FI_ENETDOWN;
}

static const char *remedy_for(const struct ping_result *result)
{
	if (result->step == PING_CONNECT && is_silence(&result->failure))
		return "nothing crosses this rail: check its cables and switch ports, its VLAN or "
		       "partition, the routes, and that no firewall drops UDP port 4791 on RoCE";
	if (result->step == PING_MESSAGES && is_silence(&result->failure))
		return "short packets cross this rail and long ones do not: raise the MTU of the "
		       "switches to that of the ports, or lower the ports'";
	if (result->step == PING_CONNECT && result->failure.error == FI_ECONNREFUSED)
		return "run the same release of keel on both hosts, and `keelctl doctor` on each; "
		       "FI_LOG_LEVEL=warn names any limit";
	if (result->failure.error == FI_EIO)
		return "do not use this rail; see dmesg, and try FI_KEEL_DIRECT=no and "
		       "FI_KEEL_RELAXED_ORDERING=no on both hosts to find what damages the data";
	return failure_remedy(&result->failure);
}

static void report_result(struct paths *paths, struct topic topic, const char *name,
			  const struct ping_result *result)
{
	if (result->step == PING_STEPS) {
		report_finding(paths->report, topic, LEVEL_OK, "%s: %.2f us, %.1f MB/s", name,
			       (double)result->latency_ns / 1e3,
			       (double)result->bytes_per_second / 1e6);
		return;
	}
	report_finding(paths->report, topic, LEVEL_ERROR, "%s: the step '%s' failed%s: %s", name,
		       ping_step_name(result->step), result->is_peers_failure ? " at the peer" : "",
		       result->failure.text);
	report_remedy(paths->report, "%s",
		      paths->session->is_lost ? "see what the other keelctl has printed"
					      : remedy_for(result));
}

static void report_mtus(struct report *report, const struct path *path)
{
	const struct fi_keel_port *own = &path->own->port, *peer = &path->peer->port;

	if (own->mtu == peer->mtu)
		return;
	report_finding(report, (struct topic){ "mtu", own->device, own->port }, LEVEL_WARNING,
		       "the MTUs differ: %u bytes here, and %u on the peer's %s; connections use "
		       "the smaller",
		       own->mtu, peer->mtu, ping_rail_text(path->peer).text);
	report_remedy(report, "give both ports, and the switches between them, the same MTU%s",
		      own->link == FI_KEEL_LINK_INFINIBAND
			      ? ""
			      : ", as with `ip link set INTERFACE mtu 9000`");
}

static void try_path(struct paths *paths, struct path *path)
{
	const struct topic topic = { "path", path->own->port.device, path->own->port.port };
	const bool may_cross = may_cross_subnets(paths, path);
	const bool is_routed = may_cross || !share_network(path->own, path->peer);
	const bool is_needless = may_cross || (is_routed && has_partner(path->own, paths->peer) &&
					       has_partner(path->peer, paths->own));
	const int brief_ms = paths->count > MANY_PATHS ? UNROUTED_OF_MANY_MS : UNROUTED_MS;
	const struct ping_result *result = &path->result;
	char name[sizeof(struct rail_text) + 16];

	say("trying path %zu of %zu, from %s", ++paths->tried, paths->count,
	    ping_rail_text(path->own).text);
	ping_run_steps(paths->session, path->own, is_needless ? brief_ms : paths->session->step_ms,
		       &path->result);
	paths->any_works |= result->step == PING_STEPS;
	snprintf(name, sizeof(name), "to %s", ping_rail_text(path->peer).text);
	paths->any_routed_works |= is_routed && result->step == PING_STEPS;
	path->is_noted = is_routed && result->step == PING_CONNECT &&
			 is_silence(&result->failure) && !paths->session->is_lost;
	if (path->is_noted) {
		report_finding(paths->report, topic, LEVEL_NOTE,
			       "%s: no route, from the network %s to %s", name, path->own->network,
			       path->peer->network);
		return;
	}
	report_mtus(paths->report, path);
	report_result(paths, topic, name, result);
}

static bool has_path(const struct paths *paths, const struct ping_rail *rail, bool is_noted)
{
	for (const struct path *path = paths->path; path < paths->path + paths->tried; path++) {
		if ((path->own == rail || path->peer == rail) && path->is_noted == is_noted)
			return true;
	}
	return false;
}

/* Where other rails are routed, as with a subnet for each port, one that is not has a fault. */
static void report_lone_rails(struct paths *paths, const struct ping_host *host, const char *whose)
{
	for (size_t i = 0; i < host->rail_count; i++) {
		const struct ping_rail *rail = &host->rails[i];

		if (!ping_rail_is_usable(rail) || has_path(paths, rail, false))
			continue;
		report_finding(paths->report, (struct topic){ .check = "port" },
			       paths->any_routed_works && has_path(paths, rail, true)
				       ? LEVEL_ERROR
				       : LEVEL_WARNING,
			       "%s %s reaches no port of the other host", whose,
			       ping_rail_text(rail).text);
		report_remedy(paths->report,
			      "if it should, check its cable and its switch port, and that there "
			      "is a port with the same kind of link on "
			      "the network %s or with a route to it",
			      rail->network);
	}
}

/* As a job would: on keel's own choice of port, and striped over the others. */
static void try_together(struct paths *paths, struct ping_result *result)
{
	char name[sizeof(result->ports) + 32];

	say("trying the rails together, as a job gets them");
	ping_run_steps(paths->session, NULL, paths->session->step_ms, result);
	snprintf(name, sizeof(name), "the rails together%s%s", *result->ports ? ", on " : "",
		 result->ports);
	report_result(paths, (struct topic){ .check = "together" }, name, result);
}

static void write_result(struct json *json, const struct ping_result *result)
{
	json_bool(json, "ok", result->step == PING_STEPS);
	json_string(json, "failed_step", ping_step_name(result->step));
	json_number_or_null(json, "latency_ns", result->latency_ns, result->latency_ns);
	json_number_or_null(json, "bytes_per_second", result->bytes_per_second,
			    result->bytes_per_second);
}

static void write_results(struct json *json, const struct paths *paths,
			  const struct ping_result *together)
{
	json_open(json, "paths", '[');
	for (const struct path *path = paths->path; path < paths->path + paths->tried; path++) {
		json_open(json, NULL, '{');
		ping_rail_write(json, "local", path->own);
		ping_rail_write(json, "remote", path->peer);
		write_result(json, &path->result);
		json_close(json, '}');
	}
	json_close(json, ']');
	if (!together) {
		json_string(json, "together", NULL);
		return;
	}
	json_open(json, "together", '{');
	write_result(json, together);
	json_words(json, "ports", together->ports);
	json_close(json, '}');
}

/* A domain reads the settings as it opens. A dead rail must not pass by failing over. */
static void try_each_path(struct paths *paths)
{
	const char *given = getenv("FI_KEEL_FAILOVER");
	char failover[32];

	snprintf(failover, sizeof(failover), "%s", given ? given : "");
	setenv("FI_KEEL_FAILOVER", "no", 1);
	list_paths(paths);
	for (size_t i = 0; i < paths->count && !paths->session->is_lost; i++)
		try_path(paths, &paths->path[i]);
	setenv("FI_KEEL_FAILOVER", failover, 1);
}

void ping_try_paths(struct report *report, struct ping_session *session,
		    const struct ping_host *own, const struct ping_host *peer)
{
	static struct paths paths;
	struct ping_result together;
	char peer_timeout[32];
	bool tries_together;

	/* keel says why it cannot connect only when it gives up. */
	snprintf(peer_timeout, sizeof(peer_timeout), "%ums",
		 (unsigned int)session->step_ms * 4 / 5 + 1);
	setenv("FI_KEEL_PEER_TIMEOUT", peer_timeout, 1);
	paths = (struct paths){ .report = report, .session = session, .own = own, .peer = peer };
	try_each_path(&paths);
	tries_together = paths.any_works && !session->is_lost;
	if (!session->is_lost) {
		report_lone_rails(&paths, own, "this host's");
		report_lone_rails(&paths, peer, "the peer's");
	}
	if (tries_together) {
		try_together(&paths, &together);
	} else if (!report->count[LEVEL_ERROR]) {
		report_finding(report, (struct topic){ .check = "together" }, LEVEL_ERROR,
			       "no rail joins the two hosts");
		report_remedy(report, "run `keelctl doctor` on both, and compare their networks");
	}
	report_end_findings(report);
	if (report->as_json)
		write_results(&report->json, &paths, tries_together ? &together : NULL);
}
