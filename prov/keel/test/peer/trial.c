/* SPDX-License-Identifier: BSD-2-Clause */
#include "trial.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

void take_bytes(struct trial *trial, void *bytes, size_t len)
{
	size_t taken = MIN(len, trial->left);

	memset(bytes, 0, len);
	memcpy(bytes, trial->input, taken);
	trial->input += taken;
	trial->left -= taken;
}

uint8_t take_byte(struct trial *trial)
{
	uint8_t byte;

	take_bytes(trial, &byte, 1);
	return byte;
}

void stage_open(struct stage *stage, char service)
{
	struct config config = { FI_EP_MSG, .one_cq = true, .cq_format = FI_CQ_FORMAT_TAGGED };
	enum rdma_port_space space = service == 'D' ? RDMA_PS_UDP : RDMA_PS_TCP;

	if (service == 'R' || service == 'D')
		config.type = service == 'R' ? FI_EP_RDM : FI_EP_DGRAM;
	if (service == 'R' || service == 'F')
		config.caps =
			FI_TAGGED | FI_MULTI_RECV | FI_RMA | FI_ATOMIC | FI_FENCE | FI_RMA_EVENT;
	stage->service = service;
	if (config.type == FI_EP_MSG) {
		stage->listener = listener_open(&config);
		config.fabric = stage->listener->config.fabric;
	}
	stage->node = node_open(&config);
	stage->mock = mock_open(name_of(&stage->node->ep->fid), space);
	stage->listening_mock = mock_open(stage->mock->name, space);
	mock_listen(stage->listening_mock);
	if (stage->node->av) {
		stage->mock_addr = node_learn(stage->node, stage->mock->name);
		stage->listening_mock_addr = node_learn(stage->node, stage->listening_mock->name);
	}
	stage->region_bytes = scratch(TRIAL_REGION);
	must(fi_mr_reg(stage->node->domain, stage->region_bytes, TRIAL_REGION,
		       FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 0, 0, &stage->region, NULL));
	if (stage->node->remote_writes)
		must(fi_mr_bind(stage->region, &stage->node->remote_writes->fid, FI_REMOTE_WRITE));
}

static void finish(struct operation *operation)
{
	free(operation->buf);
	*operation = (struct operation){ 0 };
}

static void read_completions(struct trial *trial)
{
	struct fid_cq *cq = trial->stage->node->rx_cq;

	for (;;) {
		struct fi_cq_err_entry entry = { 0 };
		ssize_t ret = fi_cq_read(cq, &entry, 1);
		struct operation *operation;

		if (ret == -FI_EAGAIN)
			return;
		require_eq(ret == -FI_EAVAIL ? fi_cq_readerr(cq, &entry, 0) : ret, 1);
		operation = entry.op_context;
		if (!operation) {
			require(entry.flags & FI_REMOTE_CQ_DATA);
			continue;
		}
		require(operation->open);
		if (!operation->many || (entry.flags & FI_MULTI_RECV))
			finish(operation);
	}
}

static void close_endpoint(struct trial *trial)
{
	/* It may report that the mock did not take everything, and is closed all the same. */
	if (trial->ep)
		require(fi_close(&trial->ep->fid) != -FI_EBUSY);
	trial->ep = NULL;
	read_completions(trial);
	for (size_t i = 0; i < trial->operation_count; i++)
		finish(&trial->operations[i]);
}

void trial_open_endpoint(struct trial *trial, struct fi_info *info)
{
	const struct node *node = trial->stage->node;

	close_endpoint(trial);
	must(fi_endpoint(node->domain, info, &trial->ep, NULL));
	must(fi_ep_bind(trial->ep, node->av ? &node->av->fid : &node->eq->fid, 0));
	must(fi_ep_bind(trial->ep, &node->rx_cq->fid, FI_TRANSMIT | FI_RECV));
	must(fi_enable(trial->ep));
}

struct operation *trial_new_operation(struct trial *trial, size_t len)
{
	struct operation *operation = &trial->operations[trial->operation_count];

	if (trial->operation_count == TRIAL_OPERATIONS)
		return NULL;
	trial->operation_count++;
	*operation = (struct operation){ calloc(1, len), .open = true };
	return operation;
}

static void accept_request(struct trial *trial)
{
	uint64_t raw[(sizeof(struct fi_eq_cm_entry) + MAX_CM_DATA) / sizeof(uint64_t)];
	struct fi_eq_cm_entry entry;
	uint32_t type;

	if (fi_eq_read(trial->stage->listener->eq, &type, raw, sizeof(raw), 0) < 0)
		return;
	require_eq(type, FI_CONNREQ);
	memcpy(&entry, raw, sizeof(entry));
	trial_open_endpoint(trial, entry.info);
	fi_freeinfo(entry.info);
	must(fi_accept(trial->ep, NULL, 0));
}

void trial_poll(struct trial *trial)
{
	if (trial->stage->listener)
		accept_request(trial);
	read_completions(trial);
	mock_poll(trial->mock);
	if (trial->local)
		local_mock_poll(trial->local);
}

void trial_close_local(struct trial *trial)
{
	if (trial->local)
		local_mock_close(trial->local);
	trial->local = NULL;
}

void trial_end(struct trial *trial)
{
	trial_poll(trial);
	trial_close_local(trial);
	close_endpoint(trial);
	mock_disconnect(trial->mock);
}
