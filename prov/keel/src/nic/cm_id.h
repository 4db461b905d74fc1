/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Connections through rdma_cm, for QPs that keel drives itself. A keel_cm_id is a bound address, a
 * listener, an unanswered request, or a connection. Callers and callbacks hold the reactor's lock,
 * and a callback may close the keel_cm_id. If a listener or a bound address loses its IP address,
 * its rdma_cm id is destroyed, and is bound again when the address is back.
 */
#ifndef KEEL_NIC_CM_ID_H
#define KEEL_NIC_CM_ID_H

#include "nic/cm_frame.h"
#include "nic/qp.h"
#include "util/addr.h"

struct keel_cm_id;

struct keel_cm_id_ops {
	/* For a listener. The owner must, now or later, accept, reject or close the request. */
	void (*requested)(void *owner, struct keel_cm_id *request);
	/* The QP may send. On the active side, `cm_id->data` is now the peer's reply. */
	void (*established)(void *owner, struct keel_cm_id *cm_id);
	/* The last callback. After KEEL_CAUSE_REJECTED, `cm_id->data` is the peer's reply. */
	void (*ended)(void *owner, struct keel_cm_id *cm_id, int cause);
	/* For a listener that is bound again: whether it can work on this port. May be NULL. */
	bool (*follow)(void *owner, const char *device, uint8_t port);
};

struct keel_cm_id {
	struct keel_cm_sink sink;
	struct keel_list node; /* in its reactor's list */
	struct keel_reactor *reactor;
	struct rdma_cm_id *id; /* NULL once its address or its device has gone */
	union keel_addr local, peer;
	char device[IBV_SYSFS_NAME_MAX]; /* empty on the wildcard address */
	uint8_t port;
	uint64_t gid_indexes; /* keel_gids_indexes(), before and after it was bound */
	/* To bind again, to take a path record, or to finish a close that waits for a route. */
	struct keel_timer timer;
	struct keel_path_query path_query;
	struct {
		bool on;
		int backlog;
	} listening;			  /* kept so that it can listen again after a rebind */
	struct keel_qp *qp;		  /* NULL until connect or accept */
	const struct keel_cm_id_ops *ops; /* NULL while nobody owns it */
	void *owner;
	enum keel_service service;
	bool unbound;	  /* it gets its port number as its destination is resolved */
	bool requested;	  /* a connection request was sent or received */
	bool accepted;	  /* the passive side has accepted */
	bool connected;	  /* the reply has come, or rdma_cm says ESTABLISHED */
	bool needs_route; /* KEEL_QUIRK_CM_DIES_UNROUTED */
	int ended;	  /* the cause of the connection's end, or 0 */
	struct {
		uint8_t responder_resources, initiator_depth;
	} max_reads;		       /* as the peer's request limits them; else UINT8_MAX */
	struct keel_private_data data; /* the request to send; then what the peer sent */
	struct keel_remote_scratch peer_scratch;
	struct ibv_ah_attr path; /* for KEEL_SERVICE_DGRAM, once it is answered */
};

/* Binds to `addr`; port 0 picks one. */
int keel_cm_id_open(struct keel_cm_id **cm_id, struct keel_reactor *reactor,
		    enum keel_service service, const union keel_addr *addr);
/*
 * For one request from the address of `bound`. Requests to different destinations can share a port
 * number, which ids that are bound beforehand cannot.
 */
int keel_cm_id_open_from(struct keel_cm_id **cm_id, const struct keel_cm_id *bound);
void keel_cm_id_close(struct keel_cm_id *cm_id);
/* Destroys the ids whose close was deferred. Call it unlocked, before closing the reactor. */
void keel_cm_id_close_rest(struct keel_reactor *reactor);

static inline void keel_cm_id_own(struct keel_cm_id *cm_id, const struct keel_cm_id_ops *ops,
				  void *owner)
{
	cm_id->ops = ops;
	cm_id->owner = owner;
}

/* Moves the id to another reactor. The caller holds both reactors' locks. */
int keel_cm_id_move(struct keel_cm_id *cm_id, struct keel_reactor *reactor);

int keel_cm_id_listen(struct keel_cm_id *cm_id, int backlog);

/*
 * In these three, `len` is at most KEEL_PRIVATE_DATA_SIZE. The first gives -FI_EADDRINUSE if no
 * port number is left.
 */
int keel_cm_id_connect(struct keel_cm_id *cm_id, struct keel_qp *qp, const union keel_addr *dest,
		       const void *data, size_t len);
int keel_cm_id_accept(struct keel_cm_id *request, struct keel_qp *qp, const void *data, size_t len);
/* Also closes the request. If that has to wait for a route, the peer does not get `data`. */
void keel_cm_id_reject(struct keel_cm_id *request, const void *data, size_t len);

/* Data has arrived, so an accepted connection need not wait for the RTU, which may be lost. */
void keel_cm_id_note_data(struct keel_cm_id *cm_id);

/*
 * Whether an iWARP request has been sent and not yet answered. Closing the id then would block,
 * because the kernel cannot cancel the request. Takes NULL.
 */
bool keel_cm_id_is_tied_to_request(const struct keel_cm_id *cm_id);
/*
 * Whether to ignore a QP's failure because an rdma_cm event will follow with the real cause. On
 * iWARP a failed request also fails the QP, and the flush may be seen first. Takes NULL.
 */
bool keel_cm_id_will_explain(const struct keel_cm_id *cm_id, int cause);

/* Sends a disconnect request. No callback follows. */
void keel_cm_id_disconnect(struct keel_cm_id *cm_id);

/* Destroys the rdma_cm id. A connection or request ends with `cause`; others bind again. */
void keel_cm_id_release_id(struct keel_cm_id *cm_id, int cause);

/* Whether the id is bound at present, on a port that was active no longer than `max_age` ago. */
bool keel_cm_id_has_port(const struct keel_cm_id *cm_id, uint64_t max_age);
/*
 * Has the port and the path record checked, if the cause suggests a fault of theirs. Takes NULL.
 * True if an old record may be to blame.
 */
bool keel_cm_id_suspect_path(const struct keel_cm_id *cm_id, int cause);
/* Whether rdma_cm has bound the id to this adapter. */
bool keel_cm_id_is_on(const struct keel_cm_id *cm_id, const struct keel_nic *nic);

#endif
