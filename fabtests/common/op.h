/* SPDX-License-Identifier: BSD-2-Clause */
/* One description of an operation, which any of the API's calls for it can post. */
#ifndef FABTESTS_OP_H
#define FABTESTS_OP_H

#include "buffer.h"

/* For a send: fi_sendmsg, fi_send, fi_sendv, fi_senddata, fi_inject and fi_injectdata. */
enum call {
	CALL_MSG,
	CALL_PLAIN,
	CALL_VECTOR,
	CALL_DATA,
	CALL_INJECT,
	CALL_INJECT_DATA
};

struct op {
	enum call call;
	struct buffer buf;     /* without one, the operation has no iov at all */
	struct buffer remote;  /* RMA's target */
	const fi_addr_t *peer; /* by default the node's peer, or anyone for a receive */
	uint64_t tag;	       /* a tag or an ignore mask selects the tagged calls */
	uint64_t ignore;
	uint64_t data;
	uint64_t flags;
	void *context; /* by default the buffer's address */
};

typedef ssize_t op_call(struct node *node, const struct op *op);

op_call op_send, op_recv, op_write, op_read;

/* Retries -FI_EAGAIN, and fails the test on any other error. */
void op_post(op_call *call, struct node *node, const struct op *op);

#define try_send(node, ...) op_send(node, &(struct op){ __VA_ARGS__ })
#define try_recv(node, ...) op_recv(node, &(struct op){ __VA_ARGS__ })
#define start_send(node, ...) op_post(op_send, node, &(struct op){ __VA_ARGS__ })
#define start_recv(node, ...) op_post(op_recv, node, &(struct op){ __VA_ARGS__ })
#define start_write(node, ...) op_post(op_write, node, &(struct op){ __VA_ARGS__ })
#define start_read(node, ...) op_post(op_read, node, &(struct op){ __VA_ARGS__ })

static inline bool call_injects(enum call call)
{
	return call == CALL_INJECT || call == CALL_INJECT_DATA;
}

static inline bool call_has_data(enum call call)
{
	return call == CALL_DATA || call == CALL_INJECT_DATA;
}

static inline bool call_has_iov(enum call call)
{
	return call == CALL_MSG || call == CALL_VECTOR;
}

/* CQ data that uses every byte that the node can carry. */
uint64_t widest_data(const struct node *node);

#endif
