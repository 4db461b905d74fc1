/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_getinfo(): one entry for each endpoint type at each site that fits the request. */
#ifndef KEEL_CORE_INFO_H
#define KEEL_CORE_INFO_H

#include "core/kind.h"

int keel_getinfo(const struct keel_kind *const *kinds, uint32_t version, const char *node,
		 const char *service, uint64_t flags, const struct fi_info *hints,
		 struct fi_info **info);

/* The most that a type offers at a site, or NULL without memory. */
struct fi_info *keel_offer(const struct keel_kind *kind, const struct keel_site *site);

#endif
