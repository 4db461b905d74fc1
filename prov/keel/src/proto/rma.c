/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/rma.h"

#include <string.h>

#include "core/calls.h"
#include "core/mr.h"

static void finish(struct keel_bulk *bulk)
{
	struct keel_rma *rma = keel_container_of(bulk, struct keel_rma, bulk);
	struct keel_engine *engine = bulk->link->engine;

	keel_ep_finish_tx(engine->ep, rma->context, rma->flags, bulk->cause);
	keel_pool_put(&engine->rmas, rma);
}

static bool has_valid_keys(const struct fi_msg_rma *msg)
{
	for (size_t i = 0; i < msg->rma_iov_count; i++) {
		if (!keel_key_is_valid(msg->rma_iov[i].key))
			return false;
	}
	return true;
}

/* CQ data travels in a message behind the write, which makes it arrive exactly once. */
static int start_bulk(struct keel_rma *rma, uint64_t data)
{
	bool has_data = rma->flags & FI_REMOTE_CQ_DATA;
	const struct keel_header trailer = {
		.op = KEEL_OP_WRITTEN,
		.flags = has_data ? KEEL_HEADER_DATA : 0,
		.tag = htole64(rma->bulk.end),
		.data = has_data ? htole64(data) : 0,
	};
	bool trailed = !rma->bulk.read && (has_data || keel_link_holds_all_work(rma->bulk.link));

	return keel_bulk_start(&rma->bulk, true, trailed ? &trailer : NULL,
			       rma->flags & FI_DELIVERY_COMPLETE ? KEEL_TX_HELD : 0);
}

ssize_t keel_rma_start(struct keel_link *link, const struct fi_msg_rma *msg, uint64_t flags)
{
	ssize_t len = keel_rma_check(msg, KEEL_IOV_LIMIT, KEEL_IOV_LIMIT);
	struct keel_engine *engine = link->engine;
	struct keel_rma *rma;
	int ret;

	if (len < 0)
		return len;
	if ((flags & FI_INJECT) && len > KEEL_INJECT_SIZE)
		return -FI_EMSGSIZE;
	if (!has_valid_keys(msg)) {
		keel_ep_finish_tx(engine->ep, msg->context, flags, IBV_WC_REM_ACCESS_ERR);
		return 0;
	}
	rma = keel_pool_get(&engine->rmas);
	if (!rma)
		return -FI_ENOMEM;
	rma->context = msg->context;
	rma->flags = flags;
	rma->bulk = (struct keel_bulk){
		.link = link,
		.finished = finish,
		.read = flags & FI_READ,
		.ordered = true,
		.local = rma->local,
		.local_count = msg->iov_count,
		.end = len,
	};
	keel_iov_copy(rma->local, msg->msg_iov, msg->iov_count);
	memcpy(rma->bulk.remote, msg->rma_iov, msg->rma_iov_count * sizeof(*msg->rma_iov));
	ret = start_bulk(rma, msg->data);
	if (ret)
		keel_pool_put(&engine->rmas, rma);
	return ret;
}

void keel_rma_handle_written(struct keel_link *link, const struct keel_header *header)
{
	const struct fi_cq_tagged_entry entry = {
		.flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA,
		.len = le64toh(header->tag),
		.data = le64toh(header->data),
	};
	struct keel_cq *cq = link->engine->ep->rx.cq;

	if (cq && (header->flags & KEEL_HEADER_DATA))
		keel_cq_write(cq, &entry, link->origin->addr);
}
