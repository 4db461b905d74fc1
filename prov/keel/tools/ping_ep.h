/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One side's endpoint in a ping, and the waits on it. Both sides make the same calls in the same
 * order. A function that returns false has filled in `failure`.
 */
#ifndef KEELCTL_PING_EP_H
#define KEELCTL_PING_EP_H

#include "ping_host.h"
#include "resources.h"

enum {
	PING_BUFFER_SIZE = 4 << 20,
	PING_REGION_SIZE = 256 << 10,
};

/* What lasts for the whole ping. */
struct ping_session {
	int socket;
	bool is_client;
	bool is_lost; /* the socket has failed, so nothing more can be tried */
	int64_t step_ms;
};

/* It crosses the socket as it is. */
struct ping_ep_name {
	struct sockaddr_storage name;
	uint64_t region_addr, region_key;
};

/* All but `session` starts zeroed. */
struct ping_ep {
	struct ping_session *session;
	struct resources resources;
	struct fid_ep *ep;
	struct fid_mr *mr;
	uint8_t *outgoing, *incoming; /* of PING_BUFFER_SIZE, and open to no peer */
	uint8_t *region;	      /* the only memory that the peer has a key for */
	struct ping_ep_name peer;
	fi_addr_t peer_addr;
	unsigned int outstanding; /* operations that have not completed */
	bool expects_refusal;	  /* of one operation, which then counts as completed */
	size_t received;	  /* bytes, by the last receive that has completed */
	int64_t deadline;
	struct failure failure;
	bool is_peers_failure;
};

/* With no rail it takes the port that a job gets. Close it after a failure too. */
bool ping_ep_open(struct ping_ep *ep, const struct ping_rail *rail);
void ping_ep_close(struct ping_ep *ep);

/* Takes what a call of libfabric has returned, for an operation that will complete. */
bool ping_ep_posted(struct ping_ep *ep, const char *call, ssize_t ret);
/* Waits until all have completed. It gives up at the deadline, or if the peer has failed. */
bool ping_ep_complete(struct ping_ep *ep, const char *what);
/* Ends a step on both sides. True if it has passed on both. */
bool ping_ep_agree(struct ping_ep *ep, bool passed);

#endif
