/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/ethernet.h"

#include <net/ethernet.h>
#include <string.h>

#include "core/memory.h"
#include "core/offload.h"
#include "core/port.h"
#include "core/queues.h"
#include "core/steering.h"

enum {
	OUTBOX_DEPTH = 256
};

bool sim_outbox_open(struct sim_port *port)
{
	return sim_queue_init(&port->outbox, OUTBOX_DEPTH, 0, sizeof(struct sim_frame));
}

const struct sim_frame *sim_outbox_take(struct sim_port *port)
{
	struct sim_queue *outbox = &port->outbox;

	return outbox->freed == outbox->posted ? NULL : sim_queue_slot(outbox, outbox->freed++);
}

bool sim_outbox_is_full(const struct sim_port *port)
{
	return port->outbox.depth && sim_queue_is_full(&port->outbox);
}

static void put_out(struct sim_port *port, const struct sim_frame *frame, enum sim_side side)
{
	struct sim_frame *slot;

	if (sim_queue_is_full(&port->outbox))
		return;
	slot = sim_queue_slot(&port->outbox, port->outbox.posted);
	slot->side = side;
	slot->len = frame->len;
	memcpy(slot->bytes, frame->bytes, frame->len);
	port->outbox.posted++;
}

static bool carries(const struct sim_port *port, const struct sim_frame *frame)
{
	return sim_port_is_up(port) && frame->len <= ETH_HLEN + port->ip_mtu;
}

static void pad(struct sim_frame *frame)
{
	while (frame->len < ETH_ZLEN)
		frame->bytes[frame->len++] = 0;
}

static struct sim_qp *receive(struct sim_qp *qp, struct sim_frame *frame)
{
	const struct sim_span bytes = sim_span_own(frame->bytes, frame->len);
	struct ibv_wc wc = { .opcode = IBV_WC_RECV, .byte_len = frame->len };
	struct sim_span buffer;
	enum ibv_wc_status status;

	sim_world->counts.frames_steered++;
	if (!sim_qp_listens(qp))
		return NULL;
	status = sim_open_recv(qp, frame->len, &buffer);
	if (status)
		return status == IBV_WC_RNR_RETRY_EXC_ERR ? NULL : qp;
	wc.wc_flags = sim_offload_receive(qp, frame->bytes, frame->len);
	if (!sim_copy(&buffer, &bytes))
		sim_complete_recv(qp, wc, false);
	return NULL;
}

static struct sim_port *find_addressee(const struct sim_frame *frame)
{
	struct sim_port *port;

	sim_for_each_port(port) {
		if (sim_port_link(port) != SIM_INFINIBAND &&
		    !memcmp(port->mac, frame->bytes, ETH_ALEN))
			return port;
	}
	return NULL;
}

struct sim_qp *sim_frame_from_qp(struct sim_port *port, struct sim_frame *frame)
{
	struct sim_port *to = find_addressee(frame);
	struct sim_qp *qp;

	pad(frame);
	qp = to ? sim_steer(to, frame->bytes, frame->len) : NULL;
	sim_damage(frame->bytes, frame->len);
	if (!carries(port, frame) ||
	    (to && (!carries(to, frame) || port->cut_from[to->device][to->number - 1])))
		return NULL;
	if (qp)
		return receive(qp, frame);
	put_out(to ? to : port, frame, to ? SIM_KERNEL : SIM_WIRE);
	return NULL;
}

struct sim_qp *sim_frame_from_wire(struct sim_port *port, struct sim_frame *frame)
{
	struct sim_qp *qp;

	if (!carries(port, frame))
		return NULL;
	pad(frame);
	qp = sim_steer(port, frame->bytes, frame->len);
	if (!qp) {
		put_out(port, frame, SIM_KERNEL);
		return NULL;
	}
	/* Only here, so that the kernels' own talk does not count towards the Nth frame. */
	sim_damage(frame->bytes, frame->len);
	return receive(qp, frame);
}

void sim_frame_from_kernel(struct sim_port *port, struct sim_frame *frame)
{
	pad(frame);
	if (carries(port, frame))
		put_out(port, frame, SIM_WIRE);
}
