/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Distributions link libfabric to libefa, which cannot load without the private calls of the real
 * libibverbs. This stands in for it. No simulated device is an EFA, so libfabric only ever asks.
 */
#include <errno.h>

int efadv_query_device(void);

int efadv_query_device(void)
{
	return EOPNOTSUPP;
}

#define NEVER_REACHED(name) int name(void) __attribute__((alias("efadv_query_device")))

NEVER_REACHED(efadv_create_qp_ex);
NEVER_REACHED(efadv_query_ah);
NEVER_REACHED(efadv_create_cq);
NEVER_REACHED(efadv_cq_from_ibv_cq_ex);
NEVER_REACHED(efadv_query_mr);
NEVER_REACHED(efadv_query_cq);
NEVER_REACHED(efadv_query_qp_wqs);
