/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether RDM endpoints on this host talk through shared memory, and why not. */
#include <stdlib.h>
#include <string.h>

#include "checks.h"
#include "log.h"
#include "transfer.h"

#define FALLBACK "messages within this host go through the adapter, not shared memory"
#define LOG_PREFIX "in place of shared memory: "

static const struct topic topic = { .check = "shared_memory" };

/* `logged` is part of keel's warning. The sim-keelctl suite fails if the two drift apart. */
static const struct cause {
	const char *logged, *text, *remedy;
} causes[] = {
	{ "`ulimit -f`", "the limit on a file's size is below the size of keel's segment",
	  "ulimit -f unlimited" },
	{ "`ulimit -n`", "too few descriptors are free",
	  "raise `ulimit -n`; each local peer takes a descriptor, and keel leaves the last quarter "
	  "of them to the program" },
	{ "user namespace", "this user namespace does not tell this user from others",
	  "map the user to an id other than kernel.overflowuid, which is usually 65534" },
};

/* keel gives the cause only in its log. The first transfer has left that log to the user. */
static const char *collect_warnings(const struct transfer *transfer)
{
	struct transfer_result result;

	if (!log_begin_capture())
		return "";
	transfer_try(transfer, &result);
	return log_end_capture();
}

static void report_fallback(struct report *report, const char *warnings)
{
	const char *logged = strstr(warnings, LOG_PREFIX);

	for (size_t i = 0; logged && i < COUNT_OF(causes); i++) {
		if (strstr(logged, causes[i].logged)) {
			report_finding(report, topic, LEVEL_WARNING, FALLBACK ": %s",
				       causes[i].text);
			report_remedy(report, "%s", causes[i].remedy);
			return;
		}
	}
	logged = logged ? logged + strlen(LOG_PREFIX) : "the cause is not known";
	report_finding(report, topic, LEVEL_WARNING, FALLBACK ": %.*s", (int)strcspn(logged, "\n"),
		       logged);
	report_remedy(report,
		      "run again with FI_LOG_LEVEL=info; keel needs memfd_create and abstract "
		      "Unix sockets, which a sandbox may refuse");
}

static void report_off(struct report *report)
{
	if (!getenv("FI_KEEL_SHM")) {
		report_finding(report, topic, LEVEL_NOTE,
			       FALLBACK ": the plug-in does not offer it");
		return;
	}
	report_finding(report, topic, LEVEL_NOTE, FALLBACK ": FI_KEEL_SHM turns it off");
	report_remedy(report, "unset FI_KEEL_SHM");
}

static bool try_transfer(struct report *report, const struct transfer *transfer)
{
	struct transfer_result result;

	if (!transfer_try(transfer, &result)) {
		report_finding(report, topic, LEVEL_ERROR, "a transfer within this host failed: %s",
			       result.failure.text);
		report_remedy(report,
			      "if the transfer through the adapter works, export FI_KEEL_SHM=no; "
			      "otherwise %s",
			      failure_remedy(&result.failure));
		return false;
	}
	if (result.path == TRANSFER_SHM_IS_OFF)
		report_off(report);
	else if (result.path == TRANSFER_BY_ADAPTER)
		report_fallback(report, collect_warnings(transfer));
	else
		report_finding(
			report, topic, LEVEL_OK,
			"shared memory works: %d bytes and %d MiB arrived intact, with no QP",
			TRANSFER_SMALL, TRANSFER_LARGE >> 20);
	return result.path == TRANSFER_BY_SHM;
}

bool check_shared_memory(struct report *report, const struct machine *machine, int64_t timeout_ms)
{
	const struct fi_keel_choice *first = machine_first_choice(machine);

	return first && try_transfer(report, &(struct transfer){ first->device, &first->address,
								 timeout_ms, .permits_shm = true });
}
