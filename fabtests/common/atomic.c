/* SPDX-License-Identifier: BSD-2-Clause */
#include "atomic.h"

#include <string.h>

#include "owned.h"

struct elements {
	struct fi_ioc ioc[MAX_PIECES];
	void *desc[MAX_PIECES];
	size_t count;
};

struct args {
	struct elements operand, compare, result;
	struct fi_rma_ioc remote[MAX_PIECES];
	struct fi_msg_atomic msg;
};

static void describe(struct elements *elements, struct buffer buf, size_t size)
{
	struct iovec iov[MAX_PIECES];

	elements->count = buffer_iov(buf, iov);
	for (size_t i = 0; i < elements->count; i++) {
		require(iov[i].iov_len % size == 0);
		elements->ioc[i] = (struct fi_ioc){ iov[i].iov_base, iov[i].iov_len / size };
		elements->desc[i] = buf.desc;
	}
}

static void gather(struct args *a, struct node *node, const struct atomic *atomic)
{
	struct elements remote;

	describe(&a->operand, atomic->operand, atomic->size);
	describe(&a->compare, atomic->compare, atomic->size);
	describe(&a->result, atomic->result, atomic->size);
	describe(&remote, atomic->remote, atomic->size);
	for (size_t i = 0; i < remote.count; i++) {
		size_t offset = (uint8_t *)remote.ioc[i].addr - atomic->remote.data;

		a->remote[i] = (struct fi_rma_ioc){ atomic->remote.addr + offset,
						    remote.ioc[i].count, atomic->remote.key };
	}
	a->msg = (struct fi_msg_atomic){ a->operand.ioc, a->operand.desc, a->operand.count,
					 node->peer,	 a->remote,	  remote.count,
					 atomic->type,	 atomic->op,	  atomic->context,
					 atomic->data };
}

static ssize_t post_message(struct fid_ep *ep, struct args *a, const struct atomic *atomic)
{
	if (atomic->form == FORM_PLAIN)
		return fi_atomicmsg(ep, &a->msg, atomic->flags);
	if (atomic->form == FORM_FETCH)
		return fi_fetch_atomicmsg(ep, &a->msg, a->result.ioc, a->result.desc,
					  a->result.count, atomic->flags);
	return fi_compare_atomicmsg(ep, &a->msg, a->compare.ioc, a->compare.desc, a->compare.count,
				    a->result.ioc, a->result.desc, a->result.count, atomic->flags);
}

static ssize_t post_vector(struct fid_ep *ep, struct args *a, const struct atomic *atomic)
{
	const struct fi_msg_atomic *m = &a->msg;
	uint64_t addr = atomic->remote.addr, key = atomic->remote.key;

	if (atomic->form == FORM_PLAIN)
		return fi_atomicv(ep, m->msg_iov, m->desc, m->iov_count, m->addr, addr, key,
				  m->datatype, m->op, m->context);
	if (atomic->form == FORM_FETCH)
		return fi_fetch_atomicv(ep, m->msg_iov, m->desc, m->iov_count, a->result.ioc,
					a->result.desc, a->result.count, m->addr, addr, key,
					m->datatype, m->op, m->context);
	return fi_compare_atomicv(ep, m->msg_iov, m->desc, m->iov_count, a->compare.ioc,
				  a->compare.desc, a->compare.count, a->result.ioc, a->result.desc,
				  a->result.count, m->addr, addr, key, m->datatype, m->op,
				  m->context);
}

static ssize_t post_buffer(struct node *node, const struct atomic *a)
{
	uint64_t addr = a->remote.addr, key = a->remote.key;
	size_t count = a->operand.len / a->size;

	if (a->call == CALL_INJECT)
		return fi_inject_atomic(node->ep, a->operand.data, count, node->peer, addr, key,
					a->type, a->op);
	if (a->form == FORM_PLAIN)
		return fi_atomic(node->ep, a->operand.data, count, a->operand.desc, node->peer,
				 addr, key, a->type, a->op, a->context);
	if (a->form == FORM_FETCH)
		return fi_fetch_atomic(node->ep, a->operand.data, count, a->operand.desc,
				       a->result.data, a->result.desc, node->peer, addr, key,
				       a->type, a->op, a->context);
	return fi_compare_atomic(node->ep, a->operand.data, count, a->operand.desc, a->compare.data,
				 a->compare.desc, a->result.data, a->result.desc, node->peer, addr,
				 key, a->type, a->op, a->context);
}

ssize_t try_atomic(struct node *node, const struct atomic *atomic)
{
	struct args a;

	if (!call_has_iov(atomic->call))
		return post_buffer(node, atomic);
	gather(&a, node, atomic);
	return (atomic->call == CALL_MSG ? post_message : post_vector)(node->ep, &a, atomic);
}

void start_atomic(struct node *node, const struct atomic *atomic)
{
	ssize_t posting;

	wait_until((posting = try_atomic(node, atomic)) != -FI_EAGAIN);
	must(posting);
}

int atomic_valid(struct node *node, const struct atomic *atomic, size_t *count)
{
	if (atomic->form == FORM_PLAIN)
		return fi_atomicvalid(node->ep, atomic->type, atomic->op, count);
	if (atomic->form == FORM_FETCH)
		return fi_fetch_atomicvalid(node->ep, atomic->type, atomic->op, count);
	return fi_compare_atomicvalid(node->ep, atomic->type, atomic->op, count);
}

static ssize_t on_words(struct node *node, const struct op *op, enum form form, enum fi_op what)
{
	return try_atomic(node,
			  &(struct atomic){ .call = op->call,
					    .form = form,
					    .type = FI_UINT64,
					    .op = what,
					    .size = sizeof(uint64_t),
					    .operand = op->buf,
					    .result = op->buf,
					    .remote = op->remote,
					    .data = op->data,
					    .flags = op->flags,
					    .context = op->context ? op->context : op->buf.data });
}

ssize_t op_add(struct node *node, const struct op *op)
{
	return on_words(node, op, FORM_PLAIN, FI_SUM);
}

ssize_t op_fetch_add(struct node *node, const struct op *op)
{
	return on_words(node, op, FORM_FETCH, FI_SUM);
}

ssize_t op_atomic_read(struct node *node, const struct op *op)
{
	return on_words(node, op, FORM_FETCH, FI_ATOMIC_READ);
}

uint64_t one_sided_caps(enum fi_ep_type type)
{
	const uint64_t caps = FI_RMA | FI_FENCE;
	struct fi_info *hints = hints_for(&(struct config){ .type = type, .caps = caps }), *info;
	int ret;

	hints->caps |= FI_ATOMIC;
	ret = fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &info);
	if (ret == -FI_ENODATA && type == FI_EP_MSG)
		return caps;
	must(ret);
	fi_freeinfo(info);
	return caps | FI_ATOMIC;
}

uint64_t word_in(struct buffer buf)
{
	uint64_t word;

	memcpy(&word, host_view(buf).data, sizeof(word));
	return word;
}

struct buffer with_word(struct buffer buf, uint64_t word)
{
	memcpy(host_view(buf).data, &word, sizeof(word));
	return buf;
}
