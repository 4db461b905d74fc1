/* SPDX-License-Identifier: BSD-2-Clause */
/* The handshake of two RDM endpoints, in rdma_cm's private data. docs/protocol.md has the rules. */
#ifndef KEEL_RDM_HELLO_H
#define KEEL_RDM_HELLO_H

#include "proto/remote.h"

/* The upper half of a session's id is the same for as long as its endpoint lives. */
#define KEEL_INCARNATION_SHIFT 32

#define KEEL_EPOCH_BITS 20
#define KEEL_EPOCH_MASK ((1U << KEEL_EPOCH_BITS) - 1)

/* Which of a peer's links it is. With neither, it is the one that the peer's address names. */
enum keel_role {
	KEEL_ROLE_LOOPBACK = 1 << 0,  /* the accepting end of an endpoint's link to itself */
	KEEL_ROLE_COMPANION = 1 << 1, /* for the writes and reads of a peer in shared memory */
};

struct keel_hello {
	uint64_t session;      /* the sender's id for its side of the session; never 0 */
	uint64_t your_session; /* the id that it knows for the other side, or 0 */
	uint32_t epoch;	       /* grows with each attempt to connect, within KEEL_EPOCH_BITS */
	struct keel_conn_params params;
	struct keel_name name;
	uint8_t context, your_context; /* the indexes at both ends; 0 on a plain endpoint */
	uint8_t role;		       /* the sender's; enum keel_role */
	bool from_spare_rail;
	uint8_t lane; /* from 1; 0 for the peer's primary channel */
};

/* Asks whether an endpoint is at the end of a path. It is always rejected, and changes nothing. */
struct keel_probe_req {
	struct keel_name from, to;
};

/* The one byte with which a request is rejected. */
enum keel_rejection {
	KEEL_REJECT_CROSSING = 1, /* the other side's own request takes precedence */
	KEEL_REJECT_STALE,	  /* a later connection stands */
	KEEL_REJECT_BUSY,	  /* it lacks a resource, or a later request came */
	KEEL_REJECT_MALFORMED,
	KEEL_REJECT_HERE,	/* to a probe: a request by this path would be welcome */
	KEEL_REJECT_NOT_HERE,	/* it is another endpoint, or failover is off */
	KEEL_REJECT_NO_QP,	/* as BUSY, because it cannot make a QP */
	KEEL_REJECT_NO_CONTEXT, /* the endpoint has none with that index */
};

static inline uint32_t keel_epoch_next(uint32_t epoch)
{
	return (epoch + 1) & KEEL_EPOCH_MASK;
}

static inline bool keel_epoch_is_after(uint32_t a, uint32_t b)
{
	return (int32_t)((a - b) << (32 - KEEL_EPOCH_BITS)) > 0;
}

struct keel_private_data keel_hello_encode(const struct keel_hello *hello);
/* False if the data is not a hello that can be acted on. */
bool keel_hello_decode(struct keel_hello *hello, const struct keel_private_data *data);
/* The same from shared memory, which has no credits, lanes or companions. */
bool keel_hello_decode_local(struct keel_hello *hello, const struct keel_private_data *data);

struct keel_private_data keel_probe_req_encode(const struct keel_probe_req *probe);
bool keel_probe_req_decode(struct keel_probe_req *probe, const struct keel_private_data *data);

/* A name as a probe has it, and as the body of RAILS has each. */
#define KEEL_WIRE_NAME_SIZE 18
void keel_name_encode(void *bytes, const struct keel_name *name);
struct keel_name keel_name_decode(const void *bytes);

#endif
