/* SPDX-License-Identifier: BSD-2-Clause */
#include "transport/shm/listener.h"

#include <rdma/fi_errno.h>

static void handle_greeting(struct keel_watch *watch)
{
	struct keel_shm_conn *conn = keel_container_of(watch, struct keel_shm_conn, watch);
	struct keel_shm_listener *listener = conn->owner;
	int ret = keel_shm_conn_take_greeting(conn);

	if (ret == -FI_EAGAIN)
		return;
	/* The second is a request that has been withdrawn. */
	if (ret || atomic_load(&conn->ring->closed)) {
		if (ret && ret != -FI_ECONNRESET)
			listener->ops->refused(listener, ret);
		keel_shm_conn_close(conn);
		return;
	}
	keel_reactor_unwatch(listener->reactor, watch);
	keel_list_detach(&conn->node);
	listener->ops->requested(listener, conn);
}

static void handle_connection(struct keel_watch *watch);

static int start_listening(struct keel_shm_listener *listener)
{
	int ret = keel_shm_conn_listen(&listener->socket, &listener->name);

	if (!ret)
		ret = keel_reactor_watch(listener->reactor, &listener->watch, listener->socket.fd,
					 handle_connection);
	if (ret)
		keel_private_fd_close(&listener->socket);
	return ret;
}

static void stop_listening(struct keel_shm_listener *listener)
{
	keel_reactor_unwatch(listener->reactor, &listener->watch);
	keel_private_fd_close(&listener->socket);
}

static void handle_connection(struct keel_watch *watch)
{
	struct keel_shm_listener *listener =
		keel_container_of(watch, struct keel_shm_listener, watch);
	struct keel_shm_conn *conn;
	int ret = keel_shm_conn_accept(&conn, listener->reactor, listener->socket.fd);

	if (!ret)
		ret = keel_reactor_watch(listener->reactor, &conn->watch, conn->socket.fd,
					 handle_greeting);
	if (!ret) {
		conn->owner = listener;
		keel_list_append(&listener->silent, &conn->node);
		return;
	}
	keel_shm_conn_close(conn);
	if (ret == -FI_EAGAIN)
		return;
	listener->ops->refused(listener, ret);
	/* Requests that cannot be accepted would wait for ever. Closing the socket ends them. */
	if (ret != -FI_EACCES) {
		stop_listening(listener);
		start_listening(listener);
	}
}

int keel_shm_listener_open(struct keel_shm_listener *listener, struct keel_reactor *reactor,
			   const struct keel_shm_name *name,
			   const struct keel_shm_listener_ops *ops)
{
	int ret;

	*listener = (struct keel_shm_listener){ .reactor = reactor, .name = *name };
	keel_list_init(&listener->silent);
	ret = start_listening(listener);
	if (!ret)
		listener->ops = ops;
	return ret;
}

void keel_shm_listener_close(struct keel_shm_listener *listener)
{
	if (!listener->ops)
		return;
	listener->ops = NULL;
	stop_listening(listener);
	while (!keel_list_empty(&listener->silent))
		keel_shm_conn_close(keel_container_of(keel_list_pop(&listener->silent),
						      struct keel_shm_conn, node));
}
