/* SPDX-License-Identifier: BSD-2-Clause */
#include "msg/connection.h"

#include <string.h>

#include "core/linger.h"
#include "core/unsupported.h"
#include "msg/cm_data.h"
#include "msg/listener.h"
#include "nic/cause.h"
#include "util/log.h"

static struct keel_connection *connection_of(struct fid *fid)
{
	return keel_ep_of_fid(fid)->connection;
}

static void end_connection(struct keel_connection *connection)
{
	struct keel_cm_id *cm_id = connection->cm_id;

	connection->state = KEEL_CONNECTION_ENDED;
	connection->ops->stop(connection->ep);
	if (cm_id && cm_id->requested && !cm_id->qp) {
		keel_cm_id_reject(cm_id, NULL, 0);
	} else if (cm_id) {
		keel_cm_id_disconnect(cm_id);
		keel_cm_id_close(cm_id);
	}
	connection->cm_id = NULL;
}

void keel_connection_fail(struct keel_connection *connection, int cause)
{
	struct keel_ep *ep = connection->ep;

	if (connection->state == KEEL_CONNECTION_ENDED ||
	    keel_cm_id_will_explain(connection->cm_id, cause))
		return;
	/* On iWARP the peer's disconnect flushes the QP, which may be seen before the event. */
	if (cause == IBV_WC_WR_FLUSH_ERR && ep->worker->nic.caps.iwarp &&
	    keel_connection_is_up(connection))
		cause = KEEL_CAUSE_DISCONNECTED;
	keel_cm_id_suspect_path(connection->cm_id, cause);
	if (cause != KEEL_CAUSE_DISCONNECTED && cause != KEEL_CAUSE_REJECTED)
		keel_warn(EP_CTRL, "the connection to %s has failed: %s",
			  keel_addr_text(&connection->peer).text, keel_cause_text(cause));
	if (keel_connection_is_up(connection)) {
		connection->end_cause = cause;
		keel_eq_post(ep->eq, FI_SHUTDOWN, &ep->fid.fid, NULL, NULL, 0);
	} else {
		keel_eq_post_error(ep->eq, &ep->fid.fid, cause, connection->cm_id->data.bytes,
				   cause == KEEL_CAUSE_REJECTED ? connection->cm_id->data.len : 0);
	}
	end_connection(connection);
}

void keel_connection_lose_device(struct keel_ep *ep)
{
	keel_connection_fail(ep->connection, KEEL_CAUSE_DEVICE_GONE);
}

void keel_connection_await_drain(struct keel_connection *connection)
{
	while (connection->qp->verbs)
		keel_worker_pause(connection->ep->worker, 0);
}

/* For a connection that has ended by itself. It is returned once. */
static int take_untold_loss(struct keel_connection *connection)
{
	const struct keel_connection_ops *ops = connection->ops;
	struct keel_ep *ep = connection->ep;
	int cause = connection->end_cause;

	connection->end_cause = KEEL_CAUSE_NONE;
	if (!cause || !keel_eq_has_shutdown(ep->eq, &ep->fid.fid) ||
	    (ops->peer_has_closed ? ops->peer_has_closed(ep) : cause == KEEL_CAUSE_DISCONNECTED))
		return KEEL_CAUSE_NONE;
	keel_connection_await_drain(connection);
	return ep->lost_inject ? cause : KEEL_CAUSE_NONE;
}

int keel_connection_hang_up(struct keel_connection *connection)
{
	bool gave_up =
		keel_connection_is_up(connection) && !connection->ops->linger(connection->ep);

	if (connection->state == KEEL_CONNECTION_ENDED)
		return take_untold_loss(connection);
	if (keel_connection_is_up(connection))
		keel_connection_fail(connection, KEEL_CAUSE_DISCONNECTED);
	else
		end_connection(connection);
	connection->end_cause = KEEL_CAUSE_NONE;
	return gave_up ? KEEL_CAUSE_NOT_TAKEN : KEEL_CAUSE_NONE;
}

static void handle_established(void *owner, struct keel_cm_id *cm_id)
{
	struct keel_connection *connection = owner;
	struct keel_ep *ep = connection->ep;
	size_t params_size = keel_cm_data_params_size(cm_id->service);
	size_t len = cm_id->data.len - params_size;
	int cause = cm_id->data.len < params_size
			    ? KEEL_CAUSE_PROTOCOL
			    : connection->ops->start(ep, cm_id->data.bytes + len);

	if (cause) {
		keel_connection_fail(connection, cause);
		return;
	}
	connection->state = KEEL_CONNECTION_CONNECTED;
	keel_eq_post(ep->eq, FI_CONNECTED, &ep->fid.fid, NULL, cm_id->data.bytes,
		     cm_id->accepted ? 0 : len);
	keel_poller_run_tasks(&ep->worker->poller);
}

static void handle_ended(void *owner, struct keel_cm_id *cm_id, int cause)
{
	keel_connection_fail(owner, cause);
}

static int bind_address(struct keel_connection *connection, const void *addr, size_t len)
{
	struct keel_ep *ep = connection->ep;
	int ret = -FI_EOPBADSTATE;

	keel_worker_lock_slow(ep->worker);
	if (connection->state == KEEL_CONNECTION_NEW)
		ret = keel_ep_bind_address(ep, connection->ops->service, addr, len,
					   &connection->cm_id);
	if (!ret)
		connection->local = connection->cm_id->local;
	keel_worker_unlock_slow(ep->worker);
	return ret;
}

int keel_connection_find(struct keel_connection *connection, const struct fi_info *info)
{
	union keel_addr addr;
	int ret;

	if (!keel_addr_import(&connection->peer, info->dest_addr, info->dest_addrlen))
		connection->peer.sa.sa_family = AF_UNSPEC;
	if (!info->handle)
		return bind_address(connection, info->src_addr, info->src_addrlen);

	ret = keel_listener_take_handle(connection->ep->domain, info->handle,
					connection->ops->service, &connection->cm_id, &addr);
	if (ret)
		return ret;
	if (!connection->cm_id)
		return bind_address(connection, &addr, sizeof(addr));
	connection->local = connection->cm_id->local;
	connection->peer = connection->cm_id->peer;
	connection->state = KEEL_CONNECTION_REQUESTED;
	return 0;
}

int keel_connection_check(const struct keel_connection *connection)
{
	if (!connection->ep->eq) {
		keel_warn(EP_CTRL, "bind an event queue before enabling the endpoint");
		return -FI_ENOEQ;
	}
	return connection->cm_id ? 0 : -FI_EOPBADSTATE;
}

int keel_connection_get_option(struct fid *fid, int level, int name, void *value, size_t *len)
{
	return keel_cm_data_get_option(connection_of(fid)->ops->service, level, name, value, len);
}

static int set_name(struct fid *fid, void *addr, size_t len)
{
	return addr ? bind_address(connection_of(fid), addr, len) : -FI_EINVAL;
}

static int get_name(struct fid *fid, void *addr, size_t *len)
{
	return keel_addr_export(&connection_of(fid)->local, addr, len);
}

static int get_peer(struct fid_ep *fid, void *addr, size_t *len)
{
	const union keel_addr *peer = &connection_of(&fid->fid)->peer;

	return peer->sa.sa_family ? keel_addr_export(peer, addr, len) : -FI_ENOTCONN;
}

/* Connecting and accepting enable an endpoint that is not yet enabled. */
static int prepare(struct keel_connection *connection, enum keel_connection_state state,
		   const void *data, size_t len, struct keel_private_data *whole)
{
	const struct keel_connection_ops *ops = connection->ops;
	int ret = keel_cm_data_check(ops->service, data, len);

	if (ret)
		return ret;
	if (connection->state != state)
		return keel_connection_is_up(connection) ? -FI_EISCONN : -FI_EOPBADSTATE;
	ret = keel_ep_enable(connection->ep);
	if (ret)
		return ret;
	whole->len = len + keel_cm_data_params_size(ops->service);
	if (len)
		memcpy(whole->bytes, data, len);
	if (ops->write_params)
		ops->write_params(connection->ep, whole->bytes + len);
	return 0;
}

static void await_connection(struct keel_connection *connection)
{
	static const struct keel_cm_id_ops cm_id_ops = { .established = handle_established,
							 .ended = handle_ended };

	connection->state = KEEL_CONNECTION_CONNECTING;
	keel_cm_id_own(connection->cm_id, &cm_id_ops, connection);
}

static int connect_ep(struct fid_ep *fid, const void *addr, const void *data, size_t len)
{
	struct keel_connection *connection = connection_of(&fid->fid);
	union keel_addr dest = connection->peer;
	struct keel_private_data whole;
	int ret;

	if ((addr && !keel_addr_import(&dest, addr, sizeof(dest))) ||
	    dest.sa.sa_family != connection->local.sa.sa_family)
		return -FI_EINVAL;
	dest = keel_addr_unless_loopback(&dest, &connection->local);
	keel_worker_lock_slow(connection->ep->worker);
	ret = prepare(connection, KEEL_CONNECTION_NEW, data, len, &whole);
	if (!ret)
		ret = keel_cm_id_connect(connection->cm_id, connection->qp, &dest, whole.bytes,
					 whole.len);
	if (!ret) {
		connection->peer = dest;
		await_connection(connection);
	}
	keel_worker_unlock_slow(connection->ep->worker);
	return ret;
}

static int accept_ep(struct fid_ep *fid, const void *data, size_t len)
{
	struct keel_connection *connection = connection_of(&fid->fid);
	struct keel_private_data whole;
	int ret;

	keel_worker_lock_slow(connection->ep->worker);
	ret = prepare(connection, KEEL_CONNECTION_REQUESTED, data, len, &whole);
	if (!ret) {
		ret = keel_cm_id_accept(connection->cm_id, connection->qp, whole.bytes, whole.len);
		if (ret)
			end_connection(connection);
		else
			await_connection(connection);
	}
	keel_worker_unlock_slow(connection->ep->worker);
	return ret;
}

/* Every operation that is canceled has its completion before this returns. */
static int shut_down(struct fid_ep *fid, uint64_t flags)
{
	struct keel_connection *connection = connection_of(&fid->fid);
	struct keel_worker *worker = connection->ep->worker;
	int ret = -FI_ENOTCONN;

	if (flags)
		return -FI_EBADFLAGS;
	keel_worker_lock_slow(worker);
	if (connection->state != KEEL_CONNECTION_NEW) {
		ret = keel_linger_result(&connection->local, keel_connection_hang_up(connection));
		keel_connection_await_drain(connection);
	}
	keel_worker_unlock_slow(worker);
	return ret;
}

static struct fi_ops_cm cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = set_name,
	.getname = get_name,
	.getpeer = get_peer,
	.connect = connect_ep,
	.listen = keel_no_listen,
	.accept = accept_ep,
	.reject = keel_no_reject,
	.shutdown = shut_down,
	.join = keel_no_join,
};

void keel_connection_init(struct keel_connection *connection, struct keel_ep *ep,
			  struct keel_qp *qp, const struct keel_connection_ops *ops)
{
	*connection = (struct keel_connection){ .ep = ep, .qp = qp, .ops = ops };
	ep->connection = connection;
	ep->fid.cm = &cm_ops;
}
