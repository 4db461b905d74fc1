/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/fetch.h"

#include "nic/cause.h"

static void send_done(struct keel_link *link, uint32_t generation, uint64_t offer_id, int cause)
{
	if (generation == link->generation)
		keel_link_send_control(
			link, KEEL_OP_DONE,
			&(struct keel_rendezvous){ .offer_id = offer_id, .failed = cause != 0 });
}

static void finish(struct keel_fetch *fetch, int cause)
{
	struct keel_link *link = fetch->bulk.link;
	struct keel_engine *engine = link->engine;

	keel_hash_remove(&engine->fetches_by_id, &fetch->by_id);
	keel_list_remove(&fetch->node);
	send_done(link, fetch->generation, fetch->offer_id, cause);
	keel_slot_finish(&fetch->slot, &fetch->envelope, cause);
	keel_pool_put(&engine->fetches, fetch);
}

static size_t wanted(const struct keel_fetch *fetch)
{
	return keel_min(fetch->envelope.len, fetch->slot.capacity);
}

/* All reads so far have completed, so the sender may close the window that they used. */
static void finish_window(struct keel_bulk *bulk)
{
	struct keel_fetch *fetch = keel_container_of(bulk, struct keel_fetch, bulk);
	const struct keel_rendezvous request = { .offer_id = fetch->offer_id,
						 .fetch_id = fetch->by_id.key,
						 .position = bulk->end };

	fetch->reading = false;
	if (bulk->cause || bulk->end == wanted(fetch))
		finish(fetch, bulk->cause);
	else if (fetch->generation == bulk->link->generation)
		keel_link_send_control(bulk->link, KEEL_OP_REQUEST, &request);
}

static void read_window(struct keel_fetch *fetch, const struct keel_rendezvous *body)
{
	struct keel_bulk *bulk = &fetch->bulk;

	bulk->offset = bulk->end;
	bulk->end += keel_min(body->window_len, wanted(fetch) - bulk->offset);
	bulk->remote[0] =
		(struct fi_rma_iov){ body->window_addr, body->window_len, body->window_key };
	fetch->reading = true;
	if (bulk->offset == bulk->end)
		finish_window(bulk);
	else if (keel_bulk_start(bulk, false, NULL))
		finish(fetch, KEEL_CAUSE_NO_MEMORY);
}

void keel_fetch_start(const struct keel_announcement *announcement, const struct keel_slot *slot,
		      const struct keel_envelope *envelope)
{
	struct keel_link *link = announcement->link;
	struct keel_engine *engine = link->engine;
	struct keel_fetch *fetch;

	if (announcement->generation != link->generation) {
		keel_slot_finish(slot, envelope, link->end_cause);
		return;
	}
	fetch = keel_pool_get(&engine->fetches);
	if (!fetch) {
		send_done(link, link->generation, announcement->body.offer_id,
			  KEEL_CAUSE_NO_MEMORY);
		keel_slot_finish(slot, envelope, KEEL_CAUSE_NO_MEMORY);
		return;
	}
	*fetch = (struct keel_fetch){
		.bulk = { .link = link,
			  .finished = finish_window,
			  .read = true,
			  .local = fetch->slot.iov,
			  .local_count = slot->iov_count },
		.generation = link->generation,
		.offer_id = announcement->body.offer_id,
		.slot = *slot,
		.envelope = *envelope,
	};
	keel_hash_insert(&engine->fetches_by_id, &fetch->by_id, ++engine->next_id);
	keel_list_append(&link->fetches, &fetch->node);
	if (announcement->windows_ended == link->windows_ended)
		read_window(fetch, &announcement->body);
	else
		finish_window(&fetch->bulk);
}

void keel_fetch_discard(const struct keel_announcement *announcement)
{
	send_done(announcement->link, announcement->generation, announcement->body.offer_id,
		  KEEL_CAUSE_NONE);
}

bool keel_fetch_handle_window(struct keel_link *link, const struct keel_rendezvous *body)
{
	struct keel_hash_node *node = keel_hash_find(&link->engine->fetches_by_id, body->fetch_id);
	struct keel_fetch *fetch = node ? keel_container_of(node, struct keel_fetch, by_id) : NULL;

	if (!fetch || fetch->bulk.link != link || fetch->reading ||
	    body->position != fetch->bulk.end)
		return false;
	if (body->failed)
		finish(fetch, KEEL_CAUSE_PEER_BUFFER);
	else
		read_window(fetch, body);
	return true;
}

void keel_fetch_end_session(struct keel_link *link, int cause)
{
	struct keel_fetch *fetch, *next;

	keel_list_for_each_safe(fetch, next, &link->fetches, node)
		finish(fetch, cause);
}
