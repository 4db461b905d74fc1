/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether a program that is started in this environment gets keel. */
#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "checks.h"
#include "plugin.h"

#define INTERFACES "FI_KEEL_INTERFACES"

static const struct topic plugin = { .check = "plugin" }, selection = { .check = "selection" };

static void check_selection(struct report *report)
{
	const char *filter = getenv("FI_PROVIDER");

	if (!filter) {
		report_finding(report, selection, LEVEL_NOTE,
			       "FI_PROVIDER is not set, so a program may take another provider");
	} else if (!plugin_passes_filter(filter)) {
		report_finding(report, selection, LEVEL_ERROR,
			       "FI_PROVIDER is '%s', which hides keel from programs", filter);
	} else {
		report_finding(report, selection, LEVEL_OK,
			       "FI_PROVIDER is '%s', which admits keel", filter);
		return;
	}
	report_remedy(report, "export FI_PROVIDER=keel");
}

static void check_interfaces(struct report *report)
{
	const char *list = getenv(INTERFACES);
	struct fi_info *offers;

	if (!list)
		return;
	if (!fi_getinfo(API_VERSION, NULL, NULL, 0, NULL, &offers)) {
		report_finding(report, selection, LEVEL_OK,
			       INTERFACES " is '%s', and programs are offered %s on %s first", list,
			       offers->domain_attr->name, offers->fabric_attr->name);
		fi_freeinfo(offers);
	} else {
		report_finding(report, selection, LEVEL_ERROR,
			       INTERFACES " is '%s', and names no port that can be used", list);
		report_remedy(report, "take a name from `keelctl devices`, or unset " INTERFACES);
	}
}

static void report_unloadable(struct report *report, const char *folder)
{
	const char *error = plugin_load_error(folder);

	if (error)
		report_finding(report, plugin, LEVEL_ERROR, "the plug-in cannot be loaded: %s",
			       error);
	else
		report_finding(report, plugin, LEVEL_ERROR,
			       "libfabric does not take the plug-in in %s", folder);
	report_remedy(report, "build and install keel again, against this machine's libraries; "
			      "FI_LOG_LEVEL=info shows libfabric's reason");
}

static void report_not_found(struct report *report, const char *own_folder)
{
	const char *path = getenv("FI_PROVIDER_PATH");

	report_finding(
		report, plugin, LEVEL_ERROR,
		"the plug-in is not found by libfabric, so other programs will not get keel: "
		"FI_PROVIDER_PATH is %s",
		path && *path ? path : "not set");
	if (own_folder)
		report_remedy(report, "export FI_PROVIDER_PATH=%s", own_folder);
	else
		report_remedy(report,
			      "run `make install`, and set FI_PROVIDER_PATH to the folder that "
			      "holds " PLUGIN_FILE ", which is PREFIX/lib/libfabric");
}

bool check_plugin(struct report *report, struct fid_fabric **fabric)
{
	char folder[PATH_MAX];
	bool found = plugin_is_found(), on_path = plugin_find_on_path(folder);
	bool use_own = !found && !on_path && plugin_find_own(folder);
	int ret;

	if (found)
		report_finding(report, plugin, LEVEL_OK, "libfabric %u.%u finds the plug-in in %s",
			       FI_MAJOR(fi_version()), FI_MINOR(fi_version()),
			       on_path ? folder : "a folder of its own");
	else if (on_path)
		report_unloadable(report, folder);
	else
		report_not_found(report, use_own ? folder : NULL);
	check_selection(report);
	if (!found && !use_own)
		return false;

	ret = plugin_open(use_own ? folder : NULL, fabric);
	if (ret && use_own) {
		report_unloadable(report, folder);
	} else if (ret) {
		report_finding(report, plugin, LEVEL_ERROR, "keel's fabric cannot be opened: %s",
			       fi_strerror(-ret));
		report_remedy(report, "run again with FI_LOG_LEVEL=info for the reason");
	} else {
		check_interfaces(report);
	}
	return !ret;
}
