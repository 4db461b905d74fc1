/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/calls.h"

#include "core/ep.h"
#include "core/key.h"
#include "util/iov.h"

/* Flags that only name the operation. Callers pass them, and they change nothing. */
#define IDLE_FLAGS (KEEL_TX_ENTRY_FLAGS | FI_RECV)
/* MPI libraries use one set of flags for both directions. */
#define IDLE_RX_FLAGS (IDLE_FLAGS | FI_REMOTE_CQ_DATA | FI_MORE | KEEL_COMPLETION_LEVELS)
#define PROBE_FLAGS (FI_PEEK | FI_CLAIM | FI_DISCARD)

/* Turns a caller's flags into an operation's. False if some are not supported. */
static bool take_flags(const struct keel_direction *direction, uint64_t *flags, uint64_t idle,
		       uint64_t kind)
{
	uint64_t meant = *flags & ~idle;

	*flags = meant | direction->implied | kind;
	return !(meant & ~direction->supported);
}

bool keel_take_tx_flags(const struct keel_ep *ep, uint64_t *flags)
{
	return take_flags(&ep->tx, flags, IDLE_FLAGS, 0);
}

static struct fi_msg_tagged without_tag(const struct fi_msg *msg)
{
	return (struct fi_msg_tagged){ .msg_iov = msg->msg_iov,
				       .desc = msg->desc,
				       .iov_count = msg->iov_count,
				       .addr = msg->addr,
				       .context = msg->context,
				       .data = msg->data };
}

ssize_t keel_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
		   fi_addr_t source, void *context)
{
	const struct fi_msg_tagged msg = { iov, desc, count, source, 0, 0, context, 0 };
	struct keel_ep *ep = keel_ep_of(fid);

	return ep->class->recv(ep, &msg, ep->rx.flags | FI_MSG | FI_RECV);
}

ssize_t keel_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t source,
		  void *context)
{
	return keel_recvv(fid, &(struct iovec){ buf, len }, &desc, 1, source, context);
}

ssize_t keel_recvmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	struct keel_ep *ep = keel_ep_of(fid);
	struct fi_msg_tagged general;

	if (!msg)
		return -FI_EINVAL;
	if ((flags & PROBE_FLAGS) || !take_flags(&ep->rx, &flags, IDLE_RX_FLAGS, FI_MSG | FI_RECV))
		return -FI_EBADFLAGS;
	general = without_tag(msg);
	return ep->class->recv(ep, &general, flags);
}

static ssize_t send_buffer(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			   uint64_t data, fi_addr_t dest, uint64_t tag, void *context,
			   uint64_t flags)
{
	const struct iovec iov = { (void *)buf, len };
	const struct fi_msg_tagged msg = { &iov, &desc, 1, dest, tag, 0, context, data };
	struct keel_ep *ep = keel_ep_of(fid);

	return ep->class->send(ep, &msg, flags | FI_SEND);
}

ssize_t keel_send_plain(struct fid_ep *fid, const void *buf, size_t len, void *desc, fi_addr_t dest,
			void *context)
{
	return send_buffer(fid, buf, len, desc, 0, dest, 0, context,
			   keel_ep_of(fid)->tx.flags | FI_MSG);
}

ssize_t keel_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc, uint64_t data,
		      fi_addr_t dest, void *context)
{
	return send_buffer(fid, buf, len, desc, data, dest, 0, context,
			   keel_ep_of(fid)->tx.flags | FI_REMOTE_CQ_DATA | FI_MSG);
}

ssize_t keel_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest)
{
	return send_buffer(fid, buf, len, NULL, 0, dest, 0, NULL, FI_INJECT | FI_MSG);
}

ssize_t keel_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			fi_addr_t dest)
{
	return send_buffer(fid, buf, len, NULL, data, dest, 0, NULL,
			   FI_INJECT | FI_REMOTE_CQ_DATA | FI_MSG);
}

ssize_t keel_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
		   fi_addr_t dest, void *context)
{
	const struct fi_msg_tagged msg = { iov, desc, count, dest, 0, 0, context, 0 };
	struct keel_ep *ep = keel_ep_of(fid);

	return ep->class->send(ep, &msg, ep->tx.flags | FI_MSG | FI_SEND);
}

ssize_t keel_sendmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	struct keel_ep *ep = keel_ep_of(fid);
	struct fi_msg_tagged general;

	if (!msg)
		return -FI_EINVAL;
	if (!take_flags(&ep->tx, &flags, IDLE_FLAGS, FI_MSG | FI_SEND))
		return -FI_EBADFLAGS;
	general = without_tag(msg);
	return ep->class->send(ep, &general, flags);
}

ssize_t keel_trecvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
		    fi_addr_t source, uint64_t tag, uint64_t ignore, void *context)
{
	const struct fi_msg_tagged msg = { iov, desc, count, source, tag, ignore, context, 0 };
	struct keel_ep *ep = keel_ep_of(fid);

	return ep->class->recv(ep, &msg, (ep->rx.flags & ~FI_MULTI_RECV) | FI_TAGGED | FI_RECV);
}

/*
 * Open MPI's matched receives pass a device's descriptor itself. No array is at an odd address.
 * This is not in core/hmem_calls.c, whose tables a context or an alias does not have.
 */
static KEEL_NOINLINE ssize_t recv_with_bare_desc(struct keel_ep *ep, struct fi_msg_tagged msg,
						 uint64_t flags)
{
	void *desc = msg.desc;

	msg.desc = &desc;
	return ep->class->recv(ep, &msg, flags);
}

ssize_t keel_trecvmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct keel_ep *ep = keel_ep_of(fid);

	if (!msg)
		return -FI_EINVAL;
	if ((flags & FI_MULTI_RECV) ||
	    !take_flags(&ep->rx, &flags, IDLE_RX_FLAGS, FI_TAGGED | FI_RECV))
		return -FI_EBADFLAGS;
	if (unlikely(keel_desc_is_odd(msg->desc)) && msg->iov_count == 1)
		return recv_with_bare_desc(ep, *msg, flags);
	return ep->class->recv(ep, msg, flags);
}

ssize_t keel_tsendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
		    fi_addr_t dest, uint64_t tag, void *context)
{
	const struct fi_msg_tagged msg = { iov, desc, count, dest, tag, 0, context, 0 };
	struct keel_ep *ep = keel_ep_of(fid);

	return ep->class->send(ep, &msg, ep->tx.flags | FI_TAGGED | FI_SEND);
}

ssize_t keel_tsendmsg(struct fid_ep *fid, const struct fi_msg_tagged *msg, uint64_t flags)
{
	struct keel_ep *ep = keel_ep_of(fid);

	if (!msg)
		return -FI_EINVAL;
	if (!take_flags(&ep->tx, &flags, IDLE_FLAGS, FI_TAGGED | FI_SEND))
		return -FI_EBADFLAGS;
	return ep->class->send(ep, msg, flags);
}

static ssize_t trecv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t source,
		     uint64_t tag, uint64_t ignore, void *context)
{
	return keel_trecvv(fid, &(struct iovec){ buf, len }, &desc, 1, source, tag, ignore,
			   context);
}

static ssize_t tsend(struct fid_ep *fid, const void *buf, size_t len, void *desc, fi_addr_t dest,
		     uint64_t tag, void *context)
{
	return send_buffer(fid, buf, len, desc, 0, dest, tag, context,
			   keel_ep_of(fid)->tx.flags | FI_TAGGED);
}

static ssize_t tsenddata(struct fid_ep *fid, const void *buf, size_t len, void *desc, uint64_t data,
			 fi_addr_t dest, uint64_t tag, void *context)
{
	return send_buffer(fid, buf, len, desc, data, dest, tag, context,
			   keel_ep_of(fid)->tx.flags | FI_REMOTE_CQ_DATA | FI_TAGGED);
}

static ssize_t tinject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest,
		       uint64_t tag)
{
	return send_buffer(fid, buf, len, NULL, 0, dest, tag, NULL, FI_INJECT | FI_TAGGED);
}

static ssize_t tinjectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			   fi_addr_t dest, uint64_t tag)
{
	return send_buffer(fid, buf, len, NULL, data, dest, tag, NULL,
			   FI_INJECT | FI_REMOTE_CQ_DATA | FI_TAGGED);
}

struct fi_ops_msg keel_msg_ops = {
	.size = sizeof(struct fi_ops_msg),
	.recv = keel_recv,
	.recvv = keel_recvv,
	.recvmsg = keel_recvmsg,
	.send = keel_send_plain,
	.sendv = keel_sendv,
	.sendmsg = keel_sendmsg,
	.inject = keel_inject,
	.senddata = keel_senddata,
	.injectdata = keel_injectdata,
};

struct fi_ops_tagged keel_tagged_ops = {
	.size = sizeof(struct fi_ops_tagged),
	.recv = trecv,
	.recvv = keel_trecvv,
	.recvmsg = keel_trecvmsg,
	.send = tsend,
	.sendv = keel_tsendv,
	.sendmsg = keel_tsendmsg,
	.inject = tinject,
	.senddata = tsenddata,
	.injectdata = tinjectdata,
};

ssize_t keel_rma_check(const struct fi_msg_rma *msg, size_t iov_limit, size_t rma_iov_limit)
{
	ssize_t local = keel_iov_check(msg->msg_iov, msg->iov_count, iov_limit);
	size_t remote = 0;

	if (local < 0 || !msg->rma_iov || !msg->rma_iov_count || msg->rma_iov_count > rma_iov_limit)
		return -FI_EINVAL;
	for (size_t i = 0; i < msg->rma_iov_count; i++) {
		if (__builtin_add_overflow(remote, msg->rma_iov[i].len, &remote))
			return -FI_EINVAL;
	}
	/* The remote side may describe more room than is used, but not less. */
	return remote < (size_t)local ? -FI_EINVAL : local;
}

bool keel_rma_has_valid_keys(const struct fi_rma_iov *remote, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (remote[i].len && !keel_key_is_valid(remote[i].key))
			return false;
	}
	return true;
}

ssize_t keel_rma_vector(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			fi_addr_t peer, uint64_t addr, uint64_t key, void *context, uint64_t data,
			uint64_t flags)
{
	ssize_t len = keel_iov_check(iov, count, KEEL_IOV_LIMIT);
	const struct fi_rma_iov remote = { addr, len, key };
	const struct fi_msg_rma msg = { iov, desc, count, peer, &remote, 1, context, data };
	struct keel_ep *ep = keel_ep_of(fid);

	return len < 0 ? len : ep->class->rma(ep, &msg, flags | FI_RMA);
}

static ssize_t rma_message(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags,
			   uint64_t idle, uint64_t kind)
{
	struct keel_ep *ep = keel_ep_of(fid);

	if (!msg)
		return -FI_EINVAL;
	if (!take_flags(&ep->tx, &flags, idle, kind | FI_RMA))
		return -FI_EBADFLAGS;
	return ep->class->rma(ep, msg, flags);
}

ssize_t keel_rma_readv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
		       fi_addr_t source, uint64_t addr, uint64_t key, void *context)
{
	return keel_rma_vector(fid, iov, desc, count, source, addr, key, context, 0,
			       (keel_ep_of(fid)->tx.flags & ~FI_INJECT) | FI_READ);
}

static ssize_t rma_read(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t source,
			uint64_t addr, uint64_t key, void *context)
{
	return keel_rma_readv(fid, &(struct iovec){ buf, len }, &desc, 1, source, addr, key,
			      context);
}

ssize_t keel_rma_readmsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	return rma_message(fid, msg, flags, IDLE_FLAGS | FI_INJECT | FI_REMOTE_CQ_DATA, FI_READ);
}

ssize_t keel_rma_writev(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			fi_addr_t dest, uint64_t addr, uint64_t key, void *context)
{
	return keel_rma_vector(fid, iov, desc, count, dest, addr, key, context, 0,
			       keel_ep_of(fid)->tx.flags | FI_WRITE);
}

static ssize_t rma_write(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			 fi_addr_t dest, uint64_t addr, uint64_t key, void *context)
{
	return keel_rma_writev(fid, &(struct iovec){ (void *)buf, len }, &desc, 1, dest, addr, key,
			       context);
}

ssize_t keel_rma_writemsg(struct fid_ep *fid, const struct fi_msg_rma *msg, uint64_t flags)
{
	return rma_message(fid, msg, flags, IDLE_FLAGS, FI_WRITE);
}

ssize_t keel_rma_writedata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			   uint64_t data, fi_addr_t dest, uint64_t addr, uint64_t key,
			   void *context)
{
	return keel_rma_vector(fid, &(struct iovec){ (void *)buf, len }, &desc, 1, dest, addr, key,
			       context, data,
			       keel_ep_of(fid)->tx.flags | FI_WRITE | FI_REMOTE_CQ_DATA);
}

static ssize_t rma_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest,
			  uint64_t addr, uint64_t key)
{
	return keel_rma_vector(fid, &(struct iovec){ (void *)buf, len }, NULL, 1, dest, addr, key,
			       NULL, 0, FI_WRITE | FI_INJECT);
}

ssize_t keel_rma_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			    fi_addr_t dest, uint64_t addr, uint64_t key)
{
	return keel_rma_vector(fid, &(struct iovec){ (void *)buf, len }, NULL, 1, dest, addr, key,
			       NULL, data, FI_WRITE | FI_INJECT | FI_REMOTE_CQ_DATA);
}

struct fi_ops_rma keel_rma_ops = {
	.size = sizeof(struct fi_ops_rma),
	.read = rma_read,
	.readv = keel_rma_readv,
	.readmsg = keel_rma_readmsg,
	.write = rma_write,
	.writev = keel_rma_writev,
	.writemsg = keel_rma_writemsg,
	.inject = rma_inject,
	.writedata = keel_rma_writedata,
	.injectdata = keel_rma_injectdata,
};
