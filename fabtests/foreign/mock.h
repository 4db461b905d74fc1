/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A peer on plain verbs and rdma_cm, which sends whatever a test tells it to. It has one connection
 * at a time. Its waits drive the test's own CQs.
 */
#ifndef FABTESTS_MOCK_H
#define FABTESTS_MOCK_H

#include <rdma/rdma_cma.h>

#include "../common/check.h"
#include "../common/node.h"

#define MOCK_BUFFER 8448 /* for any packet of a keel with default settings */
#define MOCK_RECEIVES 32

/* Private data. On InfiniBand and RoCE what arrives is padded. */
struct private_data {
	uint8_t len;
	uint8_t bytes[UINT8_MAX];
};

struct mock {
	struct name name; /* bound for as long as it is open, so no other program has it */
	struct rdma_event_channel *channel;
	struct rdma_cm_id *listen_id, *id;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_mw *window;
	struct ibv_mr *mr; /* of `memory`, with every right */
	struct {
		uint8_t out[2 * MOCK_BUFFER], region[MOCK_BUFFER], in[MOCK_RECEIVES][MOCK_BUFFER];
	} * memory;

	bool connected, ended, sending;
	bool deaf;			     /* it posts no more receives on this connection */
	enum ibv_wc_status status;	     /* of the latest send, read or write */
	struct private_data peer_data;	     /* with the latest request, response or rejection */
	uint32_t received;		     /* packets on this connection */
	uint32_t lengths[MOCK_RECEIVES];     /* of those in `in` */
	uint32_t invalidated[MOCK_RECEIVES]; /* the rkey that each of them invalidated, or 0 */
};

/* On the same host address as `neighbour`. */
struct mock *mock_open(struct name neighbour, enum rdma_port_space space);
void mock_close(struct mock *mock);

void mock_request(struct mock *mock, struct name listener, struct private_data data);
/* Handles events and completions. Then `connected` or `ended` give a request's outcome. */
void mock_poll(struct mock *mock);
/* Sends a request and waits for its outcome. True if it is accepted. */
bool mock_connect(struct mock *mock, struct name listener, struct private_data data);

/* Polls the mock and the test's CQs. It naps, as a thread that yields is slow on a busy host. */
#define poll_until(mock, condition)                                                      \
	for (int64_t deadline_ = now_ms() + PATIENCE_MS; mock_poll(mock), !(condition);) \
	mock_nap(deadline_, #condition)
void mock_nap(int64_t deadline, const char *awaited);

void mock_disconnect(struct mock *mock);

void mock_listen(struct mock *mock);
void mock_await_request(struct mock *mock);
void mock_accept(struct mock *mock, struct private_data data);
void mock_reject(struct mock *mock, struct private_data data);

/* Returns when the packet has arrived, or the connection has ended. */
void mock_send(struct mock *mock, const void *bytes, size_t len);
/* The same, and it invalidates this rkey of the peer's. */
void mock_send_invalidating(struct mock *mock, const void *bytes, size_t len, uint32_t rkey);
/*
 * An RDMA read into `region`, or write from it. Returns its status; a failure ends the connection.
 */
enum ibv_wc_status mock_access(struct mock *mock, enum ibv_wr_opcode opcode, uint64_t addr,
			       size_t len, uint32_t rkey);
/* Binds a type 2 window over `region`, for reading. It lasts until the mock is closed. */
uint32_t mock_bind_window(struct mock *mock);
/* The index-th packet of the connection. It is valid until MOCK_RECEIVES / 2 more have come. */
const void *mock_packet(struct mock *mock, uint32_t index);
void mock_await_end(struct mock *mock);

#endif
