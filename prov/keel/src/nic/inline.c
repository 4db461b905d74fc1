/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/inline.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "nic/limits.h"
#include "nic/queues.h"
#include "util/compiler.h"
#include "util/log.h"
#include "util/settings.h"

/* The limits of known devices, and steps between them. */
static const uint32_t ladder[] = {
	16, 32, 48, 64, 80, 96, 128, 160, 208, 256, 384, 512, 768, 1024
};

/* A deeper queue may take less inline data than others, so it teaches nothing about them. */
#define DEEPEST_USUAL_QUEUE 1024

/* What the process has learnt about one shape of QP on one device. */
struct limit {
	char device[IBV_SYSFS_NAME_MAX];
	enum ibv_qp_type type;
	uint32_t depth,
		segments; /* of the send queue; 0 in the record that new shapes start from */
	uint32_t trusted; /* believed to work, so asked for directly */
	uint32_t proven;  /* has worked for this very shape */
	uint32_t ceiling; /* is never exceeded */
	uint32_t logged;  /* the last requested size whose lowering was logged */
	struct limit *next;
};

struct attempt {
	struct ibv_qp *qp;
	struct ibv_qp_cap granted;
	uint32_t asked;
};

static pthread_mutex_t limits_lock = PTHREAD_MUTEX_INITIALIZER;
static struct limit *limits;

/* The thread that held the lock is not in the child. The list is consistent at all times. */
static void unlock_in_child(void)
{
	pthread_mutex_init(&limits_lock, NULL);
}

static void prepare_for_fork(void)
{
	pthread_atfork(NULL, NULL, unlock_in_child);
}

/* The record of the shape of `first`, which is copied if there is none. */
static struct limit *find_limit(const struct limit *first)
{
	struct limit *limit;

	for (limit = limits; limit; limit = limit->next) {
		if (limit->type == first->type && limit->depth == first->depth &&
		    limit->segments == first->segments && !strcmp(limit->device, first->device))
			return limit;
	}
	limit = malloc(sizeof(*limit));
	if (!limit)
		return NULL;
	*limit = *first;
	limit->next = limits;
	limits = limit;
	return limit;
}

static struct limit *find_usual_limit(const struct keel_nic_caps *caps, enum ibv_qp_type type)
{
	bool known = caps->max_inline != KEEL_INLINE_UNKNOWN;
	struct limit first = {
		.type = type,
		.trusted = known ? caps->max_inline : 0,
		.ceiling = known ? caps->max_inline : ladder[KEEL_ARRAY_SIZE(ladder) - 1],
	};

	memcpy(first.device, caps->name, sizeof(first.device));
	return find_limit(&first);
}

static struct limit *find_shape_limit(const struct limit *usual, const struct ibv_qp_cap *cap)
{
	struct limit first = *usual;

	first.depth = cap->max_send_wr;
	first.segments = cap->max_send_sge;
	return find_limit(&first);
}

static struct attempt ask(const struct keel_qp_factory *factory, struct ibv_qp_init_attr attr,
			  uint32_t size)
{
	struct attempt attempt = { .asked = size };

	attr.cap.max_inline_data = size;
	do
		attempt.qp = factory->create(factory->pd, &attr);
	while (!attempt.qp && factory->nic &&
	       keel_limits_make_room(factory->nic, KEEL_RESOURCE_QP, keel_qp_bytes(&attr.cap)));
	attempt.granted = attr.cap;
	return attempt;
}

/* Stops at the first refusal, whatever its errno: drivers do not agree on one. */
static struct attempt climb(const struct keel_qp_factory *factory,
			    const struct ibv_qp_init_attr *attr, struct limit *limit,
			    struct attempt best, uint32_t goal)
{
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(ladder) && best.granted.max_inline_data < goal;
	     i++) {
		struct attempt next;

		if (ladder[i] <= best.asked)
			continue;
		next = ask(factory, *attr, keel_min(ladder[i], goal));
		if (!next.qp) {
			limit->ceiling = best.asked;
			break;
		}
		factory->destroy(best.qp);
		best = next;
		if (best.granted.max_inline_data < best.asked) {
			limit->ceiling = best.asked;
			break;
		}
	}
	limit->trusted = keel_max(limit->trusted, best.asked);
	return best;
}

static struct attempt negotiate(const struct keel_qp_factory *factory,
				const struct ibv_qp_init_attr *attr, struct limit *limit)
{
	uint32_t goal = keel_min(attr->cap.max_inline_data, limit->ceiling);
	uint32_t first = keel_min(goal, limit->trusted);
	struct attempt attempt = ask(factory, *attr, first);

	/* If this size has worked before, the refusal is for a shortage. */
	if (!attempt.qp && first > limit->proven) {
		attempt = ask(factory, *attr, 0);
		if (!attempt.qp)
			return attempt;
		/* Inline space was the reason: the table is wrong, or this shape takes less. */
		limit->trusted = 0;
		limit->ceiling = 0;
		for (size_t i = 0; ladder[i] < first; i++)
			limit->ceiling = ladder[i];
		goal = limit->ceiling;
	}
	if (!attempt.qp || attempt.asked == goal)
		return attempt;
	return climb(factory, attr, limit, attempt, goal);
}

/* Lowering the default is routine, but lowering the user's setting deserves a warning. */
static void log_lowering(const struct keel_nic_caps *caps, uint32_t wanted, uint32_t granted)
{
	struct keel_settings settings;

	keel_settings_read(&settings);
	FI_LOG(&keel_provider,
	       keel_setting_is_given(&settings, &settings.inline_size) ? FI_LOG_WARN : FI_LOG_INFO,
	       FI_LOG_EP_CTRL,
	       "%s: FI_KEEL_INLINE_SIZE is lowered from %u to %u bytes for this device\n",
	       caps->name, wanted, granted);
}

struct ibv_qp *keel_inline_create_qp(const struct keel_qp_factory *factory,
				     const struct keel_nic_caps *caps,
				     struct ibv_qp_init_attr *attr)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	uint32_t wanted = attr->cap.max_inline_data;
	struct attempt attempt = { 0 };
	struct limit *usual, *limit;

	pthread_once(&once, prepare_for_fork);
	pthread_mutex_lock(&limits_lock);
	usual = find_usual_limit(caps, attr->qp_type);
	limit = usual ? find_shape_limit(usual, &attr->cap) : NULL;
	if (limit)
		attempt = negotiate(factory, attr, limit);
	if (attempt.qp) {
		limit->proven = keel_max(limit->proven, attempt.asked);
		if (limit->depth <= DEEPEST_USUAL_QUEUE) {
			usual->ceiling = keel_min(usual->ceiling, limit->ceiling);
			usual->trusted =
				keel_min(keel_max(usual->trusted, limit->trusted), usual->ceiling);
		}
		/* hns lowers the request without failing, so only the value written back counts. */
		attr->cap = attempt.granted;
		attr->cap.max_inline_data = keel_min(attempt.granted.max_inline_data, wanted);
		if (attr->cap.max_inline_data < wanted && usual->logged != wanted) {
			usual->logged = wanted;
			log_lowering(caps, wanted, attr->cap.max_inline_data);
		}
	}
	pthread_mutex_unlock(&limits_lock);
	return attempt.qp;
}

int keel_inline_probe(struct ibv_context *context, const struct keel_nic_caps *caps,
		      enum ibv_qp_type type, uint32_t wanted, uint32_t *granted)
{
	const struct keel_qp_factory factory = { ibv_create_qp, ibv_destroy_qp,
						 ibv_alloc_pd(context), NULL };
	struct ibv_cq *cq = factory.pd ? ibv_create_cq(context, 2, NULL, NULL, 0) : NULL;
	struct ibv_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.qp_type = type,
		.cap = { 1, 1, 1, 1, .max_inline_data = wanted },
	};
	struct ibv_qp *qp = cq ? keel_inline_create_qp(&factory, caps, &attr) : NULL;
	int ret = qp ? 0 : keel_errno();

	*granted = qp ? attr.cap.max_inline_data : 0;
	if (qp)
		ibv_destroy_qp(qp);
	if (cq)
		ibv_destroy_cq(cq);
	if (factory.pd)
		ibv_dealloc_pd(factory.pd);
	return ret;
}

void keel_inline_forget(void)
{
	/* At exit, a thread that still negotiates keeps the list. */
	if (pthread_mutex_trylock(&limits_lock))
		return;
	while (limits) {
		struct limit *limit = limits;

		limits = limit->next;
		free(limit);
	}
	pthread_mutex_unlock(&limits_lock);
}
