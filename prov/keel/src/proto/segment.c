/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/segment.h"

/* Closing the sender's window costs it nothing this way, and a system call otherwise. */
static void invalidate_with(struct keel_packet *packet, const struct keel_remote *remote,
			    uint32_t window)
{
	if (!packet || !window || !keel_link_reg_ctx(&remote->link)->nic->self_test.binds_windows)
		return;
	packet->tx.wr.flags |= KEEL_WR_INVALIDATES;
	packet->tx.wr.rkey = window;
}

void keel_segment_request(struct keel_segment *segment, struct keel_op *op, size_t position,
			  size_t len, bool copy)
{
	const struct keel_header header = { KEEL_PKT_SEG_REQ, copy ? KEEL_HEADER_COPY : 0,
					    .arg = htole64(segment->send_id) };
	struct keel_packet *packet =
		keel_link_send_control(keel_op_link(op), header, sizeof(struct keel_rndv),
				       KEEL_TX_THIS_CONNECTION | KEEL_TX_URGENT);

	if (!op->by_id.key)
		keel_op_assign_id(op);
	invalidate_with(packet, op->remote, segment->window);
	keel_segment_forget(segment);
	if (packet)
		*(struct keel_rndv *)keel_packet_body(packet) = keel_rndv_swap(&(struct keel_rndv){
			.id = op->by_id.key, .position = position, .len = len });
}

void keel_segment_send_fin(const struct keel_segment *segment, struct keel_remote *remote,
			   uint8_t flags, const uint64_t *bytes_read, unsigned int tx_flags)
{
	const struct keel_header header = { KEEL_PKT_FIN, flags, .arg = htole64(segment->send_id) };
	struct keel_packet *packet = keel_link_create_control(
		&remote->link, header, bytes_read ? sizeof(*bytes_read) : 0, tx_flags);

	if (!packet)
		return;
	if (bytes_read)
		*(uint64_t *)keel_packet_body(packet) = htole64(*bytes_read);
	invalidate_with(packet, remote, segment->window);
	keel_link_post_control(&remote->link, packet);
}
