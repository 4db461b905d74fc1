/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The fast paths of an RDM endpoint's transmit calls. A file defines KEEL_TEMPLATE_KIND as an enum
 * keel_dp_kind, and includes this once. With a tiny payload, they make no call but the driver's.
 */
#ifndef KEEL_RDM_CALLS_TEMPLATE_H
#define KEEL_RDM_CALLS_TEMPLATE_H

#include "core/calls.h"
#include "proto/send.h"
#include "proto/short_rma.h"
#include "rdm/peer_table.h"
#include "rdm/recv.h"
#include "rdm/transfer.h"

/* No default flag is one of these, which lets the compiler know a header's size. */
#define KIND_FLAGS (FI_TAGGED | FI_REMOTE_CQ_DATA)

/* NULL unless the biased lock is taken and the peer is known. Then a general call must follow. */
KEEL_INLINE struct keel_remote *lock_and_find(struct keel_rdm *rdm, fi_addr_t addr)
{
	struct keel_peer *peer =
		likely(keel_ep_try_lock_biased(&rdm->ep)) ? keel_peer_cached(rdm, addr) : NULL;

	return likely(peer) ? &peer->remote : NULL;
}

static KEEL_NOINLINE ssize_t unlock_after_refusal(struct keel_remote *remote, int error)
{
	keel_rc_handle_post_error(&remote->link.rc, error);
	keel_ep_unlock_biased(remote->engine->ep);
	return 0;
}

KEEL_INLINE ssize_t unlock_after_post(struct keel_ep *ep, struct keel_remote *remote, int error)
{
	if (unlikely(error))
		return unlock_after_refusal(remote, error);
	keel_ep_unlock_biased(ep);
	return 0;
}

KEEL_INLINE ssize_t copy_post_and_unlock(void *payload, const void *buf, size_t len,
					 struct keel_packet *packet, enum keel_wr_storage storage)
{
	struct keel_remote *remote;

	memcpy(payload, buf, len);
	remote = keel_remote_of(keel_link_of(packet->tx.wr.channel));
	return unlock_after_post(remote->engine->ep, remote,
				 keel_link_post_fast(KEEL_TEMPLATE_KIND, &remote->link, packet,
						     packet->tx.flags & KEEL_TX_SIGNALED,
						     packet->tx.wr.len, storage));
}

static KEEL_NOINLINE ssize_t finish_inline(void *payload, const void *buf, size_t len,
					   struct keel_packet *packet)
{
	return copy_post_and_unlock(payload, buf, len, packet, KEEL_WR_UNREGISTERED);
}

static KEEL_NOINLINE ssize_t finish_in_bounce(void *payload, const void *buf, size_t len,
					      struct keel_packet *packet)
{
	return copy_post_and_unlock(payload, buf, len, packet, KEEL_WR_IN_BOUNCE);
}

static KEEL_NOINLINE ssize_t finish_in_slot(struct keel_remote *remote, bool is_seen, void *context,
					    uint64_t flags)
{
	struct keel_ep *ep = remote->engine->ep;

	if (!is_seen)
		keel_shm_ring_peer(&remote->link.shm, KEEL_SHM_WAKE_SLEEPER);
	if (keel_ep_tx_is_awaited(ep, flags))
		keel_ep_finish_tx(ep, context, flags, KEEL_CAUSE_NONE);
	keel_ep_unlock_biased(ep);
	return 0;
}

/* For a message that fits one slot of shared memory. It unlocks, and makes only a tail call. */
KEEL_INLINE ssize_t send_in_slot(struct keel_rdm *rdm, struct keel_remote *remote, const void *buf,
				 size_t len, uint64_t tag, uint64_t data, void *context,
				 uint64_t flags)
{
	uint8_t header_flags = keel_header_flags(flags);
	size_t header_len = keel_header_size(header_flags);
	const struct keel_shm_room room = keel_shm_inline_room(
		keel_shm_begin_record(&remote->link.shm, header_len + len, header_len, 0),
		header_len);
	bool is_seen;

	keel_eager_write_header((void *)room.record->bytes, header_flags, tag, data);
	keel_copy_tiny(room.payload, buf, len);
	is_seen = keel_link_try_commit(&remote->link, room, header_len + len);
	keel_engine_count_copy(&rdm->engine, len);
	if (unlikely(!is_seen) || keel_ep_tx_is_awaited(&rdm->ep, flags))
		return finish_in_slot(remote, is_seen, context, flags);
	keel_ep_unlock_biased(&rdm->ep);
	return 0;
}

KEEL_INLINE ssize_t send_inline(struct keel_rdm *rdm, struct keel_remote *remote, const void *buf,
				size_t len, uint64_t tag, uint64_t data, void *context,
				uint64_t flags, unsigned int tx_flags)
{
	const size_t header_size = keel_header_size(keel_header_flags(flags));
	struct keel_packet *packet = keel_eager_prepare_fast(&rdm->engine, remote, len, tag, data,
							     context, flags, tx_flags, false);
	char *payload = (char *)packet->bytes + header_size;

	if (len > KEEL_TINY_SIZE)
		return finish_inline(payload, buf, len, packet);
	keel_copy_tiny(payload, buf, len);
	return unlock_after_post(&rdm->ep, remote,
				 keel_link_post_fast(KEEL_TEMPLATE_KIND, &remote->link, packet,
						     tx_flags, header_size + len,
						     KEEL_WR_UNREGISTERED));
}

/* Only the usual completion is handled here, so that the packet's flags are constant. */
KEEL_INLINE ssize_t send_buffer(struct fid_ep *fid, const void *buf, size_t len, void *desc,
				fi_addr_t dest, uint64_t tag, uint64_t data, void *context,
				uint64_t kind)
{
	struct keel_rdm *rdm = keel_rdm_of(keel_ep_of(fid));
	uint64_t flags = FI_SEND | kind | (kind & FI_INJECT ? 0 : rdm->ep.tx.flags & ~KIND_FLAGS);
	unsigned int tx_flags = KEEL_TX_MESSAGE | (kind & FI_INJECT ? 0 : KEEL_TX_SIGNALED);
	const size_t header_size = keel_header_size(keel_header_flags(flags));
	struct keel_remote *remote = lock_and_find(rdm, dest);

	if (likely(remote && !(flags & KEEL_DELIVERED) &&
		   keel_ep_tx_is_awaited(&rdm->ep, flags) == !(kind & FI_INJECT) &&
		   keel_eager_is_plain(&rdm->engine, remote, buf, len))) {
		if (likely(keel_eager_fits_inline(remote, len, flags))) {
			keel_forget_loads();
			return send_inline(rdm, remote, buf, len, tag, data, context, flags,
					   tx_flags);
		}
		if (len && keel_eager_fits_bounce(remote, len, flags)) {
			struct keel_packet *packet =
				keel_eager_prepare_fast(&rdm->engine, remote, len, tag, data,
							context, flags, tx_flags, true);

			return finish_in_bounce((char *)packet->tx.wr.data + header_size, buf, len,
						packet);
		}
	} else if (remote && keel_eager_can_send_in_place(&rdm->engine, remote, buf, len, flags) &&
		   keel_shm_has_slot_for(&remote->link.shm, header_size + len)) {
		return send_in_slot(rdm, remote, buf, len, tag, data, context, flags);
	}
	return keel_rdm_send_buffer(fid, buf, len, kind & FI_INJECT ? NULL : &(void *){ desc },
				    dest, tag, data, context, flags);
}

static ssize_t rdm_send(struct fid_ep *fid, const void *buf, size_t len, void *desc, fi_addr_t dest,
			void *context)
{
	return send_buffer(fid, buf, len, desc, dest, 0, 0, context, FI_MSG);
}

static ssize_t rdm_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			    uint64_t data, fi_addr_t dest, void *context)
{
	return send_buffer(fid, buf, len, desc, dest, 0, data, context, FI_MSG | FI_REMOTE_CQ_DATA);
}

static ssize_t rdm_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest)
{
	return send_buffer(fid, buf, len, NULL, dest, 0, 0, NULL, FI_MSG | FI_INJECT);
}

static ssize_t rdm_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			      fi_addr_t dest)
{
	return send_buffer(fid, buf, len, NULL, dest, 0, data, NULL,
			   FI_MSG | FI_INJECT | FI_REMOTE_CQ_DATA);
}

static ssize_t rdm_tsend(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			 fi_addr_t dest, uint64_t tag, void *context)
{
	return send_buffer(fid, buf, len, desc, dest, tag, 0, context, FI_TAGGED);
}

static ssize_t rdm_tsenddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			     uint64_t data, fi_addr_t dest, uint64_t tag, void *context)
{
	return send_buffer(fid, buf, len, desc, dest, tag, data, context,
			   FI_TAGGED | FI_REMOTE_CQ_DATA);
}

static ssize_t rdm_tinject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest,
			   uint64_t tag)
{
	return send_buffer(fid, buf, len, NULL, dest, tag, 0, NULL, FI_TAGGED | FI_INJECT);
}

static ssize_t rdm_tinjectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			       fi_addr_t dest, uint64_t tag)
{
	return send_buffer(fid, buf, len, NULL, dest, tag, data, NULL,
			   FI_TAGGED | FI_INJECT | FI_REMOTE_CQ_DATA);
}

/* As a function of its own, this half of a write need save fewer registers. */
static KEEL_FALLBACK ssize_t post_tiny_write(struct keel_ep *ep, const void *buf, size_t len,
					     struct keel_remote *remote, struct keel_short_rma *rma,
					     enum keel_signal signal)
{
	keel_assume(len && len <= KEEL_TINY_SIZE && signal != KEEL_SIGNAL_RARELY);
	return unlock_after_post(
		ep, remote,
		keel_short_rma_write(KEEL_TEMPLATE_KIND, remote, rma, buf, len, signal));
}

KEEL_INLINE ssize_t write_buffer(struct fid_ep *fid, const void *buf, size_t len, void *desc,
				 fi_addr_t dest, uint64_t addr, uint64_t key, void *context,
				 uint64_t flags)
{
	struct keel_rdm *rdm = keel_rdm_of(keel_ep_of(fid));
	struct keel_remote *remote = lock_and_find(rdm, dest);
	struct keel_short_rma *rma;

	flags = (flags & ~FI_READ) | FI_RMA | FI_WRITE;
	if (unlikely(!remote || (flags & KEEL_DELIVERED) ||
		     !keel_short_rma_can_post(&rdm->engine, remote, buf, len, KEEL_TINY_SIZE, key)))
		return keel_rdm_rma_buffer(fid, (void *)buf, len, desc, dest, addr, key, context,
					   flags);
	keel_forget_loads();
	rma = keel_short_rma_create(&rdm->engine, &remote->link, (void *)buf, len, addr, key,
				    context, flags);
	if (flags & FI_INJECT)
		keel_copy_tiny(rma->bytes, buf, len);
	if (flags & FI_COMPLETION || rdm->ep.write_cntr)
		return post_tiny_write(&rdm->ep, buf, len, remote, rma,
				       keel_short_rma_signal(&remote->link, flags));
	rma->tx.ops = &keel_unreported_write_ops;
	return post_tiny_write(&rdm->ep, buf, len, remote, rma, KEEL_SIGNAL_EVENTUALLY);
}

static ssize_t rdm_write(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			 fi_addr_t dest, uint64_t addr, uint64_t key, void *context)
{
	return write_buffer(fid, buf, len, desc, dest, addr, key, context,
			    keel_ep_of(fid)->tx.flags);
}

static ssize_t rdm_inject_write(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest,
				uint64_t addr, uint64_t key)
{
	return write_buffer(fid, buf, len, NULL, dest, addr, key, NULL, FI_INJECT);
}

static ssize_t rdm_read(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t source,
			uint64_t addr, uint64_t key, void *context)
{
	struct keel_rdm *rdm = keel_rdm_of(keel_ep_of(fid));
	uint64_t flags = (rdm->ep.tx.flags & ~FI_INJECT) | FI_RMA | FI_READ;
	struct keel_remote *remote = lock_and_find(rdm, source);

	if (unlikely(!remote ||
		     !keel_short_rma_can_post(&rdm->engine, remote, buf, len, KEEL_INJECT_SIZE,
					      key) ||
		     !keel_rc_has_free_bounce(&remote->link.rc)))
		return keel_rdm_rma_buffer(fid, buf, len, desc, source, addr, key, context, flags);
	keel_forget_loads();
	return unlock_after_post(&rdm->ep, remote,
				 keel_short_rma_read(KEEL_TEMPLATE_KIND, &rdm->engine, remote, buf,
						     len, addr, key, context, flags));
}

static struct fi_ops_msg msg_ops = {
	.size = sizeof(struct fi_ops_msg),
	.recv = keel_recv,
	.recvv = keel_recvv,
	.recvmsg = keel_recvmsg,
	.send = rdm_send,
	.sendv = keel_sendv,
	.sendmsg = keel_sendmsg,
	.inject = rdm_inject,
	.senddata = rdm_senddata,
	.injectdata = rdm_injectdata,
};

static struct fi_ops_tagged tagged_ops = {
	.size = sizeof(struct fi_ops_tagged),
	.recv = keel_rdm_trecv,
	.recvv = keel_trecvv,
	.recvmsg = keel_trecvmsg,
	.send = rdm_tsend,
	.sendv = keel_tsendv,
	.sendmsg = keel_tsendmsg,
	.inject = rdm_tinject,
	.senddata = rdm_tsenddata,
	.injectdata = rdm_tinjectdata,
};

static struct fi_ops_rma rma_ops = {
	.size = sizeof(struct fi_ops_rma),
	.read = rdm_read,
	.readv = keel_rma_readv,
	.readmsg = keel_rma_readmsg,
	.write = rdm_write,
	.writev = keel_rma_writev,
	.writemsg = keel_rma_writemsg,
	.inject = rdm_inject_write,
	.writedata = keel_rma_writedata,
	.injectdata = keel_rma_injectdata,
};

static void use_calls(struct fid_ep *fid)
{
	fid->msg = &msg_ops;
	fid->tagged = &tagged_ops;
	fid->rma = &rma_ops;
}

#endif
