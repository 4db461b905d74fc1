/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_getinfo(): one entry for each endpoint type at each port address that is chosen. */
#ifndef KEEL_CORE_INFO_H
#define KEEL_CORE_INFO_H

#include "core/kind.h"

int keel_getinfo(const struct keel_kind *const *kinds, uint32_t version, const char *node,
		 const char *service, uint64_t flags, const struct fi_info *hints,
		 struct fi_info **info);

#endif
