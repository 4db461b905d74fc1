/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/atomic_calls.h"

#include "core/calls.h"
#include "core/ep.h"

/* One of a call's local buffers, as it was given. */
struct given {
	const struct fi_ioc *ioc;
	size_t count;
};

/* The most elements in one call; 0 if the operation is not supported. */
KEEL_INLINE size_t most_elements(keel_atomic_count_fn *count, const struct keel_domain *domain,
				 const struct keel_atomic_op *op, size_t size)
{
	/* Before libfabric 2, the value of FI_DIFF marked the end of enum fi_op. */
	if (!count || !size || (op->op == KEEL_ATOMIC_DIFF && fi_version() < FI_VERSION(2, 0)))
		return 0;
	return count(&domain->worker.nic.caps, op, size);
}

static int check_valid(struct fid_ep *fid, const struct keel_atomic_op *op, size_t *count)
{
	struct keel_ep *ep = keel_ep_of(fid);
	size_t most = most_elements(ep->class->atomic_count, ep->domain, op, keel_atomic_size(op));

	if (most && count)
		*count = most;
	return most ? 0 : -FI_EOPNOTSUPP;
}

int keel_query_atomic(struct fid_domain *fid, enum fi_datatype type, enum fi_op op,
		      struct fi_atomic_attr *attr, uint64_t flags)
{
	const struct keel_domain *domain = keel_domain_of(fid);
	struct keel_atomic_op asked = { KEEL_ATOMIC_PLAIN, type, op };
	size_t most;

	if ((flags & ~(FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC | FI_TAGGED)) ||
	    ((flags & FI_FETCH_ATOMIC) && (flags & FI_COMPARE_ATOMIC)))
		return -FI_EBADFLAGS;
	if (flags & (FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC))
		asked.form = flags & FI_FETCH_ATOMIC ? KEEL_ATOMIC_FETCH : KEEL_ATOMIC_COMPARE;
	most = most_elements((domain->kind ? domain->kind : domain->fabric->kinds[0])->atomic_count,
			     domain, &asked, keel_atomic_size(&asked));
	if (!most || (flags & FI_TAGGED))
		return -FI_EOPNOTSUPP;
	if (attr)
		*attr = (struct fi_atomic_attr){ most, keel_atomic_size(&asked) };
	return 0;
}

/* Returns the length in bytes, or -FI_EINVAL. */
KEEL_INLINE ssize_t take_vector(struct keel_vector *vector, struct given given, size_t size)
{
	if (given.count > KEEL_IOV_LIMIT || (given.count && !given.ioc))
		return -FI_EINVAL;
	vector->count = given.count;
	for (size_t i = 0; i < given.count; i++) {
		vector->iov[i].iov_base = given.ioc[i].addr;
		if (__builtin_mul_overflow(given.ioc[i].count, size, &vector->iov[i].iov_len))
			return -FI_EINVAL;
	}
	return keel_iov_check(vector->iov, vector->count, KEEL_IOV_LIMIT);
}

/* As with RMA, the remote segments may be longer in total than the data, but not shorter. */
KEEL_INLINE bool take_remote(struct keel_atomic_call *call, const struct fi_msg_atomic *msg)
{
	size_t left = call->len / call->size;

	if (!msg->rma_iov || msg->rma_iov_count > KEEL_IOV_LIMIT)
		return false;
	call->remote_count = 0;
	for (size_t i = 0; i < msg->rma_iov_count && left; i++) {
		struct fi_rma_ioc *segment = &call->remote[call->remote_count];

		*segment = msg->rma_iov[i];
		segment->count = keel_min(segment->count, left);
		left -= segment->count;
		call->remote_count += segment->count > 0;
	}
	return !left;
}

KEEL_INLINE bool take_buffers(struct keel_atomic_call *call, struct given operands,
			      struct given compares, struct given results)
{
	ssize_t len = keel_atomic_has_operand(&call->op)
			      ? take_vector(&call->operands, operands, call->size)
			      : take_vector(&call->results, results, call->size);

	call->len = len;
	return len > 0 &&
	       (call->op.form == KEEL_ATOMIC_PLAIN ||
		take_vector(&call->results, results, call->size) >= len) &&
	       (call->op.form != KEEL_ATOMIC_COMPARE ||
		take_vector(&call->compares, compares, call->size) >= len);
}

KEEL_INLINE ssize_t start(struct fid_ep *fid, enum keel_atomic_form form,
			  const struct fi_msg_atomic *msg, struct given compares,
			  struct given results, uint64_t flags)
{
	struct keel_ep *ep = keel_ep_of(fid);
	struct keel_atomic_call call; /* large, and mostly unused, so it is not zeroed */
	size_t most;

	call.op = (struct keel_atomic_op){ form, msg->datatype, msg->op };
	call.size = keel_atomic_size(&call.op);
	call.operands.count = call.compares.count = call.results.count = 0;
	call.peer = msg->addr;
	call.context = msg->context;
	call.data = msg->data;
	most = most_elements(ep->class->atomic_count, ep->domain, &call.op, call.size);
	if (!most)
		return ep->class->atomic ? -FI_EOPNOTSUPP : -FI_ENOSYS;
	if (!take_buffers(&call, (struct given){ msg->msg_iov, msg->iov_count }, compares,
			  results) ||
	    !take_remote(&call, msg))
		return -FI_EINVAL;
	if (call.len > most * call.size)
		return -FI_EMSGSIZE;
	return ep->class->atomic(
		ep, &call, flags | FI_ATOMIC | (form == KEEL_ATOMIC_PLAIN ? FI_WRITE : FI_READ));
}

static KEEL_NOINLINE ssize_t start_message(struct fid_ep *fid, enum keel_atomic_form form,
					   const struct fi_msg_atomic *msg, struct given compares,
					   struct given results, uint64_t flags)
{
	if (!msg)
		return -FI_EINVAL;
	/* Here FI_TAGGED would name a receive as the target. */
	if ((flags & FI_TAGGED) || !keel_take_tx_flags(keel_ep_of(fid), &flags))
		return -FI_EBADFLAGS;
	return start(fid, form, msg, compares, results, flags);
}

/* For the calls that name one remote address. The segment is as long as the data. */
KEEL_INLINE ssize_t start_at(struct fid_ep *fid, struct keel_atomic_op op, struct given operands,
			     struct given compares, struct given results, fi_addr_t peer,
			     uint64_t addr, uint64_t key, void *context, uint64_t flags)
{
	const struct fi_rma_ioc remote = { addr, SIZE_MAX, key };
	const struct fi_msg_atomic msg = { operands.ioc, NULL,	operands.count, peer, &remote, 1,
					   op.type,	 op.op, context,	0 };

	return start(fid, op.form, &msg, compares, results, flags);
}

/* The same with one buffer of each kind. Those that the form does not use are NULL. */
KEEL_INLINE ssize_t start_buffers(struct fid_ep *fid, struct keel_atomic_op op,
				  const void *operands, const void *compares, void *results,
				  size_t count, fi_addr_t peer, uint64_t addr, uint64_t key,
				  void *context, uint64_t flags)
{
	return start_at(fid, op, (struct given){ &(struct fi_ioc){ (void *)operands, count }, 1 },
			(struct given){ &(struct fi_ioc){ (void *)compares, count }, 1 },
			(struct given){ &(struct fi_ioc){ results, count }, 1 }, peer, addr, key,
			context, flags);
}

static const struct given none;

static ssize_t plain_vector(struct fid_ep *fid, const struct fi_ioc *iov, void **desc, size_t count,
			    fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype type,
			    enum fi_op op, void *context)
{
	return start_at(fid, (struct keel_atomic_op){ KEEL_ATOMIC_PLAIN, type, op },
			(struct given){ iov, count }, none, none, peer, addr, key, context,
			keel_ep_of(fid)->tx.flags);
}

static ssize_t plain_buffer(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			    fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype type,
			    enum fi_op op, void *context)
{
	return start_buffers(fid, (struct keel_atomic_op){ KEEL_ATOMIC_PLAIN, type, op }, buf, NULL,
			     NULL, count, peer, addr, key, context, keel_ep_of(fid)->tx.flags);
}

static ssize_t plain_message(struct fid_ep *fid, const struct fi_msg_atomic *msg, uint64_t flags)
{
	return start_message(fid, KEEL_ATOMIC_PLAIN, msg, none, none, flags);
}

static ssize_t plain_inject(struct fid_ep *fid, const void *buf, size_t count, fi_addr_t peer,
			    uint64_t addr, uint64_t key, enum fi_datatype type, enum fi_op op)
{
	return start_buffers(fid, (struct keel_atomic_op){ KEEL_ATOMIC_PLAIN, type, op }, buf, NULL,
			     NULL, count, peer, addr, key, NULL, FI_INJECT);
}

static ssize_t fetch_vector(struct fid_ep *fid, const struct fi_ioc *iov, void **desc, size_t count,
			    struct fi_ioc *results, void **result_desc, size_t result_count,
			    fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype type,
			    enum fi_op op, void *context)
{
	return start_at(fid, (struct keel_atomic_op){ KEEL_ATOMIC_FETCH, type, op },
			(struct given){ iov, count }, none, (struct given){ results, result_count },
			peer, addr, key, context, keel_ep_of(fid)->tx.flags);
}

static ssize_t fetch_buffer(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			    void *result, void *result_desc, fi_addr_t peer, uint64_t addr,
			    uint64_t key, enum fi_datatype type, enum fi_op op, void *context)
{
	return start_buffers(fid, (struct keel_atomic_op){ KEEL_ATOMIC_FETCH, type, op }, buf, NULL,
			     result, count, peer, addr, key, context, keel_ep_of(fid)->tx.flags);
}

static ssize_t fetch_message(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			     struct fi_ioc *results, void **result_desc, size_t result_count,
			     uint64_t flags)
{
	return start_message(fid, KEEL_ATOMIC_FETCH, msg, none,
			     (struct given){ results, result_count }, flags);
}

static ssize_t compare_vector(struct fid_ep *fid, const struct fi_ioc *iov, void **desc,
			      size_t count, const struct fi_ioc *compares, void **compare_desc,
			      size_t compare_count, struct fi_ioc *results, void **result_desc,
			      size_t result_count, fi_addr_t peer, uint64_t addr, uint64_t key,
			      enum fi_datatype type, enum fi_op op, void *context)
{
	return start_at(fid, (struct keel_atomic_op){ KEEL_ATOMIC_COMPARE, type, op },
			(struct given){ iov, count }, (struct given){ compares, compare_count },
			(struct given){ results, result_count }, peer, addr, key, context,
			keel_ep_of(fid)->tx.flags);
}

static ssize_t compare_buffer(struct fid_ep *fid, const void *buf, size_t count, void *desc,
			      const void *compare, void *compare_desc, void *result,
			      void *result_desc, fi_addr_t peer, uint64_t addr, uint64_t key,
			      enum fi_datatype type, enum fi_op op, void *context)
{
	return start_buffers(fid, (struct keel_atomic_op){ KEEL_ATOMIC_COMPARE, type, op }, buf,
			     compare, result, count, peer, addr, key, context,
			     keel_ep_of(fid)->tx.flags);
}

static ssize_t compare_message(struct fid_ep *fid, const struct fi_msg_atomic *msg,
			       const struct fi_ioc *compares, void **compare_desc,
			       size_t compare_count, struct fi_ioc *results, void **result_desc,
			       size_t result_count, uint64_t flags)
{
	return start_message(fid, KEEL_ATOMIC_COMPARE, msg,
			     (struct given){ compares, compare_count },
			     (struct given){ results, result_count }, flags);
}

static int plain_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return check_valid(fid, &(struct keel_atomic_op){ KEEL_ATOMIC_PLAIN, type, op }, count);
}

static int fetch_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return check_valid(fid, &(struct keel_atomic_op){ KEEL_ATOMIC_FETCH, type, op }, count);
}

static int compare_valid(struct fid_ep *fid, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return check_valid(fid, &(struct keel_atomic_op){ KEEL_ATOMIC_COMPARE, type, op }, count);
}

struct fi_ops_atomic keel_atomic_ops = {
	.size = sizeof(struct fi_ops_atomic),
	.write = plain_buffer,
	.writev = plain_vector,
	.writemsg = plain_message,
	.inject = plain_inject,
	.readwrite = fetch_buffer,
	.readwritev = fetch_vector,
	.readwritemsg = fetch_message,
	.compwrite = compare_buffer,
	.compwritev = compare_vector,
	.compwritemsg = compare_message,
	.writevalid = plain_valid,
	.readwritevalid = fetch_valid,
	.compwritevalid = compare_valid,
};
