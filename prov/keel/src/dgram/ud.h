/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Datagrams on a UD QP. A socket address holds no QP number, so the endpoint listens in rdma_cm's
 * UDP port space, and answers SIDR requests with its UD address. See docs/protocol.md.
 */
#ifndef KEEL_DGRAM_UD_H
#define KEEL_DGRAM_UD_H

#include "core/kind.h"

extern const struct keel_kind keel_ud_kind;

#endif
