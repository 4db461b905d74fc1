/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/operation.h"

#include <errno.h>
#include <net/ethernet.h>

#include "core/address.h"
#include "core/ethernet.h"
#include "core/late_writes.h"
#include "core/memory.h"
#include "core/offload.h"
#include "core/port.h"
#include "core/queues.h"

#define USE_OWN_QKEY 0x80000000U

static struct sim_outcome result(enum ibv_wc_status status)
{
	return (struct sim_outcome){ .status = status };
}

static struct sim_outcome refusal(enum ibv_wc_status status, enum ibv_event_type event)
{
	return (struct sim_outcome){ status, true, event, NULL };
}

static struct sim_outcome copied(int error)
{
	if (error == ESRCH)
		return result(IBV_WC_RETRY_EXC_ERR);
	/* Real pages would have stayed pinned, and the mistake would have gone unseen. */
	if (error)
		sim_log("registered memory was unmapped or protected while in use");
	return result(error ? IBV_WC_LOC_PROT_ERR : IBV_WC_SUCCESS);
}

static struct sim_outcome copy(const struct sim_span *to, const struct sim_span *from)
{
	return copied(sim_copy(to, from));
}

bool sim_is_local(const struct sim_send *send)
{
	return send->wr.opcode == IBV_WR_BIND_MW || send->wr.opcode == IBV_WR_LOCAL_INV;
}

enum ibv_wc_opcode sim_completion_opcode(const struct sim_send *send)
{
	switch (send->wr.opcode) {
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return IBV_WC_RDMA_WRITE;
	case IBV_WR_RDMA_READ:
		return IBV_WC_RDMA_READ;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		return IBV_WC_COMP_SWAP;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return IBV_WC_FETCH_ADD;
	case IBV_WR_BIND_MW:
		return IBV_WC_BIND_MW;
	case IBV_WR_LOCAL_INV:
		return IBV_WC_LOCAL_INV;
	default:
		return IBV_WC_SEND;
	}
}

static struct ibv_wc describe_arrival(const struct sim_qp *qp, const struct sim_send *send)
{
	enum ibv_wr_opcode opcode = send->wr.opcode;
	struct ibv_wc wc = { .opcode = opcode == IBV_WR_RDMA_WRITE_WITH_IMM
					       ? IBV_WC_RECV_RDMA_WITH_IMM
					       : IBV_WC_RECV,
			     .byte_len = send->len,
			     .src_qp = qp->object.ref };

	if (opcode != IBV_WR_SEND) {
		wc.wc_flags = opcode == IBV_WR_SEND_WITH_INV ? IBV_WC_WITH_INV : IBV_WC_WITH_IMM;
		wc.imm_data = send->wr.imm_data;
	}
	return wc;
}

/* Finds the next receive's memory. If that is not fit, fails the receive and says why. */
static struct sim_outcome open_recv(struct sim_qp *target, uint64_t len, struct sim_span *span)
{
	enum ibv_wc_status status = sim_open_recv(target, len, span);

	if (!status || status == IBV_WC_RNR_RETRY_EXC_ERR)
		return result(status);
	return refusal(status == IBV_WC_LOC_LEN_ERR ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_OP_ERR,
		       0);
}

static struct sim_outcome do_send(struct sim_qp *qp, const struct sim_send *send,
				  const struct sim_span *payload, struct sim_qp *target)
{
	struct sim_span buffer;
	struct sim_outcome outcome = open_recv(target, send->len, &buffer);

	if (!outcome.status)
		outcome = copy(&buffer, payload);
	if (outcome.status)
		return outcome;
	if (payload->len < send->len) {
		sim_strand_recv(target);
		return outcome;
	}
	if (send->wr.opcode == IBV_WR_SEND_WITH_INV &&
	    sim_window_invalidate(target, send->wr.invalidate_rkey))
		return refusal(IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
	sim_complete_recv(target, describe_arrival(qp, send),
			  send->wr.send_flags & IBV_SEND_SOLICITED);
	return outcome;
}

static struct sim_outcome deliver_datagram(struct sim_qp *qp, const struct sim_send *send,
					   uint8_t *bytes, struct sim_qp *target)
{
	const struct sim_port *port = sim_port_get(qp->object.device, qp->attr.port_num);
	const struct ibv_ah_attr *path = &send->ah_attr;
	const struct sim_span payload = sim_span_own(bytes, send->len);
	struct ibv_wc wc = describe_arrival(qp, send);
	struct ibv_grh grh = { 0 };
	struct sim_span buffer, header = sim_span_own(&grh, sizeof(grh));
	struct sim_outcome outcome = open_recv(target, sizeof(grh) + send->len, &buffer);

	if (!outcome.status && path->is_global) {
		sim_header_write(&grh, &port->gids[path->grh.sgid_index].gid, &path->grh,
				 send->len);
		wc.wc_flags |= IBV_WC_GRH;
		outcome = copy(&buffer, &header);
	}
	if (!outcome.status) {
		sim_span_skip(&buffer, sizeof(grh));
		outcome = copy(&buffer, &payload);
	}
	if (!outcome.status) {
		wc.wc_flags |= sim_offload_receive(target, bytes, send->len);
		wc.byte_len += sizeof(grh);
		wc.slid =
			sim_port_link(port) == SIM_INFINIBAND ? port->lid + path->src_path_bits : 0;
		sim_complete_recv(target, wc, send->wr.send_flags & IBV_SEND_SOLICITED);
	}
	outcome.status = IBV_WC_SUCCESS;
	return outcome;
}

/* A datagram that cannot be delivered is dropped, and its sender never hears of it. */
static struct sim_outcome do_datagram(struct sim_qp *qp, const struct sim_send *send,
				      const struct sim_span *payload, struct sim_qp *target)
{
	uint32_t qkey = send->wr.wr.ud.remote_qkey;
	struct sim_outcome outcome;
	uint8_t bytes[SIM_MTU];

	if (send->ah_pd != qp->pd)
		return result(IBV_WC_LOC_QP_OP_ERR);
	if (send->len > SIM_MTU)
		return result(IBV_WC_LOC_LEN_ERR);
	outcome = copied(sim_gather(bytes, payload));
	if (outcome.status)
		return outcome;
	sim_offload_send(qp, send, bytes);
	sim_damage(bytes, send->len);
	if (!target || target->attr.qkey != (qkey & USE_OWN_QKEY ? qp->attr.qkey : qkey))
		return outcome;
	return deliver_datagram(qp, send, bytes, target);
}

static struct sim_outcome do_frame(struct sim_qp *qp, const struct sim_send *send,
				   const struct sim_span *payload)
{
	struct sim_port *port = sim_port_get(qp->object.device, qp->attr.port_num);
	struct sim_outcome outcome;
	struct sim_frame frame;

	if (send->len < ETH_HLEN || send->len > sizeof(frame.bytes))
		return result(IBV_WC_LOC_LEN_ERR);
	/* A raw-packet QP has no timeout, so it waits for as long as the wire is busy. */
	if (sim_outbox_is_full(port))
		return result(IBV_WC_RETRY_EXC_ERR);
	outcome = copied(sim_gather(frame.bytes, payload));
	if (outcome.status)
		return outcome;
	frame.len = send->len;
	sim_offload_send(qp, send, frame.bytes);
	outcome.steered_to = sim_frame_from_qp(port, &frame);
	outcome.target_fails = outcome.steered_to;
	return outcome;
}

static struct sim_outcome do_write(struct sim_qp *qp, const struct sim_send *send,
				   const struct sim_span *payload, struct sim_qp *target)
{
	bool takes_recv = send->wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	struct sim_outcome outcome;
	struct sim_span remote;
	sim_ref pd;

	if (takes_recv && !sim_next_recv(target, &pd))
		return result(IBV_WC_RNR_RETRY_EXC_ERR);
	if (!sim_span_remote(&remote, target, send->wr.wr.rdma.remote_addr, send->len,
			     send->wr.wr.rdma.rkey, IBV_ACCESS_REMOTE_WRITE))
		return refusal(IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);
	outcome = copied(sim_write_place(target, &remote, payload));
	if (!outcome.status && takes_recv && payload->len == send->len)
		sim_complete_recv(target, describe_arrival(qp, send),
				  send->wr.send_flags & IBV_SEND_SOLICITED);
	return outcome;
}

static struct sim_outcome do_read(const struct sim_send *send, const struct sim_span *sink,
				  struct sim_qp *target)
{
	struct sim_span remote, rest = *sink;

	if (!sim_span_remote(&remote, target, send->wr.wr.rdma.remote_addr, send->len,
			     send->wr.wr.rdma.rkey, IBV_ACCESS_REMOTE_READ))
		return refusal(IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);
	/* An empty read need not cross the target's bus. */
	if (send->len) {
		sim_world->counts.reads += !send->moved;
		sim_writes_push(target);
	}
	if (send->moved && send->moved >= sink->len)
		return result(IBV_WC_SUCCESS);
	sim_span_trim(&remote, sink->len);
	sim_span_skip(&remote, send->moved);
	sim_span_skip(&rest, send->moved);
	return copy(&rest, &remote);
}

/* Atomic among adapters, under the world's lock, and not with the CPU: IBV_ATOMIC_HCA. */
static struct sim_outcome do_atomic(const struct sim_send *send, const struct sim_span *sink,
				    struct sim_qp *target)
{
	uint64_t operand = send->wr.wr.atomic.compare_add, old = 0, new;
	struct sim_span remote, before = sim_span_own(&old, sizeof(old));
	struct sim_span after = sim_span_own(&new, sizeof(new));
	struct sim_outcome outcome;

	if (send->len != sizeof(old))
		return result(IBV_WC_LOC_LEN_ERR);
	if (send->wr.wr.atomic.remote_addr % sizeof(old))
		return refusal(IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
	if (!sim_span_remote(&remote, target, send->wr.wr.atomic.remote_addr, sizeof(old),
			     send->wr.wr.atomic.rkey, IBV_ACCESS_REMOTE_ATOMIC))
		return refusal(IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);
	sim_writes_push(target);
	outcome = copy(&before, &remote);
	if (send->wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		new = old + operand;
	else
		new = old == operand ? send->wr.wr.atomic.swap : old;
	if (!outcome.status)
		outcome = copy(&remote, &after);
	/* It has taken effect, so it must not be tried again if the requester has gone. */
	if (!outcome.status && sim_copy(sink, &before))
		outcome.status = IBV_WC_LOC_PROT_ERR;
	return outcome;
}

static bool open_local(struct sim_span *span, const struct sim_qp *qp, struct sim_send *send,
		       bool fetches)
{
	unsigned int access = fetches ? IBV_ACCESS_LOCAL_WRITE : 0;

	if (send->wr.send_flags & IBV_SEND_INLINE) {
		*span = sim_span_own(send->sge, send->len);
		return true;
	}
	/* On iWARP the answer to a read is a write. */
	if (fetches && sim_profile_of(&qp->object)->link == SIM_IWARP)
		access |= IBV_ACCESS_REMOTE_WRITE;
	return sim_span_local(span, qp, qp->pd, send->sge, send->wr.num_sge, access);
}

static bool target_allows(const struct sim_qp *target, enum ibv_wc_opcode kind)
{
	unsigned int rights = target->attr.qp_access_flags;

	if (kind == IBV_WC_SEND || kind == IBV_WC_RDMA_WRITE)
		return kind == IBV_WC_SEND || (rights & IBV_ACCESS_REMOTE_WRITE);
	return target->attr.max_dest_rd_atomic &&
	       (rights &
		(kind == IBV_WC_RDMA_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_ATOMIC));
}

struct sim_outcome sim_operate(struct sim_qp *qp, struct sim_send *send, struct sim_qp *target,
			       uint64_t arriving)
{
	enum ibv_wc_opcode kind = sim_completion_opcode(send);
	bool fetches = kind != IBV_WC_SEND && kind != IBV_WC_RDMA_WRITE;
	struct sim_span local;

	if (kind == IBV_WC_BIND_MW)
		return result(sim_window_bind(qp, send));
	if (kind == IBV_WC_LOCAL_INV)
		return result(sim_window_invalidate(qp, send->wr.invalidate_rkey));
	if (send->len > sim_profile_of(&qp->object)->max_msg_size)
		return result(IBV_WC_LOC_LEN_ERR);
	if (!open_local(&local, qp, send, fetches))
		return result(IBV_WC_LOC_PROT_ERR);
	if (qp->type == IBV_QPT_UD)
		return do_datagram(qp, send, &local, target);
	if (qp->type == IBV_QPT_RAW_PACKET)
		return do_frame(qp, send, &local);
	if (!target)
		return result(IBV_WC_RETRY_EXC_ERR);
	if (!target_allows(target, kind))
		return refusal(IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
	sim_span_trim(&local, arriving);
	if (!fetches)
		return (kind == IBV_WC_SEND ? do_send : do_write)(qp, send, &local, target);
	if (!qp->attr.max_rd_atomic)
		return result(IBV_WC_LOC_QP_OP_ERR);
	return (kind == IBV_WC_RDMA_READ ? do_read : do_atomic)(send, &local, target);
}

bool sim_read_slice(struct sim_qp *qp, struct sim_send *read, struct sim_qp *target, uint64_t len)
{
	if (sim_operate(qp, read, target, read->moved + len).status)
		return false;
	read->moved += len;
	return true;
}
