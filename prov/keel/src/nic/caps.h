/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a device can do: what it reports, corrected by a table of what drivers are known to do.
 * Other code asks about a property, never about a vendor.
 */
#ifndef KEEL_NIC_CAPS_H
#define KEEL_NIC_CAPS_H

#include <infiniband/verbs.h>
#include <stdbool.h>

enum keel_quirk {
	KEEL_QUIRK_NO_RC = 1 << 0,
	KEEL_QUIRK_NO_SRQ = 1 << 1,
	KEEL_QUIRK_NO_SEND_IMM = 1 << 2,
	/* It cannot ask a sender to retry: a send that finds no receive ends the connection. */
	KEEL_QUIRK_NO_RNR = 1 << 3,
	/* A completion says that the data has left, not that the peer's adapter has it. */
	KEEL_QUIRK_NO_REMOTE_ACK = 1 << 4,
	/* The local buffer of an RDMA read must allow remote writes. */
	KEEL_QUIRK_NO_LOCAL_READ_SINK = 1 << 5,
	KEEL_QUIRK_NO_UD = 1 << 6,
	/* Whatever it advertises, it computes no checksums on an ordinary UD QP. */
	KEEL_QUIRK_NO_UD_CSUM = 1 << 7,
	KEEL_QUIRK_NO_ATOMICS = 1 << 8,
	/* It lets a peer with a window's key reach all of the window's region. */
	KEEL_QUIRK_NO_WINDOW_BOUNDS = 1 << 9,
	/* It takes a retry count of 7 to mean "for ever". */
	KEEL_QUIRK_RETRY_7_IS_INFINITE = 1 << 10,
	/* One rdma_cm message that cannot be routed ends rdma_cm on the port, for good. */
	KEEL_QUIRK_CM_DIES_UNROUTED = 1 << 11,
	/* A send or a write may complete before a read that was posted earlier. */
	KEEL_QUIRK_NO_READ_ORDER = 1 << 12,
	/* It ends the connection on a read of no bytes, as the initiator or as the target. */
	KEEL_QUIRK_NO_EMPTY_READ = 1 << 13,
	/* It refuses a receive that has no segment, and takes one with an empty segment. */
	KEEL_QUIRK_NO_EMPTY_RECV = 1 << 14,
	/*
	 * It refuses a fenced read. While other work waits for reads, behind a fence or at their
	 * limit, it answers none of the peer's, so two ends can wait for each other.
	 */
	KEEL_QUIRK_NO_FENCE = 1 << 15,
	/* It flushes a QP once, as that fails. Work that is posted later is refused or ignored. */
	KEEL_QUIRK_NO_LATE_FLUSH = 1 << 16,
	/* When it retransmits, it executes the later binds again, and that fails the QP. */
	KEEL_QUIRK_RETRY_REPEATS_BINDS = 1 << 17,
	/*
	 * It gives a failure to the oldest work that has had no completion, and flushes the rest.
	 */
	KEEL_QUIRK_BLAMES_OLDEST = 1 << 18,
	/* rdma_connect() does not return while the peer's host is silent. */
	KEEL_QUIRK_CONNECT_BLOCKS = 1 << 19,
	/* It queues all of a read's response on the interface at once, ahead of other QPs. */
	KEEL_QUIRK_READS_BURST = 1 << 20,
	/*
	 * ibv_destroy_qp() waits for the QP's packets, which an unanswered ARP holds for seconds.
	 */
	KEEL_QUIRK_DESTROY_BLOCKS = 1 << 21,
	/* TCP goes on reading the buffer of an unsignalled request, after a later one has
	 * completed. */
	KEEL_QUIRK_UNSIGNALED_LINGERS = 1 << 22,
};

#define KEEL_TYPE_2_WINDOWS (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B)
#define KEEL_INLINE_UNKNOWN UINT32_MAX
/* The limit of reads in flight with KEEL_QUIRK_NO_FENCE, where reaching the limit is harmful. */
#define KEEL_DEEP_READS 64

struct keel_nic_caps {
	char name[IBV_SYSFS_NAME_MAX];
	struct ibv_device_attr attr;
	const char *family; /* of drivers, as the table names it; empty if it has no row */
	bool iwarp;
	bool reports_psn;	/* its driver asks the device for rq_psn, also in the error state */
	bool has_direct_path;	/* in principle, so that its absence needs a reason */
	bool prefers_extended;	/* ibv_wr_*() is measured to be its faster way to post */
	bool takes_peer_memory; /* its vendor's driver can, given a module such as nvidia-peermem */
	bool pins_queues;	/* they count against the locked-memory limit */
	unsigned int quirks;	/* enum keel_quirk */
	uint32_t max_inline;	/* safe to ask for, or KEEL_INLINE_UNKNOWN */
	uint8_t max_reads;	/* in flight on a QP, each way */
	size_t max_region;	/* bytes in one registration */
};

/* A failure leaves `caps` as it was. */
int keel_nic_caps_query(struct keel_nic_caps *caps, struct ibv_context *context);

/* Fills in the rest from `attr` and `iwarp`. */
void keel_nic_caps_derive(struct keel_nic_caps *caps);

/* Whether the adapter computes and checks IP checksums for a QP of this type on this port. */
bool keel_nic_caps_offload_sums(const struct keel_nic_caps *caps, enum ibv_qp_type type,
				const struct ibv_port_attr *port);

static inline bool keel_nic_caps_have_raw_packets(const struct keel_nic_caps *caps)
{
	return !caps->iwarp && (caps->attr.device_cap_flags & IBV_DEVICE_MANAGED_FLOW_STEERING);
}

/* These list, for keelctl, the quirks that keel works around and the offloads that it uses. */
void keel_nic_caps_list_quirks(const struct keel_nic_caps *caps, char *buf, size_t len);
void keel_nic_caps_list_offloads(const struct keel_nic_caps *caps, const struct ibv_port_attr *port,
				 char *buf, size_t len);

#endif
