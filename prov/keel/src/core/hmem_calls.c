/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/hmem_calls.h"

#include "core/atomic_calls.h"
#include "core/calls.h"
#include "core/hmem.h"
#include "util/iov.h"
#include "util/log.h"

#define TABLE_FOR(fid, table, desc)    \
	(keel_desc_is_odd(desc)        \
		 ? &keel_##table##_ops \
		 : keel_container_of((fid)->table, struct keel_hmem_guard, table)->host_##table)

static ssize_t guard_send(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			  fi_addr_t dest, void *context)
{
	return TABLE_FOR(fid, msg, desc)->send(fid, buf, len, desc, dest, context);
}

static ssize_t guard_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			      uint64_t data, fi_addr_t dest, void *context)
{
	return TABLE_FOR(fid, msg, desc)->senddata(fid, buf, len, desc, data, dest, context);
}

static ssize_t guard_tsend(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			   fi_addr_t dest, uint64_t tag, void *context)
{
	return TABLE_FOR(fid, tagged, desc)->send(fid, buf, len, desc, dest, tag, context);
}

static ssize_t guard_tsenddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			       uint64_t data, fi_addr_t dest, uint64_t tag, void *context)
{
	return TABLE_FOR(fid, tagged, desc)
		->senddata(fid, buf, len, desc, data, dest, tag, context);
}

static ssize_t guard_trecv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t source,
			   uint64_t tag, uint64_t ignore, void *context)
{
	return TABLE_FOR(fid, tagged, desc)
		->recv(fid, buf, len, desc, source, tag, ignore, context);
}

static ssize_t guard_write(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			   fi_addr_t dest, uint64_t addr, uint64_t key, void *context)
{
	return TABLE_FOR(fid, rma, desc)->write(fid, buf, len, desc, dest, addr, key, context);
}

static ssize_t guard_read(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t source,
			  uint64_t addr, uint64_t key, void *context)
{
	return TABLE_FOR(fid, rma, desc)->read(fid, buf, len, desc, source, addr, key, context);
}

static bool any_odd(struct fid_ep *fid, void *const *desc, size_t count)
{
	return keel_names_device(keel_ep_of(fid)->worker, desc, keel_min(count, KEEL_IOV_LIMIT));
}

/* Where the application chooses keys, only the target can tell, and fails the operation. */
static bool is_device_key(struct fid_ep *fid, uint64_t key)
{
	return keel_key_is_on_device(key) && !keel_ep_of(fid)->domain->keys.are_chosen;
}

static bool has_device(struct fid_ep *fid, const struct fi_msg_atomic *msg)
{
	for (size_t i = 0; msg && msg->rma_iov && i < keel_min(msg->rma_iov_count, KEEL_IOV_LIMIT);
	     i++) {
		if (is_device_key(fid, msg->rma_iov[i].key))
			return true;
	}
	return msg && any_odd(fid, msg->desc, msg->iov_count);
}

static ssize_t refuse(void)
{
	keel_warn(EP_DATA, "atomics take the CPU at both ends, and cannot use device memory");
	return -FI_EOPNOTSUPP;
}

static ssize_t plain_buffer(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			    fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype type,
			    enum fi_op op, void *context)
{
	if (keel_desc_is_odd(desc) || is_device_key(fid, key))
		return refuse();
	return keel_atomic_ops.write(fid, buf, count, desc, peer, addr, key, type, op, context);
}

static ssize_t plain_vector(struct fid_ep *fid, const struct fi_ioc *iov, void **desc, size_t count,
			    fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype type,
			    enum fi_op op, void *context)
{
	if (any_odd(fid, desc, count) || is_device_key(fid, key))
		return refuse();
	return keel_atomic_ops.writev(fid, iov, desc, count, peer, addr, key, type, op, context);
}

static ssize_t plain_message(struct fid_ep *fid, const struct fi_msg_atomic *msg, uint64_t flags)
{
	if (has_device(fid, msg))
		return refuse();
	return keel_atomic_ops.writemsg(fid, msg, flags);
}

static ssize_t plain_inject(struct fid_ep *fid, const void *buf, size_t count, fi_addr_t peer,
			    uint64_t addr, uint64_t key, enum fi_datatype type, enum fi_op op)
{
	if (is_device_key(fid, key))
		return refuse();
	return keel_atomic_ops.inject(fid, buf, count, peer, addr, key, type, op);
}

static ssize_t fetch_buffer(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			    void *result, void *result_desc, fi_addr_t peer, uint64_t addr,
			    uint64_t key, enum fi_datatype type, enum fi_op op, void *context)
{
	if (keel_desc_is_odd(desc) || keel_desc_is_odd(result_desc) || is_device_key(fid, key))
		return refuse();
	return keel_atomic_ops.readwrite(fid, buf, count, desc, result, result_desc, peer, addr,
					 key, type, op, context);
}

static ssize_t fetch_vector(struct fid_ep *fid, const struct fi_ioc *iov, void **desc, size_t count,
			    struct fi_ioc *results, void **result_desc, size_t result_count,
			    fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype type,
			    enum fi_op op, void *context)
{
	if (any_odd(fid, desc, count) || any_odd(fid, result_desc, result_count) ||
	    is_device_key(fid, key))
		return refuse();
	return keel_atomic_ops.readwritev(fid, iov, desc, count, results, result_desc, result_count,
					  peer, addr, key, type, op, context);
}

static ssize_t fetch_message(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			     struct fi_ioc *results, void **result_desc, size_t result_count,
			     uint64_t flags)
{
	if (has_device(fid, msg) || any_odd(fid, result_desc, result_count))
		return refuse();
	return keel_atomic_ops.readwritemsg(fid, msg, results, result_desc, result_count, flags);
}

static ssize_t compare_buffer(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			      const void *compare, void *compare_desc, void *result,
			      void *result_desc, fi_addr_t peer, uint64_t addr, uint64_t key,
			      enum fi_datatype type, enum fi_op op, void *context)
{
	if (keel_desc_is_odd(desc) || keel_desc_is_odd(compare_desc) ||
	    keel_desc_is_odd(result_desc) || is_device_key(fid, key))
		return refuse();
	return keel_atomic_ops.compwrite(fid, buf, count, desc, compare, compare_desc, result,
					 result_desc, peer, addr, key, type, op, context);
}

static ssize_t compare_vector(struct fid_ep *fid, const struct fi_ioc *iov, void **desc,
			      size_t count, const struct fi_ioc *compares, void **compare_desc,
			      size_t compare_count, struct fi_ioc *results, void **result_desc,
			      size_t result_count, fi_addr_t peer, uint64_t addr, uint64_t key,
			      enum fi_datatype type, enum fi_op op, void *context)
{
	if (any_odd(fid, desc, count) || any_odd(fid, compare_desc, compare_count) ||
	    any_odd(fid, result_desc, result_count) || is_device_key(fid, key))
		return refuse();
	return keel_atomic_ops.compwritev(fid, iov, desc, count, compares, compare_desc,
					  compare_count, results, result_desc, result_count, peer,
					  addr, key, type, op, context);
}

static ssize_t compare_message(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			       const struct fi_ioc *compares, void **compare_desc,
			       size_t compare_count, struct fi_ioc *results, void **result_desc,
			       size_t result_count, uint64_t flags)
{
	if (has_device(fid, msg) || any_odd(fid, compare_desc, compare_count) ||
	    any_odd(fid, result_desc, result_count))
		return refuse();
	return keel_atomic_ops.compwritemsg(fid, msg, compares, compare_desc, compare_count,
					    results, result_desc, result_count, flags);
}

void keel_hmem_guard_calls(struct keel_hmem_guard *guard, struct fid_ep *fid)
{
	*guard = (struct keel_hmem_guard){ *fid->msg, *fid->tagged, *fid->rma, keel_atomic_ops,
					   fid->msg,  fid->tagged,  fid->rma };
	guard->msg.send = guard_send;
	guard->msg.senddata = guard_senddata;
	guard->tagged.send = guard_tsend;
	guard->tagged.senddata = guard_tsenddata;
	guard->tagged.recv = guard_trecv;
	guard->rma.write = guard_write;
	guard->rma.read = guard_read;
	guard->atomic.write = plain_buffer;
	guard->atomic.writev = plain_vector;
	guard->atomic.writemsg = plain_message;
	guard->atomic.inject = plain_inject;
	guard->atomic.readwrite = fetch_buffer;
	guard->atomic.readwritev = fetch_vector;
	guard->atomic.readwritemsg = fetch_message;
	guard->atomic.compwrite = compare_buffer;
	guard->atomic.compwritev = compare_vector;
	guard->atomic.compwritemsg = compare_message;
	fid->msg = &guard->msg;
	fid->tagged = &guard->tagged;
	fid->rma = &guard->rma;
	fid->atomic = &guard->atomic;
}
