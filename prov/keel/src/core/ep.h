/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What every active endpoint has: its bindings, its default flags, and the reporting of a finished
 * operation to a CQ and a counter. An operation's flags hold its kind, as a CQ entry gives it
 * (FI_SEND | FI_TAGGED, say), and FI_COMPLETION if it is to be reported.
 */
#ifndef KEEL_CORE_EP_H
#define KEEL_CORE_EP_H

#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "core/av.h"
#include "core/cntr.h"
#include "core/cq.h"
#include "core/eq.h"
#include "nic/cm_id.h"

#define KEEL_COMPLETION_LEVELS \
	(FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)

/* The flags of an operation that its CQ entry repeats. */
#define KEEL_TX_ENTRY_FLAGS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SEND | FI_READ | FI_WRITE)
#define KEEL_RX_ENTRY_FLAGS (FI_MSG | FI_TAGGED | FI_RECV)

/* What a transmit and a receive context report. FI_SEND and FI_RECV also stand for the CQs. */
#define KEEL_TX_EVENTS (FI_SEND | FI_READ | FI_WRITE)
#define KEEL_RX_EVENTS (FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE)

/* The flags that can be an endpoint's defaults. */
#define KEEL_TX_DEFAULTS (FI_COMPLETION | FI_INJECT | KEEL_COMPLETION_LEVELS)
#define KEEL_RX_DEFAULTS (FI_COMPLETION | FI_MULTI_RECV)

struct keel_atomic_call;
struct keel_connection;
struct keel_ep;
struct keel_recv_queue;
struct keel_trigger_class;

/* An endpoint type's general form of each call. core/calls.h puts the many variants on these. */
struct keel_ep_class {
	ssize_t (*send)(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags);
	ssize_t (*recv)(struct keel_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags);
	ssize_t (*rma)(struct keel_ep *ep, const struct fi_msg_rma *msg, uint64_t flags);
	/* Both are NULL with no atomics. */
	keel_atomic_count_fn *atomic_count;
	ssize_t (*atomic)(struct keel_ep *ep, const struct keel_atomic_call *call, uint64_t flags);
	/* These two are called under the worker's lock. `lose_device` fails all operations. */
	int (*enable)(struct keel_ep *ep);
	void (*lose_device)(struct keel_ep *ep);
	/* So are these three, which may be NULL. `gids_moved` follows keel_cm_rebind_all(). */
	void (*gids_moved)(struct keel_ep *ep);
	void (*port_down)(struct keel_ep *ep);
	int (*get_value)(struct keel_ep *ep, const struct fi_fid_var *var);

	const struct keel_trigger_class *trigger; /* NULL without FI_TRIGGER */
	bool uses_spares; /* `lose_device` then covers spares too, and the endpoint may survive */
	const struct keel_ep_class
		*shared_rx; /* the class of shared receive contexts it can use, or NULL */
};

struct keel_direction {
	struct keel_cq *cq;
	uint64_t flags;	    /* for a call that takes no flags: `op_flags | implied` */
	uint64_t op_flags;  /* the application's defaults */
	uint64_t implied;   /* FI_COMPLETION, unless completion is selective */
	uint64_t supported; /* flags that a call may pass; the endpoint type sets this */
};

struct keel_ep {
	struct fid_ep fid; /* the endpoint type sets the tables `ops`, `cm`, `msg` and `tagged` */
	struct keel_worker *worker;
	struct keel_direction tx, rx;
	/* `rx.cq` if receives may be reported straight to it; else keel_cq_without_room. */
	struct keel_cq *reader_cq;
	struct keel_cntr *send_cntr, *recv_cntr, *read_cntr, *write_cntr;
	struct keel_cntr *remote_read_cntr, *remote_write_cntr;
	const struct keel_ep_class *class;
	struct keel_domain *domain;
	struct keel_av *av;
	struct keel_eq *eq;
	struct keel_connection *connection;  /* of FI_EP_MSG; msg/connection.c owns it */
	struct keel_ep *shared_rx;	     /* the bound shared receive context, or NULL */
	bool needs_shared_rx;		     /* rx_ctx_cnt was FI_SHARED_CONTEXT */
	bool has_shared_tx, needs_shared_tx; /* the same for a shared transmit context */
	atomic_int sharers; /* its aliases; of a shared receive context, also the bound endpoints */
	uint64_t caps;
	bool enabled;
	/* core/deferred.c owns these two. */
	struct keel_list deferred_items;
	size_t deferred_reads;
	int lost_inject; /* the cause with which a send or a write with no completion last failed */
	int loss; /* the cause with which a send or a write failed, if only fi_close() can tell */
	bool tx_is_closing, rx_is_closing; /* as a context, whose other half may stay */
	struct keel_list triggers;	   /* core/trigger.c */
	struct keel_list node; /* in the worker's `endpoints`, from enabling until closing */
	struct keel_recv_queue *recv_queue; /* its own, if it speaks keel's protocol */
};

/* The caller has set `tx.supported` and `rx.supported`. A failure leaves nothing to undo. */
int keel_ep_init(struct keel_ep *ep, struct keel_domain *domain, const struct fi_info *info,
		 const struct keel_ep_class *class, struct fi_ops *fid_ops, void *context);
/* Unbinds CQs and counters, so that nothing more is reported. Under the worker's lock. */
void keel_ep_mark_closing(struct keel_ep *ep);
void keel_ep_destroy(struct keel_ep *ep);

/* The same for the counters of these events, and with FI_SEND or FI_RECV for that CQ. */
void keel_ep_unbind_sinks(struct keel_ep *ep, uint64_t events);

/* Where the counter of one event is kept. */
struct keel_cntr **keel_ep_cntr_slot(struct keel_ep *ep, uint64_t event);

/* `defaults` are the flags that it may have, if the direction supports them. */
int keel_set_op_flags(struct keel_direction *direction, uint64_t op_flags, uint64_t defaults);

/* FI_GETOPSFLAG or FI_SETOPSFLAG. `extra` may be defaults too. */
int keel_ep_access_op_flags(struct keel_ep *ep, uint64_t *flags, bool set, uint64_t extra);

/* For the directions among `events`: -FI_ENOCQ if one is in use and has nothing to report to. */
int keel_ep_check_reporting(const struct keel_ep *ep, uint64_t events);

/* The caller holds the worker's lock. `events` are checked so. Enabling twice does nothing. */
int keel_ep_enable_with(struct keel_ep *ep, uint64_t events);

static inline int keel_ep_enable(struct keel_ep *ep)
{
	return keel_ep_enable_with(ep, KEEL_TX_EVENTS | KEEL_RX_EVENTS);
}

static inline bool keel_fid_is_endpoint(const struct fid *fid)
{
	return fid->fclass == FI_CLASS_EP || fid->fclass == FI_CLASS_SEP ||
	       fid->fclass == FI_CLASS_TX_CTX || fid->fclass == FI_CLASS_RX_CTX;
}

/* Whether an object of any provider is an endpoint or a context in this domain. */
bool keel_ep_is_of(const struct fid *fid, const struct keel_domain *domain);

/* Checks that an AV of the family of `addr` is bound, before a connectionless endpoint starts. */
int keel_ep_check_av(const struct keel_ep *ep, const union keel_addr *addr);

/* Parses a caller's address. NULL, a wildcard or a loopback host means the domain's address. */
int keel_ep_choose_address(const struct keel_ep *ep, const void *bytes, size_t len,
			   union keel_addr *addr);

void keel_ep_explain_bind(const struct keel_ep *ep, const union keel_addr *addr, int error);

/* Chooses an address so, and binds it on the domain's adapter. Under the worker's lock. */
int keel_ep_bind_address(struct keel_ep *ep, enum keel_service service, const void *bytes,
			 size_t len, struct keel_cm_id **cm_id);

/* The depth of a hardware queue: what was `asked` for, or `usual` for 0. */
int keel_choose_depth(uint32_t *depth, size_t asked, size_t usual, size_t largest);

/* What a bare endpoint takes in one call. */
struct keel_call_limits {
	size_t tx_iov, rx_iov, inject;
};

/* The same for these: what `info` asks for, but no less than is `usual`. */
int keel_choose_call_limits(struct keel_call_limits *limits, const struct fi_info *info,
			    size_t usual_inject, struct keel_call_limits most);

/* For fi_getopt(). */
int keel_return_option(const void *option, size_t size, void *value, size_t *len);

static inline int keel_return_size(size_t size, void *value, size_t *len)
{
	return keel_return_option(&size, sizeof(size), value, len);
}

static inline struct keel_ep *keel_ep_of(struct fid_ep *fid)
{
	return keel_container_of(fid, struct keel_ep, fid);
}

static inline struct keel_ep *keel_ep_of_fid(struct fid *fid)
{
	return keel_container_of(fid, struct keel_ep, fid.fid);
}

/* keel_lock_try_biased() and its counterpart, on the endpoint's domain. */
static inline bool keel_ep_try_lock_biased(const struct keel_ep *ep)
{
	return keel_lock_try_biased(&ep->worker->reactor.lock);
}

static inline void keel_ep_unlock_biased(const struct keel_ep *ep)
{
	keel_unlock_biased(&ep->worker->reactor.lock);
}

/* Valid only for an endpoint that was enabled. */
static inline bool keel_ep_is_closing(const struct keel_ep *ep)
{
	return keel_list_empty(&ep->node);
}

/* Whether the buffers of its receives may still be written. */
static inline bool keel_ep_takes_data(const struct keel_ep *ep)
{
	return !keel_ep_is_closing(ep) && !ep->rx_is_closing;
}

static inline void keel_ep_set_reader_cq(struct keel_ep *ep)
{
	ep->reader_cq = ep->rx.cq && !ep->recv_cntr ? ep->rx.cq : &keel_cq_without_room;
}

/* For a send or a write that has failed. A closing endpoint has only fi_close() to tell of it. */
static inline void keel_ep_note_loss(struct keel_ep *ep, int cause)
{
	if (!ep->loss && (keel_ep_is_closing(ep) || ep->tx_is_closing))
		ep->loss = cause;
}

static inline struct keel_cntr *keel_ep_tx_cntr(const struct keel_ep *ep, uint64_t flags)
{
	if (flags & FI_SEND)
		return ep->send_cntr;
	return flags & FI_READ ? ep->read_cntr : ep->write_cntr;
}

/* Whether the operation's success is reported, to a CQ or a counter. */
static inline bool keel_ep_tx_is_awaited(const struct keel_ep *ep, uint64_t flags)
{
	return (flags & FI_COMPLETION) || keel_ep_tx_cntr(ep, flags);
}

/* The general form of keel_ep_finish_tx(). */
void keel_ep_report_tx(struct keel_ep *ep, void *context, uint64_t flags, int cause);

/*
 * `cause` is an enum keel_cause. A failure is reported even without FI_COMPLETION. A success makes
 * no call, unless the ring has to grow or a thread sleeps.
 */
KEEL_INLINE void keel_ep_finish_tx(struct keel_ep *ep, void *context, uint64_t flags, int cause)
{
	const struct fi_cq_tagged_entry entry = { context, .flags = flags & KEEL_TX_ENTRY_FLAGS };
	struct keel_cntr *cntr = keel_ep_tx_cntr(ep, flags);

	if (unlikely(cause || (cntr && keel_cntr_is_watched(cntr)) ||
		     ((flags & FI_COMPLETION) && ep->tx.cq &&
		      !keel_cq_try_write(ep->tx.cq, &entry, FI_ADDR_NOTAVAIL))))
		keel_ep_report_tx(ep, context, flags, cause);
	else if (cntr)
		cntr->successes++;
}

void keel_ep_fail_rx(struct keel_ep *ep, const struct fi_cq_tagged_entry *entry, size_t overflow,
		     int cause);

KEEL_INLINE void keel_ep_finish_rx(struct keel_ep *ep, const struct fi_cq_tagged_entry *entry,
				   fi_addr_t source, uint64_t flags)
{
	keel_cntr_count(ep->recv_cntr);
	/* A receive on a shared context could not know how its endpoint's CQ is bound. */
	if (likely(((flags | ep->rx.implied) & FI_COMPLETION) && ep->rx.cq))
		keel_cq_write(ep->rx.cq, entry, source);
}

#endif
