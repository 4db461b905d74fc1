/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds keel's plug-in and loads it. libfabric reads its environment once in a process, so
 * whatever changes or tries the environment comes before plugin_open().
 */
#ifndef KEELCTL_PLUGIN_H
#define KEELCTL_PLUGIN_H

#include <limits.h>
#include <rdma/fabric.h>
#include <rdma/fi_ext_keel.h>
#include <stdbool.h>

#define PLUGIN_FILE "libkeel-fi.so"
#define API_VERSION FI_VERSION(1, 17)

/* The folder that holds the plug-in which was installed with this program. */
bool plugin_find_own(char folder[PATH_MAX]);
/* The first folder of FI_PROVIDER_PATH that holds the plug-in. */
bool plugin_find_on_path(char folder[PATH_MAX]);
/* Why the dynamic linker refuses the folder's plug-in, or NULL. */
const char *plugin_load_error(const char *folder);
/* Whether libfabric finds keel in the present environment. It is tried in a child. */
bool plugin_is_found(void);
/* Whether that value of FI_PROVIDER lets programs have keel. */
bool plugin_passes_filter(const char *filter);

/* Opens a fabric for the whole machine, from the folder unless NULL. Overrides FI_PROVIDER. */
int plugin_open(const char *folder, struct fid_fabric **fabric);
/* The same from FI_PROVIDER_PATH, or else from this installation. It prints any failure. */
bool plugin_open_any(struct fid_fabric **fabric);
/* What fi_getinfo() offers for RDM on the port with this address; with NULL for both, to a job. */
int plugin_get_offers(const char *device, const struct fi_keel_address *address,
		      struct fi_info **offers);

#endif
