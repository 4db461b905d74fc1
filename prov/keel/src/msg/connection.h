/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A MSG endpoint's connection, bare or framed. It is never reconnected, and its end is reported by
 * one EQ event. Callers hold the worker's lock, unless a comment says otherwise.
 */
#ifndef KEEL_MSG_CONNECTION_H
#define KEEL_MSG_CONNECTION_H

#include <rdma/fi_cm.h>

#include "core/ep.h"
#include "util/clock.h"

/* Accepted sends complete within a round trip, unless the peer has no receive for them. */
#define KEEL_LINGER_LIMIT KEEL_SECOND

enum keel_connection_state {
	KEEL_CONNECTION_NEW,
	KEEL_CONNECTION_REQUESTED, /* made from an FI_CONNREQ, and not yet accepted */
	KEEL_CONNECTION_CONNECTING,
	KEEL_CONNECTION_CONNECTED,
	KEEL_CONNECTION_ENDED,
};

/* The connection's callbacks into its endpoint. */
struct keel_connection_ops {
	enum keel_service service;
	/* Writes the connection parameters. NULL if the service has none. */
	void (*write_params)(struct keel_ep *ep, uint8_t *params);
	/* The QP can now send. Returns an enum keel_cause if the peer's parameters are unusable. */
	int (*start)(struct keel_ep *ep, const uint8_t *params);
	/*
	 * Waits until the accepted sends have been transmitted. False if it gave up on an inject.
	 */
	bool (*linger)(struct keel_ep *ep);
	/*
	 * Whether the peer has ended the connection on purpose. NULL if any disconnect counts so.
	 */
	bool (*peer_has_closed)(struct keel_ep *ep);
	/* Stops accepting work, and retires the QP if there is one. */
	void (*stop)(struct keel_ep *ep);
};

struct keel_connection {
	struct keel_ep *ep;
	struct keel_qp *qp; /* the endpoint's */
	const struct keel_connection_ops *ops;
	enum keel_connection_state state;
	int end_cause;		     /* of a connection that was up */
	struct keel_cm_id *cm_id;    /* NULL once the connection has ended */
	union keel_addr local, peer; /* `peer` has no family until it is known */
};

/* For a new endpoint, without the lock. The second takes `info->handle`, or binds an address. */
void keel_connection_init(struct keel_connection *connection, struct keel_ep *ep,
			  struct keel_qp *qp, const struct keel_connection_ops *ops);
int keel_connection_find(struct keel_connection *connection, const struct fi_info *info);
/* For fi_enable(): fails if the endpoint has no EQ or no address. */
int keel_connection_check(const struct keel_connection *connection);

/* The connection has failed. Tells the application and the peer. */
void keel_connection_fail(struct keel_connection *connection, int cause);
/*
 * Lingers, then disconnects. Returns the cause for which an inject was lost, unless the application
 * has read of the connection's end. For both, the caller has used keel_worker_lock_slow().
 */
int keel_connection_hang_up(struct keel_connection *connection);
/* Waits until the QP of a connection that has ended is gone, and all its work is reported. */
void keel_connection_await_drain(struct keel_connection *connection);

/* For struct keel_ep_class and struct fi_ops_ep. */
void keel_connection_lose_device(struct keel_ep *ep);
int keel_connection_get_option(struct fid *fid, int level, int name, void *value, size_t *len);

static inline bool keel_connection_is_up(const struct keel_connection *connection)
{
	return connection->state == KEEL_CONNECTION_CONNECTED;
}

/* What a data call returns in a state that does not allow it. */
static inline int keel_connection_error(const struct keel_connection *connection)
{
	if (connection->state == KEEL_CONNECTION_ENDED)
		return connection->ep->worker->nic.failed ? -FI_ENODEV : -FI_ENOTCONN;
	/* While connecting, the peer's first message may be delivered before FI_CONNECTED. */
	return connection->state == KEEL_CONNECTION_CONNECTING ? -FI_EAGAIN : -FI_EOPBADSTATE;
}

#endif
