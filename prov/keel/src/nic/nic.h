/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An open adapter: keel's own verbs context, a protection domain, and its asynchronous events.
 * librdmacm's context is not used, because any library in the process may read its events.
 */
#ifndef KEEL_NIC_NIC_H
#define KEEL_NIC_NIC_H

#include "nic/caps.h"
#include "nic/mlx5/mlx5.h"
#include "nic/reactor.h"
#include "util/settings.h"

/* The context of a QP or an SRQ. The event is acknowledged, so the handler may destroy either. */
struct keel_async_sink {
	void (*event)(struct keel_async_sink *sink, enum ibv_event_type type);
};

/*
 * A peer's scratch byte: a registered byte that holds no data. A read of no bytes goes from the
 * target's scratch byte to the initiator's if either end cannot take such a read, or if it has to
 * push earlier writes to the target's memory.
 */
struct keel_remote_scratch {
	uint64_t addr;
	uint32_t rkey; /* 0 if the peer has named none */
};

/* What the adapter has been seen to do. nic/self_test.c owns it. */
struct keel_self_test {
	unsigned int runs;
	bool finished;
	bool counts_packets; /* a failed QP's rq_psn says how many it took */
	bool binds_windows;  /* of type 2 */
	bool sends_inline;   /* tried only on a device that is not in the table */
};

/* The data path of the adapter's RC QPs. nic/dp_choice.c fills it in. */
struct keel_nic_dp {
	enum keel_dp_kind kind;
	const char *obstacle; /* why it is not direct */
	struct ibv_pd *pd;    /* for those QPs and their SRQs; NULL until the choice is made */
	struct ibv_td *td;    /* or NULL; with one, `pd` is a parent domain */
	struct keel_mlx5_device mlx5;
};

struct keel_nic {
	struct ibv_context *context; /* NULL while it is not open */
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel; /* for all of the adapter's CQs */
	struct ibv_mr *scratch;		  /* the scratch byte; NULL until a connection needs it */
	/* One that borrows `context` and `pd` is in its lender's list, under the lender's lock. */
	struct keel_nic *lender, *next_borrower;
	struct keel_reactor *reactor;
	const struct keel_settings *settings;
	struct keel_watch async_watch;
	/* The owner's. Called under the reactor's lock after an error of a CQ or an SRQ. */
	void (*lost)(struct keel_nic *nic);
	struct keel_nic_caps caps;
	struct keel_self_test self_test;
	struct keel_nic_dp dp;
	uint64_t *port_bytes;	   /* by port number, for FI_KEEL_RAIL_TOTALS */
	unsigned int lid_changes;  /* of any of its ports */
	atomic_uint limits_logged; /* nic/limits.c owns it */
	bool failed;		   /* or removed: nothing more will complete */
	bool refusal_logged;	   /* a failure to open it was logged */
};

/* A bare context on the device with this name. */
int keel_context_open(struct ibv_context **context, const char *name);

void keel_nic_init(struct keel_nic *nic, const char *name, struct keel_reactor *reactor,
		   const struct keel_settings *settings);
/* Called under the reactor's lock, as event handlers are. Repeating either does nothing. */
int keel_nic_open(struct keel_nic *nic);
void keel_nic_close(struct keel_nic *nic);
/*
 * In place of opening: shares an open adapter's context and protection domain, under another lock.
 * This call, and closing, need the lender's lock only.
 */
int keel_nic_borrow(struct keel_nic *nic, struct keel_nic *lender);

/* Registers the scratch byte, unless that is done. Returns 0 or a negative errno. */
int keel_nic_open_scratch(struct keel_nic *nic);
/* The longest message, write or read on a port. Returns the same. */
int keel_nic_max_message(const struct keel_nic *nic, uint8_t port, size_t *size);

static inline void keel_nic_mark_failed(struct keel_nic *nic)
{
	nic->failed = true;
}

static inline bool keel_nic_has_quirk(const struct keel_nic *nic, unsigned int quirks)
{
	return nic->caps.quirks & quirks;
}

/* Returns num_sge for a receive of `count` segments. It may add an empty one to `sge`. */
static inline int keel_nic_pad_recv(const struct keel_nic *nic, struct ibv_sge *sge, int count)
{
	if (count || !keel_nic_has_quirk(nic, KEEL_QUIRK_NO_EMPTY_RECV))
		return count;
	*sge = (struct ibv_sge){ 0 };
	return 1;
}

#endif
