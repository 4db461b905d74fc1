/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_mr_reg() and its variants, and memory windows. */
#ifndef KEEL_CORE_MR_OPEN_H
#define KEEL_CORE_MR_OPEN_H

#include <rdma/fi_domain.h>
#include <rdma/fi_ext_keel.h>

extern struct fi_ops_mr keel_mr_ops;

/*
 * Opens a memory window: the adapter's own where that really works, else a registration with the
 * same meaning. Drivers check little of what a window needs, so this checks all of it first.
 */
int keel_window_open(struct fid_domain *fid, const struct fi_keel_window_attr *attr,
		     struct fid_mr **window);

#endif
