/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Memory windows: the adapter's own where they really work, else a registration with the same
 * meaning. Drivers check little of what a window needs, so all of it is checked here first.
 */
#ifndef KEEL_CORE_WINDOW_H
#define KEEL_CORE_WINDOW_H

#include "core/domain.h"

int keel_window_open(struct fid_domain *fid, const struct fi_keel_window_attr *attr,
		     struct fid_mr **window);

/* Whether a region of this domain can be reached through that endpoint: 0, or -FI_EDOMAIN. */
int keel_window_check_ep(const struct keel_domain *domain, const struct fid *ep);

#endif
