/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * FI_EP_DGRAM: one QP, which the caller's registered buffers go straight to. A transport, UD or
 * UDP, gives it its address, its QP's type, and the way to each peer. All of it is inside the gate.
 */
#ifndef KEEL_DGRAM_EP_H
#define KEEL_DGRAM_EP_H

#include "core/ep.h"
#include "core/kind.h"
#include "core/peer_cache.h"
#include "dgram/frame.h"
#include "mem/buffers.h"
#include "util/hash.h"

/* keel's headers, and a receive's spill. */
#define KEEL_DGRAM_OWN_SEGMENTS 2

#define KEEL_DGRAM_INJECT_SIZE 256
#define KEEL_DGRAM_DEFAULT_DEPTH 256

struct keel_dgram;
struct keel_dgram_peer;

struct keel_dgram_transport {
	enum ibv_qp_type qp_type;
	size_t size, peer_size; /* of the structs that begin with keel_dgram and keel_dgram_peer */
	size_t grh_size;	/* bytes that the adapter puts in front of a received datagram */
	bool has_cq_data;

	/* Takes the address, and fills in `addr`, `qp_attr.port`, `mtu` and `can_offload`. */
	int (*bind)(struct keel_dgram *dgram, const void *addr, size_t len);
	/* These come before and after the QP is made. The first sets `framing` and `self`. */
	int (*prepare)(struct keel_dgram *dgram);
	int (*start)(struct keel_dgram *dgram);
	/* Gives up the address. It may be repeated. */
	void (*stop)(struct keel_dgram *dgram);
	/* Frees the rest, after the last completion. */
	void (*destroy)(struct keel_dgram *dgram);
	void (*gids_moved)(struct keel_dgram *dgram);

	/* One attempt, which ends in keel_dgram_peer_resolved() or _missed(), or in
	 * `cancel_resolve`. */
	void (*resolve)(struct keel_dgram_peer *peer);
	void (*cancel_resolve)(struct keel_dgram_peer *peer);
	/* Frees what its route holds. */
	void (*drop_route)(struct keel_dgram_peer *peer);
	/* Who sent a datagram; false if that is unknown. `frame` is NULL without checksums. */
	bool (*find_sender)(struct keel_dgram *dgram, const struct ibv_wc *wc, const void *grh,
			    const struct keel_frame *frame, union keel_addr *sender);
};

/* Operations are made once, and pass through these lists. */
struct keel_dgram_queue {
	uint32_t depth;
	void *operations;
	struct keel_list free;
	struct keel_list ready; /* accepted, and not yet given to the adapter */
	struct keel_list posted;
	struct keel_buffers headers; /* one for each operation */
};

struct keel_dgram {
	struct keel_ep ep;
	const struct keel_dgram_transport *transport;
	struct keel_qp qp;
	bool running; /* the QP takes work */
	struct keel_dgram_queue tx, rx;
	struct keel_task doorbell;
	struct keel_buffers spill; /* for what does not fit a receive */

	bool csum_wanted, can_offload;
	enum fi_keel_csum csum;
	enum keel_framing framing;
	struct keel_frame_end self;
	size_t mtu;	    /* bytes that the QP carries in one datagram, keel's headers included */
	size_t max_payload; /* once enabled */
	size_t iov_limit;
	const struct keel_subscription *subscription; /* NULL with no EQ */
	struct fi_keel_dgram_totals totals;

	union keel_addr addr;
	struct keel_peer_cache by_addr;
	struct keel_hash by_name;
	struct keel_list peers;
	struct keel_av_observer av_observer;

	struct keel_qp_attr qp_attr;
	struct keel_hw_cq *hw_cq;
	struct keel_timer restart_timer;
	uint64_t halted_at;
	bool send_failed; /* the adapter has named the send that stopped the QP */
};

/* For a kind's `describe` and `open_ep`. */
void keel_dgram_describe(struct fi_info *info, const struct keel_port_addr *port_addr,
			 size_t max_payload);
int keel_dgram_open(struct keel_domain *domain, const struct fi_info *info,
		    const struct keel_dgram_transport *transport, struct fid_ep **fid,
		    void *context);

static inline struct keel_dgram *keel_dgram_of(struct keel_ep *ep)
{
	return keel_container_of(ep, struct keel_dgram, ep);
}

static inline struct keel_dgram *keel_dgram_of_fid(struct fid *fid)
{
	return keel_container_of(fid, struct keel_dgram, ep.fid.fid);
}

#endif
