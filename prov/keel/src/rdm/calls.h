/* SPDX-License-Identifier: BSD-2-Clause */
/* An RDM endpoint's tables of data calls, for each kind of data path. */
#ifndef KEEL_RDM_CALLS_H
#define KEEL_RDM_CALLS_H

#include "core/ep.h"

void keel_rdm_use_verbs_calls(struct fid_ep *fid);
void keel_rdm_use_extended_calls(struct fid_ep *fid);
void keel_rdm_use_direct_calls(struct fid_ep *fid);

#endif
