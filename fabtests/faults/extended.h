/* SPDX-License-Identifier: BSD-2-Clause */
/* Lets the spy on ibv_post_send() see what is posted by ibv_wr_*(). */
#ifndef FAULTS_EXTENDED_H
#define FAULTS_EXTENDED_H

#include <infiniband/verbs.h>

/* From now on each request of one buffer goes to ibv_post_send(), at ibv_wr_complete(). */
void extended_post_by_lists(struct ibv_qp_ex *qp);

#endif
