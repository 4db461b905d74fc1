/* SPDX-License-Identifier: BSD-2-Clause */
#include "transport/shm/notify.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

enum {
	EVENTS_AT_ONCE = 64,
	/* A peer sends one byte for each request, so only one that misbehaves leaves more. */
	BYTES_AT_ONCE = 16,
};

static void ring(struct keel_shm_doorbell *doorbell, uint32_t index)
{
	atomic_fetch_or(&doorbell->rung[index / 64], UINT64_C(1) << index % 64);
	atomic_fetch_or(&doorbell->summary, UINT64_C(1) << index / 64);
}

/* A full barrier must come between what the peer is to see and this. */
static void wake_peer(struct keel_shm_channel *channel, enum keel_shm_urgency urgency)
{
	uint32_t request = atomic_load(&keel_shm_doorbell_of(channel->conn->pool)->wake_request);

	if (request == channel->wake_request_answered ||
	    urgency <
		    (request & KEEL_SHM_WAKE_FOR_ANY ? KEEL_SHM_WAKE_SLEEPER : KEEL_SHM_SOLICITED))
		return;
	channel->wake_request_answered = request;
	send(channel->conn->socket.fd, "", 1, MSG_NOSIGNAL);
}

void keel_shm_ring_peer(struct keel_shm_channel *channel, enum keel_shm_urgency urgency)
{
	ring(keel_shm_doorbell_of(channel->conn->pool), channel->conn->greeting.doorbell_index);
	wake_peer(channel, urgency);
}

void keel_shm_announce(struct keel_shm_channel *channel, enum keel_shm_urgency urgency)
{
	/* A barrier that ThreadSanitizer can compile. */
	if (urgency == KEEL_SHM_SOLICITED)
		atomic_fetch_or(&channel->ring->closed, 0);
	if (!atomic_load(&channel->peer_ring->is_polling))
		keel_shm_ring_peer(channel, urgency);
	else if (urgency == KEEL_SHM_SOLICITED)
		wake_peer(channel, urgency);
}

void keel_shm_ring_self(struct keel_shm_channel *channel)
{
	ring(keel_shm_iface_of(channel)->doorbell, channel->polling.index);
}

/* The poller's descriptor also has those of the adapters, which carry no pointer. */
static void empty_sockets(const struct keel_poller *poller)
{
	struct epoll_event events[EVENTS_AT_ONCE];
	int count = epoll_wait(poller->fd, events, EVENTS_AT_ONCE, 0);
	char byte;

	for (int i = 0; i < count; i++) {
		const struct keel_shm_conn *conn = events[i].data.ptr;

		for (int left = BYTES_AT_ONCE; conn && left; left--) {
			if (recv(conn->socket.fd, &byte, 1, 0) <= 0)
				break;
		}
	}
}

void keel_shm_request_wakeup(struct keel_shm_iface *iface, bool solicited_only)
{
	eventfd_t unused;

	if (iface->is_signaled)
		eventfd_read(iface->event_fd, &unused);
	iface->is_signaled = false;
	empty_sockets(iface->poller);
	iface->wake_request = (iface->wake_request | KEEL_SHM_WAKE_FOR_ANY) + 1 + !solicited_only;
	atomic_store(&iface->doorbell->wake_request, iface->wake_request);
}

void keel_shm_keep_awake(struct keel_shm_iface *iface)
{
	if (iface->is_signaled || !(iface->wake_request & KEEL_SHM_WAKE_FOR_ANY))
		return;
	iface->is_signaled = true;
	eventfd_write(iface->event_fd, 1);
}

void keel_shm_update_attention(struct keel_shm_iface *iface)
{
	static const _Atomic uint64_t always = 1;

	iface->poller->attention = iface->polled_count || !keel_list_empty(&iface->reading)
					   ? &always
					   : &iface->doorbell->summary;
}
