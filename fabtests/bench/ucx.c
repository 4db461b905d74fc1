/* SPDX-License-Identifier: BSD-2-Clause */
/* UCX's tagged and one-sided calls, on the transport that --provider names. */
#include <stdio.h>
#include <string.h>
#include <ucm/api/ucm.h>
#include <ucp/api/ucp.h>

#include "port.h"

struct ucx_port {
	struct port port;
	ucp_context_h context;
	ucp_worker_h worker;
	ucp_ep_h ep;
	ucp_rkey_h remote_key;
	ucp_request_param_t for_send, for_recv, for_get, for_atomic;
};

static struct ucx_port *ucx_port_of(struct port *port)
{
	return (struct ucx_port *)port;
}

static void check(ucs_status_t status, const char *step)
{
	if (status != UCS_OK)
		die("UCX: %s: %s", step, ucs_status_string(status));
}

static void count_send(void *request, ucs_status_t status, void *port)
{
	check(status, "a send");
	((struct port *)port)->sent++;
	ucp_request_free(request);
}

static void count_recv(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
		       void *port)
{
	check(status, "a receive");
	((struct port *)port)->received++;
	ucp_request_free(request);
}

/* RC needs UD to connect. As an auxiliary transport, UD cannot stand in for one that is missing. */
static ucp_context_h open_context(void)
{
	const ucp_params_t params = {
		.field_mask = UCP_PARAM_FIELD_FEATURES,
		.features = UCP_FEATURE_TAG |
			    (options.for_mpi ? UCP_FEATURE_RMA | UCP_FEATURE_AMO64 : 0),
	};
	ucp_context_h context;
	ucp_config_t *config;
	char transports[128];

	/*
	 * Under valgrind UCX cannot hook munmap, and would go without its registration cache. So we
	 * undertake to report unmapping, as Open MPI does. No buffer is ever unmapped.
	 */
	ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
	snprintf(transports, sizeof(transports), "%s%s", options.provider,
		 options.local ? "" : ",ud_verbs:aux");
	check(ucp_config_read(NULL, NULL, &config), "reading the settings");
	check(ucp_config_modify(config, "TLS", transports), "choosing the transport");
	check(ucp_init(&params, config, &context), "ucp_init");
	ucp_config_release(config);
	return context;
}

static struct port *open_port(void *memory, size_t size, struct name *name)
{
	const ucp_worker_params_t params = {
		.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
		.thread_mode = options.thread_safe ? UCS_THREAD_MODE_MULTI : UCS_THREAD_MODE_SINGLE,
	};
	struct ucx_port *port = allocate(sizeof(*port));
	ucp_address_t *address;
	size_t len;

	port->context = open_context();
	check(ucp_worker_create(port->context, &params, &port->worker), "a worker");
	check(ucp_worker_get_address(port->worker, &address, &len), "the worker's address");
	if (len > sizeof(*name))
		die("UCX's address has %zu bytes; name one port in UCX_NET_DEVICES", len);
	memcpy(name, address, len);
	ucp_worker_release_address(port->worker, address);
	port->for_send.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
	port->for_send.user_data = port;
	port->for_recv = port->for_send;
	port->for_send.cb.send = count_send;
	port->for_recv.cb.recv = count_recv;
	return &port->port;
}

static void meet(struct port *base, const struct name *peer, bool calls)
{
	const ucp_ep_params_t params = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
					 .address = (const ucp_address_t *)peer };
	struct ucx_port *port = ucx_port_of(base);

	check(ucp_ep_create(port->worker, &params, &port->ep), "ucp_ep_create");
}

/* An operation that completes at once has no request, and no callback. */
static void count_if_done(ucs_status_ptr_t request, uint64_t *count)
{
	if (!request)
		++*count;
	else if (UCS_PTR_IS_ERR(request))
		check(UCS_PTR_STATUS(request), "posting");
}

/* UCX has no named sources: MPI libraries put the rank in the tag, at no cost to UCX. */
static void post_masked_recv(struct port *base, void *buf, size_t len, uint64_t tag,
			     uint64_t ignore)
{
	struct ucx_port *port = ucx_port_of(base);

	count_if_done(ucp_tag_recv_nbx(port->worker, buf, len, tag, ~ignore, &port->for_recv),
		      &base->received);
}

static void post_recv(struct port *port, void *buf, size_t len, uint64_t tag)
{
	post_masked_recv(port, buf, len, tag, 0);
}

static bool send_message(struct port *base, const void *buf, size_t len, uint64_t tag)
{
	struct ucx_port *port = ucx_port_of(base);

	count_if_done(ucp_tag_send_nbx(port->ep, buf, len, tag, &port->for_send), &base->sent);
	return true;
}

static void poll_worker(struct port *port)
{
	ucp_worker_progress(ucx_port_of(port)->worker);
}

static ucp_mem_h register_memory(ucp_context_h context, void *memory, size_t size)
{
	const ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
		.address = memory,
		.length = size,
	};
	ucp_mem_h region;

	check(ucp_mem_map(context, &params, &region), "ucp_mem_map");
	return region;
}

static void prepare_rma(struct port *base, struct port *target, size_t size)
{
	ucp_context_h far = ucx_port_of(target)->context;
	struct ucx_port *port = ucx_port_of(base);
	void *packed;
	size_t len;

	check(ucp_rkey_pack(far, register_memory(far, target->recv_buf, size), &packed, &len),
	      "ucp_rkey_pack");
	check(ucp_ep_rkey_unpack(port->ep, packed, &port->remote_key), "ucp_ep_rkey_unpack");
	ucp_rkey_buffer_release(packed);
	port->for_get = port->for_send;
	port->for_get.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
	port->for_get.memh = register_memory(port->context, base->send_buf, size);
	port->for_atomic = port->for_send;
	port->for_atomic.op_attr_mask |=
		UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
	port->for_atomic.datatype = ucp_dt_make_contig(WORD);
}

/* A put's completion only frees its buffer, so the last put of a run is followed by a flush. */
static bool put(struct port *base, const void *local, uint64_t remote, bool last)
{
	static const ucp_request_param_t unawaited;
	struct ucx_port *port = ucx_port_of(base);
	ucs_status_ptr_t request =
		ucp_put_nbx(port->ep, local, WORD, remote, port->remote_key, &unawaited);

	if (UCS_PTR_IS_ERR(request))
		check(UCS_PTR_STATUS(request), "ucp_put_nbx");
	if (request)
		ucp_request_free(request);
	count_if_done(last ? ucp_ep_flush_nbx(port->ep, &port->for_send) : NULL, &base->sent);
	return true;
}

static bool get(struct port *base, void *local, uint64_t remote)
{
	struct ucx_port *port = ucx_port_of(base);

	count_if_done(ucp_get_nbx(port->ep, local, WORD, remote, port->remote_key, &port->for_get),
		      &base->sent);
	return true;
}

static bool fetch_add(struct port *base, const uint64_t *addend, void *local, uint64_t remote)
{
	struct ucx_port *port = ucx_port_of(base);

	port->for_atomic.reply_buffer = local;
	count_if_done(ucp_atomic_op_nbx(port->ep, UCP_ATOMIC_OP_ADD, addend, 1, remote,
					port->remote_key, &port->for_atomic),
		      &base->sent);
	return true;
}

static const struct mpi_calls ucx_mpi_calls = {
	.post_recv = post_masked_recv,
	.send = send_message,
	.prepare_rma = prepare_rma,
	.put = put,
	.get = get,
	.fetch_add = fetch_add,
};

const struct stack ucx_stack = {
	.name = "ucx",
	.open = open_port,
	.meet = meet,
	.post_recv = post_recv,
	.send = send_message,
	.poll = poll_worker,
	.mpi = &ucx_mpi_calls,
};
