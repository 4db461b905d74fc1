/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Rails: the ports that a domain's RDM traffic may fail over to or be striped over, on any adapter.
 * They are listed once, for the first endpoint that asks. A spare adapter is opened when needed.
 */
#ifndef KEEL_CORE_RAILS_H
#define KEEL_CORE_RAILS_H

#include "mem/reg.h"
#include "nic/monitor/monitor.h"
#include "nic/spares.h"
#include "util/addr.h"

struct keel_worker;
struct keel_spare;

/* Observes one adapter of a domain. A spare's has the same callbacks as the domain's own. */
struct keel_adapter_observer {
	struct keel_observer base;
	struct keel_worker *worker;
	struct keel_nic *nic;
};

/* One address on one port. */
struct keel_rail {
	union keel_addr addr;
	unsigned int prefix_bits; /* 0 if unknown */
	uint8_t port;
	struct keel_reg_ctx *reg_ctx; /* of the port's adapter */
	uint64_t min_speed;	      /* 0 unless the port was down when it was listed */
	bool striped;		      /* as nic/striping.h has it */
};

struct keel_rails {
	pthread_mutex_t lock; /* for listing; `rail` and `count` are constant afterwards */
	bool listed;
	size_t count;
	struct keel_rail rail[KEEL_MAX_RAILS];
	struct keel_spare *spares; /* under the worker's lock */
};

/* The ports of any number of workers, each once. It starts zeroed, and the caller frees `port`. */
struct keel_rail_totals {
	struct fi_keel_rail_totals *port;
	size_t count;
	bool lacked_memory;
};

/* Callers of these four hold no worker's lock. A listing that fails leaves fewer rails. */
void keel_rails_list(struct keel_worker *worker);
void keel_rails_add_ports(struct keel_worker *worker, struct keel_rail_totals *totals);
/* The two steps of closing, between which the domain's poller is closed. */
void keel_rails_stop(struct keel_rails *rails);
void keel_rails_destroy(struct keel_rails *rails);

/* Callers of these four hold the worker's lock. The first gives NULL for an unlisted device. */
struct keel_reg_ctx *keel_rails_find_adapter(struct keel_worker *worker, const char *device);
/* From the worker's own, each spare that traffic can be on. NULL after the last. */
struct keel_reg_ctx *keel_rails_next_adapter(struct keel_worker *worker, struct keel_reg_ctx *last);
bool keel_rails_have_spare(const struct keel_rails *rails);
void keel_rails_add_totals(struct keel_rails *rails, struct fi_keel_domain_totals *totals);

/* Whether a port that was down when it was listed has come up too slow. Any context will do. */
bool keel_rail_is_too_slow(const struct keel_rail *rail, struct ibv_context *context);

static inline struct keel_nic *keel_rail_nic(const struct keel_rail *rail)
{
	return rail->reg_ctx->nic;
}

#endif
