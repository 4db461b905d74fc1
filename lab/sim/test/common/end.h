/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One end of a connection: a QP with a PD, a CQ and a registered buffer of its own.
 * Each test is a process, so whatever it leaves open is released when it exits.
 */
#ifndef SIM_TEST_END_H
#define SIM_TEST_END_H

#include <infiniband/verbs.h>

#include "check.h"

#define PORT 1
#define IPV4_GID 1
#define QKEY 0x1234
#define BUFFER_SIZE 16384
#define MESSAGE_SIZE 64
#define PATH_MTU ((size_t)1024)
#define PSN_MASK 0xffffff
#define READS_IN_FLIGHT 4
#define REMOTE_RIGHTS (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define ALL_RIGHTS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND | REMOTE_RIGHTS)

/* Zero selects a default. */
struct shape {
	int device;		     /* its index in the device list */
	struct ibv_context *context; /* or one that is open already */
	bool datagram;
	bool raw;
	bool channel; /* the CQ has a completion channel */
	bool shared;  /* receives come from an SRQ */
	bool hasty;   /* retries, of both kinds, run out within milliseconds */
	int cq_size;
	uint32_t inline_size;
	uint32_t psn; /* the first, in both directions */
};

/* What the other end needs to connect to this QP and to reach its memory. */
struct qp_address {
	union ibv_gid gid;
	uint32_t qpn;
	uint32_t rkey;
	uint64_t address;
};

struct end {
	struct shape shape;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_qp_cap cap; /* as granted */
	struct ibv_mr *mr;
	uint8_t *buffer;
	struct qp_address remote;
};

/* A work request and its SGE. Tests alter the fields between prepare() and posting. */
struct work {
	struct ibv_send_wr wr;
	struct ibv_sge sge;
};

struct ibv_context *device_open(int index);
bool is_iwarp(const struct ibv_context *context);
union ibv_gid gid_at(struct ibv_context *context, int index);

void end_open_without_qp(struct end *end, struct shape shape);
struct ibv_qp_init_attr end_qp_request(const struct end *end);
/* Leaves the QP in RESET. */
void end_open(struct end *end, struct shape shape);
void end_close(struct end *end);
struct qp_address end_address(const struct end *end);
struct ibv_mr *end_register(struct end *end, size_t size, int rights);
struct ibv_ah *end_create_ah(struct end *end, int source_gid, union ibv_gid destination);

/* Fills in the attributes for the step to `state`, and returns the mask that it requires. */
int end_step_attributes(const struct end *end, enum ibv_qp_state state, struct ibv_qp_attr *attr);
int end_step(struct end *end, enum ibv_qp_state state);
struct ibv_qp_attr end_attributes(const struct end *end);
enum ibv_qp_state end_state(const struct end *end);
/* How far the PSN that it expects has moved since end_connect(). */
uint32_t end_packets_taken(const struct end *end);
void end_connect(struct end *end, struct qp_address remote);

/* A signalled request from the start of this end's buffer to the start of the other's. */
void prepare(struct work *work, const struct end *end, enum ibv_wr_opcode opcode, uint32_t size);
int post(struct end *end, struct work *work);
int post_simple(struct end *end, enum ibv_wr_opcode opcode, uint32_t size);
int post_receive_into(struct end *end, uint64_t id, uint32_t size, uint32_t lkey);
int post_receive(struct end *end, uint64_t id);

struct ibv_wc completion_at(struct place place, struct end *end, int status);
enum ibv_wc_status next_status(struct end *end);
void no_completion_at(struct place place, struct end *end);
#define expect_completion(end, status) completion_at(HERE, end, status)
#define expect_success(end) completion_at(HERE, end, IBV_WC_SUCCESS)
#define expect_no_completion(end) no_completion_at(HERE, end)

/* Waits, because a QP may reach ERR a moment after its failed completion. */
void failed_at(struct place place, struct end *end);
#define expect_failed(end) failed_at(HERE, end)

/* The event is returned acknowledged. */
struct ibv_async_event event_at(struct place place, struct ibv_context *context,
				enum ibv_event_type type);
#define expect_event(context, type) event_at(HERE, context, type)
#define expect_no_event(context) require(!is_readable((context)->async_fd, QUIET_MS))

#endif
