/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * FI_EP_MSG for a caller that asks for tags or multi-receive buffers: keel's protocol over one
 * link, which is never reconnected. Other callers get the bare endpoint, which has no header.
 */
#ifndef KEEL_MSG_FRAMED_H
#define KEEL_MSG_FRAMED_H

#include "core/kind.h"

extern const struct keel_kind keel_framed_kind;

#endif
