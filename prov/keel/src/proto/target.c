/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/target.h"

#include <string.h>

#include "core/atomic_math.h"
#include "core/mr.h"
#include "proto/rma_done.h"
#include "proto/rma_event.h"

/* An atomic as it came, checked against its own length. */
struct request {
	struct keel_atomic_op op;
	size_t size, len;
	uint64_t rights;
	size_t segments;
	const struct keel_atomic_segment *segment;
	struct keel_mr *region[KEEL_IOV_LIMIT];
};

static bool parse_head(struct request *request, const struct keel_atomic_head *head, size_t len)
{
	if (len < sizeof(*head))
		return false;
	request->op = (struct keel_atomic_op){ head->form, head->type, head->op };
	request->segments = head->segments;
	request->segment = (const void *)(head + 1);
	request->len = 0;
	request->size = keel_atomic_size(&request->op);
	return request->size && request->segments <= KEEL_IOV_LIMIT;
}

KEEL_INLINE bool parse_segments(struct request *request, size_t segments, size_t len)
{
	size_t heads = sizeof(struct keel_atomic_head) + segments * sizeof(*request->segment);
	bool writes, compares;

	if (len < heads)
		return false;
	for (size_t i = 0; i < segments; i++) {
		if (le64toh(request->segment[i].count) > KEEL_ATOMIC_PAYLOAD)
			return false;
		request->len += le64toh(request->segment[i].count) * request->size;
	}
	writes = keel_atomic_has_operand(&request->op);
	compares = request->op.form == KEEL_ATOMIC_COMPARE;
	request->rights = (writes ? FI_REMOTE_WRITE : 0) |
			  (request->op.form == KEEL_ATOMIC_PLAIN ? 0 : FI_REMOTE_READ);
	return request->len <= KEEL_ATOMIC_PAYLOAD &&
	       len == heads + (writes + compares) * request->len;
}

/* All segments are checked before any is touched. */
KEEL_INLINE bool is_allowed(struct keel_domain *domain, struct request *request, size_t segments,
			    bool by_cpu)
{
	for (size_t i = 0; i < segments; i++) {
		const struct keel_atomic_segment *segment = &request->segment[i];

		request->region[i] = keel_regions_find(domain, le64toh(segment->key));
		if (!request->region[i] || (by_cpu && request->region[i]->memory.is_device) ||
		    !keel_mr_allows(request->region[i], le64toh(segment->addr),
				    le64toh(segment->count) * request->size, request->rights))
			return false;
	}
	return true;
}

static bool has_own_format(const struct keel_remote *remote, const struct request *request)
{
	const struct keel_number_format own = KEEL_OWN_NUMBER_FORMAT, *peer = &remote->format;

	if (unlikely(peer->big_endian != own.big_endian))
		return request->size == 1;
	return (request->op.type != FI_LONG_DOUBLE && request->op.type != FI_LONG_DOUBLE_COMPLEX) ||
	       !memcmp(peer, &own, sizeof(own));
}

KEEL_INLINE void carry_out(const struct request *request, size_t segments, char *results)
{
	const char *operands = (const void *)(request->segment + segments);
	size_t done = 0;

	for (size_t i = 0; i < segments; i++) {
		const struct keel_mr *region = request->region[i];
		uint64_t offset = le64toh(request->segment[i].addr) - region->base_addr;
		size_t count = le64toh(request->segment[i].count);

		keel_atomic_apply(&request->op, (char *)region->addr + offset, operands + done,
				  operands + request->len + done, results + done, count);
		done += count * request->size;
	}
}

/* False if the request is malformed. */
KEEL_INLINE bool answer(struct keel_remote *remote, const struct keel_header *header, size_t len,
			struct request *request, size_t segments)
{
	struct keel_header response = { KEEL_PKT_ATOMIC_RSP, .arg = header->arg };
	struct keel_ep *ep = remote->engine->ep;
	struct keel_packet *packet;
	bool fetches;

	if (!parse_segments(request, segments, len))
		return false;
	if (unlikely(!is_allowed(ep->domain, request, segments, true))) {
		response.flags = KEEL_HEADER_FAILED;
		keel_op_send_answer(remote, response, 0, 0);
		return true;
	}
	fetches = request->rights & FI_REMOTE_READ;
	packet = keel_link_create_control(&remote->link, response, fetches ? request->len : 0, 0);
	if (unlikely(!packet))
		return true;
	carry_out(request, segments, (char *)(keel_packet_header(packet) + 1));
	if (ep->caps & FI_RMA_EVENT)
		keel_rma_event_count(ep, request->region, segments, request->rights,
				     KEEL_CAUSE_NONE);
	if (header->flags & KEEL_HEADER_DATA)
		keel_rma_event_report_data(remote, header, request->len,
					   FI_ATOMIC |
						   (fetches ? FI_REMOTE_READ : FI_REMOTE_WRITE));
	/* One that is posted at once is bounded by the send queue, and need not be counted. */
	if (!keel_link_try_inline(&remote->link, packet, 0))
		keel_op_queue_answer(remote, packet);
	return true;
}

bool keel_target_handle_atomic(struct keel_remote *remote, const struct keel_header *header,
			       size_t len)
{
	struct request request;

	if (!parse_head(&request, keel_header_body(header), len))
		return false;
	/* Before the rest is parsed, because the type may have another size there. */
	if (unlikely(!has_own_format(remote, &request))) {
		keel_op_send_answer(remote,
				    (struct keel_header){ KEEL_PKT_ATOMIC_RSP,
							  KEEL_HEADER_FAILED | KEEL_HEADER_FORMAT,
							  .arg = header->arg },
				    0, 0);
		return true;
	}
	/* Most have one segment, and with that constant the loops fold away. */
	return likely(request.segments == 1)
		       ? answer(remote, header, len, &request, 1)
		       : answer(remote, header, len, &request, request.segments);
}

bool keel_target_handle_access(struct keel_remote *remote, const struct keel_header *header,
			       size_t len)
{
	struct keel_header response = { KEEL_PKT_ACCESS_RSP, .arg = header->arg };
	struct request request = { .size = 1,
				   .rights = FI_REMOTE_WRITE,
				   .segments = len / sizeof(*request.segment),
				   .segment = keel_header_body(header) };

	if (len % sizeof(*request.segment) || request.segments > KEEL_IOV_LIMIT)
		return false;
	if (!len && keel_rma_done_delay_answer(remote, header))
		return true;
	if (!is_allowed(remote->engine->ep->domain, &request, request.segments, false))
		response.flags = KEEL_HEADER_FAILED;
	keel_op_send_answer(remote, response, 0, 0);
	return true;
}
