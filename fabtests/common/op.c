/* SPDX-License-Identifier: BSD-2-Clause */
#include "op.h"

#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "owned.h"

/* The arguments of an operation in the shapes that the calls want them. */
struct args {
	struct fid_ep *ep;
	void *buf;
	size_t len;
	struct iovec iov[MAX_PIECES];
	void *desc[MAX_PIECES];
	size_t count;
	fi_addr_t peer;
	void *context;
};

static void gather(struct args *a, struct node *node, const struct op *op, fi_addr_t default_peer)
{
	a->ep = node->ep;
	a->buf = call_injects(op->call) ? host_view(op->buf).data : op->buf.data;
	a->len = op->buf.len;
	a->count = buffer_iov(op->buf, a->iov);
	a->desc[0] = op->buf.desc;
	for (size_t i = 1; i < a->count; i++)
		a->desc[i] = op->buf.desc;
	a->peer = op->peer ? *op->peer : default_peer;
	a->context = op->context ? op->context : op->buf.data;
}

static struct fi_msg untagged_msg(struct args *a, const struct op *op)
{
	return (struct fi_msg){ .msg_iov = a->count ? a->iov : NULL,
				.desc = a->count ? a->desc : NULL,
				.iov_count = a->count,
				.addr = a->peer,
				.context = a->context,
				.data = op->data };
}

static struct fi_msg_tagged tagged_msg(struct args *a, const struct op *op)
{
	struct fi_msg msg = untagged_msg(a, op);

	return (struct fi_msg_tagged){ msg.msg_iov, msg.desc,	msg.iov_count, msg.addr,
				       op->tag,	    op->ignore, msg.context,   msg.data };
}

static struct fi_msg_rma rma_msg(struct args *a, const struct op *op, struct fi_rma_iov *remote)
{
	struct iovec iov[MAX_PIECES];
	size_t count = buffer_iov(op->remote, iov);

	for (size_t i = 0; i < count; i++) {
		remote[i].addr = op->remote.addr + ((uint8_t *)iov[i].iov_base - op->remote.data);
		remote[i].len = iov[i].iov_len;
		remote[i].key = op->remote.key;
	}
	return (struct fi_msg_rma){ a->iov, a->desc, a->count,	 a->peer,
				    remote, count,   a->context, op->data };
}

static ssize_t send_untagged(struct args *a, const struct op *op)
{
	struct fi_msg msg = untagged_msg(a, op);

	switch (op->call) {
	case CALL_PLAIN:
		return fi_send(a->ep, a->buf, a->len, a->desc[0], a->peer, a->context);
	case CALL_VECTOR:
		return fi_sendv(a->ep, a->iov, a->desc, a->count, a->peer, a->context);
	case CALL_DATA:
		return fi_senddata(a->ep, a->buf, a->len, a->desc[0], op->data, a->peer,
				   a->context);
	case CALL_INJECT:
		return fi_inject(a->ep, a->buf, a->len, a->peer);
	case CALL_INJECT_DATA:
		return fi_injectdata(a->ep, a->buf, a->len, op->data, a->peer);
	default:
		return fi_sendmsg(a->ep, &msg, op->flags);
	}
}

static ssize_t send_tagged(struct args *a, const struct op *op)
{
	struct fi_msg_tagged msg = tagged_msg(a, op);

	switch (op->call) {
	case CALL_PLAIN:
		return fi_tsend(a->ep, a->buf, a->len, a->desc[0], a->peer, op->tag, a->context);
	case CALL_VECTOR:
		return fi_tsendv(a->ep, a->iov, a->desc, a->count, a->peer, op->tag, a->context);
	case CALL_DATA:
		return fi_tsenddata(a->ep, a->buf, a->len, a->desc[0], op->data, a->peer, op->tag,
				    a->context);
	case CALL_INJECT:
		return fi_tinject(a->ep, a->buf, a->len, a->peer, op->tag);
	case CALL_INJECT_DATA:
		return fi_tinjectdata(a->ep, a->buf, a->len, op->data, a->peer, op->tag);
	default:
		return fi_tsendmsg(a->ep, &msg, op->flags);
	}
}

ssize_t op_send(struct node *node, const struct op *op)
{
	struct args a;

	gather(&a, node, op, node->peer);
	return op->tag ? send_tagged(&a, op) : send_untagged(&a, op);
}

static ssize_t recv_untagged(struct args *a, const struct op *op)
{
	struct fi_msg msg = untagged_msg(a, op);

	if (op->call == CALL_PLAIN)
		return fi_recv(a->ep, a->buf, a->len, a->desc[0], a->peer, a->context);
	if (op->call == CALL_VECTOR)
		return fi_recvv(a->ep, a->iov, a->desc, a->count, a->peer, a->context);
	return fi_recvmsg(a->ep, &msg, op->flags);
}

static ssize_t recv_tagged(struct args *a, const struct op *op)
{
	struct fi_msg_tagged msg = tagged_msg(a, op);

	if (op->call == CALL_PLAIN)
		return fi_trecv(a->ep, a->buf, a->len, a->desc[0], a->peer, op->tag, op->ignore,
				a->context);
	if (op->call == CALL_VECTOR)
		return fi_trecvv(a->ep, a->iov, a->desc, a->count, a->peer, op->tag, op->ignore,
				 a->context);
	return fi_trecvmsg(a->ep, &msg, op->flags);
}

ssize_t op_recv(struct node *node, const struct op *op)
{
	struct args a;

	gather(&a, node, op, FI_ADDR_UNSPEC);
	if (node->scalable)
		a.ep = node->rx_ep;
	return op->tag || op->ignore ? recv_tagged(&a, op) : recv_untagged(&a, op);
}

ssize_t op_write(struct node *node, const struct op *op)
{
	struct fi_rma_iov remote[MAX_PIECES];
	uint64_t addr = op->remote.addr;
	uint64_t key = op->remote.key;
	struct fi_msg_rma msg;
	struct args a;

	gather(&a, node, op, node->peer);
	switch (op->call) {
	case CALL_PLAIN:
		return fi_write(a.ep, a.buf, a.len, a.desc[0], a.peer, addr, key, a.context);
	case CALL_VECTOR:
		return fi_writev(a.ep, a.iov, a.desc, a.count, a.peer, addr, key, a.context);
	case CALL_DATA:
		return fi_writedata(a.ep, a.buf, a.len, a.desc[0], op->data, a.peer, addr, key,
				    a.context);
	case CALL_INJECT:
		return fi_inject_write(a.ep, a.buf, a.len, a.peer, addr, key);
	case CALL_INJECT_DATA:
		return fi_inject_writedata(a.ep, a.buf, a.len, op->data, a.peer, addr, key);
	default:
		msg = rma_msg(&a, op, remote);
		return fi_writemsg(a.ep, &msg, op->flags);
	}
}

ssize_t op_read(struct node *node, const struct op *op)
{
	struct fi_rma_iov remote[MAX_PIECES];
	struct fi_msg_rma msg;
	struct args a;

	gather(&a, node, op, node->peer);
	if (op->call == CALL_PLAIN)
		return fi_read(a.ep, a.buf, a.len, a.desc[0], a.peer, op->remote.addr,
			       op->remote.key, a.context);
	if (op->call == CALL_VECTOR)
		return fi_readv(a.ep, a.iov, a.desc, a.count, a.peer, op->remote.addr,
				op->remote.key, a.context);
	msg = rma_msg(&a, op, remote);
	return fi_readmsg(a.ep, &msg, op->flags);
}

void op_post(op_call *call, struct node *node, const struct op *op)
{
	ssize_t posting;

	wait_until((posting = call(node, op)) != -FI_EAGAIN);
	must(posting);
}

uint64_t widest_data(const struct node *node)
{
	size_t size = node->info->domain_attr->cq_data_size;

	if (!size)
		return 0;
	require(size >= 4 && size <= 8);
	return 0xf1e2d3c4b5a69788 >> (64 - 8 * size);
}
