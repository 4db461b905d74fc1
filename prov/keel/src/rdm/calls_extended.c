/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/calls.h"

#define KEEL_TEMPLATE_KIND KEEL_DP_EXTENDED
#include "rdm/calls_template.h"

void keel_rdm_use_extended_calls(struct fid_ep *fid)
{
	use_calls(fid);
}
