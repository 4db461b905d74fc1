/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/inbox.h"

#include <stdlib.h>

#include "util/log.h"

enum {
	/* Twice what one peer can have in flight. */
	FIRST_BUFFERS = 128,
	FEWEST_BUFFERS = 8,
	/* A repost is one doorbell for 16 buffers, and seven eighths of them stay posted. */
	BATCHES = 8,
	/* Room for buffers that replace lost ones, should those turn up after all. */
	SPARE_SLOTS = 32,
	SMALL_RING = KEEL_RING_MAX_BUFFERS / 2,
	/* Rings are small unless this many large ones fit the allowance. */
	RINGS_PLANNED = 256,
};

void keel_inbox_post_spent(struct keel_inbox *inbox)
{
	struct ibv_recv_wr *refused = NULL;

	*inbox->spent_end = NULL;
	inbox->post_at = inbox->next_serial + inbox->batch;
	if (inbox->spent && ibv_post_srq_recv(inbox->srq, inbox->spent, &refused) && refused) {
		/* They go with the next buffer that is read. */
		inbox->spent = refused;
		inbox->post_at = inbox->next_serial + 1;
		return;
	}
	inbox->spent = NULL;
	inbox->spent_end = &inbox->spent;
}

static struct keel_buffer *take_buffer(struct keel_inbox *inbox, size_t wanted)
{
	struct keel_buffer *buffer;

	if (!inbox->buffers.free)
		keel_buffers_grow(&inbox->buffers, wanted);
	buffer = keel_buffers_get(&inbox->buffers);
	if (buffer) {
		buffer->work.done = inbox->arrived;
		buffer->owner = inbox->owner;
	}
	return buffer;
}

/* Returns how many it could add. */
static uint32_t add_buffers(struct keel_inbox *inbox, uint32_t count)
{
	struct keel_buffer *buffer;
	uint32_t added = 0;

	while (added < count && (buffer = take_buffer(inbox, count - added))) {
		keel_inbox_add_spent(inbox, buffer);
		added++;
	}
	keel_inbox_post_spent(inbox);
	return added;
}

/* A device that has no such alarm only keeps the queue from growing. */
static void ask_for_low_alarm(struct keel_inbox *inbox)
{
	struct ibv_srq_attr attr = { .srq_limit = inbox->batch };

	if (inbox->target < inbox->limit)
		ibv_modify_srq(inbox->srq, &attr, IBV_SRQ_LIMIT);
}

static void grow_when_low(struct keel_async_sink *sink, enum ibv_event_type type)
{
	struct keel_inbox *inbox = keel_container_of(sink, struct keel_inbox, sink);
	uint32_t added = add_buffers(inbox, keel_min(inbox->target, inbox->limit - inbox->target));

	inbox->target += added;
	if (added)
		ask_for_low_alarm(inbox);
}

static bool can_share(const struct keel_nic *nic)
{
	return !keel_nic_has_quirk(nic, KEEL_QUIRK_NO_SRQ | KEEL_QUIRK_NO_RNR);
}

bool keel_inbox_can_afford(const struct keel_reg_ctx *reg_ctx, size_t buffer_size)
{
	return can_share(reg_ctx->nic) && reg_ctx->allowance / buffer_size >= FIRST_BUFFERS;
}

static void create_srq(struct keel_inbox *inbox, struct keel_nic *nic, size_t affordable)
{
	size_t slots = keel_min(KEEL_SRQ_MAX_BUFFERS - 1, nic->caps.attr.max_srq_wr);
	struct ibv_srq_init_attr attr = {
		.srq_context = &inbox->sink,
		.attr = { .max_wr = slots, .max_sge = 1 },
	};

	if (!can_share(nic) || slots < FEWEST_BUFFERS + SPARE_SLOTS)
		return;
	inbox->limit = keel_min(keel_max(affordable, FEWEST_BUFFERS), slots - SPARE_SLOTS);
	inbox->target = keel_min(inbox->limit, FIRST_BUFFERS);
	inbox->batch = inbox->target / BATCHES;
	inbox->srq = ibv_create_srq(nic->pd, &attr);
	if (!inbox->srq)
		keel_info(EP_CTRL, "%s: no shared receive queue (%s), so each peer gets a ring",
			  nic->caps.name, fi_strerror(-keel_errno()));
}

int keel_inbox_open(struct keel_inbox *inbox, const struct keel_reg_ctx *reg_ctx,
		    size_t buffer_size, bool rings,
		    void (*arrived)(struct keel_work *work, const struct ibv_wc *wc), void *owner)
{
	size_t affordable = reg_ctx->allowance / buffer_size;

	*inbox = (struct keel_inbox){
		.sink.event = grow_when_low, .arrived = arrived, .owner = owner, .last_taken = -1
	};
	inbox->spent_end = &inbox->spent;
	keel_buffers_init(&inbox->buffers, reg_ctx->nic, buffer_size);
	if (!rings)
		create_srq(inbox, reg_ctx->nic, affordable);
	if (!inbox->srq) {
		inbox->ring_size = affordable / RINGS_PLANNED < KEEL_RING_MAX_BUFFERS
					   ? SMALL_RING
					   : KEEL_RING_MAX_BUFFERS;
		return 0;
	}
	while (!add_buffers(inbox, inbox->target)) {
		/* Other endpoints, or the application, have used the limit up. */
		inbox->target /= 2;
		inbox->batch = inbox->target / BATCHES;
		if (inbox->target < FEWEST_BUFFERS)
			return -FI_ENOMEM;
	}
	ask_for_low_alarm(inbox);
	return inbox->spent ? -FI_EIO : 0;
}

void keel_inbox_close(struct keel_inbox *inbox)
{
	if (inbox->srq)
		ibv_destroy_srq(inbox->srq);
	inbox->srq = NULL;
	keel_buffers_destroy(&inbox->buffers);
}

int keel_inbox_repost(struct ibv_qp *qp, struct keel_buffer *buffer)
{
	struct ibv_recv_wr *refused;

	buffer->wr.next = NULL;
	return -abs(ibv_post_recv(qp, &buffer->wr, &refused));
}

int keel_inbox_attach(struct keel_inbox *inbox, struct ibv_qp *qp, struct keel_ring **ring)
{
	int ret = 0;

	if (inbox->srq)
		return 0;
	*ring = calloc(1, sizeof(**ring));
	if (!*ring)
		return -FI_ENOMEM;
	for (uint32_t i = 0; i < inbox->ring_size && !ret; i++) {
		struct keel_buffer *buffer = take_buffer(inbox, inbox->ring_size);

		(*ring)->buffer[i] = buffer;
		ret = buffer ? keel_inbox_repost(qp, buffer) : -FI_ENOMEM;
	}
	return ret;
}

/*
 * rxe never completes a buffer that a QP was filling when it failed. Buffers are taken in order,
 * so the serials tell how many are really left, once a later one has been filled.
 */
static void replace_lost_buffers(struct keel_inbox *inbox)
{
	uint32_t left = inbox->next_serial - inbox->last_taken - 1;

	if (left < inbox->target)
		add_buffers(inbox, inbox->target - left);
}

void keel_inbox_detach(struct keel_inbox *inbox, struct keel_ring **ring)
{
	if (inbox->srq)
		replace_lost_buffers(inbox);
	if (!*ring)
		return;
	for (uint32_t i = 0; i < inbox->ring_size && (*ring)->buffer[i]; i++)
		keel_buffers_put(&inbox->buffers, (*ring)->buffer[i]);
	free(*ring);
	*ring = NULL;
}
