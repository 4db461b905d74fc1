/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Datagrams on a UD QP. A socket address holds no QP number, so the endpoint listens in rdma_cm's
 * UDP port space, and answers SIDR requests with its UD address. See docs/protocol.md.
 */
#include <netinet/ip.h>
#include <stdlib.h>
#include <string.h>

#include "core/ep.h"
#include "core/hints.h"
#include "dgram/peer.h"
#include "dgram/srq.h"
#include "nic/cause.h"
#include "nic/gids.h"
#include "util/log.h"
#include "util/random.h"

/* A Q_Key with its top bit set is privileged. */
#define QKEY_BITS 0x7fffffffU
/* 169.254.0.1, in the IP header of an endpoint that has no IPv4 address. */
#define PLACEHOLDER_HOST 0xa9fe0001U

enum {
	LISTEN_BACKLOG = 1024,
	UD_ADDR_CSUM = 1 << 0,
};

/* The private data of a SIDR request and of its reply. Little-endian. */
struct ud_addr {
	uint32_t qp_num;
	uint32_t qkey;
	uint16_t mtu;
	uint16_t lid;  /* 0 on RoCE */
	uint16_t port; /* of the endpoint's socket address */
	uint8_t flags; /* UD_ADDR_CSUM */
	uint8_t reserved;
};

struct ud {
	struct keel_dgram dgram;
	struct keel_cm_id *listener; /* holds the address, and receives SIDR requests */
	uint64_t gid_indexes;	     /* the listener's, when the AHs were created */
	bool infiniband;	     /* the link layer; else RoCE */
	uint16_t lid;
	unsigned int lid_changes; /* the adapter's, when `lid` was read */
};

struct ud_peer {
	struct keel_dgram_peer peer;
	struct keel_cm_id *sidr_id; /* of the attempt under way, or NULL */
	/* The previous address handle, which a posted send may still use. */
	struct ibv_ah *former_ah;
	struct keel_hash_node by_qp_num;   /* in the table, if `has_ud_addr` */
	bool has_ud_addr, mismatch_logged; /* the mismatch is on checksums */
	uint16_t lid;			   /* identifies a sender on InfiniBand */
};

static struct ud *ud_of(struct keel_dgram *dgram)
{
	return keel_container_of(dgram, struct ud, dgram);
}

static struct ud_peer *ud_peer_of(struct keel_dgram_peer *peer)
{
	return keel_container_of(peer, struct ud_peer, peer);
}

static struct keel_frame_end frame_end_of(const union keel_addr *addr)
{
	return (struct keel_frame_end){
		.port = htons(keel_addr_name(addr).port),
		.host = addr->sa.sa_family == AF_INET ? addr->in.sin_addr.s_addr
						      : htonl(PLACEHOLDER_HOST),
	};
}

static int query_port(const struct keel_dgram *dgram, uint8_t port, struct ibv_port_attr *attr)
{
	return -abs(ibv_query_port(dgram->ep.worker->nic.context, port, attr));
}

static bool has_old_lid(const struct ud *ud)
{
	return ud->infiniband && ud->lid_changes != ud->dgram.ep.worker->nic.lid_changes;
}

static void take_lid(struct ud *ud, const struct ibv_port_attr *port)
{
	ud->lid = ud->infiniband ? port->lid : 0;
	ud->lid_changes = ud->dgram.ep.worker->nic.lid_changes;
}

static int update_lid(struct ud *ud)
{
	struct ibv_port_attr port;
	int ret = query_port(&ud->dgram, ud->dgram.local.port, &port);

	if (!ret)
		take_lid(ud, &port);
	return ret;
}

static int write_ud_addr(struct ud *ud, struct ud_addr *ud_addr)
{
	const struct keel_dgram *dgram = &ud->dgram;
	int ret = has_old_lid(ud) ? update_lid(ud) : 0;

	*ud_addr = (struct ud_addr){ .qp_num = htole32(dgram->hw.qp.verbs->qp_num),
				     .qkey = htole32(dgram->local.qkey),
				     .mtu = htole16(dgram->local.mtu),
				     .lid = htole16(ud->lid),
				     .port = htole16(keel_addr_name(&dgram->local.addr).port),
				     .flags = dgram->csum ? UD_ADDR_CSUM : 0 };
	return ret;
}

static bool read_ud_addr(struct ud_addr *ud_addr, const struct keel_cm_id *cm_id)
{
	if (cm_id->data.len != sizeof(*ud_addr))
		return false;
	memcpy(ud_addr, cm_id->data.bytes, sizeof(*ud_addr));
	return le16toh(ud_addr->mtu) > keel_frame_header_size(KEEL_FRAMING_IPOIB) && ud_addr->port;
}

/* False if the two ends disagree on checksums. */
static bool take_ud_addr(struct ud_peer *ud_peer, const struct ud_addr *ud_addr)
{
	struct keel_dgram_peer *peer = &ud_peer->peer;
	struct keel_dgram *dgram = peer->dgram;
	struct keel_hash *senders = &dgram->peers.by_qp_num;

	if (ud_peer->has_ud_addr)
		keel_hash_remove(senders, &ud_peer->by_qp_num);
	if (peer->route.qkey != (le32toh(ud_addr->qkey) & QKEY_BITS))
		peer->renewals = 0;
	ud_peer->has_ud_addr = true;
	ud_peer->lid = le16toh(ud_addr->lid);
	peer->route.qp_num = le32toh(ud_addr->qp_num);
	peer->route.qkey = le32toh(ud_addr->qkey) & QKEY_BITS;
	peer->route.max_payload = le16toh(ud_addr->mtu) - keel_frame_header_size(dgram->framing);
	peer->route.end = frame_end_of(&peer->addr);
	keel_hash_insert(senders, &ud_peer->by_qp_num, peer->route.qp_num);
	return !(ud_addr->flags & UD_ADDR_CSUM) == !dgram->csum;
}

static void apply_sidr_request(struct ud_peer *ud_peer, const struct ud_addr *ud_addr)
{
	struct keel_dgram_peer *peer = &ud_peer->peer;
	bool moved = ud_peer->lid != le16toh(ud_addr->lid), agreed = take_ud_addr(ud_peer, ud_addr);

	if (moved || !agreed)
		keel_dgram_peer_unroute(peer);
	if (!agreed && !ud_peer->mismatch_logged)
		keel_warn(EP_DATA, "datagrams from %s cannot be taken: %s",
			  keel_addr_text(&peer->addr).text,
			  keel_cause_text(KEEL_CAUSE_CSUM_MISMATCH));
	ud_peer->mismatch_logged = !agreed;
}

/* A peer that disagrees on checksums is answered too, so that it can report the reason. */
static void handle_sidr_request(void *owner, struct keel_cm_id *request)
{
	struct keel_name name = keel_addr_name(&request->peer);
	struct keel_dgram_peer *peer = NULL;
	struct ud_addr theirs, own;
	struct ud *ud = owner;

	if (read_ud_addr(&theirs, request)) {
		name.port = le16toh(theirs.port);
		peer = keel_dgram_peer_get(&ud->dgram, &name);
	}
	if (!peer || write_ud_addr(ud, &own)) {
		keel_cm_id_reject(request, NULL, 0);
		return;
	}
	apply_sidr_request(ud_peer_of(peer), &theirs);
	keel_cm_id_accept(request, &ud->dgram.hw.qp, &own, sizeof(own));
	keel_cm_id_close(request);
}

static void destroy_handle(struct ibv_ah **ah)
{
	if (*ah)
		ibv_destroy_ah(*ah);
	*ah = NULL;
}

static void drop_route(struct keel_dgram_peer *peer)
{
	destroy_handle(&peer->route.ah);
	destroy_handle(&ud_peer_of(peer)->former_ah);
}

static void cancel_resolve(struct keel_dgram_peer *peer)
{
	keel_cm_id_close(ud_peer_of(peer)->sidr_id);
	ud_peer_of(peer)->sidr_id = NULL;
}

/* The kernel has chosen the GID. A new handle each time also picks up the peer's new MAC. */
static int apply_sidr_reply(struct ud_peer *ud_peer, struct keel_cm_id *cm_id)
{
	struct keel_dgram_peer *peer = &ud_peer->peer;
	struct ud_addr ud_addr;
	struct ibv_ah *ah;

	if (!read_ud_addr(&ud_addr, cm_id))
		return KEEL_CAUSE_PROTOCOL;
	if (!take_ud_addr(ud_peer, &ud_addr))
		return KEEL_CAUSE_CSUM_MISMATCH;
	/* With an LMC a path may start at any of the port's LIDs, but the peer knows only the
	 * first. */
	cm_id->path.src_path_bits = 0;
	ah = ibv_create_ah(peer->dgram->ep.worker->nic.pd, &cm_id->path);
	if (!ah)
		return errno == ENOMEM ? KEEL_CAUSE_NO_MEMORY : KEEL_CAUSE_NO_ROUTE;
	destroy_handle(&ud_peer->former_ah);
	ud_peer->former_ah = peer->route.ah;
	peer->route.ah = ah;
	return KEEL_CAUSE_NONE;
}

static void end_attempt(void *owner, struct keel_cm_id *cm_id, int cause)
{
	cancel_resolve(owner);
	if (cause)
		keel_dgram_peer_unresolved(owner, cause);
	else
		keel_dgram_peer_resolved(owner);
}

static void handle_sidr_reply(void *owner, struct keel_cm_id *cm_id)
{
	struct keel_dgram_peer *peer = owner;
	int cause = apply_sidr_reply(ud_peer_of(peer), cm_id);

	end_attempt(peer, cm_id, cause);
	peer->renewals += !cause;
}

static void resolve(struct keel_dgram_peer *peer)
{
	static const struct keel_cm_id_ops cm_id_ops = { .established = handle_sidr_reply,
							 .ended = end_attempt };
	struct keel_cm_id **sidr_id = &ud_peer_of(peer)->sidr_id;
	struct keel_dgram *dgram = peer->dgram;
	union keel_addr source = dgram->local.addr;
	struct ud_addr ud_addr;
	int ret = write_ud_addr(ud_of(dgram), &ud_addr);

	keel_addr_set_port(&source, 0);
	if (!ret)
		ret = keel_cm_id_open(sidr_id, &dgram->ep.worker->reactor, KEEL_SERVICE_DGRAM,
				      &source);
	if (!ret) {
		keel_cm_id_own(*sidr_id, &cm_id_ops, peer);
		ret = keel_cm_id_connect(*sidr_id, &dgram->hw.qp, &peer->addr, &ud_addr,
					 sizeof(ud_addr));
	}
	if (ret)
		end_attempt(peer, *sidr_id, KEEL_CAUSE_NO_ROUTE);
}

/* RoCE v2 over IPv4 has no GRH, and puts the IP header at the end of the GRH's 40 bytes. */
static bool is_from_host(const struct keel_dgram *dgram, const struct ibv_grh *grh,
			 const union keel_addr *host)
{
	struct fi_keel_address own = keel_gid_of_addr(&dgram->local.addr, FI_KEEL_GID_NONE);
	struct iphdr ip;

	if (!memcmp(grh->dgid.raw, own.raw, sizeof(own.raw)))
		return !memcmp(grh->sgid.raw, keel_gid_of_addr(host, FI_KEEL_GID_NONE).raw,
			       sizeof(own.raw));
	memcpy(&ip, (const char *)(grh + 1) - sizeof(ip), sizeof(ip));
	return host->sa.sa_family == AF_INET && ip.saddr == host->in.sin_addr.s_addr;
}

/* QP numbers are reused, so the last match, which is the newest UD address, wins. */
static bool find_sender(struct keel_dgram *dgram, const struct ibv_wc *wc, const void *grh,
			const struct keel_frame *frame, union keel_addr *sender)
{
	struct ud *ud = ud_of(dgram);
	struct keel_list *chain = keel_hash_chain(&dgram->peers.by_qp_num, wc->src_qp);
	struct ud_peer *candidate;
	bool found = false;

	keel_list_for_each(candidate, chain, by_qp_num.chain) {
		if (candidate->by_qp_num.key == wc->src_qp &&
		    (ud->infiniband ? candidate->lid == wc->slid
				    : is_from_host(dgram, grh, &candidate->peer.addr))) {
			*sender = candidate->peer.addr;
			found = true;
		}
	}
	return found;
}

static void gids_moved(struct keel_dgram *dgram)
{
	struct ud *ud = ud_of(dgram);
	struct keel_dgram_peer *peer;

	if (ud->listener->id && ud->listener->gid_indexes == ud->gid_indexes && !has_old_lid(ud))
		return;
	ud->gid_indexes = ud->listener->gid_indexes;
	keel_list_for_each(peer, &dgram->peers.all, node)
		keel_dgram_peer_unroute(peer);
}

static int bind_address(struct keel_dgram *dgram, const void *addr, size_t len)
{
	struct ud *ud = ud_of(dgram);
	int ret = keel_ep_bind_address(&dgram->ep, KEEL_SERVICE_DGRAM, addr, len, &ud->listener);
	struct ibv_port_attr port;

	if (!ret)
		ret = query_port(dgram, ud->listener->port, &port);
	if (ret)
		return ret;
	ud->infiniband = port.link_layer != IBV_LINK_LAYER_ETHERNET;
	take_lid(ud, &port);
	dgram->local.addr = ud->listener->local;
	/* An AF_IB service id includes a port space. Set it to the one that peers report. */
	keel_addr_set_port(&dgram->local.addr, keel_addr_name(&dgram->local.addr).port);
	dgram->local.port = ud->listener->port;
	dgram->local.mtu = keel_port_mtu(&port);
	dgram->local.can_offload =
		keel_nic_caps_offload_sums(&dgram->ep.worker->nic.caps, IBV_QPT_UD, &port);
	return 0;
}

static int prepare(struct keel_dgram *dgram)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT };
	struct ud *ud = ud_of(dgram);
	int mask;

	if (!ud->listener->id)
		return -FI_EADDRNOTAVAIL;
	if (rdma_init_qp_attr(ud->listener->id, &attr, &mask))
		return keel_errno();
	dgram->local.pkey_index = attr.pkey_index;
	/* Random, so that the adapter drops datagrams for an earlier QP with the same number. */
	dgram->local.qkey = (uint32_t)keel_random() & QKEY_BITS;
	dgram->local.self = frame_end_of(&dgram->local.addr);
	ud->gid_indexes = ud->listener->gid_indexes;
	return dgram->peers.by_qp_num.buckets ? 0 : keel_hash_init(&dgram->peers.by_qp_num);
}

static int start(struct keel_dgram *dgram)
{
	static const struct keel_cm_id_ops listener_ops = { .requested = handle_sidr_request };

	keel_cm_id_own(ud_of(dgram)->listener, &listener_ops, ud_of(dgram));
	return keel_cm_id_listen(ud_of(dgram)->listener, LISTEN_BACKLOG);
}

static void stop(struct keel_dgram *dgram)
{
	keel_cm_id_close(ud_of(dgram)->listener);
	ud_of(dgram)->listener = NULL;
}

static const struct keel_dgram_transport transport = {
	.qp_type = IBV_QPT_UD,
	.framing = KEEL_FRAMING_IPOIB,
	.size = sizeof(struct ud),
	.peer_size = sizeof(struct ud_peer),
	.grh_size = sizeof(struct ibv_grh),
	/* All of a host's requests go through one QP of the kernel's. */
	.renewals_per_second = 16,
	.has_cq_data = true,
	.bind = bind_address,
	.prepare = prepare,
	.start = start,
	.stop = stop,
	.gids_moved = gids_moved,
	.resolve = resolve,
	.cancel_resolve = cancel_resolve,
	.drop_route = drop_route,
	.find_sender = find_sender,
};

static void describe(struct fi_info *info, const struct keel_port_addr *port_addr)
{
	struct keel_settings settings;

	keel_settings_read(&settings);
	keel_dgram_describe(
		info, port_addr,
		keel_port_mtu(&port_addr->port_attr) -
			(settings.ip_csum ? keel_frame_header_size(KEEL_FRAMING_IPOIB) : 0));
	info->ep_attr->protocol = FI_PROTO_IB_UD;
	info->ep_attr->protocol_version = KEEL_PROTOCOL_VERSION;
	info->domain_attr->cq_data_size = sizeof(uint32_t);
	if (keel_dgram_srq_is_possible(&port_addr->caps))
		info->domain_attr->max_ep_srx_ctx = info->domain_attr->ep_cnt;
}

static bool is_offered(const struct keel_port_addr *port_addr, struct keel_refusal *why)
{
	if (port_addr->caps.quirks & KEEL_QUIRK_NO_UD)
		return keel_refuse(why, "the device has no datagram QPs");
	if (port_addr->caps.attr.max_sge < 2)
		return keel_refuse(
			why, "the device cannot keep a datagram's GRH apart from its payload");
	return true;
}

static int open_ep(struct keel_domain *domain, const struct fi_info *info, struct fid_ep **fid,
		   void *context)
{
	if (keel_nic_has_quirk(&domain->worker.nic, KEEL_QUIRK_NO_UD)) {
		keel_warn(EP_CTRL, "%s has no datagram QPs; use FI_EP_RDM",
			  domain->worker.nic.caps.name);
		return -FI_EOPNOTSUPP;
	}
	return keel_dgram_open(domain, info, &transport, fid, context);
}

const struct keel_kind keel_ud_kind = {
	.type = FI_EP_DGRAM,
	.default_tx_size = KEEL_DGRAM_DEFAULT_DEPTH,
	.default_rx_size = KEEL_DGRAM_DEFAULT_DEPTH,
	.default_inject_size = KEEL_DGRAM_INJECT_SIZE,
	.describe = describe,
	.is_offered = is_offered,
	.open_ep = open_ep,
	.open_srx = keel_dgram_srq_open,
};
