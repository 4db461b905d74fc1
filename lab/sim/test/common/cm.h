/* SPDX-License-Identifier: BSD-2-Clause */
/* Ends that are connected through rdma_cm. Every id has an event channel of its own. */
#ifndef SIM_TEST_CM_H
#define SIM_TEST_CM_H

#include <rdma/rdma_cma.h>

#include "end.h"

/* An event, copied so that it can be acknowledged at once. */
struct notice {
	struct rdma_cm_id *id;
	int status;
	size_t size;
	uint8_t data[UINT8_MAX];
	struct rdma_ud_param ud; /* in RDMA_PS_UDP; its pointer is stale */
};

struct connection {
	struct rdma_cm_id *listener, *client_id, *server_id;
	struct end client, server;
};

struct notice notice_at(struct place place, struct rdma_cm_id *id, enum rdma_cm_event_type type);
#define expect_notice(id, type) notice_at(HERE, id, RDMA_CM_EVENT_##type)
#define expect_no_notice(id) require(!is_readable((id)->channel->fd, QUIET_MS))

struct sockaddr_in device_address(int device);
struct rdma_cm_id *cm_create_in(enum rdma_port_space space);
struct rdma_cm_id *cm_create(void);
void cm_destroy(struct rdma_cm_id *id);
struct rdma_cm_id *cm_listen(int device);
/* Returns an id on `device` that is ready to connect. */
struct rdma_cm_id *cm_resolve(int device, struct sockaddr_in destination);
void cm_open_end(struct end *end, struct rdma_cm_id *id);
struct rdma_conn_param cm_parameters(const void *data, uint8_t size);

/* Returns the client's id, with its request on the way. */
struct rdma_cm_id *cm_request(struct end *end, int device, struct sockaddr_in destination);
/* Accepts the next request. The client has yet to read its event. */
struct rdma_cm_id *cm_accept(struct end *end, struct rdma_cm_id *listener);
void cm_connect(struct connection *connection, int device);

/* Forks a server on the first device, which accepts `end` and then waits to be killed. */
struct rdma_cm_id *cm_connect_to_peer(struct end *end, struct peer *peer);

#endif
