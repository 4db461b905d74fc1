/* SPDX-License-Identifier: BSD-2-Clause */
/* Any number of distinct messages from one buffer that never changes, so no send is waited for. */
#ifndef FABTESTS_NUMBERED_H
#define FABTESTS_NUMBERED_H

#include "../common/buffer.h"

/* Every node's source buffer has the same bytes. */
struct buffer numbered_source(struct node *node);

/* At most RENDEZVOUS_LEN long. */
struct buffer numbered(struct buffer source, size_t number, size_t len);

/* The buffer must begin with that message. */
void require_numbered(struct buffer in, struct buffer source, size_t number, size_t len);

/* Mostly short, and some of each protocol. */
size_t mixed_len(size_t number);

#endif
