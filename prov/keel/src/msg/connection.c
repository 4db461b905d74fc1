/* SPDX-License-Identifier: BSD-2-Clause */
#include "msg/connection.h"

#include "core/unsupported.h"
#include "msg/listener.h"
#include "msg/recv.h"
#include "msg/send.h"
#include "nic/cause.h"
#include "util/clock.h"
#include "util/log.h"

/* Injected data leaves within a round trip, unless the peer has posted no receive for it. */
#define LINGER_LIMIT KEEL_SECOND

static struct keel_msg *msg_of(struct fid_ep *fid)
{
	return keel_msg_of(keel_ep_of(fid));
}

static void end_connection(struct keel_msg *msg)
{
	msg->state = KEEL_MSG_ENDED;
	keel_msg_tx_stop(msg);
	msg->rx.limit = 0;
	keel_task_cancel(&msg->tx.doorbell);
	if (msg->qp.verbs)
		keel_qp_retire(&msg->qp);
	if (msg->conn && msg->conn->requested && !msg->conn->qp) {
		keel_conn_reject(msg->conn, NULL, 0);
	} else if (msg->conn) {
		keel_conn_disconnect(msg->conn);
		keel_conn_close(msg->conn);
	}
	msg->conn = NULL;
}

void keel_msg_fail(struct keel_msg *msg, int cause)
{
	struct fid *fid = &msg->ep.fid.fid;

	if (msg->state == KEEL_MSG_ENDED)
		return;
	keel_conn_suspect_port(cause);
	if (cause != KEEL_CAUSE_DISCONNECTED && cause != KEEL_CAUSE_REJECTED)
		keel_warn(EP_CTRL, "the connection to %s has failed: %s",
			  keel_addr_text(&msg->peer).text, keel_cause_text(cause));
	if (msg->state == KEEL_MSG_CONNECTED)
		keel_eq_post(msg->ep.eq, FI_SHUTDOWN, fid, NULL, NULL, 0);
	else
		keel_eq_post_error(msg->ep.eq, fid, cause, msg->conn->data.bytes,
				   cause == KEEL_CAUSE_REJECTED ? msg->conn->data.len : 0);
	end_connection(msg);
}

void keel_msg_hang_up(struct keel_msg *msg)
{
	struct keel_domain *domain = msg->ep.domain;
	uint64_t deadline = keel_now() + keel_min(LINGER_LIMIT, domain->settings.close_timeout);

	if (msg->state == KEEL_MSG_CONNECTED && keel_msg_tx_flush(msg)) {
		while (msg->state == KEEL_MSG_CONNECTED && !keel_msg_tx_is_empty(msg) &&
		       keel_now() < deadline)
			keel_domain_pause(domain);
	}
	if (msg->state == KEEL_MSG_CONNECTED)
		keel_msg_fail(msg, KEEL_CAUSE_DISCONNECTED);
	else if (msg->state != KEEL_MSG_ENDED)
		end_connection(msg);
}

static void handle_established(void *owner, struct keel_conn *conn)
{
	struct keel_msg *msg = owner;

	msg->state = KEEL_MSG_CONNECTED;
	msg->tx.limit = msg->tx.depth;
	keel_eq_post(msg->ep.eq, FI_CONNECTED, &msg->ep.fid.fid, NULL, conn->data.bytes,
		     conn->accepted ? 0 : conn->data.len);
}

static void handle_ended(void *owner, struct keel_conn *conn, int cause)
{
	keel_msg_fail(owner, cause);
}

static const struct keel_conn_ops conn_ops = { NULL, handle_established, handle_ended };

static void handle_broken(struct keel_qp *qp, int cause)
{
	keel_msg_fail(keel_container_of(qp, struct keel_msg, qp), cause);
}

/* A QP that was never connected, or a dead device, flushes nothing. */
static void handle_retired(struct keel_qp *qp)
{
	struct keel_msg *msg = keel_container_of(qp, struct keel_msg, qp);

	keel_msg_tx_cancel(msg);
	keel_msg_rx_cancel(msg);
}

const struct keel_qp_ops keel_msg_qp_ops = { handle_broken, handle_retired };

static int bind_address(struct keel_msg *msg, const void *addr, size_t len)
{
	int ret = -FI_EOPBADSTATE;

	keel_domain_borrow(msg->ep.domain);
	if (msg->state == KEEL_MSG_NEW)
		ret = keel_ep_bind_address(&msg->ep, KEEL_SERVICE_MSG, addr, len, &msg->conn);
	if (!ret)
		msg->local = msg->conn->local;
	keel_domain_return(msg->ep.domain);
	return ret;
}

int keel_msg_find_connection(struct keel_msg *msg, const struct fi_info *info)
{
	union keel_addr addr;
	int ret;

	if (!keel_addr_import(&msg->peer, info->dest_addr, info->dest_addrlen))
		msg->peer.sa.sa_family = AF_UNSPEC;
	if (!info->handle)
		return bind_address(msg, info->src_addr, info->src_addrlen);

	ret = keel_listener_take_request(msg->ep.domain, info->handle, &msg->conn, &msg->local);
	if (ret == -FI_ENOENT) {
		ret = keel_listener_give_up_address(msg->ep.domain->fabric, info->handle, &addr);
		return ret ? ret : bind_address(msg, &addr, sizeof(addr));
	}
	if (!ret)
		msg->state = KEEL_MSG_REQUESTED;
	return ret;
}

static int set_name(struct fid *fid, void *addr, size_t len)
{
	return addr ? bind_address(keel_msg_of_fid(fid), addr, len) : -FI_EINVAL;
}

static int get_name(struct fid *fid, void *addr, size_t *len)
{
	return keel_addr_export(&keel_msg_of_fid(fid)->local, addr, len);
}

static int get_peer(struct fid_ep *fid, void *addr, size_t *len)
{
	struct keel_msg *msg = msg_of(fid);

	return msg->peer.sa.sa_family ? keel_addr_export(&msg->peer, addr, len) : -FI_ENOTCONN;
}

/* Connecting and accepting enable an endpoint that is not yet enabled. */
static int prepare(struct keel_msg *msg, enum keel_msg_state state, const void *data, size_t len)
{
	int ret = keel_listener_check_data(data, len);

	if (ret)
		return ret;
	if (msg->state != state)
		return msg->state == KEEL_MSG_CONNECTED ? -FI_EISCONN : -FI_EOPBADSTATE;
	return keel_ep_enable(&msg->ep);
}

static void await_connection(struct keel_msg *msg)
{
	msg->state = KEEL_MSG_CONNECTING;
	keel_conn_own(msg->conn, &conn_ops, msg);
}

static int connect_ep(struct fid_ep *fid, const void *addr, const void *data, size_t len)
{
	struct keel_msg *msg = msg_of(fid);
	union keel_addr dest = msg->peer;
	int ret;

	if ((addr && !keel_addr_import(&dest, addr, sizeof(dest))) ||
	    dest.sa.sa_family != msg->local.sa.sa_family)
		return -FI_EINVAL;
	keel_domain_borrow(msg->ep.domain);
	ret = prepare(msg, KEEL_MSG_NEW, data, len);
	if (!ret)
		ret = keel_conn_connect(msg->conn, &msg->qp, &dest, data, len);
	if (!ret) {
		msg->peer = dest;
		await_connection(msg);
	}
	keel_domain_return(msg->ep.domain);
	return ret;
}

static int accept_ep(struct fid_ep *fid, const void *data, size_t len)
{
	struct keel_msg *msg = msg_of(fid);
	int ret;

	keel_domain_borrow(msg->ep.domain);
	ret = prepare(msg, KEEL_MSG_REQUESTED, data, len);
	if (!ret) {
		ret = keel_conn_accept(msg->conn, &msg->qp, data, len);
		if (ret)
			end_connection(msg);
		else
			await_connection(msg);
	}
	keel_domain_return(msg->ep.domain);
	return ret;
}

/* Every operation that it cuts short has its completion by the time that it returns. */
static int shut_down(struct fid_ep *fid, uint64_t flags)
{
	struct keel_msg *msg = msg_of(fid);
	int ret = -FI_ENOTCONN;

	if (flags)
		return -FI_EBADFLAGS;
	keel_domain_borrow(msg->ep.domain);
	if (msg->state != KEEL_MSG_NEW) {
		keel_msg_hang_up(msg);
		while (msg->qp.verbs)
			keel_domain_pause(msg->ep.domain);
		ret = 0;
	}
	keel_domain_return(msg->ep.domain);
	return ret;
}

struct fi_ops_cm keel_msg_cm_ops = {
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
