/* SPDX-License-Identifier: BSD-2-Clause */
/* UCX's tagged interface. UCX_TLS and UCX_NET_DEVICES choose what carries it. */
#include <string.h>
#include <ucp/api/ucp.h>

#include "port.h"

struct ucx_port {
	struct port port;
	ucp_worker_h worker;
	ucp_ep_h ep;
	ucp_request_param_t for_send, for_recv;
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

static struct port *open_port(void *memory, size_t size, struct name *name)
{
	const ucp_params_t params = { .field_mask = UCP_PARAM_FIELD_FEATURES,
				      .features = UCP_FEATURE_TAG };
	struct ucx_port *port = allocate(sizeof(*port));
	ucp_address_t *address;
	ucp_context_h context;
	size_t len;

	check(ucp_init(&params, NULL, &context), "ucp_init");
	check(ucp_worker_create(context, &(ucp_worker_params_t){ 0 }, &port->worker), "a worker");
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

static void post_recv(struct port *base, void *buf, size_t len, uint64_t tag)
{
	struct ucx_port *port = ucx_port_of(base);

	count_if_done(ucp_tag_recv_nbx(port->worker, buf, len, tag, UINT64_MAX, &port->for_recv),
		      &base->received);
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

const struct stack ucx_stack = {
	.name = "ucx",
	.open = open_port,
	.meet = meet,
	.post_recv = post_recv,
	.send = send_message,
	.poll = poll_worker,
};
