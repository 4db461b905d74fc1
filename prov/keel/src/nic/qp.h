/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A QP, from creation to retirement. Callers hold the worker's lock.
 *
 * On some adapters, destroying a QP discards completions that were not yet polled, although the
 * peer got acks for them. So a QP is retired: put in the error state, drained, then destroyed.
 */
#ifndef KEEL_NIC_QP_H
#define KEEL_NIC_QP_H

#include "nic/poller.h"
#include "nic/srq.h"

#define KEEL_PSN_MASK 0xffffff

struct keel_qp;

struct keel_qp_ops {
	/* The adapter says that the QP has failed. The owner answers with keel_qp_retire(). */
	void (*broken)(struct keel_qp *qp, int cause);
	/* Every completion has been handled and the QP is gone. */
	void (*retired)(struct keel_qp *qp);
	/* The QP has halted, and is about to be destroyed. May be NULL. */
	void (*destroying)(struct keel_qp *qp);
	/*
	 * With an SRQ, the owner may be used between the end of `verbs` and the call of `retired`.
	 */
	bool allows_gap;
};

struct keel_qp_attr {
	enum ibv_qp_type type;
	struct keel_hw_cq *cq;	    /* with room for both depths, and one entry more */
	struct keel_hw_cq *recv_cq; /* if receives are to complete on another */
	struct keel_hw_srq *srq;
	uint32_t send_depth, recv_depth;
	uint32_t max_sge;
	uint32_t max_recv_sge; /* if it is not the same */
	uint32_t inline_size;  /* requested; `max_inline` has what is granted */
	uint8_t port;
	uint16_t pkey_index; /* these two for UD */
	uint32_t qkey;
};

struct keel_qp {
	struct keel_mlx5_qp mlx5;
	struct ibv_qp *verbs; /* NULL before creation and after destruction */
	enum keel_dp_kind kind;
	uint32_t max_inline;
	bool live;		/* it was given a peer, so there may be something to drain */
	bool reached_rts;	/* through keel_qp_connect() */
	bool retiring;		/* keel has put it in the error state */
	bool took_last_receive; /* IBV_EVENT_QP_LAST_WQE_REACHED has come */
	bool drain_wr_posted;
	bool flushed; /* every completion that it will ever have has been handled */
	/* Of a connected QP, except on iWARP: the path's MTU in bytes, and the peer's first PSN. */
	uint32_t mtu, first_psn;
	int32_t packets_taken; /* from the peer, once it is retired; negative if unknown */
	const struct keel_qp_ops *ops;
	struct keel_poller *poller;
	struct keel_nic *nic;
	uint64_t retiring_since;
	struct keel_remote_scratch peer_scratch;
	struct keel_async_sink sink;
	struct keel_work drain_wr; /* posted last, so its flush ends the drain */
	struct keel_timer timer;   /* drives the retirement */
};

/* Optional. It lets keel_qp_retire() be called although no QP has been created. */
void keel_qp_init(struct keel_qp *qp, struct keel_poller *poller, const struct keel_qp_ops *ops);

/*
 * Creates the QP on the adapter of its CQ. An RC QP takes receives, but no sends until it is
 * connected. Other types are ready to send.
 */
int keel_qp_create(struct keel_qp *qp, const struct keel_qp_attr *attr,
		   const struct keel_qp_ops *ops);

/*
 * Moves an RC QP to RTS, on the path that rdma_cm has found for `id`. `accepted` has the read
 * limits that the passive side is about to reply with, and is NULL on the active side. `max_mtu` is
 * the enum ibv_mtu of the passive side's port, or 0.
 */
int keel_qp_connect(struct keel_qp *qp, struct rdma_cm_id *id,
		    const struct rdma_conn_param *accepted, uint8_t max_mtu);

/* Before rdma_connect(). On iWARP the kernel then starts the QP, without keel_qp_connect(). */
static inline void keel_qp_note_request(struct keel_qp *qp)
{
	qp->live = qp->nic->caps.iwarp;
}

/* Prepares for keel_qp_prepare_empty_read(). `peer` is all zeros until the peer has sent it. */
int keel_qp_prepare_scratch(struct keel_qp *qp, struct keel_remote_scratch peer);
/*
 * Makes `wr` a read that moves none of the application's bytes. It needs no receive at the peer,
 * and completes only when all earlier work has been placed. `wr->sg_list` has room for one SGE.
 */
void keel_qp_prepare_empty_read(const struct keel_qp *qp, struct ibv_send_wr *wr);

/* The next PSN that a QP in the error state expected. False if the driver does not answer. */
bool keel_qp_query_final_psn(struct ibv_qp *verbs, uint32_t *psn);

/* Whether a post was refused only because the QP had failed, on a device that does so. */
bool keel_qp_refuses_late_work(const struct keel_qp *qp);
/* The cause with which a refused send fails the QP. It is logged, if it is the device's fault. */
int keel_qp_explain_refusal(const struct keel_qp *qp, int error);

/* For a datagram QP: halt flushes its work, and restart makes it ready under the same number. */
void keel_qp_halt(struct keel_qp *qp);
int keel_qp_restart(struct keel_qp *qp, const struct keel_qp_attr *attr);

/* For an RC QP. The control thread calls `retired` in bounded time. Repeating does nothing. */
void keel_qp_retire(struct keel_qp *qp);

/*
 * Destroys the QP now, for an owner that needs no more completions; `retired` is not called.
 * Some may still be handled during the call, and none after it. Not for completion handlers.
 */
void keel_qp_destroy(struct keel_qp *qp);
/* The same for a QP that never had any work. It polls nothing, so any code may call it. */
void keel_qp_discard(struct keel_qp *qp);

#endif
