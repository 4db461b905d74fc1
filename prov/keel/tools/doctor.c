/* SPDX-License-Identifier: BSD-2-Clause */
/* keelctl doctor */
#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "checks.h"
#include "transfer.h"

enum {
	DEFAULT_TIMEOUT_MS = 20000
};

/*
 * A failure is an error even if another port works: a job can get either. False if none is tried.
 */
static bool check_transfer(struct report *report, const struct fi_keel_port *port,
			   const struct fi_keel_address *address, int64_t timeout_ms)
{
	const struct topic topic = { "transfer", port->device, port->port };
	const struct transfer transfer = { port->device, address, timeout_ms,
					   .permits_shm = false };
	struct transfer_result result;

	if (transfer_try(&transfer, &result)) {
		report_finding(report, topic, LEVEL_OK,
			       "a transfer to itself works: %d bytes and %d MiB arrived intact",
			       TRANSFER_SMALL, TRANSFER_LARGE >> 20);
		return true;
	}
	if (result.failure.error == FI_ENODATA && address->type == FI_KEEL_GID_IB) {
		report_finding(
			report, topic, LEVEL_NOTE,
			"no transfer was tried: its AF_IB address cannot be used, because of "
			"the network namespace or the partition");
		return false;
	}
	report_finding(report, topic, LEVEL_ERROR, "a transfer to itself failed: %s",
		       result.failure.text);
	report_remedy(report, "%s", failure_remedy(&result.failure));
	return true;
}

static void check_transfers(struct report *report, const struct machine *machine,
			    int64_t timeout_ms)
{
	const struct topic topic = { .check = "transfer" };
	bool tried = false;

	for (size_t i = 0; machine && i < machine->port_count; i++) {
		const struct fi_keel_port *port = &machine->ports[i];

		if (port_is_usable(machine, port) && !port_has_dead_cm(machine, port))
			tried |= check_transfer(report, port, port_address(machine, port),
						timeout_ms);
	}
	if (tried)
		return;
	/* The verdict is never good without a transfer, whatever the other checks missed. */
	if (report->count[LEVEL_ERROR]) {
		report_finding(report, topic, LEVEL_NOTE,
			       "no transfer was tried, because of the errors above");
	} else {
		report_finding(report, topic, LEVEL_ERROR, "no port can be used for a transfer");
		report_remedy(report, "run `FI_LOG_LEVEL=info fi_info -p keel` for the reasons");
	}
}

/* `machine` is NULL if keel could not be queried. */
static void examine(struct report *report, const struct machine *machine,
		    const struct options *options)
{
	int64_t timeout_ms = options->timeout_ms ? options->timeout_ms : DEFAULT_TIMEOUT_MS;
	bool reachable = machine && check_devices(report, machine);

	if (reachable) {
		check_ports(report, machine);
		check_choice(report, machine);
		check_arp(report, machine);
	}
	check_locked_memory(report);
	if (reachable) {
		check_registration_cache(report);
		check_device_memory(report, machine);
		check_fork(report);
		if (check_shared_memory(report, machine, timeout_ms))
			check_single_copy(report);
	}
	check_transfers(report, reachable ? machine : NULL, timeout_ms);
}

static void examine_fabric(struct report *report, struct machine *machine,
			   struct fid_fabric *fabric, const struct options *options)
{
	if (machine_read(machine, fabric)) {
		machine_read_choices(machine, fabric);
		/* The rest is of every port, and a dead one must not pass by failing over. */
		unsetenv("FI_KEEL_INTERFACES");
		setenv("FI_KEEL_FAILOVER", "no", 1);
		/* After a transfer that has failed, closing would wait for the peer. */
		setenv("FI_KEEL_CLOSE_TIMEOUT", "1", 0);
		examine(report, machine, options);
		return;
	}
	report_finding(report, (struct topic){ .check = "plugin" }, LEVEL_ERROR,
		       "the plug-in does not list the devices");
	report_remedy(report, "use the plug-in that was installed with this keelctl");
	examine(report, NULL, options);
}

int run_doctor(const struct options *options)
{
	struct machine machine = { 0 };
	struct fid_fabric *fabric;
	struct report report;

	report_begin(&report, options->json);
	if (check_plugin(&report, &fabric)) {
		examine_fabric(&report, &machine, fabric, options);
		fi_close(&fabric->fid);
	} else {
		examine(&report, NULL, options);
	}
	report_end_findings(&report);
	if (options->json)
		write_choice(&report.json, &machine);
	machine_free(&machine);
	return report_end(&report, "here");
}
