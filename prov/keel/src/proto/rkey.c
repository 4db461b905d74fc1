/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/rkey.h"

#include <stdlib.h>

#include "core/key.h"
#include "core/mr.h"

#define TX_FLAGS (KEEL_TX_THIS_CONNECTION | KEEL_TX_AUXILIARY)

/* Regions get their ids in turn, so those that are open together seldom share an entry. */
enum {
	ENTRIES = 256
};

struct entry {
	uint64_t key;
	uint32_t rkey;
	uint16_t refusal; /* an enum keel_cause, which fails one operation */
	bool valid;
};

struct keel_rkeys {
	bool request_out;
	uint64_t requested_key;
	struct entry entry[ENTRIES];
};

static struct entry *entry_of(struct keel_rkeys *rkeys, uint64_t key)
{
	return &rkeys->entry[keel_key_id(key) % ENTRIES];
}

int keel_rkey_translate(struct keel_remote *remote, uint64_t key, uint32_t *rkey)
{
	const struct keel_header request = { KEEL_PKT_RKEY_REQ, .arg = htole64(key) };
	struct entry *entry;

	if (!remote->rkeys)
		remote->rkeys = calloc(1, sizeof(*remote->rkeys));
	if (!remote->rkeys)
		return KEEL_CAUSE_NO_MEMORY;
	entry = entry_of(remote->rkeys, key);
	if (entry->valid && entry->key == key) {
		entry->valid = !entry->refusal;
		*rkey = entry->rkey;
		return entry->refusal;
	}
	if (!remote->rkeys->request_out) {
		remote->rkeys->request_out = true;
		remote->rkeys->requested_key = key;
		keel_link_send_control(&remote->link, request, 0, TX_FLAGS | KEEL_TX_URGENT);
	}
	return -FI_EAGAIN;
}

void keel_rkey_forget(struct keel_remote *remote)
{
	free(remote->rkeys);
	remote->rkeys = NULL;
}

bool keel_rkey_handle_request(struct keel_remote *remote, const struct keel_header *header,
			      size_t len)
{
	struct keel_mr *region =
		keel_regions_find(remote->engine->ep->domain, le64toh(header->arg));
	const struct keel_header response = { KEEL_PKT_RKEY_RSP, .arg = header->arg };
	uint32_t rkey = 0, status = KEEL_RKEY_OK;
	struct keel_packet *packet;

	if (len)
		return false;
	if (!region || !region->len)
		status = KEEL_RKEY_UNKNOWN;
	else if (keel_regions_rkey_on(region, keel_link_reg_ctx(&remote->link)->nic, &rkey))
		status = KEEL_RKEY_CANNOT_REGISTER;
	packet = keel_op_send_answer(remote, response, sizeof(struct keel_rkey_rsp), TX_FLAGS);
	if (packet)
		*(struct keel_rkey_rsp *)keel_packet_body(packet) =
			(struct keel_rkey_rsp){ htole32(rkey), htole32(status) };
	return true;
}

bool keel_rkey_handle_response(struct keel_remote *remote, const struct keel_header *header,
			       size_t len)
{
	const struct keel_rkey_rsp *body = keel_header_body(header);
	struct keel_rkeys *rkeys = remote->rkeys;
	uint64_t key = le64toh(header->arg);
	int refusal = KEEL_CAUSE_NONE;

	if (len != sizeof(*body) || !rkeys || !rkeys->request_out || rkeys->requested_key != key)
		return false;
	if (body->status)
		refusal = le32toh(body->status) == KEEL_RKEY_CANNOT_REGISTER
				  ? KEEL_CAUSE_PEER_BUFFER
				  : KEEL_CAUSE_REMOTE_ACCESS;
	*entry_of(rkeys, key) = (struct entry){ key, le32toh(body->rkey), refusal, true };
	rkeys->request_out = false;
	keel_link_wake(&remote->link);
	return true;
}
