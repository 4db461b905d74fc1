/* SPDX-License-Identifier: BSD-2-Clause */
/* keel's extensions of libfabric. fi_keel_ext(3) describes them. */
#ifndef FI_EXT_KEEL_H
#define FI_EXT_KEEL_H

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_eq.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FI_PROV_SPECIFIC_KEEL (0x4ee << 16)

/* Names for fi_set_val() and fi_get_val(). */
enum {
	/* Set and get, on an EQ: a uint64_t of FI_KEEL_SUB() bits. It starts as 0. */
	FI_KEEL_EQ_SUBSCRIBE = -FI_PROV_SPECIFIC_KEEL,
	/* Get, on an EQ: a uint64_t, the entries that it has dropped for lack of room. */
	FI_KEEL_EQ_DROPPED,
	/* Get, on an EQ or a fabric: a struct fi_keel_list of fi_keel_device, _port or _gid. */
	FI_KEEL_DEVICES,
	FI_KEEL_PORTS,
	FI_KEEL_GIDS,
	/* Get, on a datagram endpoint: a struct fi_keel_dgram_totals. */
	FI_KEEL_DGRAM_TOTALS,
	/* Get, on a domain: a struct fi_keel_domain_totals. */
	FI_KEEL_DOMAIN_TOTALS,
	/* Get, on an RDM endpoint: a struct fi_keel_peer_totals. */
	FI_KEEL_PEER_TOTALS,
	/* Get, on an EQ or a fabric: a struct fi_keel_list of fi_keel_choice. */
	FI_KEEL_CHOICES,
	/* Get, on a domain: a struct fi_keel_list of fi_keel_rail_totals. */
	FI_KEEL_RAIL_TOTALS,
	/* Get, on a domain: a struct fi_keel_data_path. */
	FI_KEEL_DATA_PATH,
};

/* Options of a datagram endpoint, at the level FI_OPT_ENDPOINT. */
enum {
	/* Set, before fi_enable(), and get: an int or a bool. Whether datagrams carry checksums. */
	FI_KEEL_OPT_IP_CSUM = -FI_PROV_SPECIFIC_KEEL,
	/* Get: an int, enum fi_keel_csum. Who computes the sums, and who checks them first. */
	FI_KEEL_OPT_TX_CSUM,
	FI_KEEL_OPT_RX_CSUM,
	/* Get: a size_t. The longest payload, which checksums make 32 bytes less on UD. */
	FI_KEEL_OPT_MAX_PAYLOAD,
};

/* What fi_eq_read() gives as the event. */
enum {
	/* Each of these is a struct fi_keel_port_entry. */
	FI_KEEL_PORT_DOWN = FI_PROV_SPECIFIC_KEEL,
	FI_KEEL_PORT_UP,
	FI_KEEL_ADDR_CHANGE,
	FI_KEEL_LID_CHANGE,
	FI_KEEL_PKEY_CHANGE,
	FI_KEEL_SM_CHANGE,
	FI_KEEL_DEVICE_FAILED,
	FI_KEEL_DEVICE_ADDED,
	FI_KEEL_DEVICE_REMOVED,
	/* Each of these is a struct fi_keel_csum_entry. */
	FI_KEEL_CSUM_PASSED,
	FI_KEEL_CSUM_FAILED,
	/* Each of these is a struct fi_keel_peer_entry. */
	FI_KEEL_PEER_SUSPENDED,
	FI_KEEL_PEER_RESUMED,
	FI_KEEL_PEER_MOVED,
	FI_KEEL_PEER_FAILED,
};

/* The bit that subscribes to one event. */
#define FI_KEEL_SUB(event) ((uint64_t)1 << ((event)-FI_PROV_SPECIFIC_KEEL))
/* Every event that is a struct fi_keel_port_entry. */
#define FI_KEEL_SUB_PORTS (2 * FI_KEEL_SUB(FI_KEEL_DEVICE_REMOVED) - 1)
/* A verdict for each datagram. FI_KEEL_SUB(FI_KEEL_CSUM_FAILED) gives only the failures. */
#define FI_KEEL_SUB_CSUM (FI_KEEL_SUB(FI_KEEL_CSUM_PASSED) | FI_KEEL_SUB(FI_KEEL_CSUM_FAILED))
/* Every event that is a struct fi_keel_peer_entry. */
#define FI_KEEL_SUB_PEERS \
	(2 * FI_KEEL_SUB(FI_KEEL_PEER_FAILED) - FI_KEEL_SUB(FI_KEEL_PEER_SUSPENDED))
/* Every event, and those that later versions add. */
#define FI_KEEL_SUB_ALL (~(uint64_t)0)

/* No entry is longer, in this version or a later one. */
#define FI_KEEL_ENTRY_MAX 512
#define FI_KEEL_NAME_MAX 64
#define FI_KEEL_INTERFACE_MAX 16
#define FI_KEEL_FABRIC_MAX 96

enum fi_keel_state {
	FI_KEEL_STATE_ABSENT,
	FI_KEEL_STATE_DOWN,
	FI_KEEL_STATE_UP,
	FI_KEEL_STATE_FAILED,
};

/* How keel learned of a change. */
enum fi_keel_source {
	FI_KEEL_SOURCE_VERBS = 1, /* an event from the driver, or from rdma_cm */
	FI_KEEL_SOURCE_NETLINK,
	FI_KEEL_SOURCE_RETRY, /* it looked because a peer stopped answering */
	FI_KEEL_SOURCE_TIMER, /* it looked of its own accord */
};

enum fi_keel_gid_type {
	FI_KEEL_GID_NONE,
	FI_KEEL_GID_IB, /* also iWARP's, which holds the MAC */
	FI_KEEL_GID_ROCE_V1,
	FI_KEEL_GID_ROCE_V2,
	FI_KEEL_GID_IP, /* an address that has no GID: IPoIB's, or iWARP's */
};

enum fi_keel_link {
	FI_KEEL_LINK_INFINIBAND = 1,
	FI_KEEL_LINK_ROCE,
	FI_KEEL_LINK_IWARP,
};

/* One address of a port. Its place in the GID table is no part of it. */
struct fi_keel_address {
	uint8_t raw[16];  /* IPv4 is written as ::ffff:192.0.2.1 */
	uint32_t type;	  /* enum fi_keel_gid_type */
	uint32_t ifindex; /* 0 if it belongs to no interface */
};

/* The start of every entry. */
struct fi_keel_entry {
	struct fi_eq_entry eq; /* for a port or a device, the fabric and its context */
	uint32_t size;	       /* of the whole entry */
	uint32_t source;       /* enum fi_keel_source, or 0 */
	uint64_t sequence;     /* in its EQ, from 1; a dropped entry leaves a gap */
	uint64_t dropped;      /* by its EQ, in all, before this one */
	uint64_t time;	       /* nanoseconds of CLOCK_REALTIME */
};

struct fi_keel_port_entry {
	struct fi_keel_entry head;
	char device[FI_KEEL_NAME_MAX];
	uint32_t port;		       /* from 1; 0 if the entry is about the device */
	uint32_t old_state, new_state; /* enum fi_keel_state */
	/* The port's LID, the manager's LID, or the partition key that went and that came. */
	uint32_t old_value, new_value;
	uint32_t flags; /* FI_KEEL_PORT_*, as they are now */
	/* For FI_KEEL_ADDR_CHANGE: what went and what came. One may be FI_KEEL_GID_NONE. */
	struct fi_keel_address old_address, new_address;
};

/* The kernel has failed to add one of the port's GIDs again. */
#define FI_KEEL_PORT_GID_MISSING (1U << 0)

/*
 * The caller sets the first three fields. keel fills in what fits, and sets `count` to the number
 * that there are; if that is more, the call gives -FI_ETOOSMALL.
 */
struct fi_keel_list {
	void *items;
	size_t item_size; /* sizeof the struct, which later versions may extend */
	size_t count;
	uint64_t sequence; /* on an EQ: the list shows the entries up to this one, and no later */
};

struct fi_keel_device {
	char name[FI_KEEL_NAME_MAX];
	uint32_t state; /* FI_KEEL_STATE_UP or _FAILED */
	uint32_t error; /* the FI_E* code for which it cannot be opened or used, or 0 */
	uint32_t vendor_id, part_id;
	uint32_t ports;
	uint32_t inline_size; /* negotiated for a reliable connection */
	int32_t numa_node;    /* -1 if unknown */
	uint32_t reserved;
	char driver[FI_KEEL_NAME_MAX];
	char firmware[FI_KEEL_NAME_MAX];
	char pci_address[FI_KEEL_NAME_MAX]; /* empty if it has none */
	/* Words between commas: what keel leaves to the adapter, and what it works around. */
	char offloads[256];
	char quirks[256];
	/* The ways in which it takes a GPU's memory: "dmabuf", "pointer"; or why it has none. */
	char device_memory[FI_KEEL_NAME_MAX];
	char device_memory_obstacle[128];
};

struct fi_keel_port {
	char device[FI_KEEL_NAME_MAX];
	uint32_t port;
	uint32_t state; /* enum fi_keel_state */
	uint32_t link;	/* enum fi_keel_link */
	uint32_t flags; /* FI_KEEL_PORT_* */
	uint32_t mtu;	/* bytes */
	uint32_t lid, sm_lid;
	uint32_t reserved;
	uint64_t speed;			       /* bits a second */
	char interface[FI_KEEL_INTERFACE_MAX]; /* empty if unknown */
	/* Its address in the family that keel prefers, and its GID. Either may be none. */
	struct fi_keel_address address, gid;
};

struct fi_keel_gid {
	char device[FI_KEEL_NAME_MAX];
	uint32_t port;
	int32_t index; /* where it stands at present; -1 for FI_KEEL_GID_IP */
	struct fi_keel_address address;
};

/* Whether fi_getinfo() offers a port, or why not. A port has the first that fits an address. */
enum fi_keel_offer {
	FI_KEEL_OFFERED,
	FI_KEEL_OFFER_OTHER_SUBNET, /* a separate InfiniBand subnet with the same prefix */
	FI_KEEL_OFFER_OTHER_FAMILY, /* it lacks the family of the addresses that are offered */
	FI_KEEL_OFFER_OTHER_LINK,   /* as fast, with another kind of link */
	FI_KEEL_OFFER_SLOWER,
	FI_KEEL_OFFER_NAMESPACE,     /* AF_IB accepts no connection in this network namespace */
	FI_KEEL_OFFER_LINK_LOCAL,    /* it has only a link-local address */
	FI_KEEL_OFFER_NOT_ASKED_FOR, /* by the hints, of which FI_KEEL_CHOICES has none */
	FI_KEEL_OFFER_DOWN,
	FI_KEEL_OFFER_NOT_NAMED, /* by FI_KEEL_INTERFACES */
};

/* What this process gets of a port that has an address. The offered ones come first, in order. */
struct fi_keel_choice {
	char device[FI_KEEL_NAME_MAX];
	uint32_t port;
	uint32_t offer; /* enum fi_keel_offer */
	uint32_t flags; /* FI_KEEL_CHOICE_* */
	uint32_t link;	/* enum fi_keel_link */
	uint64_t speed; /* bits a second; 0 if unknown */
	/* Among the offered ports, a smaller one is nearer to the process's CPUs. */
	uint32_t distance;
	uint32_t pkey; /* of an AF_IB address, or 0 */
	/* Its type is FI_KEEL_GID_IB for AF_IB, and otherwise FI_KEEL_GID_IP. */
	struct fi_keel_address address;
	char interface[FI_KEEL_INTERFACE_MAX]; /* empty for AF_IB */
	char fabric[FI_KEEL_FABRIC_MAX];       /* as in fi_fabric_attr */
};

/* Traffic may fail over to it from the first port. */
#define FI_KEEL_CHOICE_SPARE (1U << 0)

enum fi_keel_csum {
	FI_KEEL_CSUM_OFF,
	FI_KEEL_CSUM_SOFTWARE,
	FI_KEEL_CSUM_ADAPTER,
};

enum fi_keel_verdict {
	FI_KEEL_VERIFIED_BY_ADAPTER,
	FI_KEEL_VERIFIED_IN_SOFTWARE,
	FI_KEEL_NO_SUM_SENT, /* UDP allows that, so it passes */
	FI_KEEL_BAD_IP_HEADER,
	FI_KEEL_BAD_UDP_SUM,
};

/* `head.eq` has the endpoint, and the context of the receive. */
struct fi_keel_csum_entry {
	struct fi_keel_entry head;
	uint32_t verdict; /* enum fi_keel_verdict */
	uint32_t reserved;
	uint64_t len;			     /* of the payload */
	fi_addr_t source;		     /* FI_ADDR_NOTAVAIL if it is not in the AV */
	struct sockaddr_storage source_addr; /* AF_UNSPEC if unknown */
};

/* Datagrams since the endpoint was opened. */
struct fi_keel_dgram_totals {
	uint64_t verified_by_adapter, verified_in_software, no_sum_sent;
	uint64_t bad_ip_header, bad_udp_sum;
	/* These are dropped, and the receive stays posted. */
	uint64_t truncated; /* the frame ends before its headers say */
	uint64_t fragments;
	uint64_t foreign; /* not UDP over IPv4, or not for this endpoint */
	/* A length that cannot be right. It is also counted as a bad header or sum. */
	uint64_t wrong_length;
	uint64_t ip_options; /* these are skipped, and the datagram is judged as usual */
	uint64_t reserved[6];
};

/* `head.eq` has the RDM endpoint and its context. */
struct fi_keel_peer_entry {
	struct fi_keel_entry head;
	fi_addr_t peer;	    /* FI_ADDR_NOTAVAIL if it is not in the AV */
	int32_t err;	    /* why the connection was lost, or the peer failed; 0 for a return */
	int32_t prov_errno; /* the same, for fi_eq_strerror() */
	uint64_t outage;    /* nanoseconds since keel found the peer unreachable */
	/* The path that was lost, or that is now in use. */
	char device[FI_KEEL_NAME_MAX];
	uint32_t port;
	uint32_t flags; /* FI_KEEL_PATH_* */
	struct fi_keel_address local, remote;
	struct sockaddr_storage peer_addr; /* its name, whatever the path */
};

/* It is not the first path, which runs between the two endpoints' own addresses. */
#define FI_KEEL_PATH_SPARE (1U << 0)

struct fi_keel_peer_totals {
	/* Since the endpoint was opened, whether or not anybody has subscribed. */
	uint64_t suspended, resumed, moved, failed;
	uint64_t attempts; /* to connect */
	uint64_t replayed; /* work requests that were posted again */
	uint64_t probes;   /* of peers that were silent */
	/* At present: peers that take memory; those with a connection; those on a spare path. */
	uint64_t peers, connected, on_spare_path;
	uint64_t parked; /* at present: peers whose idle connection has given up its QP */
	uint64_t local;	 /* at present: those of `connected` that are in shared memory */
	uint64_t reserved[12];
};

/* Whether keel keeps its own registrations for use again, and why not. */
enum fi_keel_cache {
	FI_KEEL_CACHE_ON,
	FI_KEEL_CACHE_OFF,	   /* by a setting */
	FI_KEEL_CACHE_UNAVAILABLE, /* the system does not let keel watch its mappings */
};

/* Since the domain was opened. */
struct fi_keel_domain_totals {
	/*
	 * FI_EP_RDM's payload: each copy that keel makes, and what moves between callers' buffers.
	 */
	uint64_t bytes_copied, bytes_zero_copy;
	/* Of callers' buffers, by keel, for a transfer. */
	uint64_t registrations, cache_hits;
	uint64_t cache_evictions, cache_invalidations;
	uint64_t cached_regions, cached_bytes; /* at present */
	/* Windows that the adapter has bound, and those that are registrations of their own. */
	uint64_t windows_bound, windows_registered;
	uint32_t cache; /* enum fi_keel_cache */
	uint32_t reserved32;
	uint64_t bytes_local; /* moved through shared memory, counted as a rail's bytes are */
	uint64_t unexpected;  /* messages that came before their receives */
	/* RDM connections that were made again after a fault; idle ones that gave up their QPs. */
	uint64_t reconnections, parkings;
	uint64_t reserved[9];
};

/* Since the domain was opened. */
struct fi_keel_rail_totals {
	char device[FI_KEEL_NAME_MAX];
	uint32_t port;
	uint32_t flags;	    /* FI_KEEL_RAIL_* */
	uint64_t bytes;	    /* moved by the domain's own sends, writes, reads and large receives */
	uint32_t data_path; /* enum fi_keel_data_path_kind, or 0 while the adapter is unused */
	uint32_t reserved;
};

/* Large transfers are striped over it. Otherwise it carries only the connections that are on it. */
#define FI_KEEL_RAIL_STRIPED (1U << 0)

/* How work is posted to an adapter, and how its completions are read. */
enum fi_keel_data_path_kind {
	FI_KEEL_DATA_PATH_VERBS = 1,
	FI_KEEL_DATA_PATH_EXTENDED, /* ibv_wr_*() */
	FI_KEEL_DATA_PATH_DIRECT,   /* keel writes and reads the adapter's queues itself */
};

/* Whether a write that a broken connection cuts off is resumed, if this adapter is its target. */
enum fi_keel_replay {
	FI_KEEL_REPLAY_UNTESTED, /* the self-test could not run */
	FI_KEEL_REPLAY_EXACT,
	FI_KEEL_REPLAY_UNSUPPORTED, /* the adapter does not say which packets it has taken */
	FI_KEEL_REPLAY_FAILED,	    /* it should say so, and did not in the self-test */
};

/* Of the RDM and MSG endpoints on the domain's own adapter. */
struct fi_keel_data_path {
	uint32_t kind;	 /* enum fi_keel_data_path_kind */
	uint32_t replay; /* enum fi_keel_replay */
	/* Why an adapter for which keel has a direct path does not take it. Otherwise empty. */
	char obstacle[120];
};

/* A view of part of a region, with a key of its own. */
struct fi_keel_window_attr {
	struct fid_mr *base; /* a region, or a window */
	const void *buf;
	size_t len;
	uint64_t access;   /* no remote right that the base lacks */
	struct fid_ep *ep; /* optional: an endpoint that it is meant for, to check its domain */
	void *context;
	uint64_t flags; /* as for fi_mr_reg() */
};

/* For fi_open_ops() on a domain. */
#define FI_KEEL_DOMAIN_OPS "keel domain ops"

struct fi_keel_ops_domain {
	size_t size;
	int (*window_open)(struct fid_domain *domain, const struct fi_keel_window_attr *attr,
			   struct fid_mr **window);
};

/* The window is used like a region, and fi_close() revokes it. */
static inline int fi_keel_window_open(struct fid_domain *domain,
				      const struct fi_keel_window_attr *attr,
				      struct fid_mr **window)
{
	void *ops = NULL;
	int ret = fi_open_ops(&domain->fid, FI_KEEL_DOMAIN_OPS, 0, &ops, NULL);

	return ret ? ret : ((struct fi_keel_ops_domain *)ops)->window_open(domain, attr, window);
}

#ifdef __cplusplus
}
#endif

#endif
