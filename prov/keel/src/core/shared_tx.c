/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/shared_tx.h"

#include <stdlib.h>

#include "core/unsupported.h"

/* Nothing holds it: MPICH closes it after its domain, and Sandia OpenSHMEM before its endpoint. */
static int close_context(struct fid *fid)
{
	free(keel_shared_tx_of(fid));
	return 0;
}

static struct fi_ops fid_ops = KEEL_FID_OPS(close_context, keel_no_bind, keel_no_control);

struct keel_shared_tx *keel_shared_tx_of(struct fid *fid)
{
	return fid->ops == &fid_ops ? keel_container_of(fid, struct keel_shared_tx, fid.fid) : NULL;
}

int keel_shared_tx_open(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **fid,
			void *context)
{
	static struct fi_ops_ep ep_ops =
		KEEL_EP_OPS(keel_no_cancel, keel_no_getopt, keel_no_setopt);
	struct keel_shared_tx *shared;

	if (!fid)
		return -FI_EINVAL;
	shared = calloc(1, sizeof(*shared));
	if (!shared)
		return -FI_ENOMEM;
	shared->fid = (struct fid_stx){ { FI_CLASS_STX_CTX, context, &fid_ops }, &ep_ops };
	shared->domain = keel_domain_of(domain);
	*fid = &shared->fid;
	return 0;
}
