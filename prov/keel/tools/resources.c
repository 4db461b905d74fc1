/* SPDX-License-Identifier: BSD-2-Clause */
#include "resources.h"

#include "plugin.h"

/* FI_OPT_SHARED_MEMORY_PERMITTED, which libfabric 1.17 lacks. */
#define OPT_SHARED_MEMORY_PERMITTED (FI_OPT_XPU_TRIGGER + 2)

bool resources_open(struct resources *resources, const char *device,
		    const struct fi_keel_address *address, struct failure *failure)
{
	struct fi_cq_attr cq = { .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_UNSPEC };
	struct fi_av_attr av = { .type = FI_AV_TABLE };

	return succeeds(failure, "fi_getinfo",
			plugin_get_offers(device, address, &resources->info)) &&
	       succeeds(failure, "fi_fabric",
			fi_fabric(resources->info->fabric_attr, &resources->fabric, NULL)) &&
	       succeeds(failure, "fi_domain",
			fi_domain(resources->fabric, resources->info, &resources->domain, NULL)) &&
	       succeeds(failure, "fi_av_open",
			fi_av_open(resources->domain, &av, &resources->av, NULL)) &&
	       succeeds(failure, "fi_cq_open",
			fi_cq_open(resources->domain, &cq, &resources->cq, NULL));
}

void resources_close(struct resources *resources)
{
	if (resources->cq)
		fi_close(&resources->cq->fid);
	if (resources->av)
		fi_close(&resources->av->fid);
	if (resources->domain)
		fi_close(&resources->domain->fid);
	if (resources->fabric)
		fi_close(&resources->fabric->fid);
	fi_freeinfo(resources->info);
}

bool resources_open_ep(struct resources *resources, bool permits_shm, struct fid_ep **ep,
		       struct failure *failure)
{
	return succeeds(failure, "fi_endpoint",
			fi_endpoint(resources->domain, resources->info, ep, NULL)) &&
	       succeeds(failure, "fi_ep_bind", fi_ep_bind(*ep, &resources->av->fid, 0)) &&
	       succeeds(failure, "fi_ep_bind",
			fi_ep_bind(*ep, &resources->cq->fid, FI_TRANSMIT | FI_RECV)) &&
	       (permits_shm ||
		succeeds(failure, "fi_setopt",
			 fi_setopt(&(*ep)->fid, FI_OPT_ENDPOINT, OPT_SHARED_MEMORY_PERMITTED,
				   &permits_shm, sizeof(permits_shm)))) &&
	       succeeds(failure, "fi_enable", fi_enable(*ep));
}

bool ep_permits_shm(struct fid_ep *ep)
{
	bool permitted = false;

	return !fi_getopt(&ep->fid, FI_OPT_ENDPOINT, OPT_SHARED_MEMORY_PERMITTED, &permitted,
			  &(size_t){ sizeof(permitted) }) &&
	       permitted;
}
