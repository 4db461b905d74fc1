/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks of the checksum verdicts that a datagram endpoint reports. */
#ifndef FABTESTS_VERDICT_H
#define FABTESTS_VERDICT_H

#include <rdma/fi_ext_keel.h>

#include "buffer.h"
#include "node.h"

int int_option(const struct node *node, int name);
struct fi_keel_dgram_totals dgram_totals(const struct node *node);

/* The node's EQ already holds this one entry, for the receive into this buffer, and no other. */
struct fi_keel_csum_entry take_only_verdict(const struct node *node, struct buffer in,
					    enum fi_keel_verdict verdict);
void require_no_verdict(const struct node *node);

#endif
