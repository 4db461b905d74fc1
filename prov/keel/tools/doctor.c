/* SPDX-License-Identifier: BSD-2-Clause */
/* keelctl doctor */
#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "checks.h"
#include "transfer.h"

enum {
	DEFAULT_TIMEOUT_MS = 20000
};

static const char *remedy_for(int error)
{
	switch (error) {
	case FI_ENOMEM:
	case FI_EPERM:
		return "run again with FI_LOG_LEVEL=warn, which names the limit; most often it is "
		       "`ulimit -l`";
	case FI_ETIMEDOUT:
		return "allow more time with --timeout; if that does not help, see dmesg, and "
		       "run again with FI_LOG_LEVEL=info";
	default:
		return "see dmesg, and run again with FI_LOG_LEVEL=info for the cause";
	}
}

/* A failure is an error even if another port works: fi_getinfo() returns both. */
static void check_transfer(struct report *report, const struct fi_keel_port *port,
			   int64_t timeout_ms)
{
	const struct topic topic = { "transfer", port->device, port->port };
	struct transfer_failure failure;

	if (transfer_try(port, timeout_ms, &failure)) {
		report_finding(report, topic, LEVEL_OK,
			       "a transfer to itself works: %d bytes and %d MiB arrived intact",
			       TRANSFER_SMALL, TRANSFER_LARGE >> 20);
		return;
	}
	report_finding(report, topic, LEVEL_ERROR, "a transfer to itself failed: %s", failure.text);
	report_remedy(report, "%s", remedy_for(failure.error));
}

static void check_transfers(struct report *report, const struct machine *machine,
			    int64_t timeout_ms)
{
	const struct topic topic = { .check = "transfer" };
	bool tried = false;

	for (size_t i = 0; machine && i < machine->port_count; i++) {
		if (port_is_usable(machine, &machine->ports[i])) {
			check_transfer(report, &machine->ports[i], timeout_ms);
			tried = true;
		}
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
	bool reachable = machine && check_devices(report, machine);

	if (reachable)
		check_ports(report, machine);
	check_locked_memory(report);
	if (reachable) {
		check_registration_cache(report);
		check_fork(report);
	}
	check_transfers(report, reachable ? machine : NULL,
			options->timeout_ms ? options->timeout_ms : DEFAULT_TIMEOUT_MS);
}

static void examine_fabric(struct report *report, struct fid_fabric *fabric,
			   const struct options *options)
{
	struct machine machine;

	if (machine_read(&machine, fabric)) {
		examine(report, &machine, options);
		machine_free(&machine);
		return;
	}
	report_finding(report, (struct topic){ .check = "plugin" }, LEVEL_ERROR,
		       "the plug-in does not list the devices");
	report_remedy(report, "use the plug-in that was installed with this keelctl");
	examine(report, NULL, options);
}

int run_doctor(const struct options *options)
{
	struct fid_fabric *fabric;
	struct report report;

	/* Otherwise a transfer on a dead port would pass by failing over to another. */
	setenv("FI_KEEL_FAILOVER", "no", 1);
	report_begin(&report, options->json);
	if (check_plugin(&report, &fabric)) {
		examine_fabric(&report, fabric, options);
		fi_close(&fabric->fid);
	} else {
		examine(&report, NULL, options);
	}
	return report_end(&report);
}
