/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/rkey.h"

#include <stdlib.h>

#include "core/grant.h"
#include "core/mr.h"

#define TX_FLAGS (KEEL_TX_THIS_CONNECTION | KEEL_TX_AUXILIARY)

/* One of the peer's keys. */
struct entry {
	struct keel_hash_node by_key;
	bool is_answered;
	int refusal;		     /* an enum keel_cause, which fails one operation */
	struct keel_rkey_rsp region; /* in host order */
};

/* One of this side's keys, which the peer has an entry for. */
struct grant {
	struct keel_grant base;
	struct keel_hash_node by_key; /* once it is revoked, the chain is in `revoked` */
	struct keel_remote *remote;
};

struct keel_rkeys {
	struct keel_hash entries, grants;
	struct keel_list revoked; /* grants whose RKEY_INV awaits its ack, oldest first */
};

static struct keel_worker *worker_of(const struct keel_remote *remote)
{
	return remote->engine->ep->worker;
}

/* NULL without memory. */
static struct keel_rkeys *get_rkeys(struct keel_remote *remote)
{
	struct keel_rkeys *rkeys = remote->rkeys;

	if (rkeys)
		return rkeys;
	rkeys = calloc(1, sizeof(*rkeys));
	if (!rkeys)
		return NULL;
	keel_list_init(&rkeys->revoked);
	if (keel_hash_init(&rkeys->entries) || keel_hash_init(&rkeys->grants)) {
		keel_hash_destroy(&rkeys->entries);
		free(rkeys);
		return NULL;
	}
	remote->rkeys = rkeys;
	return rkeys;
}

static struct entry *find_entry(const struct keel_remote *remote, uint64_t key)
{
	struct keel_hash_node *node =
		remote->rkeys ? keel_hash_find(&remote->rkeys->entries, key) : NULL;

	return node ? keel_container_of(node, struct entry, by_key) : NULL;
}

static void free_entry(struct keel_remote *remote, struct entry *entry)
{
	keel_hash_remove(&remote->rkeys->entries, &entry->by_key);
	free(entry);
}

static int ask(struct keel_remote *remote, uint64_t key)
{
	const struct keel_header request = { KEEL_PKT_RKEY_REQ, .arg = htole64(key) };
	struct entry *entry = get_rkeys(remote) ? calloc(1, sizeof(*entry)) : NULL;

	if (!entry)
		return KEEL_CAUSE_NO_MEMORY;
	keel_hash_insert(&remote->rkeys->entries, &entry->by_key, key);
	keel_link_send_control(&remote->link, request, 0, TX_FLAGS | KEEL_TX_URGENT);
	return -FI_EAGAIN;
}

/* The adapter would refuse the same, but at the cost of the connection. */
static bool apply(const struct keel_rkey_rsp *region, const struct fi_rma_iov *range, bool read,
		  struct keel_rdma_target *target)
{
	target->addr = region->addr + (range->addr - region->base_addr);
	target->rkey = region->rkey;
	target->serial = region->serial;
	target->is_on_device = region->rights & KEEL_RKEY_ON_DEVICE;
	return (region->rights & (read ? KEEL_RKEY_READ : KEEL_RKEY_WRITE)) &&
	       keel_bounds_hold(region->base_addr, region->len, range->addr, range->len);
}

bool keel_rkey_try_translate(const struct keel_remote *remote, const struct fi_rma_iov *range,
			     bool read, struct keel_rdma_target *target)
{
	const struct entry *entry = find_entry(remote, range->key);

	return entry && !entry->refusal && apply(&entry->region, range, read, target);
}

int keel_rkey_translate(struct keel_remote *remote, const struct fi_rma_iov *range, bool read,
			struct keel_rdma_target *target)
{
	struct entry *entry = find_entry(remote, range->key);
	int refusal;

	if (!entry)
		return ask(remote, range->key);
	if (!entry->is_answered)
		return -FI_EAGAIN;
	refusal = entry->refusal;
	if (!refusal)
		return apply(&entry->region, range, read, target) ? 0 : KEEL_CAUSE_REMOTE_ACCESS;
	free_entry(remote, entry);
	return refusal;
}

bool keel_rkey_handle_response(struct keel_remote *remote, const struct keel_header *header,
			       size_t len)
{
	const struct keel_rkey_rsp *body = keel_header_body(header);
	struct entry *entry = find_entry(remote, le64toh(header->arg));

	if (len != sizeof(*body) || !entry || entry->is_answered)
		return false;
	entry->is_answered = true;
	entry->region = keel_rkey_rsp_swap(body);
	if (entry->region.status)
		entry->refusal = entry->region.status == KEEL_RKEY_CANNOT_REGISTER
					 ? KEEL_CAUSE_PEER_BUFFER
					 : KEEL_CAUSE_REMOTE_ACCESS;
	keel_link_wake(&remote->link);
	return true;
}

bool keel_rkey_handle_invalidation(struct keel_remote *remote, const struct keel_header *header,
				   size_t len)
{
	struct entry *entry = find_entry(remote, le64toh(header->arg));

	if (entry && entry->is_answered)
		free_entry(remote, entry);
	return !len;
}

static void free_grant(struct grant *grant)
{
	if (grant->base.is_revoked)
		keel_list_remove(&grant->by_key.chain);
	else
		keel_hash_remove(&grant->remote->rkeys->grants, &grant->by_key);
	keel_grant_end(&grant->base, worker_of(grant->remote));
	free(grant);
}

/* After a lost connection there is no grant left for it. */
static void handle_invalidated(struct keel_tx *tx, int cause)
{
	struct keel_rkeys *rkeys = keel_remote_of(keel_link_of(tx->wr.channel))->rkeys;

	if (rkeys && !cause && !keel_list_empty(&rkeys->revoked))
		free_grant(keel_container_of(rkeys->revoked.next, struct grant, by_key.chain));
	keel_packet_free(keel_packet_of(tx));
}

static void revoke(struct keel_grant *base, bool awaited)
{
	static const struct keel_tx_ops awaited_ops = { .complete = handle_invalidated };
	struct grant *grant = keel_container_of(base, struct grant, base);
	const struct keel_header header = { KEEL_PKT_RKEY_INV, .arg = htole64(grant->by_key.key) };
	struct keel_remote *remote = grant->remote;
	struct keel_packet *packet;

	keel_hash_remove(&remote->rkeys->grants, &grant->by_key);
	keel_list_append(&remote->rkeys->revoked, &grant->by_key.chain);
	if (!awaited)
		free_grant(grant);
	packet = keel_link_send_control(
		&remote->link, header, 0,
		TX_FLAGS | (awaited ? KEEL_TX_NEEDS_ACK | KEEL_TX_SIGNALED : 0));
	if (packet && awaited)
		packet->tx.ops = &awaited_ops;
}

static void cut_off(struct keel_grant *base)
{
	keel_link_fail(&keel_container_of(base, struct grant, base)->remote->link,
		       KEEL_CAUSE_NO_ANSWER);
}

/* False without memory. */
static bool note_grant(struct keel_remote *remote, const struct keel_mr *region, uint64_t key)
{
	static const struct keel_grant_ops ops = { revoke, cut_off };
	struct grant *grant;

	if (!get_rkeys(remote))
		return false;
	if (keel_hash_find(&remote->rkeys->grants, key))
		return true;
	grant = malloc(sizeof(*grant));
	if (!grant)
		return false;
	grant->remote = remote;
	keel_hash_insert(&remote->rkeys->grants, &grant->by_key, key);
	keel_grant_begin(&grant->base, worker_of(remote), region, &ops);
	return true;
}

static struct keel_rkey_rsp describe_region(struct keel_remote *remote, uint64_t key)
{
	struct keel_mr *region = keel_regions_find(remote->engine->ep->domain, key);
	uint32_t rkey;

	if (!region || !region->len)
		return (struct keel_rkey_rsp){ .status = KEEL_RKEY_UNKNOWN };
	if (keel_regions_rkey_on(region, keel_link_reg_ctx(&remote->link)->nic, &rkey) ||
	    !note_grant(remote, region, key))
		return (struct keel_rkey_rsp){ .status = KEEL_RKEY_CANNOT_REGISTER };
	return (struct keel_rkey_rsp){
		.rkey = rkey,
		.rights = (region->access & FI_REMOTE_READ ? KEEL_RKEY_READ : 0) |
			  (region->access & FI_REMOTE_WRITE ? KEEL_RKEY_WRITE : 0) |
			  (region->memory.is_device ? KEEL_RKEY_ON_DEVICE : 0),
		.base_addr = region->base_addr,
		.addr = (uintptr_t)region->addr,
		.len = region->len,
		.serial = region->key_entry.serial,
	};
}

bool keel_rkey_handle_request(struct keel_remote *remote, const struct keel_header *header,
			      size_t len)
{
	const struct keel_header response = { KEEL_PKT_RKEY_RSP, .arg = header->arg };
	struct keel_packet *packet;
	struct keel_rkey_rsp body;

	if (len)
		return false;
	body = describe_region(remote, le64toh(header->arg));
	packet = keel_op_send_answer(remote, response, sizeof(body), TX_FLAGS);
	if (packet)
		*(struct keel_rkey_rsp *)keel_packet_body(packet) = keel_rkey_rsp_swap(&body);
	return true;
}

void keel_rkey_forget(struct keel_remote *remote)
{
	struct keel_rkeys *rkeys = remote->rkeys;
	struct entry *entry, *next_entry;
	struct grant *grant, *next;

	if (!rkeys)
		return;
	for (size_t i = 0; i < rkeys->entries.bucket_count; i++) {
		keel_list_for_each_safe(entry, next_entry, &rkeys->entries.buckets[i], by_key.chain)
			free(entry);
	}
	for (size_t i = 0; i < rkeys->grants.bucket_count; i++) {
		keel_list_for_each_safe(grant, next, &rkeys->grants.buckets[i], by_key.chain)
			free_grant(grant);
	}
	keel_list_for_each_safe(grant, next, &rkeys->revoked, by_key.chain)
		free_grant(grant);
	keel_hash_destroy(&rkeys->entries);
	keel_hash_destroy(&rkeys->grants);
	free(rkeys);
	remote->rkeys = NULL;
}
