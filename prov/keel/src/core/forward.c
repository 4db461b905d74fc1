/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/forward.h"

#include "core/calls.h"

static struct fid_ep *target_of(struct fid_ep *fid)
{
	return &keel_proxy_of(&fid->fid)->target->fid;
}

static ssize_t forward_send(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			    fi_addr_t dest, void *context)
{
	return fi_send(target_of(fid), buf, len, desc, dest, context);
}

static ssize_t forward_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest)
{
	return fi_inject(target_of(fid), buf, len, dest);
}

static ssize_t forward_tsend(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			     fi_addr_t dest, uint64_t tag, void *context)
{
	return fi_tsend(target_of(fid), buf, len, desc, dest, tag, context);
}

static ssize_t forward_tsenddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
				 uint64_t data, fi_addr_t dest, uint64_t tag, void *context)
{
	return fi_tsenddata(target_of(fid), buf, len, desc, data, dest, tag, context);
}

static ssize_t forward_tinject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest,
			       uint64_t tag)
{
	return fi_tinject(target_of(fid), buf, len, dest, tag);
}

static ssize_t forward_tinjectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
				   fi_addr_t dest, uint64_t tag)
{
	return fi_tinjectdata(target_of(fid), buf, len, data, dest, tag);
}

static ssize_t forward_write(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			     fi_addr_t dest, uint64_t addr, uint64_t key, void *context)
{
	return fi_write(target_of(fid), buf, len, desc, dest, addr, key, context);
}

static ssize_t forward_inject_write(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t dest,
				    uint64_t addr, uint64_t key)
{
	return fi_inject_write(target_of(fid), buf, len, dest, addr, key);
}

static ssize_t forward_read(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t source,
			    uint64_t addr, uint64_t key, void *context)
{
	return fi_read(target_of(fid), buf, len, desc, source, addr, key, context);
}

static ssize_t forward_trecv(struct fid_ep *fid, void *buf, size_t len, void *desc,
			     fi_addr_t source, uint64_t tag, uint64_t ignore, void *context)
{
	return fi_trecv(target_of(fid), buf, len, desc, source, tag, ignore, context);
}

static void use_own_tables(struct keel_proxy *proxy)
{
	proxy->msg_ops = keel_msg_ops;
	proxy->tagged_ops = keel_tagged_ops;
	proxy->rma_ops = keel_rma_ops;
	proxy->ep.fid.msg = &proxy->msg_ops;
	proxy->ep.fid.tagged = &proxy->tagged_ops;
	proxy->ep.fid.rma = &proxy->rma_ops;
}

void keel_forward_transmits(struct keel_proxy *proxy)
{
	use_own_tables(proxy);
	proxy->msg_ops.send = forward_send;
	proxy->msg_ops.inject = forward_inject;
	proxy->tagged_ops.send = forward_tsend;
	proxy->tagged_ops.senddata = forward_tsenddata;
	proxy->tagged_ops.inject = forward_tinject;
	proxy->tagged_ops.injectdata = forward_tinjectdata;
	proxy->rma_ops.write = forward_write;
	proxy->rma_ops.inject = forward_inject_write;
	proxy->rma_ops.read = forward_read;
}

void keel_forward_receives(struct keel_proxy *proxy)
{
	use_own_tables(proxy);
	proxy->tagged_ops.recv = forward_trecv;
}
