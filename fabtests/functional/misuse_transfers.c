/* SPDX-License-Identifier: BSD-2-Clause */
/* Each mistake, in each data call that can make it, on each kind of endpoint. */
#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "misuse_kinds.h"

#define TOO_MANY 17
#define UNKNOWN_PEER 12345
#define LEN sizeof(uint64_t)

/* A call is one bit of each group. */
enum {
	BUFFER = 1 << 0,
	VECTOR = 1 << 1,
	MESSAGE = 1 << 2,
	WITH_DATA = 1 << 3,
	INJECT = 1 << 4,
	INJECT_DATA = 1 << 5,
	ANY_FORM = (1 << 6) - 1,

	RECV = 1 << 6,
	TRECV = 1 << 7,
	SEND = 1 << 8,
	TSEND = 1 << 9,
	READ = 1 << 10,
	WRITE = 1 << 11,
	ADD = 1 << 12,
	FETCH = 1 << 13,
	SWAP = 1 << 14,
	RECEIVES = RECV | TRECV,
	ATOMICS = ADD | FETCH | SWAP,
	TRANSMITS = SEND | TSEND | READ | WRITE | ATOMICS,
	ANY_VERB = RECEIVES | TRANSMITS,
};

/* Lengths are in bytes, also for atomics. */
struct args {
	struct iovec iov[TOO_MANY];
	void *desc[TOO_MANY];
	size_t count;
	struct fi_rma_iov remote[TOO_MANY];
	size_t remote_count;
	fi_addr_t peer;
	uint64_t flags;
	enum fi_datatype type;
	bool no_vector, no_remote, no_message, no_result, bad_op;
};

#define UNLESS(absent, pointer) ((absent) ? NULL : (pointer))

static ssize_t post_message(struct fid_ep *ep, int call, struct args *a)
{
	const struct iovec *iov = UNLESS(a->no_vector, a->iov);
	const struct fi_msg whole = { iov, a->desc, a->count, a->peer, NULL, 0 };
	const struct fi_msg *msg = UNLESS(a->no_message, &whole);
	void *buf = a->iov->iov_base;
	size_t len = a->iov->iov_len;

	switch (call) {
	case RECV | BUFFER:
		return fi_recv(ep, buf, len, *a->desc, a->peer, NULL);
	case RECV | VECTOR:
		return fi_recvv(ep, iov, a->desc, a->count, a->peer, NULL);
	case RECV | MESSAGE:
		return fi_recvmsg(ep, msg, a->flags);
	case SEND | BUFFER:
		return fi_send(ep, buf, len, *a->desc, a->peer, NULL);
	case SEND | VECTOR:
		return fi_sendv(ep, iov, a->desc, a->count, a->peer, NULL);
	case SEND | MESSAGE:
		return fi_sendmsg(ep, msg, a->flags);
	case SEND | WITH_DATA:
		return fi_senddata(ep, buf, len, *a->desc, 1, a->peer, NULL);
	case SEND | INJECT:
		return fi_inject(ep, buf, len, a->peer);
	default:
		return fi_injectdata(ep, buf, len, 1, a->peer);
	}
}

static ssize_t post_tagged(struct fid_ep *ep, int call, struct args *a)
{
	const struct iovec *iov = UNLESS(a->no_vector, a->iov);
	const struct fi_msg_tagged whole = { iov, a->desc, a->count, a->peer, .tag = 1 };
	const struct fi_msg_tagged *msg = UNLESS(a->no_message, &whole);
	void *buf = a->iov->iov_base;
	size_t len = a->iov->iov_len;

	switch (call) {
	case TRECV | BUFFER:
		return fi_trecv(ep, buf, len, *a->desc, a->peer, 1, 0, NULL);
	case TRECV | VECTOR:
		return fi_trecvv(ep, iov, a->desc, a->count, a->peer, 1, 0, NULL);
	case TRECV | MESSAGE:
		return fi_trecvmsg(ep, msg, a->flags);
	case TSEND | BUFFER:
		return fi_tsend(ep, buf, len, *a->desc, a->peer, 1, NULL);
	case TSEND | VECTOR:
		return fi_tsendv(ep, iov, a->desc, a->count, a->peer, 1, NULL);
	case TSEND | MESSAGE:
		return fi_tsendmsg(ep, msg, a->flags);
	case TSEND | WITH_DATA:
		return fi_tsenddata(ep, buf, len, *a->desc, 1, a->peer, 1, NULL);
	case TSEND | INJECT:
		return fi_tinject(ep, buf, len, a->peer, 1);
	default:
		return fi_tinjectdata(ep, buf, len, 1, a->peer, 1);
	}
}

static ssize_t post_rma(struct fid_ep *ep, int call, struct args *a)
{
	const struct iovec *iov = UNLESS(a->no_vector, a->iov);
	const struct fi_msg_rma whole = {
		iov,  a->desc, a->count, a->peer, UNLESS(a->no_remote, a->remote), a->remote_count,
		NULL, 0
	};
	const struct fi_msg_rma *msg = UNLESS(a->no_message, &whole);
	uint64_t addr = a->remote->addr, key = a->remote->key;
	void *buf = a->iov->iov_base;
	size_t len = a->iov->iov_len;

	switch (call) {
	case READ | BUFFER:
		return fi_read(ep, buf, len, *a->desc, a->peer, addr, key, NULL);
	case READ | VECTOR:
		return fi_readv(ep, iov, a->desc, a->count, a->peer, addr, key, NULL);
	case READ | MESSAGE:
		return fi_readmsg(ep, msg, a->flags);
	case WRITE | BUFFER:
		return fi_write(ep, buf, len, *a->desc, a->peer, addr, key, NULL);
	case WRITE | VECTOR:
		return fi_writev(ep, iov, a->desc, a->count, a->peer, addr, key, NULL);
	case WRITE | MESSAGE:
		return fi_writemsg(ep, msg, a->flags);
	case WRITE | WITH_DATA:
		return fi_writedata(ep, buf, len, *a->desc, 1, a->peer, addr, key, NULL);
	case WRITE | INJECT:
		return fi_inject_write(ep, buf, len, a->peer, addr, key);
	default:
		return fi_inject_writedata(ep, buf, len, 1, a->peer, addr, key);
	}
}

static ssize_t post_atomic(struct fid_ep *ep, int call, struct args *a)
{
	uint64_t addr = a->remote->addr, key = a->remote->key;
	void *buf = a->iov->iov_base, *desc = *a->desc, *out = UNLESS(a->no_result, buf);
	size_t n = a->iov->iov_len / LEN + (a->iov->iov_len % LEN > 0);
	enum fi_op op = a->bad_op ? ~0U >> 1 : call & SWAP ? FI_CSWAP : FI_SUM;
	struct fi_ioc iocs[TOO_MANY] = { { buf, n } }, result = { out, n };
	const struct fi_rma_ioc remote[TOO_MANY] = { { addr, a->remote->len / LEN, key } };
	const struct fi_ioc *ioc = UNLESS(a->no_vector, iocs);
	const struct fi_msg_atomic whole = {
		ioc,	 a->desc, a->count, a->peer, UNLESS(a->no_remote, remote), a->remote_count,
		a->type, op,	  NULL,	    0
	};
	const struct fi_msg_atomic *msg = UNLESS(a->no_message, &whole);

	switch (call) {
	case ADD | BUFFER:
		return fi_atomic(ep, buf, n, desc, a->peer, addr, key, a->type, op, NULL);
	case ADD | VECTOR:
		return fi_atomicv(ep, ioc, a->desc, a->count, a->peer, addr, key, a->type, op,
				  NULL);
	case ADD | MESSAGE:
		return fi_atomicmsg(ep, msg, a->flags);
	case ADD | INJECT:
		return fi_inject_atomic(ep, buf, n, a->peer, addr, key, a->type, op);
	case FETCH | BUFFER:
		return fi_fetch_atomic(ep, buf, n, desc, out, desc, a->peer, addr, key, a->type, op,
				       NULL);
	case FETCH | VECTOR:
		return fi_fetch_atomicv(ep, ioc, a->desc, a->count, &result, a->desc, 1, a->peer,
					addr, key, a->type, op, NULL);
	case FETCH | MESSAGE:
		return fi_fetch_atomicmsg(ep, msg, &result, a->desc, 1, a->flags);
	case SWAP | BUFFER:
		return fi_compare_atomic(ep, buf, n, desc, buf, desc, out, desc, a->peer, addr, key,
					 a->type, op, NULL);
	case SWAP | VECTOR:
		return fi_compare_atomicv(ep, ioc, a->desc, a->count, iocs, a->desc, 1, &result,
					  a->desc, 1, a->peer, addr, key, a->type, op, NULL);
	default:
		return fi_compare_atomicmsg(ep, msg, iocs, a->desc, 1, &result, a->desc, 1,
					    a->flags);
	}
}

#define PLAIN_FORMS (BUFFER | VECTOR | MESSAGE)

static const struct verb {
	const char *name;
	int bit, forms;
	uint64_t cap;
	ssize_t (*post)(struct fid_ep *ep, int call, struct args *args);
} verbs[] = {
	{ "recv", RECV, PLAIN_FORMS, FI_MSG, post_message },
	{ "trecv", TRECV, PLAIN_FORMS, FI_TAGGED, post_tagged },
	{ "send", SEND, ANY_FORM, FI_MSG, post_message },
	{ "tsend", TSEND, ANY_FORM, FI_TAGGED, post_tagged },
	{ "read", READ, PLAIN_FORMS, FI_RMA, post_rma },
	{ "write", WRITE, ANY_FORM, FI_RMA, post_rma },
	{ "atomic", ADD, PLAIN_FORMS | INJECT, FI_ATOMIC, post_atomic },
	{ "fetch_atomic", FETCH, PLAIN_FORMS, FI_ATOMIC, post_atomic },
	{ "compare_atomic", SWAP, PLAIN_FORMS, FI_ATOMIC, post_atomic },
};

/* Those calls, with those arguments, give that error, or the other if there is one. */
struct mistake {
	const char *name;
	int calls;
	struct args args;
	int error, other_error;
};

static void require_refusals(struct subject *subject, struct fid_ep *ep, uint64_t caps,
			     struct mistake *mistake)
{
	for (const struct verb *verb = verbs; verb < verbs + ARRAY_SIZE(verbs); verb++) {
		int forms = verb->forms & mistake->calls;

		if (!(verb->bit & mistake->calls) || !(verb->cap & caps))
			continue;
		if (!has_cq_data(subject->a))
			forms &= ~(WITH_DATA | INJECT_DATA);
		for (; forms; forms &= forms - 1) {
			int form = forms & -forms;
			ssize_t ret;

			in_case("%s: %s, in form %#x of %s", subject->kind->name, mistake->name,
				form, verb->name);
			ret = verb->post(ep, verb->bit | form, &mistake->args);
			if (!ret || ret != -mistake->other_error)
				require_eq(ret, -mistake->error);
		}
	}
}

/* They would do for any call, with a target of this node's own. */
static struct args good_args(struct node *node)
{
	struct buffer buf = new_buffer(node, .len = RENDEZVOUS_LEN);
	struct buffer target = new_region(node, .len = RENDEZVOUS_LEN);
	struct args args = { .count = 1, .remote_count = 1, .peer = node->peer, .type = FI_UINT64 };

	for (size_t i = 0; i < TOO_MANY; i++) {
		args.iov[i] = (struct iovec){ buf.data, LEN };
		args.desc[i] = buf.desc;
		args.remote[i] = (struct fi_rma_iov){ target.addr, target.len, target.key };
	}
	return args;
}

#define BUT(change)                         \
	({                                  \
		struct args changed = good; \
		(change);                   \
		changed;                    \
	})

static void make_each_mistake(struct subject *subject, struct fid_ep *ep, int verb_bits)
{
	const struct fi_info *info = subject->a->info;
	const struct args good = good_args(subject->a);
	const int all = ANY_VERB | ANY_FORM, one_sided = READ | WRITE | ATOMICS | MESSAGE;
	void *foreign = new_buffer(subject->b, .len = RENDEZVOUS_LEN).desc;
	struct mistake mistakes[] = {
		{ "no buffer", all, BUT(changed.iov->iov_base = NULL), FI_EINVAL, 0 },
		{ "no buffer and no descriptor", TRANSMITS | ANY_FORM,
		  BUT(changed.iov->iov_base = *changed.desc = NULL), FI_EINVAL, 0 },
		{ "a negative length", all, BUT(changed.iov->iov_len = -1), FI_EINVAL,
		  FI_EMSGSIZE },
		{ "a negative length, after a segment", RECEIVES | VECTOR | MESSAGE,
		  BUT((changed.count = 2, changed.iov[1].iov_len = -1)), FI_EINVAL, 0 },
		{ "no vector", ANY_VERB | VECTOR | MESSAGE, BUT(changed.no_vector = true),
		  FI_EINVAL, 0 },
		{ "too many segments", ANY_VERB | VECTOR | MESSAGE, BUT(changed.count = TOO_MANY),
		  FI_EINVAL, 0 },
		{ "a negative count", ANY_VERB | VECTOR | MESSAGE, BUT(changed.count = -1),
		  FI_EINVAL, 0 },
		{ "no message", ANY_VERB | MESSAGE, BUT(changed.no_message = true), FI_EINVAL, 0 },
		{ "FI_TRIGGER", ANY_VERB | MESSAGE, BUT(changed.flags = FI_TRIGGER), FI_EBADFLAGS,
		  0 },
		{ "every flag", ANY_VERB | MESSAGE, BUT(changed.flags = ~0ULL), FI_EBADFLAGS, 0 },
		{ "a receive's flag", TRANSMITS | MESSAGE, BUT(changed.flags = FI_PEEK),
		  FI_EBADFLAGS, 0 },
		{ "FI_DISCARD alone", RECEIVES | MESSAGE, BUT(changed.flags = FI_DISCARD),
		  FI_EBADFLAGS, 0 },
		{ "a claim with no peek", TRECV | MESSAGE, BUT(changed.flags = FI_CLAIM), FI_EINVAL,
		  0 },
		{ "too long an inject", TRANSMITS | INJECT | INJECT_DATA,
		  BUT(changed.iov->iov_len = info->tx_attr->inject_size + 1), FI_EMSGSIZE, 0 },
		{ "no remote vector", one_sided, BUT(changed.no_remote = true), FI_EINVAL, 0 },
		{ "an empty remote vector", one_sided, BUT(changed.remote_count = 0), FI_EINVAL,
		  0 },
		{ "too many remote segments", one_sided, BUT(changed.remote_count = TOO_MANY),
		  FI_EINVAL, 0 },
		{ "too short a target", one_sided, BUT(changed.remote->len = LEN - 1), FI_EINVAL,
		  0 },
		{ "no such type", ATOMICS | ANY_FORM, BUT(changed.type = ~0U >> 1), FI_EOPNOTSUPP,
		  0 },
		{ "no such operation", ATOMICS | ANY_FORM, BUT(changed.bad_op = true),
		  FI_EOPNOTSUPP, 0 },
		{ "no result buffer", FETCH | SWAP | ANY_FORM, BUT(changed.no_result = true),
		  FI_EINVAL, 0 },
		{ "an unknown peer", subject->a->av ? TRANSMITS | ANY_FORM : 0,
		  BUT(changed.peer = UNKNOWN_PEER), FI_EINVAL, 0 },
		{ "no peer", subject->a->av ? TRANSMITS | ANY_FORM : 0,
		  BUT(changed.peer = FI_ADDR_UNSPEC), FI_EINVAL, 0 },
		{ "another domain's descriptor",
		  *good.desc ? RECV | SEND | READ | WRITE | PLAIN_FORMS : 0,
		  BUT((*changed.desc = foreign,
		       changed.iov->iov_len = info->tx_attr->inject_size + 1)),
		  FI_EINVAL, FI_EMSGSIZE },
		{ "no descriptor", *good.desc ? RECV | SEND | READ | WRITE | PLAIN_FORMS : 0,
		  BUT((*changed.desc = NULL,
		       changed.iov->iov_len = info->tx_attr->inject_size + 1)),
		  FI_EINVAL, FI_EMSGSIZE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++) {
		mistakes[i].calls &= verb_bits | ANY_FORM;
		require_refusals(subject, ep, info->caps, &mistakes[i]);
	}
}

static void refuses_wrong_arguments(struct subject *subject)
{
	subject_bind(subject);
	subject_join(subject);
	/* The calls take other code paths once there is a connection. */
	for (int round = 0; round < 2; round++) {
		make_each_mistake(subject, subject->a->ep, ANY_VERB);
		if (subject->context)
			make_each_mistake(subject, subject->context, RECEIVES);
		require_working(subject);
	}
}

TEST(misuse, data_calls_refuse_wrong_arguments)
{
	on_each_kind(refuses_wrong_arguments);
}

static void refuses_what_it_lacks(struct subject *subject)
{
	struct mistake lack = { "a call that it lacks", ANY_VERB | ANY_FORM, .error = FI_ENOSYS,
				.other_error = FI_EOPNOTSUPP };

	subject_bind(subject);
	subject_join(subject);
	lack.args = good_args(subject->a);
	require_refusals(subject, subject->a->ep, ~subject->a->info->caps, &lack);
	lack.calls = TRANSMITS | ANY_FORM;
	lack.other_error = 0;
	if (subject->context)
		require_refusals(subject, subject->context, ~0ULL, &lack);
	require_working(subject);
}

TEST(misuse, data_calls_that_an_endpoint_lacks_say_so)
{
	on_each_kind(refuses_what_it_lacks);
}

static void refuses_at_the_wrong_time(struct subject *subject)
{
	struct node *node = subject->a;
	struct mistake early = { "before any binding", ANY_VERB | ANY_FORM, good_args(node),
				 FI_EOPBADSTATE, FI_ENOTCONN };
	struct mistake late = { "after shutdown", TRANSMITS | ANY_FORM, early.args, FI_ENOTCONN,
				FI_EOPBADSTATE };
	ssize_t canceled = fi_cancel(&node->ep->fid, node);

	require(!canceled || canceled == -FI_ENOSYS);
	require_refusals(subject, node->ep, node->info->caps, &early);
	subject_bind(subject);
	early.name = "before enabling";
	/* A shared context takes receives at any time. */
	early.calls &= subject->context ? ~RECEIVES : ~0;
	require_refusals(subject, node->ep, node->info->caps, &early);
	if (subject->kind->type == FI_EP_MSG) {
		must(fi_enable(node->ep));
		early.name = "before connecting";
		early.calls &= ~RECEIVES;
		require_refusals(subject, node->ep, node->info->caps, &early);
	}
	subject_join(subject);
	require_working(subject);
	if (subject->kind->type != FI_EP_MSG)
		return;
	must(fi_shutdown(node->ep, 0));
	require_refusals(subject, node->ep, node->info->caps, &late);
	require_eq(fi_connect(node->ep, node->info->src_addr, NULL, 0), -FI_EOPBADSTATE);
	require_eq(fi_accept(node->ep, NULL, 0), -FI_EOPBADSTATE);
	must(fi_shutdown(node->ep, 0));
}

TEST(misuse, data_calls_before_enabling_or_after_shutdown_are_refused)
{
	on_each_kind(refuses_at_the_wrong_time);
}
