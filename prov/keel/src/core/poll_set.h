/* SPDX-License-Identifier: BSD-2-Clause */
/* Poll sets: they make progress on CQs and counters, and name those that have news. */
#ifndef KEEL_CORE_POLL_SET_H
#define KEEL_CORE_POLL_SET_H

#include <rdma/fi_domain.h>

int keel_poll_set_open(struct fid_domain *domain, struct fi_poll_attr *attr, struct fid_poll **fid);

#endif
