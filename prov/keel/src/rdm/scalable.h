/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_scalable_ep(): one address, behind which are the contexts of rdm/pairs.h. */
#ifndef KEEL_RDM_SCALABLE_H
#define KEEL_RDM_SCALABLE_H

#include "core/domain.h"

int keel_scalable_open(struct keel_domain *domain, const struct fi_info *info, struct fid_ep **fid,
		       void *context);

#endif
