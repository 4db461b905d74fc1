/* SPDX-License-Identifier: BSD-2-Clause */
/* Which data path an open adapter's RC QPs take. Callers hold the worker's lock. */
#ifndef KEEL_NIC_DP_CHOICE_H
#define KEEL_NIC_DP_CHOICE_H

#include <rdma/fi_ext_keel.h>

#include "nic/nic.h"

/* The first call fills in `nic->dp`, which then holds until the adapter is closed. */
enum keel_dp_kind keel_dp_choose(struct keel_nic *nic);

static inline enum fi_keel_data_path_kind keel_dp_public_kind(enum keel_dp_kind kind)
{
	static const enum fi_keel_data_path_kind kinds[] = {
		[KEEL_DP_VERBS] = FI_KEEL_DATA_PATH_VERBS,
		[KEEL_DP_EXTENDED] = FI_KEEL_DATA_PATH_EXTENDED,
		[KEEL_DP_DIRECT] = FI_KEEL_DATA_PATH_DIRECT,
	};

	return kinds[kind];
}

#endif
