/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/send.h"

#include "proto/offer.h"

static int send_eager(struct keel_link *link, const struct keel_header *header,
		      const struct fi_msg_tagged *msg, size_t len, uint64_t flags)
{
	uint32_t traits = keel_eager_traits(link->engine->ep, msg->context, flags);
	struct keel_tx *tx = keel_tx_create_message(link, traits, header, len);

	if (!tx)
		return -FI_ENOMEM;
	tx->op.context = msg->context;
	tx->op.flags = flags;
	keel_iov_gather(keel_tx_header(tx) + 1, msg->msg_iov, msg->iov_count, 0, len);
	keel_engine_count_copy(link->engine, len);
	keel_link_submit(link, tx);
	return 0;
}

ssize_t keel_send_start(struct keel_link *link, const struct fi_msg_tagged *msg, uint64_t flags)
{
	ssize_t len = keel_iov_check(msg->msg_iov, msg->iov_count, KEEL_IOV_LIMIT);
	struct keel_header header = { 0 };

	keel_eager_header(&header, msg->tag, msg->data, flags);
	if (len < 0)
		return len;
	if (flags & FI_INJECT) {
		/* To wait for the match, keel would have to keep the buffer. */
		if (flags & FI_MATCH_COMPLETE)
			return -FI_EBADFLAGS;
		if (len > KEEL_INJECT_SIZE)
			return -FI_EMSGSIZE;
	} else if ((size_t)len > link->eager_size || (flags & FI_MATCH_COMPLETE)) {
		return keel_offer_start(link, &header, msg, len, flags);
	}
	return send_eager(link, &header, msg, len, flags);
}
