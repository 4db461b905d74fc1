/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Connections through rdma_cm, for QPs that keel drives itself. A keel_cm_id is a bound address, a
 * listener, a request that awaits its answer, or a connection. Callers are inside its reactor's
 * gate, and so are the callbacks, which may close it. One that is only bound, or listens, outlives
 * its address: it gives up its id, and binds again when the address is back.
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
	/* The QP may send. For the side that connected, `cm_id->data` is now the answer. */
	void (*established)(void *owner, struct keel_cm_id *cm_id);
	/* The last call. After KEEL_CAUSE_REJECTED, `cm_id->data` is the answer. */
	void (*ended)(void *owner, struct keel_cm_id *cm_id, int cause);
};

struct keel_cm_id {
	struct keel_cm_sink sink;
	struct keel_list node; /* in its reactor's list */
	struct keel_reactor *reactor;
	struct rdma_cm_id *id; /* NULL once its address or its device has gone */
	union keel_addr local, peer;
	char device[IBV_SYSFS_NAME_MAX]; /* empty on the wildcard address */
	uint8_t port;
	uint64_t gid_indexes;	 /* keel_gids_indexes(), before and after it was bound */
	struct keel_timer timer; /* to bind again, or to finish a close that waits for a route */
	struct {
		bool on;
		int backlog;
	} listening; /* kept so that it can listen again after a rebind */
	struct keel_qp *qp;
	const struct keel_cm_id_ops *ops; /* NULL while nobody owns it */
	void *owner;
	enum keel_service service;
	bool requested; /* the peer was asked, or has asked */
	bool accepted;
	bool connected;
	bool needs_route; /* KEEL_QUIRK_CM_DIES_UNROUTED */
	int ended;	  /* the cause, once it has */
	struct {
		uint8_t responder_resources, initiator_depth;
	} max_reads; /* as the peer's request limits them; else UINT8_MAX */
	struct keel_private_data data;
	struct keel_remote_scratch peer_scratch;
	struct ibv_ah_attr path; /* for KEEL_SERVICE_DGRAM, once it is answered */
};

/* Binds to `addr`; port 0 picks one. */
int keel_cm_id_open(struct keel_cm_id **cm_id, struct keel_reactor *reactor,
		    enum keel_service service, const union keel_addr *addr);
void keel_cm_id_close(struct keel_cm_id *cm_id);
/* Before a reactor is closed, outside its gate: destroys the ids whose closing had to wait. */
void keel_cm_id_close_rest(struct keel_reactor *reactor);

static inline void keel_cm_id_own(struct keel_cm_id *cm_id, const struct keel_cm_id_ops *ops,
				  void *owner)
{
	cm_id->ops = ops;
	cm_id->owner = owner;
}

/* Moves it to another reactor. The caller is inside both gates. */
int keel_cm_id_move(struct keel_cm_id *cm_id, struct keel_reactor *reactor);

int keel_cm_id_listen(struct keel_cm_id *cm_id, int backlog);

/* In these three, `len` is at most KEEL_PRIVATE_DATA_SIZE. */
int keel_cm_id_connect(struct keel_cm_id *cm_id, struct keel_qp *qp, const union keel_addr *dest,
		       const void *data, size_t len);
int keel_cm_id_accept(struct keel_cm_id *request, struct keel_qp *qp, const void *data, size_t len);
/* Also closes the request. If that has to wait for a route, the peer does not get `data`. */
void keel_cm_id_reject(struct keel_cm_id *request, const void *data, size_t len);

/* Data has come, so an accepted connection need not wait for a last message that may be lost. */
void keel_cm_id_note_data(struct keel_cm_id *cm_id);

/*
 * Whether it has asked on iWARP, and has no answer yet. Closing it then would block, because the
 * kernel cannot take the request back. Takes NULL.
 */
bool keel_cm_id_is_tied_to_request(const struct keel_cm_id *cm_id);
/*
 * Whether a failure of the QP is to be left to rdma_cm, whose event will follow and say why. On
 * iWARP a request that fails takes the QP with it, and the flush may be seen first. Takes NULL.
 */
bool keel_cm_id_will_explain(const struct keel_cm_id *cm_id, int cause);

/* Tells the peer. No callback follows. */
void keel_cm_id_disconnect(struct keel_cm_id *cm_id);

/* Destroys its id. A connection or a request ends with `cause`; anything else binds again. */
void keel_cm_id_release_id(struct keel_cm_id *cm_id, int cause);

/* Whether it has its address at present, on a port that is active. */
bool keel_cm_id_has_port(const struct keel_cm_id *cm_id);
/* Has the monitor look at the ports, if the cause of a connection's end points to one. */
void keel_cm_id_suspect_port(int cause);
/* Whether rdma_cm has placed it on this adapter. */
bool keel_cm_id_is_on(const struct keel_cm_id *cm_id, const struct keel_nic *nic);

#endif
