/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * FI_EP_MSG for a caller that asks for tags or multi-receive buffers: one link of keel's protocol,
 * on a connection that is not made again. Other callers get the bare endpoint, and pay nothing.
 */
#ifndef KEEL_MSG_FRAMED_H
#define KEEL_MSG_FRAMED_H

#include "core/kind.h"

extern const struct keel_kind keel_framed_kind;

#endif
