/* SPDX-License-Identifier: BSD-2-Clause */
#include "cm.h"

#include <ifaddrs.h>
#include <unistd.h>

struct notice notice_at(struct place place, struct rdma_cm_id *id, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct notice notice;

	if (!is_readable(id->channel->fd, PATIENCE_MS))
		fail_at(place, "no event came; expected %s", rdma_event_str(type));
	must(rdma_get_cm_event(id->channel, &event));
	if (event->event != type)
		fail_at(place, "the event is %s (status %d), not %s", rdma_event_str(event->event),
			event->status, rdma_event_str(type));
	require((type == RDMA_CM_EVENT_CONNECT_REQUEST ? event->listen_id : event->id) == id);

	notice = (struct notice){
		.id = event->id,
		.status = event->status,
		.size = event->param.conn.private_data_len,
		.ud = event->param.ud,
	};
	if (notice.size)
		memcpy(notice.data, event->param.conn.private_data, notice.size);
	must(rdma_ack_cm_event(event));
	return notice;
}

/* iWARP keeps no IP addresses in its GID table, so ask rdma_cm which of the host's are its. */
static bool is_on_device(struct sockaddr *address, struct ibv_device *device)
{
	struct rdma_cm_id *id = cm_create();
	bool found = !rdma_bind_addr(id, address) && id->verbs &&
		     !strcmp(ibv_get_device_name(id->verbs->device), ibv_get_device_name(device));

	cm_destroy(id);
	return found;
}

static struct in_addr interface_address(struct ibv_device *device)
{
	struct in_addr address = { 0 };
	struct ifaddrs *list;

	must(getifaddrs(&list));
	for (struct ifaddrs *i = list; i; i = i->ifa_next)
		if (i->ifa_addr && i->ifa_addr->sa_family == AF_INET &&
		    is_on_device(i->ifa_addr, device))
			address = ((struct sockaddr_in *)i->ifa_addr)->sin_addr;
	freeifaddrs(list);
	return address;
}

struct sockaddr_in device_address(int device)
{
	struct ibv_context *context = device_open(device);
	struct sockaddr_in address = { .sin_family = AF_INET };

	if (is_iwarp(context)) {
		address.sin_addr = interface_address(context->device);
	} else {
		union ibv_gid gid = gid_at(context, IPV4_GID);

		memcpy(&address.sin_addr, &gid.raw[12], sizeof(address.sin_addr));
	}
	require(address.sin_addr.s_addr);
	must(ibv_close_device(context));
	return address;
}

static struct rdma_event_channel *create_channel(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();

	require(channel);
	return channel;
}

struct rdma_cm_id *cm_create_in(enum rdma_port_space space)
{
	struct rdma_cm_id *id;

	must(rdma_create_id(create_channel(), &id, NULL, space));
	return id;
}

struct rdma_cm_id *cm_create(void)
{
	return cm_create_in(RDMA_PS_TCP);
}

void cm_destroy(struct rdma_cm_id *id)
{
	struct rdma_event_channel *channel = id->channel;

	must(rdma_destroy_id(id));
	rdma_destroy_event_channel(channel);
}

struct rdma_cm_id *cm_listen(int device)
{
	struct sockaddr_in address = device_address(device);
	struct rdma_cm_id *id = cm_create();

	must(rdma_bind_addr(id, (struct sockaddr *)&address));
	must(rdma_listen(id, 4));
	return id;
}

struct rdma_cm_id *cm_resolve(int device, struct sockaddr_in destination)
{
	struct sockaddr_in source = device_address(device);
	struct rdma_cm_id *id = cm_create();

	must(rdma_resolve_addr(id, (struct sockaddr *)&source, (struct sockaddr *)&destination,
			       PATIENCE_MS));
	expect_notice(id, ADDR_RESOLVED);
	must(rdma_resolve_route(id, PATIENCE_MS));
	expect_notice(id, ROUTE_RESOLVED);
	return id;
}

void cm_open_end(struct end *end, struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr request;

	end_open_without_qp(end, (struct shape){ .context = id->verbs });
	request = end_qp_request(end);
	must(rdma_create_qp(id, end->pd, &request));
	end->qp = id->qp;
	end->cap = request.cap;
}

struct rdma_conn_param cm_parameters(const void *data, uint8_t size)
{
	return (struct rdma_conn_param){
		.private_data = data,
		.private_data_len = size,
		.responder_resources = 1,
		.initiator_depth = 1,
		.retry_count = 7,
		.rnr_retry_count = 7,
	};
}

struct rdma_cm_id *cm_request(struct end *end, int device, struct sockaddr_in destination)
{
	struct rdma_conn_param parameters = cm_parameters(NULL, 0);
	struct rdma_cm_id *id = cm_resolve(device, destination);

	cm_open_end(end, id);
	must(rdma_connect(id, &parameters));
	return id;
}

struct rdma_cm_id *cm_accept(struct end *end, struct rdma_cm_id *listener)
{
	struct rdma_conn_param parameters = cm_parameters(NULL, 0);
	struct rdma_cm_id *id = expect_notice(listener, CONNECT_REQUEST).id;

	must(rdma_migrate_id(id, create_channel()));
	cm_open_end(end, id);
	must(rdma_accept(id, &parameters));
	return id;
}

void cm_connect(struct connection *connection, int device)
{
	struct end *client = &connection->client, *server = &connection->server;

	connection->listener = cm_listen(device);
	connection->client_id =
		cm_request(client, device, connection->listener->route.addr.src_sin);
	connection->server_id = cm_accept(server, connection->listener);
	expect_notice(connection->client_id, ESTABLISHED);
	expect_notice(connection->server_id, ESTABLISHED);
	client->remote = end_address(server);
	server->remote = end_address(client);
}

static void serve(struct peer *parent)
{
	struct rdma_cm_id *listener = cm_listen(0), *id;
	struct qp_address address;
	struct end end;

	peer_tell(parent, &listener->route.addr.src_sin, sizeof(struct sockaddr_in));
	id = cm_accept(&end, listener);
	expect_notice(id, ESTABLISHED);
	address = end_address(&end);
	peer_tell(parent, &address, sizeof(address));
	pause();
}

struct rdma_cm_id *cm_connect_to_peer(struct end *end, struct peer *peer)
{
	struct sockaddr_in address;
	struct rdma_cm_id *id;

	*peer = peer_fork(serve);
	peer_hear(peer, &address, sizeof(address));
	id = cm_request(end, 0, address);
	expect_notice(id, ESTABLISHED);
	peer_hear(peer, &end->remote, sizeof(end->remote));
	return id;
}
