/* SPDX-License-Identifier: BSD-2-Clause */
/* Mistakes in opening, binding, asking and closing, on each kind of endpoint. */
#include <rdma/fi_atomic.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "misuse_kinds.h"

#define NO_SUCH 0x7ff0
#define ALL_FLAGS (~0ULL)

#define refused(call, error) require_eq(call, -(error))

/* A table is its size, and then its calls. libfabric's wrappers test neither, for most slots. */
static void require_filled(const void *table, size_t least)
{
	size_t size;
	void (*call)(void);

	require(table);
	memcpy(&size, table, sizeof(size));
	require(size >= least);
	for (size_t at = sizeof(size); at < size; at += sizeof(call)) {
		memcpy(&call, (const char *)table + at, sizeof(call));
		if (!call)
			fail("slot %zu of a table of %zu bytes is NULL", at / sizeof(call), size);
	}
}

#define require_table(table) require_filled(table, sizeof(*(table)))

static void require_whole_fid(struct fid *fid)
{
	void *ops;

	require_table(fid->ops);
	refused(fi_control(fid, NO_SUCH, NULL), FI_ENOSYS);
	refused(fi_open_ops(fid, "no such operations", 0, &ops, NULL), FI_ENOSYS);
	refused(fi_open_ops(fid, NULL, 0, &ops, NULL), FI_ENOSYS);
	refused(fi_set_ops(fid, "no such operations", 0, &ops, NULL), FI_ENOSYS);
	require(fid->ops->bind(fid, NULL, 0) < 0);
	require(fi_get_val(fid, NO_SUCH, &ops) < 0 && fi_set_val(fid, NO_SUCH, &ops) < 0);
	require(fi_control(fid, FI_GET_VAL, NULL) < 0 && fi_control(fid, FI_SET_VAL, NULL) < 0);
	require(fi_control(fid, FI_GETWAIT, NULL) < 0 && fi_control(fid, FI_BACKLOG, NULL) < 0);
	require(fi_control(fid, FI_GETOPSFLAG, NULL) < 0 && fi_control(fid, FI_ALIAS, NULL) < 0);
}

#define require_whole(object) (require_whole_fid(&(object)->fid), require_table((object)->ops))

static void require_whole_ep(struct fid_ep *ep)
{
	require_whole(ep);
	require_table(ep->cm);
	require_table(ep->msg);
	require_table(ep->rma);
	require_table(ep->tagged);
	require_table(ep->atomic);
	require_table(ep->collective);
}

static void has_no_empty_slot(struct subject *subject)
{
	struct node *node = subject->a;

	require_whole(node->fabric);
	require_whole(node->domain);
	require_table(node->domain->mr);
	require_whole_fid(&new_region(node, .len = TINY_LEN).mr->fid);
	require_whole(node->tx_cq);
	require_whole(node->counter[COUNT_SEND]);
	require_whole_ep(node->ep);
	if (subject->context)
		require_whole_ep(subject->context);
	if (node->eq)
		require_whole(node->eq);
	if (node->av) {
		require_whole_fid(&node->av->fid);
		/* libfabric 2 tests the size before it uses a later slot. */
		require_filled(node->av->ops, offsetof(struct fi_ops_av, av_set) + sizeof(void *));
	} else {
		struct listener *listener = listener_open(&subject->config);

		require_whole(listener->pep);
		require_table(listener->pep->cm);
		client_connect(listener, NULL, 0);
		require_whole_fid(
			await_event(listener->eq, FI_CONNREQ, &listener->pep->fid).info->handle);
	}
}

TEST(misuse, no_table_of_any_object_has_an_empty_slot)
{
	on_each_kind(has_no_empty_slot);
}

static void open_queues_wrongly(struct node *node)
{
	struct fid_domain *domain = node->domain;
	struct fid_cntr *cntr;
	struct fid_cq *cq;
	struct fid_eq *eq;
	struct fid_av *av;

	refused(fi_cq_open(domain, NULL, &cq, NULL), FI_EINVAL);
	refused(fi_cq_open(domain, &(struct fi_cq_attr){ 0 }, NULL, NULL), FI_EINVAL);
	refused(fi_cq_open(domain, &(struct fi_cq_attr){ .format = NO_SUCH }, &cq, NULL),
		FI_EINVAL);
	refused(fi_cq_open(domain, &(struct fi_cq_attr){ .wait_obj = NO_SUCH }, &cq, NULL),
		FI_EINVAL);
	refused(fi_cq_open(domain, &(struct fi_cq_attr){ .wait_cond = NO_SUCH }, &cq, NULL),
		FI_EINVAL);
	refused(fi_cq_open(domain, &(struct fi_cq_attr){ .flags = ALL_FLAGS }, &cq, NULL),
		FI_EBADFLAGS);
	refused(fi_cntr_open(domain, NULL, &cntr, NULL), FI_EINVAL);
	refused(fi_cntr_open(domain, &(struct fi_cntr_attr){ .events = NO_SUCH }, &cntr, NULL),
		FI_ENOSYS);
	refused(fi_cntr_open(domain, &(struct fi_cntr_attr){ .wait_obj = NO_SUCH }, &cntr, NULL),
		FI_EINVAL);
	refused(fi_cntr_open(domain, &(struct fi_cntr_attr){ .flags = ALL_FLAGS }, &cntr, NULL),
		FI_EBADFLAGS);
	refused(fi_eq_open(node->fabric, NULL, &eq, NULL), FI_EINVAL);
	refused(fi_eq_open(node->fabric, &(struct fi_eq_attr){ .wait_obj = NO_SUCH }, &eq, NULL),
		FI_EINVAL);
	refused(fi_eq_open(node->fabric, &(struct fi_eq_attr){ .flags = ALL_FLAGS }, &eq, NULL),
		FI_EBADFLAGS);
	refused(fi_av_open(domain, NULL, &av, NULL), FI_EINVAL);
	refused(fi_av_open(domain, &(struct fi_av_attr){ .type = NO_SUCH }, &av, NULL), FI_EINVAL);
}

static void register_wrongly(struct node *node)
{
	struct fid_domain *domain = node->domain;
	struct iovec iov[2] = { { node, sizeof(*node) }, { node, sizeof(*node) } };
	struct fid_mr *mr;

	refused(fi_mr_reg(domain, node, 1, FI_SEND, 0, 0, 0, NULL, NULL), FI_EINVAL);
	refused(fi_mr_reg(domain, node, 1, ALL_FLAGS, 0, 0, 0, &mr, NULL), FI_EINVAL);
	refused(fi_mr_reg(domain, node, 1, FI_SEND, 1, 0, 0, &mr, NULL), FI_EINVAL);
	refused(fi_mr_reg(domain, node, 1, FI_SEND, 0, 0, ALL_FLAGS, &mr, NULL), FI_EBADFLAGS);
	require(fi_mr_reg(domain, NULL, 1, FI_SEND, 0, 0, 0, &mr, NULL) < 0);
	refused(fi_mr_regv(domain, NULL, 1, FI_SEND, 0, 0, 0, &mr, NULL), FI_EINVAL);
	refused(fi_mr_regv(domain, iov, 2, FI_SEND, 0, 0, 0, &mr, NULL), FI_EINVAL);
	refused(fi_mr_regattr(domain, NULL, 0, &mr), FI_EINVAL);
	refused(fi_mr_reg(domain, node, SIZE_MAX, FI_SEND, 0, 0, 0, &mr, NULL), FI_EINVAL);
	mr = new_region(node, .len = TINY_LEN).mr;
	refused(fi_mr_raw_attr(mr, NULL, NULL, NULL, 0), FI_EINVAL);
	refused(fi_mr_map_raw(domain, 0, NULL, sizeof(uint64_t), NULL, 0), FI_EINVAL);
}

/* A copy of the node's info, with one change. */
#define INFO_BUT(change)                                                 \
	({                                                               \
		struct fi_info *info = own_info(fi_dupinfo(node->info)); \
		(change);                                                \
		info;                                                    \
	})

static void open_wrongly(struct subject *subject)
{
	struct node *node = subject->a;
	struct fid_domain *domain = node->domain, *other;
	struct fid_pep *pep;
	struct fid_ep *ep;

	refused(fi_fabric(node->info->fabric_attr, NULL, NULL), FI_EINVAL);
	refused(fi_domain(node->fabric, NULL, &other, NULL), FI_EINVAL);
	refused(fi_domain(node->fabric, node->info, NULL, NULL), FI_EINVAL);
	refused(fi_domain2(node->fabric, node->info, &other, ALL_FLAGS, NULL), FI_EBADFLAGS);
	refused(fi_domain(node->fabric, INFO_BUT(info->domain_attr->threading = NO_SUCH), &other,
			  NULL),
		FI_EINVAL);
	refused(fi_domain(node->fabric, INFO_BUT(info->domain_attr->data_progress = NO_SUCH),
			  &other, NULL),
		FI_EINVAL);
	refused(fi_domain(node->fabric, INFO_BUT(*info->domain_attr->name = '?'), &other, NULL),
		FI_ENODEV);
	refused(fi_endpoint(domain, NULL, &ep, NULL), FI_EINVAL);
	refused(fi_endpoint(domain, node->info, NULL, NULL), FI_EINVAL);
	refused(fi_endpoint2(domain, node->info, &ep, ALL_FLAGS, NULL), FI_EBADFLAGS);
	refused(fi_endpoint(domain, INFO_BUT(info->ep_attr->type = NO_SUCH), &ep, NULL), FI_EINVAL);
	refused(fi_endpoint(domain, INFO_BUT(info->ep_attr->tx_ctx_cnt = 2), &ep, NULL), FI_ENOSYS);
	refused(fi_endpoint(domain, INFO_BUT(info->tx_attr->op_flags = FI_PEEK), &ep, NULL),
		FI_EBADFLAGS);
	refused(fi_endpoint(domain, INFO_BUT(info->rx_attr->op_flags = FI_FENCE), &ep, NULL),
		FI_EBADFLAGS);
	refused(fi_endpoint(domain, INFO_BUT(info->src_addrlen = 1), &ep, NULL), FI_EINVAL);
	refused(fi_endpoint(domain, INFO_BUT(memset(info->src_addr, 0xff, 2)), &ep, NULL),
		FI_EINVAL);
	refused(fi_passive_ep(node->fabric, NULL, &pep, NULL), FI_EINVAL);
	refused(fi_passive_ep(node->fabric, node->info, NULL, NULL), FI_EINVAL);
	if (node->av)
		refused(fi_passive_ep(node->fabric, node->info, &pep, NULL), FI_ENOSYS);
	else
		refused(fi_endpoint(domain, INFO_BUT(info->handle = &domain->fid), &ep, NULL),
			FI_EINVAL);
	if (subject->context) {
		refused(fi_srx_context(domain, NULL, NULL, NULL), FI_EINVAL);
		refused(fi_srx_context(domain, &(struct fi_rx_attr){ .op_flags = FI_FENCE }, &ep,
				       NULL),
			FI_EBADFLAGS);
	}
	open_queues_wrongly(node);
	register_wrongly(node);
	subject_bind(subject);
	subject_join(subject);
	require_working(subject);
}

/* That nothing is left behind shows when the domain closes. */
TEST(misuse, nothing_opens_with_wrong_arguments)
{
	on_each_kind(open_wrongly);
}

static void bind_across_domains(struct subject *subject)
{
	struct node *node = subject->a, *other = node_open(&subject->config);
	struct fid_mr *mr = new_region(node, .len = TINY_LEN).mr;
	struct fid_ep *context;

	refused(fi_ep_bind(node->ep, &other->tx_cq->fid, FI_TRANSMIT), FI_EDOMAIN);
	refused(fi_ep_bind(node->ep, &other->counter[COUNT_SEND]->fid, FI_SEND), FI_EDOMAIN);
	refused(fi_mr_bind(mr, &other->counter[COUNT_SEND]->fid, FI_REMOTE_WRITE), FI_EDOMAIN);
	refused(fi_mr_bind(mr, &other->ep->fid, 0), FI_EDOMAIN);
	if (node->av)
		refused(fi_ep_bind(node->ep, &other->av->fid, 0), FI_EDOMAIN);
	if (!subject->context)
		return;
	must(fi_srx_context(other->domain, NULL, &context, NULL));
	own(&context->fid);
	refused(fi_ep_bind(node->ep, &context->fid, 0), FI_EDOMAIN);
	refused(fi_ep_bind(subject->context, &other->rx_cq->fid, FI_RECV), FI_EDOMAIN);
	refused(fi_ep_bind(subject->context, &node->tx_cq->fid, FI_TRANSMIT), FI_EBADFLAGS);
	refused(fi_ep_bind(subject->context, &subject->context->fid, 0), FI_EINVAL);
}

static void bind_wrongly(struct subject *subject)
{
	struct node *node = subject->a;
	struct fid *cq = &node->tx_cq->fid, *counter = &node->counter[COUNT_SEND]->fid;
	struct fid_ep *ep = node->ep;

	refused(fi_enable(ep), subject->context ? FI_EOPBADSTATE : FI_ENOCQ);
	bind_across_domains(subject);
	refused(fi_ep_bind(ep, &node->domain->fid, 0), FI_EINVAL);
	refused(fi_ep_bind(ep, &ep->fid, 0), FI_EINVAL);
	refused(fi_ep_bind(ep, cq, 0), FI_EBADFLAGS);
	refused(fi_ep_bind(ep, cq, ALL_FLAGS), FI_EBADFLAGS);
	refused(fi_ep_bind(ep, counter, 0), FI_EBADFLAGS);
	if (node->info->caps & FI_RMA)
		refused(fi_ep_bind(ep, counter, FI_REMOTE_WRITE), FI_EBADFLAGS);
	refused(fi_domain_bind(node->domain, cq, 0), FI_EINVAL);

	subject_bind(subject);
	refused(fi_ep_bind(ep, cq, FI_TRANSMIT), FI_EINVAL);
	refused(fi_ep_bind(ep, counter, FI_SEND | FI_RECV), FI_EINVAL);
	refused(fi_ep_bind(ep, node->av ? &node->av->fid : &node->eq->fid, 0), FI_EINVAL);
	if (subject->context)
		refused(fi_ep_bind(ep, &subject->context->fid, 0), FI_EINVAL);

	subject_join(subject);
	refused(fi_ep_bind(ep, cq, FI_RECV), FI_EOPBADSTATE);
	refused(fi_close(&node->fabric->fid), FI_EBUSY);
	refused(fi_close(&node->domain->fid), FI_EBUSY);
	refused(fi_close(cq), FI_EBUSY);
	refused(fi_close(&node->rx_cq->fid), FI_EBUSY);
	refused(fi_close(counter), FI_EBUSY);
	refused(fi_close(node->av ? &node->av->fid : &node->eq->fid), FI_EBUSY);
	if (subject->context)
		refused(fi_close(&subject->context->fid), FI_EBUSY);
	require_working(subject);
}

TEST(misuse, wrong_bindings_and_closing_out_of_order_are_refused)
{
	on_each_kind(bind_wrongly);
}

static void connect_wrongly(struct node *node)
{
	struct name name = name_of(&node->ep->fid), garbage = { .addr.ss_family = NO_SUCH };
	char data[MAX_CM_DATA] = { 0 };

	refused(fi_connect(node->ep, NULL, NULL, 0), FI_EINVAL);
	refused(fi_connect(node->ep, &garbage.addr, NULL, 0), FI_EINVAL);
	refused(fi_connect(node->ep, &name.addr, data, sizeof(data)), FI_EINVAL);
	refused(fi_connect(node->ep, &name.addr, NULL, 1), FI_EINVAL);
	refused(fi_accept(node->ep, NULL, 0), FI_EOPBADSTATE);
	refused(fi_getpeer(node->ep, &name.addr, &name.len), FI_ENOTCONN);
	refused(fi_shutdown(node->ep, 0), FI_ENOTCONN);
	refused(fi_shutdown(node->ep, ALL_FLAGS), FI_EBADFLAGS);
}

static void address_wrongly(struct node *node)
{
	struct name name = name_of(&node->ep->fid), garbage = { .addr.ss_family = NO_SUCH };
	fi_addr_t handle = NO_SUCH;

	refused(fi_av_insert(node->av, NULL, 1, NULL, 0, NULL), FI_EINVAL);
	refused(fi_av_insert(node->av, &name.addr, SIZE_MAX, NULL, 0, NULL), FI_EINVAL);
	refused(fi_av_insert(node->av, &name.addr, 1, NULL, ALL_FLAGS, NULL), FI_EBADFLAGS);
	require_eq(fi_av_insert(node->av, &garbage.addr, 1, NULL, 0, NULL), 0);
	refused(fi_av_remove(node->av, &handle, 1, 0), FI_EINVAL);
	refused(fi_av_remove(node->av, NULL, 1, 0), FI_EINVAL);
	refused(fi_av_lookup(node->av, handle, &name.addr, &name.len), FI_EINVAL);
	require(!fi_av_straddr(node->av, NULL, NULL, &name.len));
	refused(fi_connect(node->ep, &name.addr, NULL, 0), FI_ENOSYS);
	refused(fi_shutdown(node->ep, 0), FI_ENOSYS);
}

static void set_options_wrongly(struct fid *fid)
{
	size_t value = 0, len = 1;

	for (int name = 0; name < FI_OPT_CM_DATA_SIZE + 1; name++) {
		require(fi_getopt(fid, FI_OPT_ENDPOINT, name, &value, NULL) < 0);
		require(fi_getopt(fid, FI_OPT_ENDPOINT, name, NULL, &len) < 0);
		require(fi_getopt(fid, FI_OPT_ENDPOINT, name, &value, &(size_t){ 1 }) < 0);
		require(fi_setopt(fid, FI_OPT_ENDPOINT, name, NULL, sizeof(value)) < 0);
		require(fi_setopt(fid, FI_OPT_ENDPOINT, name, &value, 1) < 0);
		refused(fi_getopt(fid, NO_SUCH, name, &value, &len), FI_ENOPROTOOPT);
	}
	refused(fi_control(fid, FI_SETOPSFLAG, &(uint64_t){ FI_TRANSMIT | FI_RECV }), FI_EINVAL);
	refused(fi_control(fid, FI_SETOPSFLAG, &(uint64_t){ FI_RECV | FI_PEEK }), FI_EBADFLAGS);
}

static void ask_wrongly(struct subject *subject)
{
	struct node *node = subject->a;
	struct fid *ep = &node->ep->fid;
	struct name name = name_of(ep), garbage = { .addr.ss_family = NO_SUCH };

	subject_bind(subject);
	refused(fi_setname(ep, NULL, name.len), FI_EINVAL);
	refused(fi_setname(ep, &name.addr, 1), FI_EINVAL);
	refused(fi_setname(ep, &garbage.addr, sizeof(garbage.addr)), FI_EINVAL);
	refused(fi_getname(ep, &name.addr, NULL), FI_EINVAL);
	refused(fi_getname(ep, &name.addr, &(size_t){ 1 }), FI_ETOOSMALL);
	refused(fi_getname(ep, NULL, &(size_t){ name.len }), FI_ETOOSMALL);
	require(same_name(name, name_of(ep)));
	(node->av ? address_wrongly : connect_wrongly)(node);
	set_options_wrongly(ep);
	if (subject->context)
		set_options_wrongly(&subject->context->fid);
	refused(fi_trywait(node->fabric, NULL, 1), FI_EINVAL);
	refused(fi_trywait(node->fabric, &ep, -1), FI_EINVAL);
	refused(fi_trywait(node->fabric, &ep, 1), FI_EINVAL);
	refused(fi_cq_readerr(node->tx_cq, NULL, 0), FI_EINVAL);
	refused(fi_query_atomic(node->domain, NO_SUCH, NO_SUCH, NULL, 0), FI_EOPNOTSUPP);
	refused(fi_query_atomic(node->domain, FI_UINT64, FI_SUM, NULL, ALL_FLAGS), FI_EBADFLAGS);

	subject_join(subject);
	name = name_of(ep);
	refused(fi_setname(ep, &name.addr, name.len), FI_EOPBADSTATE);
	if (!node->av)
		refused(fi_connect(node->ep, &name.addr, NULL, 0), FI_EISCONN);
	require_working(subject);
}

TEST(misuse, wrong_names_options_and_questions_are_refused)
{
	on_each_kind(ask_wrongly);
}

TEST(misuse, a_listener_outlives_its_callers_mistakes)
{
	struct listener *listener = listener_create(&(struct config){ .type = FI_EP_MSG });
	struct fid_pep *pep = listener->pep;
	struct name name = name_of(&pep->fid);
	char data[MAX_CM_DATA] = { 0 };
	struct node *client, *server;
	struct event request;

	refused(fi_setname(&pep->fid, NULL, name.len), FI_EINVAL);
	refused(fi_setname(&pep->fid, &name.addr, 1), FI_EINVAL);
	refused(fi_pep_bind(pep, &listener->eq->fid, 0), FI_EINVAL);
	refused(fi_control(&pep->fid, FI_BACKLOG, &(int){ -1 }), FI_EINVAL);
	must(fi_listen(pep));
	refused(fi_listen(pep), FI_EOPBADSTATE);
	refused(fi_setname(&pep->fid, &name.addr, name.len), FI_EOPBADSTATE);
	refused(fi_close(&listener->eq->fid), FI_EBUSY);
	refused(fi_close(&listener->config.fabric->fid), FI_EBUSY);

	client = client_connect(listener, NULL, 0);
	request = await_event(listener->eq, FI_CONNREQ, &pep->fid);
	refused(fi_reject(pep, NULL, NULL, 0), FI_EINVAL);
	refused(fi_reject(pep, request.info->handle, data, sizeof(data)), FI_EINVAL);
	server = server_open(listener, &request);
	refused(fi_reject(pep, request.info->handle, NULL, 0), FI_EINVAL);
	refused(fi_accept(server->ep, data, sizeof(data)), FI_EINVAL);
	server_accept(server, client, NULL, 0);
	pair_warm((struct pair){ client, server });
}
