/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The frame around rdma_cm's private data. It names the service and the protocol version, and holds
 * the exact length, because InfiniBand pads. Reading takes any bytes as input.
 */
#ifndef KEEL_NIC_CM_FRAME_H
#define KEEL_NIC_CM_FRAME_H

#include <rdma/rdma_cma.h>

#include "nic/nic.h"
#include "util/addr.h"

#define KEEL_PROTOCOL_VERSION 2
/* rdma_connect() carries 56 bytes, and the frame takes 6. */
#define KEEL_PRIVATE_DATA_SIZE 50
/* A scratch byte's address and rkey, which may follow the data. */
#define KEEL_CM_TRAILER_SIZE 12

enum keel_service {
	KEEL_SERVICE_MSG = 'M',
	KEEL_SERVICE_FRAMED = 'F',
	KEEL_SERVICE_RDM = 'R',
	/* A request and its reply in the UDP port space (SIDR), which make no connection. */
	KEEL_SERVICE_DGRAM = 'D',
};

struct keel_private_data {
	uint8_t len;
	uint8_t bytes[KEEL_PRIVATE_DATA_SIZE];
};

struct keel_cm_frame {
	uint8_t magic[3];
	uint8_t service;
	uint8_t version;
	struct keel_private_data data;
	uint8_t trailer_room[KEEL_CM_TRAILER_SIZE + 1];
};

/* Returns the frame's size. `len` is at most KEEL_PRIVATE_DATA_SIZE. `scratch` may be NULL. */
uint8_t keel_cm_frame_write(struct keel_cm_frame *frame, enum keel_service service,
			    const void *data, size_t len, const struct ibv_mr *scratch);

/* Adds an enum ibv_mtu to a response of `size` bytes, and returns its new size. */
uint8_t keel_cm_frame_write_mtu(struct keel_cm_frame *frame, size_t size, uint8_t mtu);
/* That of a response whose data has been read, or 0. */
uint8_t keel_cm_frame_read_mtu(const struct rdma_conn_param *param,
			       const struct keel_private_data *data);

/* Whether the private data is a frame, of any version and service. */
bool keel_cm_frame_is_in(const struct rdma_conn_param *param);

/* Fills in `data` and `scratch`, or empties `data` and returns why `peer` cannot be talked to. */
int keel_cm_frame_read(struct keel_private_data *data, struct keel_remote_scratch *scratch,
		       const struct rdma_conn_param *param, enum keel_service service,
		       const union keel_addr *peer);

#endif
