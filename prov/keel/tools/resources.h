/* SPDX-License-Identifier: BSD-2-Clause */
/* A domain with an AV and a CQ, and RDM endpoints on them. */
#ifndef KEELCTL_RESOURCES_H
#define KEELCTL_RESOURCES_H

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "failure.h"

/* It starts zeroed. */
struct resources {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
};

struct fi_keel_address;

/* The port is named as for plugin_get_offers(). Close it after a failure too. */
bool resources_open(struct resources *resources, const char *device,
		    const struct fi_keel_address *address, struct failure *failure);
void resources_close(struct resources *resources);

/* The caller closes `*ep` if it was set, even after a failure. */
bool resources_open_ep(struct resources *resources, bool permits_shm, struct fid_ep **ep,
		       struct failure *failure);
bool ep_permits_shm(struct fid_ep *ep);

#endif
