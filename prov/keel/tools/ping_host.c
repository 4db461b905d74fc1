/* SPDX-License-Identifier: BSD-2-Clause */
#include "ping_host.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "names.h"
#include "ping_socket.h"
#include "plugin.h"
#include "util.h"

/* For a port that is off or has failed, of which keel's choices say nothing. */
static bool is_named(const struct fi_keel_port *port)
{
	const char *given = getenv("FI_KEEL_INTERFACES");
	char list[256], numbered[FI_KEEL_NAME_MAX + 16], *rest = list;
	bool is_auto = true;

	snprintf(list, sizeof(list), "%s", given ? given : "");
	snprintf(numbered, sizeof(numbered), "%s:%u", port->device, port->port ? port->port : 1);
	for (const char *pattern; (pattern = strtok_r(rest, ", \t\r\n", &rest));) {
		if (!fnmatch(pattern, port->interface, 0) || !fnmatch(pattern, port->device, 0) ||
		    !fnmatch(pattern, numbered, 0))
			return true;
		is_auto &= !strcasecmp(pattern, "auto");
	}
	return is_auto;
}

static bool is_left_out_by_setting(const struct machine *machine, const struct fi_keel_port *port)
{
	bool is_listed = false;

	for (size_t i = 0; i < machine->choice_count; i++) {
		const struct fi_keel_choice *choice = &machine->choices[i];

		if (choice->port != port->port || strcmp(choice->device, port->device) != 0)
			continue;
		if (choice->offer != FI_KEEL_OFFER_NOT_NAMED)
			return false;
		is_listed = true;
	}
	return is_listed || !is_named(port);
}

/* NULL if the port is left out. */
static struct ping_rail *add_rail(struct ping_host *host, const struct machine *machine,
				  const struct fi_keel_port *port)
{
	if (is_left_out_by_setting(machine, port))
		return NULL;
	if (host->rail_count == PING_MAX_RAILS) {
		host->rails_left_out++;
		return NULL;
	}
	host->rails[host->rail_count].port = *port;
	return &host->rails[host->rail_count++];
}

/* One that cannot be opened has no ports, and stands as port 0. */
static void add_if_broken(struct ping_host *host, const struct machine *machine,
			  const struct fi_keel_device *device)
{
	struct fi_keel_port whole = { .state = FI_KEEL_STATE_FAILED };
	bool has_ports = false;

	if (device_works(device) || device->error == FI_EOPNOTSUPP)
		return;
	for (size_t i = 0; i < machine->port_count; i++)
		has_ports |= port_is_of(&machine->ports[i], device);
	snprintf(whole.device, sizeof(whole.device), "%s", device->name);
	if (!has_ports)
		add_rail(host, machine, &whole);
	for (struct ping_rail *rail = host->rails; rail < host->rails + host->rail_count; rail++) {
		if (port_is_of(&rail->port, device))
			rail->port.state = FI_KEEL_STATE_FAILED;
	}
}

static void describe_rail(struct ping_rail *rail, const struct machine *machine, size_t index)
{
	const struct fi_keel_port *port = &machine->ports[index];
	struct fi_info *offers;

	rail->address = *port_address(machine, port);
	rail->data_path = machine->data_paths[index];
	if (port_has_dead_cm(machine, port))
		rail->port.state = FI_KEEL_STATE_FAILED;
	if (rail->port.state == FI_KEEL_STATE_FAILED || !port_is_usable(machine, port) ||
	    plugin_get_offers(port->device, &rail->address, &offers))
		return;
	snprintf(rail->network, sizeof(rail->network), "%s", offers->fabric_attr->name);
	fi_freeinfo(offers);
}

bool ping_host_read(struct ping_host *host)
{
	struct fid_fabric *fabric;
	struct machine machine;
	bool is_read;

	memset(host, 0, sizeof(*host));
	if (!plugin_open_any(&fabric))
		return false;
	is_read = machine_read(&machine, fabric);
	if (is_read) {
		machine_read_choices(&machine, fabric);
		is_read = machine_read_data_paths(&machine);
	}
	for (size_t i = 0; is_read && i < machine.port_count; i++) {
		struct ping_rail *rail = add_rail(host, &machine, &machine.ports[i]);

		if (rail)
			describe_rail(rail, &machine, i);
	}
	for (size_t i = 0; is_read && i < machine.device_count; i++)
		add_if_broken(host, &machine, &machine.devices[i]);
	machine_free(&machine);
	fi_close(&fabric->fid);
	return is_read;
}

void ping_host_clean(struct ping_host *host)
{
	if (host->rail_count > PING_MAX_RAILS)
		host->rail_count = PING_MAX_RAILS;
	for (struct ping_rail *rail = host->rails; rail < host->rails + host->rail_count; rail++) {
		ping_clean_text(rail->port.device, sizeof(rail->port.device));
		ping_clean_text(rail->port.interface, sizeof(rail->port.interface));
		ping_clean_text(rail->network, sizeof(rail->network));
		ping_clean_text(rail->data_path.obstacle, sizeof(rail->data_path.obstacle));
	}
}

struct rail_text ping_rail_text(const struct ping_rail *rail)
{
	struct rail_text named;

	if (!rail->port.port)
		snprintf(named.text, sizeof(named.text), "%s", rail->port.device);
	else
		snprintf(named.text, sizeof(named.text), "%s port %u (%s)", rail->port.device,
			 rail->port.port,
			 rail->address.type ? address_text(&rail->address).text : "no address");
	return named;
}

void ping_rail_write(struct json *json, const char *key, const struct ping_rail *rail)
{
	json_open(json, key, '{');
	json_string(json, "device", rail->port.device);
	json_number(json, "port", rail->port.port);
	json_string(json, "address", address_text(&rail->address).text);
	json_number(json, "mtu", rail->port.mtu);
	json_string(json, "data_path", data_path_name(rail->data_path.kind));
	json_string(json, "replay", replay_name(rail->data_path.replay));
	json_close(json, '}');
}

/* Many adapters have a port that was never meant to have a cable. It has no address of its own. */
static bool is_configured(const struct ping_rail *rail)
{
	const uint8_t *raw = rail->address.raw;

	return rail->address.type != FI_KEEL_GID_NONE && rail->address.type != FI_KEEL_GID_IB &&
	       !(raw[0] == 0xfe && raw[1] == 0x80);
}

static void report_unusable(struct report *report, const struct ping_rail *rail, const char *name)
{
	const struct topic topic = { .check = "port" };

	if (rail->port.state == FI_KEEL_STATE_DOWN) {
		report_finding(report, topic, is_configured(rail) ? LEVEL_ERROR : LEVEL_WARNING,
			       "%s is down", name);
		report_remedy(report, "check its cable and its switch port%s",
			      rail->port.link == FI_KEEL_LINK_INFINIBAND
				      ? ", and that a subnet manager runs"
				      : ", and that its interface is up");
	} else {
		report_finding(report, topic,
			       rail->port.state == FI_KEEL_STATE_FAILED ? LEVEL_ERROR
									: LEVEL_WARNING,
			       "%s cannot be used", name);
		report_remedy(report, "`keelctl doctor` on that host says why");
	}
}

static void report_direct_path(struct report *report, const struct fi_keel_data_path *path,
			       const char *name)
{
	const struct topic topic = { .check = "direct_path" };
	bool has_failed = strstr(path->obstacle, "self-test");

	if (!path->kind)
		report_finding(report, topic, LEVEL_NOTE,
			       "%s: its data path is unknown, as no domain could be opened", name);
	else if (path->kind == FI_KEEL_DATA_PATH_DIRECT)
		report_finding(report, topic, LEVEL_OK, "%s: the direct path passed its self-test",
			       name);
	else
		report_finding(report, topic, has_failed ? LEVEL_WARNING : LEVEL_NOTE,
			       "%s takes no direct path, as %s", name,
			       *path->obstacle ? path->obstacle : "keel has none for this adapter");
	if (has_failed)
		report_remedy(report, "keel works without it; unless `keelctl doctor` names a "
				      "limit, please report the adapter and its "
				      "firmware, as `keelctl devices --json` gives them");
}

static void report_replay(struct report *report, uint32_t replay, const char *name)
{
	const struct topic topic = { .check = "exact_replay" };

	if (replay == FI_KEEL_REPLAY_EXACT) {
		report_finding(report, topic, LEVEL_OK, "%s: exact replay passed its self-test",
			       name);
	} else if (replay == FI_KEEL_REPLAY_UNSUPPORTED) {
		report_finding(report, topic, LEVEL_NOTE,
			       "%s has no exact replay, so a write that a fault cuts off may fail",
			       name);
	} else {
		report_finding(report, topic, LEVEL_WARNING,
			       "%s: exact replay %s its self-test, so a write that a fault cuts "
			       "off may fail",
			       name, replay == FI_KEEL_REPLAY_FAILED ? "failed" : "could not run");
		report_remedy(report, "see FI_KEEL_REPEAT_WRITES in fi_keel(7)");
	}
}

void ping_host_report(struct report *report, const struct ping_host *host, bool is_peer)
{
	const char *whose = is_peer ? "the peer's" : "this host's";

	for (const struct ping_rail *rail = host->rails; rail < host->rails + host->rail_count;
	     rail++) {
		char name[sizeof(struct rail_text) + 16];

		snprintf(name, sizeof(name), "%s %s", whose, ping_rail_text(rail).text);
		if (ping_rail_is_usable(rail)) {
			report_direct_path(report, &rail->data_path, name);
			report_replay(report, rail->data_path.replay, name);
		} else {
			report_unusable(report, rail, name);
		}
	}
	if (!host->rails_left_out)
		return;
	report_finding(report, (struct topic){ .check = "port" }, LEVEL_WARNING,
		       "%u of %s ports are left out, as a ping takes %d", host->rails_left_out,
		       whose, PING_MAX_RAILS);
	report_remedy(report, "choose them with FI_KEEL_INTERFACES");
}
