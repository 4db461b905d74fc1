/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The objects of a world. They live in shared memory, so they refer to each other by sim_ref and
 * to their queues by sim_block, never by pointer.
 */
#ifndef KEEL_SIM_CORE_OBJECTS_H
#define KEEL_SIM_CORE_OBJECTS_H

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <stdatomic.h>
#include <stdbool.h>

#define SIM_MAX_SGE 32
#define SIM_MAX_UNACKED 32
#define SIM_PSN_MASK 0xffffff
#define SIM_PRIVATE_DATA_SIZE 216

/* A generation in 8 bits, and an index in its table in 16. It is also a QP's number. 0 is none. */
typedef uint32_t sim_ref;

/* Pages of the world's arena. */
struct sim_block {
	uint32_t first, count;
};

/* In the order in which a dead process's objects are released. */
enum sim_kind {
	SIM_ID,
	SIM_QP,
	SIM_FLOW,
	SIM_AH,
	SIM_SRQ,
	SIM_MR,
	SIM_CQ,
	SIM_PD,
	SIM_CHANNEL,
	SIM_CONTEXT,
	SIM_PROCESS,
	SIM_KINDS,
};

/* The start of every object. */
struct sim_object {
	sim_ref ref; /* 0 while the slot is free */
	uint8_t generation;
	uint8_t device;
	bool internal; /* the libraries' own, and not counted */
	bool cut_off;  /* its device was removed; it stays dead if that comes back */
	sim_ref process;
	sim_ref context;
	uint64_t pinned; /* pages; a process's are the sum of its objects' */
	void *user;	 /* the owner's handle; it means nothing in other processes */
};

struct sim_process {
	struct sim_object object;
	pid_t pid;
	bool powered_off;
};

struct sim_context {
	struct sim_object object;
	sim_ref async_channel;
};

/* The connection parameters that one side sends to the other. */
struct sim_conn_param {
	uint32_t qp_num, psn;
	struct ibv_ece ece;
	uint8_t responder_resources, initiator_depth, retry_count, rnr_retry_count;
	uint8_t data_len;
	uint8_t data[SIM_PRIVATE_DATA_SIZE];
};

struct sim_event {
	int type;
	int status; /* or a port's number */
	enum sim_kind kind;
	sim_ref about;
	sim_ref request; /* the new id, when `about` is a listener */
	struct sim_conn_param params;
};

/* A queue of events, and the owner's pipe, which holds a byte while the queue is not empty. */
struct sim_channel {
	struct sim_object object;
	int fd;
	uint32_t head, tail;
	struct sim_block events;
};

struct sim_pd {
	struct sim_object object;
};

/* No QP's number. A window outlives its QP, still bound, and then serves nobody. */
#define SIM_DESTROYED_QP UINT32_MAX

/* A region or a window. A key is its ref, and 8 more bits. */
struct sim_mr {
	struct sim_object object;
	sim_ref pd;
	uint8_t tag;
	uint8_t window_type; /* 0 for a region */
	unsigned int access;
	uint64_t addr, iova, len;
	bool is_view;	  /* `addr` is in a mapping that only the adapter uses */
	uint32_t windows; /* bound to a region */
	sim_ref region;	  /* of a bound window */
	sim_ref qp;	  /* of a bound window of type 2 */
};

struct sim_cqe {
	struct ibv_wc wc;
	sim_ref srq;
	bool is_send;
	uint32_t sends_done; /* polling this frees the send queue up to here */
};

struct sim_cq {
	struct sim_object object;
	atomic_uint head, tail;
	uint32_t size, mask;
	struct sim_block entries;
	sim_ref channel;
	int vector;
	bool armed, solicited_only, overrun;
	bool failed; /* by the command cq-error */
};

struct sim_recv {
	uint64_t wr_id;
	uint32_t num_sge;
	struct ibv_sge sge[];
};

/* A ring of work requests. The counts only grow: posted >= taken >= freed. */
struct sim_queue {
	uint32_t posted, taken, freed;
	uint32_t depth, mask, stride, max_sge;
	struct sim_block slots;
	bool starved; /* a sender has found it empty */
};

struct sim_srq {
	struct sim_object object;
	sim_ref pd;
	struct sim_queue queue;
	uint32_t limit;
	bool failed;
};

struct sim_ah {
	struct sim_object object;
	sim_ref pd;
	struct ibv_ah_attr attr;
};

struct sim_send {
	struct ibv_send_wr wr; /* its pointers are not used */
	uint64_t len;
	uint64_t moved; /* of a long read, before its last slice */
	sim_ref window, region;
	sim_ref ah_pd;
	struct ibv_ah_attr ah_attr;
	struct ibv_sge sge[]; /* or the bytes of an inline send */
};

struct sim_qp {
	struct sim_object object;
	enum ibv_qp_type type;
	sim_ref pd, send_cq, recv_cq, srq;
	sim_ref id; /* on iWARP, the connection that lives and dies with it */
	bool signal_all;
	bool has_path;	 /* and so holds its source GID's slot */
	bool has_bound;	 /* a window of type 2, ever */
	uint32_t ece;	 /* the options that were set */
	bool was_in_rts; /* since it was last reset */
	struct ibv_qp_attr attr;
	struct sim_queue sends, recvs;
	/* With `late_reads`: reads that have left `sends`, and the count of those due an answer. */
	struct sim_queue reads;
	uint32_t reads_due;
	uint64_t sliced_at;	 /* when a long read last had to wait for the next run, or 0 */
	int stall;		 /* the status with which the next send will fail, or 0 */
	uint64_t stall_deadline; /* and when */
	uint32_t sends_reported; /* the sends before this one have been covered by a completion */
	uint32_t first_rq_psn;
	/* The ids of requests that have left `sends` and lost their acknowledgements. */
	uint64_t unacked[SIM_MAX_UNACKED];
	uint32_t unacked_count;
	/* A receive that was taken from the SRQ for a message whose last packet never came. */
	bool has_open_recv;
	uint64_t open_recv_id;
	struct sim_block late_writes; /* see core/late_writes.h */
	size_t late_size;
};

/* The fields by which frames are steered, in network order. */
struct sim_flow_key {
	struct ibv_flow_eth_filter ethernet;
	struct ibv_flow_ipv4_filter ip;
	struct ibv_flow_tcp_udp_filter ports;
	uint8_t is_ipv4;
	uint8_t protocol; /* 0 unless the ports are there */
};

struct sim_flow {
	struct sim_object object;
	sim_ref qp;
	uint8_t port;
	uint16_t priority; /* the lowest wins */
	struct sim_flow_key value, mask;
};

enum sim_id_state {
	SIM_ID_NEW,
	SIM_ID_BOUND,
	SIM_ID_LISTENING,
	SIM_ID_ADDR_RESOLVED,
	SIM_ID_ROUTE_RESOLVED,
	SIM_ID_REQUEST_SENT,
	SIM_ID_REQUESTED,
	SIM_ID_REPLY_SENT,
	SIM_ID_REPLIED,
	SIM_ID_CONNECTED,
	SIM_ID_DISCONNECTING,
	SIM_ID_ENDED,
};

/* An IP address in the form of a GID, or a real GID. */
struct sim_address {
	union ibv_gid host;
	uint16_t family, port;
	uint16_t pkey; /* 0 unless it is AF_IB */
};

struct sim_id {
	struct sim_object object;
	enum sim_id_state state;
	enum rdma_port_space space;
	sim_ref channel, peer;
	struct sim_address source, dest;
	bool owns_port;
	uint16_t next_on_port; /* the place of the next owner of that number */
	uint16_t dlid;	       /* from its path record, on InfiniBand */
	uint8_t mtu;	       /* of the path; enum ibv_mtu */
	struct ibv_ece ece;    /* for its next message */
	bool hidden;	       /* it listens on AF_IB outside the first network namespace */
	bool misaddressed;     /* `dest` is a service id of another port space */
	uint8_t port;	       /* of `object.device`; 0 while it is on none */
	uint8_t gid_index;
	uint8_t ack_timeout, tos;
	bool undelivered; /* the message that `state` implies waits for a path */
	uint64_t sent_at, deadline;
	struct sim_conn_param own, theirs;
};

#endif
