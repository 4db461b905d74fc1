/* SPDX-License-Identifier: BSD-2-Clause */
/* Two nodes that can reach each other, and the separate steps of a MSG connection. */
#ifndef FABTESTS_PAIR_H
#define FABTESTS_PAIR_H

#include "node.h"

#define MAX_CM_DATA 256

/* On MSG, a has connected to b. Otherwise each is in the other's AV, and nothing has been sent. */
struct pair {
	struct node *a;
	struct node *b;
};

struct listener {
	struct config config;
	struct fi_info *info;
	struct fid_eq *eq;
	struct fid_pep *pep;
};

/* An EQ entry, ordinary or error. */
struct event {
	uint32_t type;
	int err;
	struct fid *fid;
	struct fi_info *info;
	uint8_t data[MAX_CM_DATA];
	size_t data_len;
};

#define open_pair(...) pair_open(&(struct config){ __VA_ARGS__ })
struct pair pair_open(const struct config *config);

/* Makes each of two connectionless nodes the other's peer. */
struct pair pair_introduce(struct node *a, struct node *b);

/* Context `a` of the pair's first scalable endpoint, and `b` of its second, as each other's peers.
 */
struct pair pair_of_contexts(struct pair first, int a, int b);

/* The passive endpoint does not listen yet. */
struct listener *listener_create(const struct config *config);
struct listener *listener_open(const struct config *config);

/* Opens a node and has it ask for a connection, with optional CM data. */
struct node *client_connect(struct listener *listener, const void *data, size_t len);

/* Opens the node that can accept this FI_CONNREQ. */
struct node *server_open(struct listener *listener, const struct event *request);

/* Accepts, and waits until both sides are connected. Returns the client's event. */
struct event server_accept(struct node *server, struct node *client, const void *data, size_t len);

/* Takes the next request, which must be this client's, and accepts it. */
struct pair listener_accept(struct listener *listener, struct node *client);

struct event next_event(struct fid_eq *eq);
struct event await_event(struct fid_eq *eq, uint32_t type, const struct fid *fid);

#endif
