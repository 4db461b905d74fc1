/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether there are devices, and whether this user may open them and rdma_cm. */
#include <errno.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <rdma/fi_errno.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "checks.h"

#define CM_FILE "/dev/infiniband/rdma_cm"

static bool any_file_matches(const char *pattern)
{
	glob_t found;

	if (glob(pattern, 0, NULL, &found))
		return false;
	globfree(&found);
	return true;
}

/* libibverbs gives an empty list whichever layer is missing, so check each layer. */
static void report_no_device(struct report *report)
{
	const struct topic topic = { .check = "device" };

	if (!any_file_matches("/sys/class/infiniband/*")) {
		report_finding(report, topic, LEVEL_ERROR, "there is no RDMA device");
		report_remedy(report, "load the adapter's kernel driver; with no adapter, make a "
				      "software one: rdma link add rxe0 type rxe netdev INTERFACE");
	} else if (!any_file_matches("/sys/class/infiniband_verbs/uverbs*")) {
		report_finding(report, topic, LEVEL_ERROR,
			       "there is no RDMA device for programs, although the kernel has one");
		report_remedy(report, "modprobe ib_uverbs");
	} else if (!any_file_matches("/dev/infiniband/uverbs*")) {
		report_finding(
			report, topic, LEVEL_ERROR,
			"there is no RDMA device in /dev/infiniband, although the kernel has one");
		report_remedy(report, "give the container /dev/infiniband, or let udev make it");
	} else {
		report_finding(report, topic, LEVEL_ERROR,
			       "there is no RDMA device that libibverbs has a driver for");
		report_remedy(report, "install ibverbs-providers (Debian) or the vendor's library");
	}
}

static bool first_line_is(const char *path, const char *text)
{
	FILE *file = fopen(path, "re");
	char line[FI_KEEL_NAME_MAX + 1];
	bool same;

	if (!file)
		return false;
	same = fgets(line, sizeof(line), file) && strcspn(line, "\n") == strlen(text) &&
	       !strncmp(line, text, strlen(text));
	fclose(file);
	return same;
}

static bool find_device_file(const char *device, char file[PATH_MAX])
{
	bool found = false;
	glob_t names;

	if (glob("/sys/class/infiniband_verbs/uverbs*/ibdev", 0, NULL, &names))
		return false;
	for (size_t i = 0; i < names.gl_pathc && !found; i++) {
		found = first_line_is(names.gl_pathv[i], device);
		if (found)
			snprintf(file, PATH_MAX, "/dev/infiniband/%s",
				 basename(dirname(names.gl_pathv[i])));
	}
	globfree(&names);
	return found;
}

/* rdma-core tries a second path after a refusal, and reports that errno. So check again here. */
static bool report_if_forbidden(struct report *report, const char *device, enum level level,
				const char *file)
{
	if (!access(file, R_OK | W_OK) || errno == ENOENT)
		return false;
	report_finding(report, (struct topic){ .check = "permission", .device = device }, level,
		       "user %u has no permission to read and write %s", getuid(), file);
	report_remedy(report,
		      "as root: chmod a+rw %s; that is the default, so look for a udev rule that "
		      "changes it",
		      file);
	return true;
}

static const char *remedy_for(const struct fi_keel_device *device)
{
	if (device->state == FI_KEEL_STATE_FAILED)
		return "see dmesg, and reload the adapter's driver";
	if (device->error == FI_EOPNOTSUPP)
		return "use another adapter: keel needs reliable connections";
	if (device->error == FI_ENOMEM)
		return "raise `ulimit -l` if it is finite, since queues count against it; "
		       "otherwise "
		       "`rdma resource` shows what has used up the adapter's queues";
	return "see dmesg, and run again with FI_LOG_LEVEL=info for the cause";
}

static void check_device(struct report *report, const struct fi_keel_device *device,
			 enum level if_broken)
{
	const struct topic topic = { .check = "device", .device = device->name };
	char file[PATH_MAX];

	if (device_works(device)) {
		report_finding(report, topic, LEVEL_OK, "the device opens, and has %u port%s",
			       device->ports, device->ports == 1 ? "" : "s");
		return;
	}
	if (find_device_file(device->name, file) &&
	    report_if_forbidden(report, device->name, if_broken, file))
		return;
	report_finding(report, topic, if_broken, "the device cannot be used: %s",
		       device->error ? fi_strerror((int)device->error) : "it has failed");
	report_remedy(report, "%s", remedy_for(device));
}

/* keel's lists do not distinguish a port with no address from a missing rdma_cm. */
static bool check_rdma_cm(struct report *report)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	const struct topic topic = { .check = "rdma_cm" };
	int error = errno;

	if (channel) {
		rdma_destroy_event_channel(channel);
		report_finding(report, topic, LEVEL_OK, "the connection manager, rdma_cm, opens");
		return true;
	}
	if (!report_if_forbidden(report, NULL, LEVEL_ERROR, CM_FILE)) {
		report_finding(report, topic, LEVEL_ERROR, CM_FILE " cannot be opened: %s",
			       strerror(error));
		report_remedy(report,
			      "modprobe rdma_ucm; a container needs all of /dev/infiniband");
	}
	return false;
}

bool check_devices(struct report *report, const struct machine *machine)
{
	bool any_works = false;

	if (!machine->device_count) {
		report_no_device(report);
		return false;
	}
	for (size_t i = 0; i < machine->device_count; i++)
		any_works |= device_works(&machine->devices[i]);
	for (size_t i = 0; i < machine->device_count; i++)
		check_device(report, &machine->devices[i], any_works ? LEVEL_WARNING : LEVEL_ERROR);
	if (any_works)
		return check_rdma_cm(report);
	/* librdmacm fails without a device, but its device file's permissions can be checked. */
	report_if_forbidden(report, NULL, LEVEL_ERROR, CM_FILE);
	return false;
}
