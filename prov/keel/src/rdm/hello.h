/* SPDX-License-Identifier: BSD-2-Clause */
/* The handshake of two RDM endpoints, in rdma_cm's private data. docs/protocol.md has the rules. */
#ifndef KEEL_RDM_HELLO_H
#define KEEL_RDM_HELLO_H

#include "proto/session.h"

struct keel_hello {
	uint64_t session;      /* the sender's name for its side of the session; never 0 */
	uint64_t your_session; /* the name that it knows for the other side, or 0 */
	uint32_t epoch;	       /* grows with each attempt to connect */
	struct keel_terms terms;
	struct keel_name name;
	bool mirror; /* from the accepting end of an endpoint's link to itself */
};

/* The one byte with which a request is rejected. */
enum keel_verdict {
	KEEL_VERDICT_CROSSING = 1, /* the other side's own request takes precedence */
	KEEL_VERDICT_STALE,	   /* a later connection stands */
	KEEL_VERDICT_BUSY,	   /* it lacks a resource, or a later request came */
	KEEL_VERDICT_MALFORMED,
};

struct keel_conn_data keel_hello_encode(const struct keel_hello *hello);
/* False if the data is not a hello that can be acted on. */
bool keel_hello_decode(struct keel_hello *hello, const struct keel_conn_data *data);

#endif
