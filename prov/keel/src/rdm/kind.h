/* SPDX-License-Identifier: BSD-2-Clause */
/* FI_EP_RDM, as fi_getinfo() and a domain see it. */
#ifndef KEEL_RDM_KIND_H
#define KEEL_RDM_KIND_H

#include "core/kind.h"

extern const struct keel_kind keel_rdm_kind;

#endif
