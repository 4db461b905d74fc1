/* SPDX-License-Identifier: BSD-2-Clause */
#include "plugin.h"

#include <dlfcn.h>
#include <libgen.h>
#include <rdma/fi_errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "names.h"
#include "util.h"

enum {
	TRIAL_SECONDS = 60
};

static bool name_plugin(char file[PATH_MAX], const char *folder)
{
	return snprintf(file, PATH_MAX, "%s/" PLUGIN_FILE, folder) < PATH_MAX;
}

static bool holds_plugin(const char *candidate, char folder[PATH_MAX])
{
	char file[PATH_MAX];

	return name_plugin(file, candidate) && !access(file, F_OK) && realpath(candidate, folder);
}

/* Follows the configured path from bindir to the plug-in, from `here`: a prefix may be moved. */
static bool find_relative_to(char *here, char folder[PATH_MAX])
{
	const char *from = KEEL_BINDIR "/", *to = KEEL_PROVIDERDIR "/";
	char candidate[PATH_MAX];
	size_t shared = 0;

	for (size_t i = 0; from[i] && from[i] == to[i]; i++) {
		if (from[i] == '/')
			shared = i + 1;
	}
	for (from += shared; *from; from++) {
		if (*from == '/')
			here = dirname(here);
	}
	return snprintf(candidate, sizeof(candidate), "%s/%s", here, to + shared) < PATH_MAX &&
	       holds_plugin(candidate, folder);
}

bool plugin_find_own(char folder[PATH_MAX])
{
	char program[PATH_MAX], bindir[PATH_MAX], *here;

	if (!realpath("/proc/self/exe", program))
		return false;
	here = dirname(program);
	/* bindir may be a link to somewhere outside the prefix. */
	if (realpath(KEEL_BINDIR, bindir) && !strcmp(here, bindir))
		return holds_plugin(KEEL_PROVIDERDIR, folder);
	return find_relative_to(here, folder);
}

bool plugin_find_on_path(char folder[PATH_MAX])
{
	const char *path = getenv("FI_PROVIDER_PATH");
	char candidate[PATH_MAX];

	/* To libfabric a leading @ sets the order of providers, and is no part of the path. */
	if (path && *path == '@')
		path++;
	while (path && *path) {
		int length = (int)strcspn(path, ":");

		snprintf(candidate, sizeof(candidate), "%.*s", length, path);
		if (length && holds_plugin(candidate, folder))
			return true;
		path += length + (path[length] == ':');
	}
	return false;
}

const char *plugin_load_error(const char *folder)
{
	static char error[PATH_MAX];
	char file[PATH_MAX];
	void *library;

	name_plugin(file, folder);
	library = dlopen(file, RTLD_NOW);
	if (library) {
		dlclose(library);
		return NULL;
	}
	/* libfabric's own dlopen() calls would free the text. */
	snprintf(error, sizeof(error), "%s", dlerror());
	return error;
}

bool plugin_is_found(void)
{
	struct fid_fabric *fabric;
	pid_t child;
	int status;

	/* If SIGCHLD was inherited as ignored, there would be no exit status to wait for. */
	signal(SIGCHLD, SIG_DFL);
	fflush(stdout);
	child = fork();
	if (!child) {
		alarm(TRIAL_SECONDS);
		_exit(plugin_open(NULL, &fabric) != 0);
	}
	return child > 0 && waitpid(child, &status, 0) == child && !status;
}

/* As in fabric(7): names between commas, or after ^ the names to leave out. */
bool plugin_passes_filter(const char *filter)
{
	bool negated = *filter == '^';

	for (filter += negated; *filter; filter += strspn(filter, ",")) {
		size_t length = strcspn(filter, ",");

		if (length == strlen("keel") && !strncasecmp(filter, "keel", length))
			return !negated;
		filter += length;
	}
	return negated;
}

int plugin_open(const char *folder, struct fid_fabric **fabric)
{
	struct fi_fabric_attr attr = { .name = "",
				       .prov_name = "keel",
				       .api_version = API_VERSION };

	if (setenv("FI_PROVIDER", "keel", 1) || (folder && setenv("FI_PROVIDER_PATH", folder, 1)))
		return -FI_ENOMEM;
	return fi_fabric(&attr, fabric, NULL);
}

bool plugin_open_any(struct fid_fabric **fabric)
{
	char folder[PATH_MAX];
	bool use_own = !plugin_find_on_path(folder) && plugin_find_own(folder);
	int ret = plugin_open(use_own ? folder : NULL, fabric);

	if (ret == -FI_ENODEV)
		say("libfabric did not load keel's plug-in; `keelctl doctor` says why");
	else if (ret)
		say("cannot open keel's fabric: %s", fi_strerror(-ret));
	return !ret;
}

/* An fi_info does not name its port, so the port is asked for by its address. */
int plugin_get_offers(const char *device, const struct fi_keel_address *address,
		      struct fi_info **offers)
{
	struct fi_info *hints = fi_allocinfo();
	int ret = -FI_ENOMEM;

	if (!hints)
		return ret;
	hints->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup("keel");
	if (device) {
		hints->addr_format =
			address->type == FI_KEEL_GID_IB ? FI_SOCKADDR_IB : FI_FORMAT_UNSPEC;
		hints->domain_attr->name = strdup(device);
	}
	if (hints->fabric_attr->prov_name && (!device || hints->domain_attr->name))
		ret = fi_getinfo(API_VERSION, device ? address_text(address).text : NULL, NULL,
				 device ? FI_SOURCE | FI_NUMERICHOST : 0, hints, offers);
	fi_freeinfo(hints);
	return ret;
}
