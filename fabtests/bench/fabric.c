/* SPDX-License-Identifier: BSD-2-Clause */
/* The stacks over libfabric: tagged FI_EP_RDM, the same on scalable endpoints, and FI_EP_MSG. */
#include "fabric.h"

#include <inttypes.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_ext_keel.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>

enum {
	CQ_SIZE = 1024,
	POLL_BATCH = 16,
	CONTEXT_BITS = 4,
	RANK = 1 /* MPI libraries send theirs as CQ data */
};

void fabric_fail(ssize_t error, const char *call)
{
	die("%s: %s: %s", options.provider, call, fi_strerror((int)-error));
}

static struct fi_info *make_hints(enum fi_ep_type type)
{
	struct fi_info *hints = fi_allocinfo();

	require(hints, "fi_allocinfo");
	hints->fabric_attr->prov_name = strdup(options.provider);
	hints->ep_attr->type = type;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->domain_attr->threading = options.thread_safe ? FI_THREAD_SAFE : FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	if (type == FI_EP_MSG) {
		hints->caps = FI_MSG;
		hints->domain_attr->mr_mode |= FI_MR_LOCAL;
		return hints;
	}
	hints->caps = FI_TAGGED | (options.for_mpi ? FI_DIRECTED_RECV | FI_RMA | FI_ATOMIC : 0) |
		      options.more_caps;
	if (hints->caps & FI_HMEM)
		hints->domain_attr->mr_mode |= FI_MR_HMEM;
	hints->tx_attr->msg_order = FI_ORDER_SAS;
	hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	return hints;
}

static bool is_keel(void)
{
	return !strcmp(options.provider, "keel");
}

struct fi_info *fabric_getinfo(enum fi_ep_type type)
{
	/* libfabric's shm would name both ends after the address. */
	const char *node = options.local && !is_keel() ? NULL : options.address;
	struct fi_info *hints = make_hints(type), *info;

	FABRIC(fi_getinfo(FI_VERSION(1, 17), node, NULL, node ? FI_SOURCE : 0, hints, &info));
	fi_freeinfo(hints);
	if (strcmp(info->fabric_attr->prov_name, options.provider) != 0)
		die("libfabric offers %s, not %s", info->fabric_attr->prov_name, options.provider);
	return info;
}

struct host fabric_open_host(struct fi_info *info)
{
	struct host host = { .info = info };

	FABRIC(fi_fabric(info->fabric_attr, &host.fabric, NULL));
	FABRIC(fi_domain(host.fabric, info, &host.domain, NULL));
	return host;
}

static struct fabric_port *create_port(const struct host *host)
{
	bool tagged = host->info->ep_attr->type == FI_EP_RDM;
	struct fi_cq_attr attr = { .format = tagged ? FI_CQ_FORMAT_TAGGED : FI_CQ_FORMAT_MSG,
				   .size = CQ_SIZE };
	struct fabric_port *port = allocate(sizeof(*port));

	port->port.stack = options.stack;
	port->host = *host;
	port->inject_size = host->info->tx_attr->inject_size;
	port->contexts = allocate((UINT16_MAX + 1) * sizeof(*port->contexts));
	FABRIC(fi_cq_open(host->domain, &attr, &port->cq, NULL));
	return port;
}

static void enable_endpoint(struct fabric_port *port, struct fi_info *info, struct fid *av_or_eq)
{
	FABRIC(fi_endpoint(port->host.domain, info, &port->ep, NULL));
	FABRIC(fi_ep_bind(port->ep, &port->cq->fid, FI_TRANSMIT | FI_RECV));
	FABRIC(fi_ep_bind(port->ep, av_or_eq, 0));
	FABRIC(fi_enable(port->ep));
}

static __attribute__((noinline, noreturn)) void fail_poll(struct fid_cq *cq, ssize_t error)
{
	struct fi_cq_err_entry entry = { 0 };

	if (error == -FI_EAVAIL && fi_cq_readerr(cq, &entry, 0) == 1)
		error = -entry.err;
	fabric_fail(error, "a completion");
}

/* Every format but the shortest begins as this one does. */
static inline void poll_cq(struct port *port, size_t entry_size)
{
	struct fi_cq_tagged_entry room[POLL_BATCH];
	ssize_t count = fi_cq_read(fabric_port_of(port)->cq, room, POLL_BATCH);

	if (count < 0 && count != -FI_EAGAIN)
		fail_poll(fabric_port_of(port)->cq, count);
	for (ssize_t i = 0; i < count; i++) {
		const struct fi_cq_msg_entry *entry = (void *)((char *)room + i * entry_size);

		if (entry->flags & FI_RECV)
			port->received++;
		else
			port->sent++;
	}
}

static bool was_accepted(ssize_t result)
{
	return !result || (result != -FI_EAGAIN && !fabric_check(result, "sending"));
}

static bool was_injected(struct port *port, ssize_t result)
{
	if (!was_accepted(result))
		return false;
	port->sent++;
	return true;
}

struct fabric_port *fabric_open_rdm(const struct host *host, struct name *name)
{
	struct fi_av_attr attr = { .type = FI_AV_TABLE };
	struct fabric_port *port = create_port(host);

	FABRIC(fi_av_open(host->domain, &attr, &port->av, NULL));
	enable_endpoint(port, host->info, &port->av->fid);
	FABRIC(fi_getname(&port->ep->fid, name, &(size_t){ sizeof(*name) }));
	return port;
}

static struct port *rdm_open(void *memory, size_t size, struct name *name)
{
	struct host host = fabric_open_host(fabric_getinfo(FI_EP_RDM));

	return &fabric_open_rdm(&host, name)->port;
}

static void rdm_meet(struct port *base, const struct name *peer, bool calls)
{
	struct fabric_port *port = fabric_port_of(base);

	FABRIC(fi_av_insert(port->av, peer, 1, &port->peer, 0, NULL) - 1);
}

static void rdm_post_recv(struct port *base, void *buf, size_t len, uint64_t tag)
{
	struct fabric_port *port = fabric_port_of(base);

	FABRIC(fi_trecv(port->ep, buf, len, NULL, FI_ADDR_UNSPEC, tag, 0, fabric_context(port)));
}

static bool rdm_send(struct port *base, const void *buf, size_t len, uint64_t tag)
{
	struct fabric_port *port = fabric_port_of(base);

	if (len <= port->inject_size)
		return was_injected(base, fi_tinject(port->ep, buf, len, port->peer, tag));
	return was_accepted(
		fi_tsend(port->ep, buf, len, NULL, port->peer, tag, fabric_context(port)));
}

static void rdm_poll(struct port *port)
{
	poll_cq(port, sizeof(struct fi_cq_tagged_entry));
}

static void rdm_require_shm(struct port *base, uint64_t bytes)
{
	struct fabric_port *port = fabric_port_of(base);
	struct fi_keel_domain_totals domain;
	struct fi_keel_peer_totals peers;

	if (!is_keel())
		return;
	FABRIC(fi_get_val(&port->host.domain->fid, FI_KEEL_DOMAIN_TOTALS, &domain));
	FABRIC(fi_get_val(&port->ep->fid, FI_KEEL_PEER_TOTALS, &peers));
	if (domain.bytes_local < bytes || peers.local < peers.connected)
		die("keel used the adapter: shared memory carried %" PRIu64 " of %" PRIu64
		    " bytes; see keelctl doctor",
		    domain.bytes_local, bytes);
}

/* An open endpoint of libfabric's shm would leave its file in /dev/shm. */
static void rdm_close(struct port *port)
{
	FABRIC(fi_close(&fabric_port_of(port)->ep->fid));
}

/* Ports take turns between two scalable endpoints. A name ends with its context's index. */
static struct port *contexts_open(void *memory, size_t size, struct name *name)
{
	static struct {
		struct host host;
		struct fid_ep *ep;
		struct fid_av *av;
	} sides[2];
	static int opened;
	__typeof__(*sides) *side = &sides[opened % 2];
	int index = opened++ / 2;
	struct fabric_port *port;

	if (!index) {
		options.thread_safe = true;
		options.more_caps |= FI_NAMED_RX_CTX;
		side->host = fabric_open_host(fabric_getinfo(FI_EP_RDM));
		side->host.info->ep_attr->tx_ctx_cnt = 1 << CONTEXT_BITS;
		side->host.info->ep_attr->rx_ctx_cnt = 1 << CONTEXT_BITS;
		FABRIC(fi_av_open(side->host.domain,
				  &(struct fi_av_attr){ FI_AV_TABLE, .rx_ctx_bits = CONTEXT_BITS },
				  &side->av, NULL));
		FABRIC(fi_scalable_ep(side->host.domain, side->host.info, &side->ep, NULL));
		FABRIC(fi_scalable_ep_bind(side->ep, &side->av->fid, 0));
	}
	port = create_port(&side->host);
	port->av = side->av;
	FABRIC(fi_tx_context(side->ep, index, NULL, &port->ep, NULL));
	FABRIC(fi_rx_context(side->ep, index, NULL, &port->rx_context, NULL));
	FABRIC(fi_ep_bind(port->ep, &port->cq->fid, FI_TRANSMIT));
	FABRIC(fi_ep_bind(port->rx_context, &port->cq->fid, FI_RECV));
	FABRIC(fi_enable(port->ep));
	FABRIC(fi_enable(port->rx_context));
	FABRIC(fi_getname(&side->ep->fid, name, &(size_t){ sizeof(*name) }));
	name->bytes[sizeof(*name) - 1] = (char)index;
	return &port->port;
}

static void contexts_meet(struct port *base, const struct name *peer, bool calls)
{
	struct fabric_port *port = fabric_port_of(base);

	rdm_meet(base, peer, calls);
	port->peer = fi_rx_addr(port->peer, peer->bytes[sizeof(*peer) - 1], CONTEXT_BITS);
}

static void contexts_post_recv(struct port *base, void *buf, size_t len, uint64_t tag)
{
	struct fabric_port *port = fabric_port_of(base);

	FABRIC(fi_trecv(port->rx_context, buf, len, NULL, FI_ADDR_UNSPEC, tag, 0,
			fabric_context(port)));
}

const struct stack contexts_stack = {
	.name = "contexts",
	.open = contexts_open,
	.meet = contexts_meet,
	.post_recv = contexts_post_recv,
	.send = rdm_send,
	.poll = rdm_poll,
};

static void mpi_post_recv(struct port *base, void *buf, size_t len, uint64_t tag, uint64_t ignore)
{
	struct fabric_port *port = fabric_port_of(base);

	FABRIC(fi_trecv(port->ep, buf, len, NULL, port->peer, tag, ignore, fabric_context(port)));
}

static bool mpi_send(struct port *base, const void *buf, size_t len, uint64_t tag)
{
	struct fabric_port *port = fabric_port_of(base);

	return was_accepted(fi_tsenddata(port->ep, buf, len, NULL, RANK, port->peer, tag,
					 fabric_context(port)));
}

/* keel's cache needs userfaultfd, which a seccomp profile or an older valgrind refuses. */
static bool mpi_has_cache(struct port *port)
{
	struct fi_keel_domain_totals totals;

	if (!is_keel())
		return true;
	FABRIC(fi_get_val(&fabric_port_of(port)->host.domain->fid, FI_KEEL_DOMAIN_TOTALS, &totals));
	return totals.cache == FI_KEEL_CACHE_ON;
}

static struct fid_mr *register_memory(struct fabric_port *port, void *memory, size_t size,
				      uint64_t access)
{
	struct fid_mr *mr;

	FABRIC(fi_mr_reg(port->host.domain, memory, size, access, 0, 0, 0, &mr, NULL));
	return mr;
}

static void mpi_prepare_rma(struct port *base, struct port *target, size_t size)
{
	struct fabric_port *port = fabric_port_of(base);

	port->desc = fi_mr_desc(register_memory(port, base->send_buf, size, FI_READ | FI_WRITE));
	port->remote_key = fi_mr_key(register_memory(fabric_port_of(target), target->recv_buf, size,
						     FI_REMOTE_READ | FI_REMOTE_WRITE));
}

static bool mpi_put(struct port *base, const void *local, uint64_t remote, bool last)
{
	struct fabric_port *port = fabric_port_of(base);

	if (!last)
		return was_injected(base, fi_inject_write(port->ep, local, WORD, port->peer, remote,
							  port->remote_key));
	return was_accepted(fi_write(port->ep, local, WORD, port->desc, port->peer, remote,
				     port->remote_key, fabric_context(port)));
}

static bool mpi_get(struct port *base, void *local, uint64_t remote)
{
	struct fabric_port *port = fabric_port_of(base);

	return was_accepted(fi_read(port->ep, local, WORD, port->desc, port->peer, remote,
				    port->remote_key, fabric_context(port)));
}

static bool mpi_fetch_add(struct port *base, const uint64_t *addend, void *local, uint64_t remote)
{
	struct fabric_port *port = fabric_port_of(base);

	return was_accepted(fi_fetch_atomic(port->ep, addend, 1, NULL, local, port->desc,
					    port->peer, remote, port->remote_key, FI_UINT64, FI_SUM,
					    fabric_context(port)));
}

static const struct mpi_calls rdm_mpi_calls = {
	.post_recv = mpi_post_recv,
	.send = mpi_send,
	.has_cache = mpi_has_cache,
	.prepare_rma = mpi_prepare_rma,
	.put = mpi_put,
	.get = mpi_get,
	.fetch_add = mpi_fetch_add,
};

const struct stack rdm_stack = {
	.name = "rdm",
	.open = rdm_open,
	.meet = rdm_meet,
	.post_recv = rdm_post_recv,
	.send = rdm_send,
	.poll = rdm_poll,
	.require_shm = rdm_require_shm,
	.close = rdm_close,
	.mpi = &rdm_mpi_calls,
};

static struct port *msg_open(void *memory, size_t size, struct name *name)
{
	struct host host = fabric_open_host(fabric_getinfo(FI_EP_MSG));
	struct fi_eq_attr attr = { .wait_obj = FI_WAIT_UNSPEC };
	struct fabric_port *port = create_port(&host);
	struct fid_pep *listener;

	port->desc = fi_mr_desc(register_memory(port, memory, size, FI_SEND | FI_RECV));
	FABRIC(fi_eq_open(host.fabric, &attr, &port->eq, NULL));
	FABRIC(fi_passive_ep(host.fabric, host.info, &listener, NULL));
	FABRIC(fi_pep_bind(listener, &port->eq->fid, 0));
	FABRIC(fi_listen(listener));
	FABRIC(fi_getname(&listener->fid, name, &(size_t){ sizeof(*name) }));
	return &port->port;
}

static void msg_meet(struct port *base, const struct name *peer, bool calls)
{
	struct fabric_port *port = fabric_port_of(base);
	struct fi_info *hints, *info;

	if (!calls)
		return;
	hints = make_hints(FI_EP_MSG);
	hints->domain_attr->name = strdup(port->host.info->domain_attr->name);
	hints->addr_format = port->host.info->addr_format;
	hints->dest_addrlen = port->host.info->src_addrlen;
	hints->dest_addr = malloc(hints->dest_addrlen);
	require(hints->dest_addr, "malloc");
	memcpy(hints->dest_addr, peer, hints->dest_addrlen);
	FABRIC(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	fi_freeinfo(hints);
	enable_endpoint(port, info, &port->eq->fid);
	FABRIC(fi_connect(port->ep, peer, NULL, 0));
}

static bool msg_is_ready(struct port *base)
{
	struct fabric_port *port = fabric_port_of(base);
	union {
		struct fi_eq_cm_entry entry;
		char room[512];
	} cm_event;
	uint32_t event;
	ssize_t len = fi_eq_read(port->eq, &event, &cm_event, sizeof(cm_event), 0);

	if (len == -FI_EAGAIN)
		return port->connected;
	fabric_check(len, "connecting");
	if (event == FI_CONNREQ) {
		enable_endpoint(port, cm_event.entry.info, &port->eq->fid);
		FABRIC(fi_accept(port->ep, NULL, 0));
	}
	port->connected |= event == FI_CONNECTED;
	return port->connected;
}

static void msg_post_recv(struct port *base, void *buf, size_t len, uint64_t tag)
{
	struct fabric_port *port = fabric_port_of(base);

	FABRIC(fi_recv(port->ep, buf, len, port->desc, 0, fabric_context(port)));
}

static bool msg_send(struct port *base, const void *buf, size_t len, uint64_t tag)
{
	struct fabric_port *port = fabric_port_of(base);

	if (len <= port->inject_size)
		return was_injected(base, fi_inject(port->ep, buf, len, 0));
	return was_accepted(fi_send(port->ep, buf, len, port->desc, 0, fabric_context(port)));
}

static void msg_poll(struct port *port)
{
	poll_cq(port, sizeof(struct fi_cq_msg_entry));
}

const struct stack msg_stack = {
	.name = "msg",
	.open = msg_open,
	.meet = msg_meet,
	.is_ready = msg_is_ready,
	.post_recv = msg_post_recv,
	.send = msg_send,
	.poll = msg_poll,
};
