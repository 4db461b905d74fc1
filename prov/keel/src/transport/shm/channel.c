/* SPDX-License-Identifier: BSD-2-Clause */
#include "transport/shm/channel.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "nic/cause.h"
#include "transport/shm/cma.h"
#include "transport/shm/iface.h"
#include "transport/shm/memory.h"
#include "transport/shm/pool.h"
#include "transport/shm/recv.h"
#include "transport/shm/send.h"
#include "util/log.h"
#include "util/random.h"

static struct keel_shm_channel *shm_of(const struct keel_channel *base)
{
	return keel_container_of(base, struct keel_shm_channel, base);
}

static struct keel_shm_channel *owner_of(struct keel_watch *watch)
{
	return keel_container_of(watch, struct keel_shm_conn, watch)->owner;
}

static struct keel_poller *poller_of(const struct keel_shm_channel *channel)
{
	return keel_shm_iface_of(channel)->poller;
}

static void start(struct keel_channel *base, bool read_goes_alone)
{
	base->state = KEEL_CHANNEL_READY;
	base->depth = KEEL_SHM_DEPTH;
}

static bool get_bounce(struct keel_channel *base, struct keel_wr *wr)
{
	return false;
}

static bool has_spare_bounce(const struct keel_channel *base)
{
	return true;
}

static bool post(struct keel_channel *base, struct keel_wr *wr)
{
	base->in_flight++;
	if (wr->opcode != KEEL_WR_SEND) {
		keel_shm_post_read(shm_of(base), wr);
		return true;
	}
	/* The side that accepted waits for the first packet. */
	if (!shm_of(base)->tx.position)
		wr->flags |= KEEL_WR_SOLICITED;
	keel_shm_post_packet(shm_of(base), wr);
	return true;
}

static void flush(struct keel_channel *base)
{
	keel_shm_complete_written(shm_of(base));
}

static void stop_rx(struct keel_channel *base)
{
	keel_shm_stop_rx(shm_of(base));
	if (base->state == KEEL_CHANNEL_DRAINING)
		keel_timer_start(&shm_of(base)->closing, shm_of(base)->conn->reactor, 0);
}

static void close_channel(struct keel_channel *base)
{
	struct keel_shm_channel *channel = shm_of(base);

	if (base->state == KEEL_CHANNEL_DRAINING)
		return;
	base->state = KEEL_CHANNEL_DRAINING;
	base->depth = 0;
	keel_shm_cma_stop(channel);
	if (channel->ring) {
		atomic_store(&channel->ring->token, 0);
		atomic_store(&channel->ring->closed, true);
	}
	if (channel->peer_ring)
		keel_shm_ring_peer(channel, KEEL_SHM_SOLICITED);
	keel_timer_start(&channel->closing, channel->conn->reactor, 0);
}

static void finish_closing(struct keel_shm_channel *channel)
{
	struct keel_list unfinished;

	keel_shm_complete_written(channel);
	keel_timer_stop(&channel->closing);
	keel_list_init(&unfinished);
	keel_list_splice(&unfinished, &channel->base.posted);
	keel_shm_cma_destroy(channel, &unfinished);
	keel_shm_iface_remove(channel);
	epoll_ctl(poller_of(channel)->fd, EPOLL_CTL_DEL, channel->conn->socket.fd, NULL);
	keel_shm_pool_leave(channel);
	keel_private_fd_close(&channel->memfd);
	keel_shm_memory_unmap(channel->ring, sizeof(*channel->ring));
	free(channel->rx.pieces);
	channel->base.upcalls->closed(&channel->base, &unfinished,
				      (struct keel_channel_tally){ .drained = true });
}

static bool peer_has_finished(const struct keel_shm_channel *channel)
{
	return channel->hung_up || (channel->peer_ring && atomic_load(&channel->peer_ring->closed));
}

/* If it has to wait, the peer's doorbell or its hang-up starts the timer again. */
static void try_to_finish(struct keel_timer *timer)
{
	struct keel_shm_channel *channel =
		keel_container_of(timer, struct keel_shm_channel, closing);
	struct keel_poller *poller = poller_of(channel);

	if (peer_has_finished(channel))
		keel_shm_receive_all(channel);
	else if (keel_shm_is_receiving(channel) || keel_shm_cma_is_lent(channel))
		return;
	finish_closing(channel);
	keel_poller_run_tasks(poller);
}

/* The caller has waited until no buffer is lent. */
static void destroy(struct keel_channel *base)
{
	close_channel(base);
	finish_closing(shm_of(base));
}

static void handle_hangup(struct keel_watch *watch)
{
	struct keel_shm_channel *channel = owner_of(watch);
	struct keel_poller *poller = poller_of(channel);
	struct keel_channel *base = &channel->base;

	keel_reactor_unwatch(channel->conn->reactor, watch);
	epoll_ctl(poller->fd, EPOLL_CTL_DEL, channel->conn->socket.fd, NULL);
	channel->hung_up = true;
	/* All that the peer has sent is kept, also what has come through the adapter. */
	keel_shm_receive_all(channel);
	keel_poller_drain(poller);
	if (base->state == KEEL_CHANNEL_DRAINING)
		keel_timer_start(&channel->closing, channel->conn->reactor, 0);
	else if (atomic_load(&channel->peer_ring->closed))
		base->upcalls->failed(base, KEEL_CAUSE_DISCONNECTED, NULL);
	else
		base->upcalls->ended(base, KEEL_CAUSE_PEER_EXITED);
	keel_poller_run_tasks(poller);
}

/* From now on a byte on the socket is a wake-up, and only its end concerns the control thread. */
static int attach(struct keel_shm_channel *channel)
{
	struct keel_shm_conn *conn = channel->conn;
	struct epoll_event readable = { .events = EPOLLIN, .data.ptr = conn };

	keel_reactor_unwatch(conn->reactor, &conn->watch);
	if (epoll_ctl(poller_of(channel)->fd, EPOLL_CTL_ADD, conn->socket.fd, &readable))
		return keel_errno();
	return keel_reactor_watch_hangup(conn->reactor, &conn->watch, conn->socket.fd,
					 handle_hangup);
}

static void start_receiving(struct keel_shm_channel *channel)
{
	channel->peer_ring = channel->conn->ring;
	keel_shm_cma_probe(channel);
	keel_shm_start_rx(channel);
}

static void handle_response(struct keel_watch *watch)
{
	struct keel_shm_channel *channel = owner_of(watch);
	struct keel_poller *poller = poller_of(channel);
	int ret = keel_shm_conn_take_greeting(channel->conn);

	if (ret == -FI_EAGAIN)
		return;
	keel_reactor_unwatch(channel->conn->reactor, watch);
	if (channel->base.state != KEEL_CHANNEL_CONNECTING)
		return;
	if (!ret)
		ret = attach(channel);
	if (!ret)
		start_receiving(channel);
	channel->answered(&channel->base, ret);
	keel_poller_run_tasks(poller);
}

static int create_ring(struct keel_shm_channel *channel)
{
	int ret = keel_shm_iface_add(keel_shm_iface_of(channel), channel);

	if (!ret)
		ret = keel_shm_memory_create(&channel->memfd, "keel-ring", sizeof(*channel->ring),
					     (void **)&channel->ring);
	if (!ret)
		atomic_store(&channel->ring->token, keel_random() | 1);
	return ret;
}

static int greet(struct keel_shm_channel *channel, const struct keel_private_data *data)
{
	struct keel_shm_greeting greeting;
	int ret;

	/* With its padding. */
	memset(&greeting, 0, sizeof(greeting));
	greeting.ring_addr = (uintptr_t)channel->ring;
	greeting.doorbell_index = channel->polling.index;
	greeting.data = *data;
	ret = keel_shm_conn_send_greeting(channel->conn, &greeting, channel->memfd.fd,
					  keel_shm_iface_of(channel)->memfd.fd);
	keel_private_fd_close(&channel->memfd);
	return ret;
}

int keel_shm_channel_request(struct keel_shm_channel *channel, const struct keel_private_data *data,
			     void (*answered)(struct keel_channel *channel, int error))
{
	struct keel_shm_conn *conn = channel->conn;
	int ret = create_ring(channel);

	channel->answered = answered;
	if (!ret)
		ret = keel_reactor_watch(conn->reactor, &conn->watch, conn->socket.fd,
					 handle_response);
	return ret ? ret : greet(channel, data);
}

int keel_shm_channel_accept(struct keel_shm_channel *channel, const struct keel_private_data *data)
{
	int ret = create_ring(channel);

	channel->accepted = true;
	if (!ret)
		ret = attach(channel);
	if (!ret)
		ret = greet(channel, data);
	if (!ret)
		start_receiving(channel);
	else if (ret == -FI_EBUSY)
		keel_shm_conn_defer(channel->conn);
	return ret;
}

void keel_shm_channel_init(struct keel_shm_channel *channel, struct keel_shm_conn *conn,
			   const struct keel_shm_channel_attr *attr,
			   const struct keel_channel_upcalls *upcalls)
{
	static const struct keel_channel_ops ops = { start, get_bounce, has_spare_bounce, post,
						     flush, stop_rx,	close_channel,	  destroy };

	*channel = (struct keel_shm_channel){
		.base = { .upcalls = upcalls,
			  .iface = &attr->iface->base,
			  .state = KEEL_CHANNEL_CONNECTING,
			  .caps = KEEL_CHANNEL_SHARED_MEMORY,
			  .port_bytes = attr->bytes,
			  .ops = &ops },
		.rx.max_packet = attr->max_packet,
		.conn = conn,
		.memfd.fd = -1,
	};
	conn->owner = channel;
	keel_list_init(&channel->base.posted);
	keel_list_init(&channel->share.blocks);
	keel_timer_init(&channel->closing, try_to_finish);
	keel_shm_cma_init(&channel->cma);
	keel_shm_stop_rx(channel);
}
