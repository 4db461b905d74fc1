/* SPDX-License-Identifier: BSD-2-Clause */
/* A node is one endpoint with a domain and queues of its own, as a separate process would have. */
#ifndef FABTESTS_NODE_H
#define FABTESTS_NODE_H

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdbool.h>
#include <sys/socket.h>

#define API_VERSION FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION)
#define MR_MODE_VERBS (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

#define CONTEXT_BITS 8
/* In place of a type: a MSG endpoint that is asked for tags, and so speaks RDM's protocol. */
#define EP_FRAMED ((enum fi_ep_type)100)

/* Zero selects the default for every field but the type. */
struct config {
	enum fi_ep_type type;
	uint64_t caps;		     /* beyond FI_MSG, and FI_TAGGED on RDM */
	struct fi_info *info;	     /* open this entry, and not the first that matches */
	struct fid_fabric *fabric;   /* share this fabric */
	enum fi_threading threading; /* FI_THREAD_DOMAIN by default */
	uint64_t tx_op_flags;
	size_t queue_size;	     /* hint for both directions */
	enum fi_cq_format cq_format; /* by default tagged on RDM, and otherwise data */
	size_t cq_size;
	enum fi_wait_obj cq_wait;
	bool one_cq;
	bool selective;
	bool counters;
	enum fi_av_type av_type; /* FI_AV_TABLE by default */
	uint64_t events;	 /* RDM only: binds an EQ with this subscription */
	bool checksums;		 /* DGRAM only: sets FI_KEEL_OPT_IP_CSUM */
	bool auto_progress;
	bool shared_rx;
	bool shared_tx;
	bool chosen_keys; /* RDM only: an mr_mode of 0 */
	bool on_device;	  /* its buffers are device memory; FABTESTS_DEVICE can say so too */
	size_t contexts;  /* RDM only: the node is context 0 of a scalable endpoint with so many */
	struct node *beside; /* share its domain, and its receive context */
	bool shared_queues;  /* and its CQs and AV too */
};

enum counter {
	COUNT_SEND,
	COUNT_RECV,
	COUNT_WRITE,
	COUNT_READ,
	COUNTERS
};

struct node {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *eq;    /* MSG and DGRAM; RDM if it has `events` */
	struct fid_av *av;    /* RDM and DGRAM */
	struct fid_cq *tx_cq; /* a CQ's context is its node */
	struct fid_cq *rx_cq;
	struct fid_cntr *counter[COUNTERS];
	struct fid_cntr *remote_writes, *remote_reads; /* with FI_RMA_EVENT */
	struct fid_ep *ep;			       /* or a transmit context */
	struct fid_ep *rx_ep; /* the same endpoint, or the receive context */
	struct fid_ep *scalable;
	struct fid_stx *shared_tx;
	struct fid_ep *shared_rx;
	bool on_device;
	fi_addr_t peer; /* where operations go unless they name another peer */
};

struct name {
	struct sockaddr_storage addr;
	size_t len;
};

/* "keel", unless FABTESTS_PROVIDER names another one to try the tests themselves against. */
const char *provider_name(void);

/* Hints with only the provider's name set. */
struct fi_info *bare_hints(void);
struct fi_info *hints_for(const struct config *config);

/* The entries that match; there must be at least one. */
struct fi_info *entries_for(const struct fi_info *hints);

/* Whether any device has that type of endpoint. */
bool is_offered(enum fi_ep_type type);
/* Asks the first device, so call it before injecting any fault. */
bool is_iwarp(void);

struct fid_fabric *fabric_open(struct fi_info *info);
struct fid_eq *eq_open(struct fid_fabric *fabric, enum fi_wait_obj wait);

struct fid_cntr *counter_open(struct node *node);

/* The endpoint is enabled, and has no peer yet. */
struct node *node_open(const struct config *config);

/* A further pair of contexts of the node's scalable endpoint, with CQs of its own. */
struct node *node_open_context(struct node *first, int index);
/* An RDM node that has this name, as a process that has restarted would. */
struct node *node_open_at(struct name name);

/* The longest message, which on DGRAM depends on the checksum option. */
size_t max_payload(const struct node *node);

static inline bool is_connected_type(enum fi_ep_type type)
{
	return type == FI_EP_MSG || type == EP_FRAMED;
}

/*
 * MSG on iWARP has no CQ data and no resource management. Without resource management, a message
 * that finds no receive ends the connection.
 */
static inline bool has_cq_data(const struct node *node)
{
	return node->info->domain_attr->cq_data_size;
}

static inline bool sends_wait_for_receives(const struct node *node)
{
	return node->info->domain_attr->resource_mgmt == FI_RM_ENABLED;
}

struct name name_of(struct fid *fid);
bool same_name(struct name a, struct name b);

/* Inserts the name in the node's AV, and makes it the node's peer. */
fi_addr_t node_learn(struct node *node, struct name name);

#endif
