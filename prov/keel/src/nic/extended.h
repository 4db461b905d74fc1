/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Creating QPs for the extended post calls, ibv_wr_*(). The plain verbs work on these QPs too.
 *
 * In libmlx5 44 and 65 those calls save 40 to 75 instructions on a lone request. CQs stay plain:
 * the extended poll needs a call for each field, and so costs 20 to 35 instructions more for a
 * receive than the plain poll, even on a single-threaded CQ.
 */
#ifndef KEEL_NIC_EXTENDED_H
#define KEEL_NIC_EXTENDED_H

#include <infiniband/verbs.h>
#include <stdbool.h>

/* As ibv_create_qp(), for an RC QP. */
struct ibv_qp *keel_extended_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr);

/* Whether the driver has the calls, found by making a CQ and a QP for the purpose. */
bool keel_extended_probe(struct ibv_pd *pd);

#endif
