/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/rma.h"

#include "core/calls.h"
#include "proto/fence.h"

/* The target counts by these. A segment that the transfer does not reach is left out. */
static void write_keys(struct keel_tx *notice, const struct keel_rma *rma)
{
	uint64_t *keys = (void *)(keel_tx_header(notice) + 1);

	for (size_t i = 0; i < rma->remote_count; i++)
		keys[i] = htole64(rma->bulk.remote[i].key);
}

/* Only now, because a message may pass a read, and the target may then change the bytes. */
static void tell_of_read(const struct keel_rma *rma)
{
	struct keel_link *link = rma->bulk.link;
	struct keel_tx *notice = keel_link_create_control(link, KEEL_OP_WAS_READ,
							  rma->remote_count * sizeof(uint64_t));

	if (notice) {
		write_keys(notice, rma);
		keel_link_enqueue(link, notice);
	}
}

static void finish(struct keel_bulk *bulk)
{
	struct keel_rma *rma = keel_container_of(bulk, struct keel_rma, bulk);
	struct keel_link *link = bulk->link;

	if (bulk->read && !bulk->cause && link->peer_counts_rma)
		tell_of_read(rma);
	keel_list_remove(&rma->node);
	keel_fence_note_done(link);
	keel_ep_finish_tx(link->engine->ep, rma->context, rma->flags, bulk->cause);
	keel_pool_put(&link->engine->rmas, rma);
}

/* CQ data, and a count at the target, travel behind the write, and so happen exactly once. */
static int start_write(struct keel_rma *rma, uint64_t data)
{
	struct keel_link *link = rma->bulk.link;
	bool has_data = rma->flags & FI_REMOTE_CQ_DATA;
	bool needed = has_data || keel_link_holds_all_work(link);
	const struct keel_header header = {
		.op = KEEL_OP_WRITTEN,
		.flags = has_data ? KEEL_HEADER_DATA : 0,
		.tag = htole64(rma->bulk.end),
		.data = has_data ? htole64(data) : 0,
	};
	uint32_t traits = (needed ? 0 : KEEL_TX_IF_COUNTED) |
			  (needed && (rma->flags & FI_DELIVERY_COMPLETE) ? KEEL_TX_HELD : 0);
	struct keel_tx *notice = NULL;

	if (needed || link->peer_counts_rma || !link->up) {
		notice = keel_tx_create_message(link, traits, &header,
						rma->remote_count * sizeof(uint64_t));
		if (!notice)
			return -FI_ENOMEM;
		write_keys(notice, rma);
	}
	return keel_bulk_start(&rma->bulk, true, notice);
}

static void take_remote(struct keel_rma *rma, const struct fi_msg_rma *msg)
{
	size_t covered = 0;

	rma->remote_count = 0;
	for (size_t i = 0; i < msg->rma_iov_count && covered < rma->bulk.end; i++) {
		if (msg->rma_iov[i].len)
			rma->bulk.remote[rma->remote_count++] = msg->rma_iov[i];
		covered += msg->rma_iov[i].len;
	}
	if (!rma->remote_count)
		rma->bulk.remote[rma->remote_count++] = *msg->rma_iov;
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
	if (!keel_rma_has_valid_keys(msg->rma_iov, msg->rma_iov_count)) {
		keel_ep_finish_tx(engine->ep, msg->context, flags, IBV_WC_REM_ACCESS_ERR);
		return 0;
	}
	rma = keel_pool_get(&engine->rmas);
	if (!rma)
		return -FI_ENOMEM;
	rma->id = ++engine->next_id;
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
	take_remote(rma, msg);
	ret = rma->bulk.read ? keel_bulk_start(&rma->bulk, true, NULL)
			     : start_write(rma, msg->data);
	if (ret)
		keel_pool_put(&engine->rmas, rma);
	else
		keel_list_append(&link->rmas, &rma->node);
	return ret;
}
