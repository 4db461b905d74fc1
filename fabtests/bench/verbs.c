/* SPDX-License-Identifier: BSD-2-Clause */
/* The floor: one bare RC QP, registered buffers, and inline sends with few completions. */
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <string.h>

#include "port.h"

enum {
	SIGNAL_INTERVAL = 32,
	POLL_BATCH = 16,
	INLINE_STEP = 32,
	MOST_INLINE = 256,
	RESOLVE_MS = 10000,
	RETRIES = 7
};

struct verbs_port {
	struct port port;
	struct rdma_event_channel *channel;
	struct sockaddr_storage source;
	struct ibv_mr *mr;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	uint32_t max_inline;
	uint64_t posted, retired;
	struct ibv_send_wr wr;
	struct ibv_sge sge;
	bool connected;
};

static struct verbs_port *verbs_port_of(struct port *port)
{
	return (struct verbs_port *)port;
}

static struct port *open_port(void *memory, size_t size, struct name *name)
{
	struct verbs_port *port = allocate(sizeof(*port));
	struct rdma_cm_id *listener;
	struct addrinfo *source;
	struct ibv_pd *pd;

	if (getaddrinfo(options.address, NULL, NULL, &source))
		die("cannot resolve %s", options.address);
	memcpy(&port->source, source->ai_addr, source->ai_addrlen);
	freeaddrinfo(source);
	port->channel = rdma_create_event_channel();
	require(port->channel && !fcntl(port->channel->fd, F_SETFL, O_NONBLOCK), "opening rdma_cm");
	require(!rdma_create_id(port->channel, &listener, NULL, RDMA_PS_TCP) &&
			!rdma_bind_addr(listener, (struct sockaddr *)&port->source) &&
			listener->verbs && !rdma_listen(listener, 1),
		"listening on the adapter");
	memcpy(name, rdma_get_local_addr(listener), sizeof(port->source));
	pd = ibv_alloc_pd(listener->verbs);
	require(pd, "ibv_alloc_pd");
	port->mr = ibv_reg_mr(pd, memory, size, IBV_ACCESS_LOCAL_WRITE);
	require(port->mr, "ibv_reg_mr");
	port->cq = ibv_create_cq(listener->verbs, 2 * PORT_DEPTH, NULL, NULL, 0);
	require(port->cq, "ibv_create_cq");
	port->wr =
		(struct ibv_send_wr){ .sg_list = &port->sge, .num_sge = 1, .opcode = IBV_WR_SEND };
	port->sge.lkey = port->mr->lkey;
	return &port->port;
}

static void meet(struct port *base, const struct name *peer, bool calls)
{
	struct verbs_port *port = verbs_port_of(base);
	struct sockaddr_storage dest;
	struct rdma_cm_id *id;

	if (!calls)
		return;
	memcpy(&dest, peer, sizeof(dest));
	require(!rdma_create_id(port->channel, &id, NULL, RDMA_PS_TCP) &&
			!rdma_resolve_addr(id, (struct sockaddr *)&port->source,
					   (struct sockaddr *)&dest, RESOLVE_MS),
		"rdma_resolve_addr");
}

static void create_qp(struct verbs_port *port, struct rdma_cm_id *id)
{
	for (int size = MOST_INLINE; size >= 0 && !port->qp; size -= INLINE_STEP) {
		struct ibv_qp_init_attr attr = { .send_cq = port->cq,
						 .recv_cq = port->cq,
						 .cap = { PORT_DEPTH, PORT_DEPTH, 1, 1, size },
						 .qp_type = IBV_QPT_RC };

		if (!rdma_create_qp(id, port->mr->pd, &attr)) {
			port->qp = id->qp;
			port->max_inline = attr.cap.max_inline_data;
		}
	}
	require(port->qp, "rdma_create_qp");
}

static void handle_event(struct verbs_port *port, const struct rdma_cm_event *event)
{
	struct rdma_conn_param param = { .retry_count = RETRIES, .rnr_retry_count = RETRIES };

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		require(!rdma_resolve_route(event->id, RESOLVE_MS), "rdma_resolve_route");
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		create_qp(port, event->id);
		require(!rdma_connect(event->id, &param), "rdma_connect");
		break;
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		create_qp(port, event->id);
		require(!rdma_accept(event->id, &param), "rdma_accept");
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		port->connected = true;
		break;
	default:
		die("connecting ended with %s", rdma_event_str(event->event));
	}
}

static bool is_ready(struct port *base)
{
	struct verbs_port *port = verbs_port_of(base);
	struct rdma_cm_event *event;

	if (rdma_get_cm_event(port->channel, &event)) {
		require(errno == EAGAIN, "rdma_get_cm_event");
	} else {
		handle_event(port, event);
		rdma_ack_cm_event(event);
	}
	return port->connected;
}

static void post_recv(struct port *base, void *buf, size_t len, uint64_t tag)
{
	struct verbs_port *port = verbs_port_of(base);
	struct ibv_sge sge = { (uintptr_t)buf, len, port->sge.lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *refused;

	if (ibv_post_recv(port->qp, &wr, &refused))
		die("a receive was refused");
}

/* An id holds the count of sends, and in its lowest bit whether this one is awaited. */
static bool send_message(struct port *base, const void *buf, size_t len, uint64_t tag)
{
	struct verbs_port *port = verbs_port_of(base);
	struct ibv_send_wr *refused;

	if (port->posted - port->retired == PORT_DEPTH)
		return false;
	port->sge.addr = (uintptr_t)buf;
	port->sge.length = len;
	port->wr.wr_id = ++port->posted << 1;
	if (len > port->max_inline) {
		port->wr.wr_id |= 1;
		port->wr.send_flags = IBV_SEND_SIGNALED;
	} else {
		port->wr.send_flags =
			IBV_SEND_INLINE | (port->posted % SIGNAL_INTERVAL ? 0 : IBV_SEND_SIGNALED);
		base->sent++;
	}
	if (ibv_post_send(port->qp, &port->wr, &refused))
		die("a send was refused");
	return true;
}

static void poll_cq(struct port *base)
{
	struct verbs_port *port = verbs_port_of(base);
	struct ibv_wc wc[POLL_BATCH];
	int count = ibv_poll_cq(port->cq, POLL_BATCH, wc);

	for (int i = 0; i < count; i++) {
		if (wc[i].status)
			die("a work request failed: %s", ibv_wc_status_str(wc[i].status));
		if (wc[i].opcode == IBV_WC_RECV) {
			base->received++;
		} else {
			port->retired = wc[i].wr_id >> 1;
			base->sent += wc[i].wr_id & 1;
		}
	}
}

const struct stack verbs_stack = {
	.name = "raw",
	.open = open_port,
	.meet = meet,
	.is_ready = is_ready,
	.post_recv = post_recv,
	.send = send_message,
	.poll = poll_cq,
};
