/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A connection between two local endpoints: an abstract socket, and the peer's memory, which comes
 * over it. It is to shared memory what an rdma_cm id is to a QP. Callers hold the worker's lock.
 */
#ifndef KEEL_TRANSPORT_SHM_CONN_H
#define KEEL_TRANSPORT_SHM_CONN_H

#include "nic/cm_frame.h"
#include "nic/reactor.h"
#include "transport/shm/layout.h"
#include "util/addr.h"
#include "util/private_fd.h"

/* What a socket is named after. */
struct keel_shm_name {
	union keel_addr addr;
	uint8_t context; /* of a scalable endpoint */
};

#define KEEL_SHM_SEGMENT_SIZE (KEEL_SHM_POOL_SIZE + sizeof(struct keel_shm_doorbell))

/* A request or a response. It comes with the memfds of a ring, and of a pool and its doorbell. */
struct keel_shm_greeting {
	uint64_t ring_addr;	 /* in the sender's own address space */
	uint32_t doorbell_index; /* of this channel, at the sender */
	struct keel_private_data data;
};

struct keel_shm_conn {
	struct keel_private_fd socket;
	struct keel_reactor *reactor;
	pid_t pid; /* the peer's; 0 if it is in a PID namespace that this one cannot see */
	/* These three are the owner's. */
	struct keel_watch watch;
	struct keel_list node;
	void *owner;
	/* The peer's, once its greeting has come; until then `ring` is NULL. */
	struct keel_shm_greeting greeting;
	struct keel_shm_ring *ring;
	char *pool;
};

/*
 * These return 0 or a negative errno. -FI_EACCES says that the other end is another user's, and
 * -FI_EMFILE that the descriptors which are left are the application's.
 */
int keel_shm_conn_listen(struct keel_private_fd *listener, const struct keel_shm_name *endpoint);
int keel_shm_conn_accept(struct keel_shm_conn **conn, struct keel_reactor *reactor, int listener);
/* -FI_ECONNREFUSED if no endpoint of this network namespace listens there. */
int keel_shm_conn_connect(struct keel_shm_conn **conn, struct keel_reactor *reactor,
			  const struct keel_shm_name *endpoint);

/* -FI_EBUSY if the user has too many descriptors in transit. A peer that has gone is no error. */
int keel_shm_conn_send_greeting(struct keel_shm_conn *conn,
				const struct keel_shm_greeting *greeting, int ring_fd,
				int segment_fd);
/* -FI_EAGAIN if none has come; -FI_EBUSY for keel_shm_conn_defer(); -FI_ECONNRESET for the end. */
int keel_shm_conn_take_greeting(struct keel_shm_conn *conn);
/* In place of a response: the peer may ask again. With neither, it uses the adapter. */
void keel_shm_conn_defer(struct keel_shm_conn *conn);
/* Takes NULL. */
void keel_shm_conn_close(struct keel_shm_conn *conn);

static inline struct keel_shm_doorbell *keel_shm_doorbell_of(char *pool)
{
	return (void *)(pool + KEEL_SHM_POOL_SIZE);
}

#endif
