/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * FI_EP_DGRAM: one QP, which uses the caller's registered buffers directly. A transport, UD or UDP,
 * provides the address, the QP type and the routes. The worker's lock protects all of this.
 */
#ifndef KEEL_DGRAM_EP_H
#define KEEL_DGRAM_EP_H

#include "core/ep.h"
#include "core/kind.h"
#include "core/peer_cache.h"
#include "dgram/frame.h"
#include "mem/buffers.h"
#include "util/hash.h"
#include "util/iov.h"

/* Segments that keel adds to a work request: its headers, and a receive's spill buffer. */
#define KEEL_DGRAM_OWN_SEGMENTS 2

#define KEEL_DGRAM_INJECT_SIZE 256
#define KEEL_DGRAM_LARGEST_INJECT 4096 /* on request, if a datagram can be so long */
#define KEEL_DGRAM_DEFAULT_DEPTH 256

struct keel_dgram;
struct keel_dgram_peer;

/* What differs between UD and UDP. */
struct keel_dgram_transport {
	enum ibv_qp_type qp_type;
	enum keel_framing framing; /* used if checksums are on */
	size_t size, peer_size; /* of the structs that begin with keel_dgram and keel_dgram_peer */
	size_t grh_size;	/* bytes that the adapter puts in front of a received datagram */
	unsigned int renewals_per_second; /* of the routes of all peers together */
	bool has_cq_data;

	/* These two fill in `local`. `prepare` is called just before the QP is created. */
	int (*bind)(struct keel_dgram *dgram, const void *addr, size_t len);
	int (*prepare)(struct keel_dgram *dgram);
	/* Makes the new QP reachable. */
	int (*start)(struct keel_dgram *dgram);
	/* Releases the address. It may be called again. */
	void (*stop)(struct keel_dgram *dgram);
	void (*gids_moved)(struct keel_dgram *dgram);

	/* One attempt: it ends in keel_dgram_peer_resolved() or _unresolved(), or is canceled. */
	void (*resolve)(struct keel_dgram_peer *peer);
	void (*cancel_resolve)(struct keel_dgram_peer *peer);
	void (*drop_route)(struct keel_dgram_peer *peer);
	/* Returns false if the source is unknown. `frame` is NULL if checksums are off. */
	bool (*find_sender)(struct keel_dgram *dgram, const struct ibv_wc *wc, const void *grh,
			    const struct keel_frame *frame, union keel_addr *sender);
};

/* Where the endpoint is bound. The transport owns it. */
struct keel_dgram_local {
	union keel_addr addr;
	struct keel_frame_end self; /* `addr`, as the IP and UDP headers have it */
	uint8_t port;		    /* of the adapter */
	uint16_t pkey_index;	    /* UD only */
	uint32_t qkey;		    /* UD only */
	size_t mtu;		    /* the longest datagram, with keel's headers */
	bool can_offload;	    /* the adapter computes and verifies checksums */
};

/* The QP and its recovery. queue.c owns it. */
struct keel_dgram_hw {
	struct keel_qp qp;
	struct keel_qp_attr attr; /* kept for a restart */
	struct keel_hw_cq *cq;
	bool running;	    /* the QP accepts work */
	uint64_t halted_at; /* when it last failed */
	struct keel_timer restart_timer;
	void (*restarted)(struct keel_dgram *dgram);
};

/* A fixed set of operations. Each is on one of these lists, or is a send waiting for a route. */
struct keel_dgram_queue {
	uint32_t depth;
	void *operations; /* an array of `depth` */
	struct keel_list free;
	struct keel_list ready; /* accepted, and not yet posted */
	struct keel_list posted;
	struct keel_buffers headers; /* one for each operation */
};

/* The receives of an endpoint, or of a shared receive context. recv.c owns it. */
struct keel_dgram_rx {
	struct keel_dgram_queue queue;
	struct keel_buffers spill; /* for the bytes that do not fit a receive */
	struct keel_ep *ep;
	size_t header_room, max_payload, iov_limit, max_sge;
	/* Only a shared context has these. */
	struct keel_hw_srq *srq;
	struct keel_hw_cq *cq;
	struct keel_hash endpoints; /* by QP number */
};

/* `cause` is 0 if the peer now has a route, else why its waiting sends must fail. */
typedef void keel_dgram_route_fn(struct keel_dgram_peer *peer, int cause);

/* peer.c owns it. */
struct keel_dgram_peers {
	struct keel_list all;
	struct keel_hash by_name;
	struct keel_hash by_qp_num;	     /* UD only, and ud.c fills it: the latest QP numbers */
	struct keel_peer_cache by_addr;	     /* by fi_addr_t */
	struct keel_av_observer av_observer; /* invalidates `by_addr` */
	keel_dgram_route_fn *route_done;
};

struct keel_dgram {
	struct keel_ep ep;
	const struct keel_dgram_transport *transport;
	struct keel_call_limits limits;
	bool csum_wanted; /* FI_KEEL_OPT_IP_CSUM */

	/* These do not change after fi_enable(). */
	enum fi_keel_csum csum; /* who computes checksums, if anybody */
	enum keel_framing framing;
	size_t max_payload;
	const struct keel_subscription *subscription; /* to checksum events; NULL with no EQ */

	struct keel_dgram_local local;
	struct keel_dgram_hw hw;
	struct keel_dgram_peers peers;

	/* send.c owns these. */
	struct keel_dgram_queue tx;
	uint32_t window,
		posted_count;	   /* the most sends that are with the adapter; those that are */
	struct keel_task doorbell; /* posts what FI_MORE has deferred */
	bool send_failed;	   /* a completion has named the send that halted the QP */

	/* recv.c owns these. */
	struct keel_dgram_rx rx;	 /* stays empty with a shared context */
	struct keel_dgram_rx *shared_rx; /* from fi_enable() until the QP is gone */
	struct keel_hash_node by_qp_num; /* there */
	struct fi_keel_dgram_totals totals;
};

extern const struct keel_kind keel_ud_kind, keel_udp_kind;

/* For a kind's `describe` and `open_ep`. */
void keel_dgram_describe(struct fi_info *info, const struct keel_port_addr *port_addr,
			 size_t max_payload);
int keel_dgram_open(struct keel_domain *domain, const struct fi_info *info,
		    const struct keel_dgram_transport *transport, struct fid_ep **fid,
		    void *context);

/* How many of a work request's segments are left for the caller. */
static inline size_t keel_dgram_most_segments(size_t max_sge)
{
	return keel_min(keel_max(max_sge, KEEL_DGRAM_OWN_SEGMENTS + 1) - KEEL_DGRAM_OWN_SEGMENTS,
			KEEL_MOST_SGES);
}

static inline struct keel_dgram *keel_dgram_of(struct keel_ep *ep)
{
	return keel_container_of(ep, struct keel_dgram, ep);
}

#endif
