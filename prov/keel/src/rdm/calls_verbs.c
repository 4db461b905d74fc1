/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/calls.h"

#define KEEL_TEMPLATE_KIND KEEL_DP_VERBS
#include "rdm/calls_template.h"

void keel_rdm_use_verbs_calls(struct fid_ep *fid)
{
	use_calls(fid);
}
