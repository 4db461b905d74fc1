/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint's abstract socket, and the requests that come to it. Callers hold the worker's lock.
 */
#ifndef KEEL_TRANSPORT_SHM_LISTENER_H
#define KEEL_TRANSPORT_SHM_LISTENER_H

#include "transport/shm/conn.h"

struct keel_shm_listener;

struct keel_shm_listener_ops {
	/* The callee owns the connection, whose greeting has come. */
	void (*requested)(struct keel_shm_listener *listener, struct keel_shm_conn *request);
	/* A request has been turned away, so its sender will use the adapter. */
	void (*refused)(struct keel_shm_listener *listener, int error);
};

struct keel_shm_listener {
	const struct keel_shm_listener_ops *ops; /* NULL unless it is open */
	struct keel_reactor *reactor;
	struct keel_shm_name name;
	struct keel_private_fd socket;
	struct keel_watch watch;
	struct keel_list silent; /* connections whose greeting has yet to come */
};

/* Returns 0 or a negative errno. */
int keel_shm_listener_open(struct keel_shm_listener *listener, struct keel_reactor *reactor,
			   const struct keel_shm_name *name,
			   const struct keel_shm_listener_ops *ops);
/* Does nothing if it is zeroed or closed. */
void keel_shm_listener_close(struct keel_shm_listener *listener);

#endif
