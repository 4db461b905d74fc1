/* SPDX-License-Identifier: BSD-2-Clause */
#include "transport/shm/iface.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "nic/cause.h"
#include "transport/shm/cma.h"
#include "transport/shm/memory.h"
#include "transport/shm/pool.h"
#include "transport/shm/recv.h"
#include "transport/shm/send.h"
#include "util/lines.h"
#include "util/log.h"

/* Far longer than a CPU takes to make a store visible. */
#define COOLING_TIME (KEEL_MILLISECOND / 10)

enum {
	/* A ring is polled after so many visits, unless the application has slept meanwhile. */
	VISITS_BEFORE_POLLING = 16,
	/* And no longer, once it has been empty for so many polls. */
	POLLS_BETWEEN_LOOKS = 2048,
};

static struct keel_shm_iface *iface_of(struct keel_poll_source *source)
{
	return keel_container_of(source, struct keel_shm_iface, source);
}

static void start_polling(struct keel_shm_iface *iface, struct keel_shm_channel *channel)
{
	struct keel_shm_polling *polling = &channel->polling;

	if (polling->is_polled ? !polling->cooling_since
			       : iface->polled_count == KEEL_SHM_MAX_POLLED)
		return;
	if (!polling->is_polled)
		iface->polled[iface->polled_count++] = channel;
	polling->is_polled = true;
	polling->cooling_since = 0;
	atomic_store(&channel->ring->is_polling, true);
	keel_shm_update_attention(iface);
	/* The peer will wake nobody now, so a thread that sleeps has to ask again. */
	keel_shm_keep_awake(iface);
}

/*
 * The peer may have just written a record without ringing, so the ring is polled a little longer.
 */
static void begin_cooling(struct keel_shm_channel *channel, uint64_t now)
{
	if (channel->polling.cooling_since)
		return;
	channel->polling.cooling_since = now;
	atomic_store(&channel->ring->is_polling, false);
}

static void stop_polling(struct keel_shm_iface *iface, size_t index)
{
	iface->polled[index]->polling.is_polled = false;
	iface->polled[index] = iface->polled[--iface->polled_count];
	keel_shm_update_attention(iface);
}

static KEEL_NOINLINE void look_over_polled(struct keel_shm_iface *iface)
{
	uint64_t now = keel_now();

	iface->polls = 0;
	for (size_t i = iface->polled_count; i--;) {
		struct keel_shm_channel *channel = iface->polled[i];
		struct keel_shm_polling *polling = &channel->polling;

		if (polling->position_then == channel->rx.position)
			begin_cooling(channel, now);
		polling->position_then = channel->rx.position;
		if (polling->cooling_since && now - polling->cooling_since >= COOLING_TIME &&
		    !keel_shm_has_record(channel))
			stop_polling(iface, i);
	}
}

/* For an application that has gone to sleep while rings were polled. */
static void finish_cooling(struct keel_timer *timer)
{
	struct keel_shm_iface *iface = keel_container_of(timer, struct keel_shm_iface, cooling);

	for (size_t i = 0; i < iface->polled_count; i++) {
		if (iface->polled[i]->polling.cooling_since)
			keel_shm_receive_all(iface->polled[i]);
	}
	look_over_polled(iface);
	keel_poller_run_tasks(iface->poller);
}

int keel_shm_visit(struct keel_shm_channel *channel)
{
	struct keel_channel *base = &channel->base;
	int count;

	if (!channel->peer_ring)
		return 0;
	if (unlikely(atomic_load(&channel->peer_ring->closed))) {
		count = keel_shm_receive_all(channel);
		if (base->state == KEEL_CHANNEL_DRAINING)
			keel_timer_start(&channel->closing, channel->conn->reactor, 0);
		else
			base->upcalls->failed(base, KEEL_CAUSE_DISCONNECTED, NULL);
		return count;
	}
	count = keel_shm_receive(channel, KEEL_POLL_BATCH);
	if (count == KEEL_POLL_BATCH && !channel->polling.is_polled)
		keel_shm_ring_self(channel);
	keel_shm_answer_room_request(channel);
	keel_shm_resume(channel);
	if (channel->cma.lent && !keel_shm_cma_is_lent(channel))
		keel_shm_keep_awake(keel_shm_iface_of(channel));
	return count;
}

static int answer_doorbell(struct keel_shm_iface *iface, struct keel_shm_channel *channel)
{
	int count = keel_shm_visit(channel);

	if (!count || channel->conn->reactor->lock.slow_held)
		return count;
	channel->polling.visits += channel->polling.visits < VISITS_BEFORE_POLLING;
	iface->visits_since_sleep += iface->visits_since_sleep < VISITS_BEFORE_POLLING;
	if (channel->polling.visits + iface->visits_since_sleep == 2 * VISITS_BEFORE_POLLING)
		start_polling(iface, channel);
	return count;
}

static KEEL_NOINLINE int answer_doorbells(struct keel_shm_iface *iface)
{
	int count = 0;

	for (uint64_t words = atomic_exchange(&iface->doorbell->summary, 0); words;
	     words &= words - 1) {
		size_t word = __builtin_ctzll(words);

		for (uint64_t bits = atomic_exchange(&iface->doorbell->rung[word], 0); bits;
		     bits &= bits - 1) {
			struct keel_shm_channel *channel =
				iface->channels[64 * word + __builtin_ctzll(bits)];

			count += channel ? answer_doorbell(iface, channel) : 0;
		}
	}
	return count;
}

/* Reads are not counted, so that a caller which drains lets go of the lock between them. */
static int poll_iface(struct keel_poll_source *source)
{
	struct keel_shm_iface *iface = iface_of(source);
	int count = 0;

	for (size_t i = 0; i < iface->polled_count; i++) {
		if (keel_shm_has_record(iface->polled[i]))
			count += keel_shm_receive(iface->polled[i], iface->batch);
	}
	iface->batch = count ? KEEL_POLL_BATCH : 1;
	if (unlikely(atomic_load(&iface->doorbell->summary)))
		count += answer_doorbells(iface);
	if (unlikely(!keel_list_empty(&iface->reading)))
		keel_shm_cma_progress(iface);
	if (unlikely(++iface->polls == POLLS_BETWEEN_LOOKS))
		look_over_polled(iface);
	return count;
}

static void request_events(struct keel_poll_source *source, bool solicited_only)
{
	struct keel_shm_iface *iface = iface_of(source);
	bool restarts = !keel_timer_running(&iface->cooling);

	keel_shm_request_wakeup(iface, solicited_only);
	if (solicited_only)
		return;
	iface->visits_since_sleep = 0;
	for (size_t i = 0; i < iface->polled_count; i++) {
		restarts |= !iface->polled[i]->polling.cooling_since;
		begin_cooling(iface->polled[i], keel_now());
	}
	if (iface->polled_count && restarts)
		keel_timer_start(&iface->cooling, iface->poller->nic->reactor, 10 * COOLING_TIME);
	if (keel_shm_cma_can_progress(iface))
		keel_shm_keep_awake(iface);
}

int keel_shm_iface_add(struct keel_shm_iface *iface, struct keel_shm_channel *channel)
{
	for (uint32_t i = 0; i < KEEL_SHM_MAX_CHANNELS; i++) {
		if (!iface->channels[i]) {
			iface->channels[i] = channel;
			channel->polling.index = i;
			return 0;
		}
	}
	return -FI_ENOSPC;
}

void keel_shm_iface_remove(struct keel_shm_channel *channel)
{
	struct keel_shm_iface *iface = keel_shm_iface_of(channel);

	if (iface->channels[channel->polling.index] == channel)
		iface->channels[channel->polling.index] = NULL;
	for (size_t i = iface->polled_count; i--;) {
		if (iface->polled[i] == channel)
			stop_polling(iface, i);
	}
}

static void destroy(struct keel_shm_iface *iface)
{
	if (iface->event_fd >= 0) {
		epoll_ctl(iface->poller->fd, EPOLL_CTL_DEL, iface->event_fd, NULL);
		close(iface->event_fd);
	}
	keel_shm_memory_unmap(iface->pool.bytes, KEEL_SHM_SEGMENT_SIZE);
	keel_private_fd_close(&iface->memfd);
	free(iface);
}

static int create(struct keel_poller *poller, struct keel_reg_ctx *reg_ctx)
{
	struct keel_shm_iface *iface = keel_calloc_lines(sizeof(*iface));
	struct epoll_event readable = { .events = EPOLLIN };
	void *segment = NULL;
	int ret;

	if (!iface)
		return -FI_ENOMEM;
	iface->poller = poller;
	ret = keel_shm_memory_create(&iface->memfd, "keel-pool", KEEL_SHM_SEGMENT_SIZE, &segment);
	keel_shm_pool_init(&iface->pool, segment);
	iface->event_fd = ret ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (!ret && (iface->event_fd < 0 ||
		     epoll_ctl(poller->fd, EPOLL_CTL_ADD, iface->event_fd, &readable)))
		ret = keel_errno();
	if (ret) {
		destroy(iface);
		return ret;
	}
	iface->source = (struct keel_poll_source){ poll_iface, request_events };
	iface->batch = 1;
	iface->base.reg_ctx = reg_ctx;
	iface->doorbell = keel_shm_doorbell_of(segment);
	keel_list_init(&iface->reading);
	keel_timer_init(&iface->cooling, finish_cooling);
	keel_poller_set_source(poller, &iface->source);
	keel_shm_update_attention(iface);
	return 0;
}

int keel_shm_iface_get(struct keel_poller *poller, struct keel_reg_ctx *reg_ctx,
		       struct keel_shm_iface **iface)
{
	int ret = poller->source ? 0 : create(poller, reg_ctx);

	if (ret)
		return ret;
	*iface = iface_of(poller->source);
	(*iface)->users++;
	return 0;
}

void keel_shm_iface_put(struct keel_shm_iface *iface)
{
	if (!iface || --iface->users)
		return;
	keel_timer_stop(&iface->cooling);
	keel_poller_set_source(iface->poller, NULL);
	keel_shm_pool_destroy(&iface->pool);
	destroy(iface);
}
