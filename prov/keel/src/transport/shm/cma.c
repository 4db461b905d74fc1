/* SPDX-License-Identifier: BSD-2-Clause */
#include "transport/shm/cma.h"

#include <poll.h>
#include <sys/uio.h>

#include "nic/cause.h"
#include "transport/shm/send.h"
#include "util/log.h"

/* Below this, a second system call costs more than half of the copy. */
#define SHORTEST_SHARED_READ (48 * KEEL_KIB)
/* So that the peer cannot make one poll long. */
#define LONGEST_OFFER KEEL_MIB

enum {
	/* Messages are mostly received in order, and an offer is no obligation. */
	SEGMENTS_SEARCHED = 64
};

void keel_shm_cma_init(struct keel_shm_cma *cma)
{
	keel_list_init(&cma->reads);
	keel_list_init(&cma->node);
	keel_list_init(&cma->segments);
}

static struct iovec in_peer(uint64_t addr, size_t len)
{
	return (struct iovec){ (void *)(uintptr_t)addr, len };
}

/* The token is read last, in the same call. So the bytes are the peer's, from before it closed. */
static bool read_peer(const struct keel_shm_channel *channel, void *to, uint64_t from, size_t len)
{
	uint64_t ring = channel->conn->greeting.ring_addr, token = 0;
	const struct iovec local[] = { { to, len }, { &token, sizeof(token) } };
	const struct iovec remote[] = {
		in_peer(from, len),
		in_peer(ring + offsetof(struct keel_shm_ring, token), sizeof(token)),
	};

	process_vm_readv(channel->conn->pid, local, 2, remote, 2, 0);
	return token && token == channel->cma.peer_token;
}

void keel_shm_cma_probe(struct keel_shm_channel *channel)
{
	static atomic_bool logged;

	channel->cma.peer_token = atomic_load(&channel->peer_ring->token);
	errno = ESRCH;
	if (channel->conn->pid && read_peer(channel, NULL, 0, 0))
		return;
	channel->cma.peer_token = 0;
	channel->base.caps |= KEEL_CHANNEL_NO_READS;
	if (!atomic_exchange(&logged, true))
		keel_info(EP_CTRL,
			  "cannot read a local peer's memory (%s), so large messages are copied "
			  "twice; that is usual between containers, and under Yama",
			  fi_strerror(errno));
}

void keel_shm_post_read(struct keel_shm_channel *channel, struct keel_wr *wr)
{
	struct keel_shm_iface *iface = keel_shm_iface_of(channel);

	keel_list_append(&channel->cma.reads, &wr->node);
	if (keel_list_empty(&channel->cma.node))
		keel_list_append(&iface->reading, &channel->cma.node);
	keel_shm_update_attention(iface);
	keel_shm_keep_awake(iface);
}

/* Returns how many bytes from the end of the read it has offered. */
static size_t make_offer(struct keel_shm_channel *channel, const struct keel_wr *wr)
{
	size_t kept = keel_round_up(wr->len / 2, KEEL_CACHE_LINE);
	struct keel_shm_record *record;

	if (wr->len < SHORTEST_SHARED_READ || !keel_shm_make_room(channel, 0))
		return 0;
	record = keel_shm_begin_record(channel, 0, 0, KEEL_SHM_OFFER);
	record->offer.ticket = ++channel->cma.last_ticket;
	record->offer.from = wr->remote_addr + kept;
	record->offer.to = (uintptr_t)wr->data + kept;
	record->offer.len = wr->len - kept;
	atomic_store_explicit(&channel->ring->offer_result, KEEL_SHM_OFFER_OPEN,
			      memory_order_relaxed);
	atomic_store_explicit(&channel->ring->ticket, channel->cma.last_ticket,
			      memory_order_release);
	keel_shm_publish(channel, 0);
	keel_shm_announce(channel, KEEL_SHM_WAKE_NOBODY);
	return wr->len - kept;
}

bool keel_shm_cma_is_lent(const struct keel_shm_channel *channel)
{
	return channel->cma.lent &&
	       atomic_load(&channel->ring->offer_result) == KEEL_SHM_OFFER_OPEN;
}

static bool read_end(const struct keel_shm_channel *channel, const struct keel_wr *wr, size_t len)
{
	return read_peer(channel, (char *)wr->data + wr->len - len, wr->remote_addr + wr->len - len,
			 len);
}

static void begin_read(struct keel_shm_channel *channel, const struct keel_wr *wr)
{
	struct keel_shm_cma *cma = &channel->cma;
	size_t offered = make_offer(channel, wr);

	cma->failed = !read_peer(channel, wr->data, wr->remote_addr, wr->len - offered);
	if (offered && !atomic_exchange(&channel->ring->ticket, 0))
		cma->lent = offered;
	else if (offered && !cma->failed)
		cma->failed = !read_end(channel, wr, offered);
}

static void finish_read(struct keel_shm_channel *channel, struct keel_wr *wr)
{
	struct keel_channel *base = &channel->base;
	struct keel_shm_cma *cma = &channel->cma;

	if (cma->lent && !cma->failed &&
	    atomic_load(&channel->ring->offer_result) != KEEL_SHM_OFFER_DONE)
		cma->failed = !read_end(channel, wr, cma->lent);
	cma->lent = 0;
	keel_list_remove(&wr->node);
	if (keel_list_empty(&cma->reads))
		keel_shm_cma_stop(channel);
	base->in_flight--;
	*base->port_bytes += cma->failed ? 0 : wr->len;
	base->upcalls->read_ended(base, wr,
				  cma->failed ? KEEL_CAUSE_REMOTE_ACCESS : KEEL_CAUSE_NONE);
}

void keel_shm_cma_progress(struct keel_shm_iface *iface)
{
	struct keel_shm_channel *channel =
		keel_container_of(iface->reading.next, struct keel_shm_channel, cma.node);
	struct keel_wr *wr = keel_wr_of(channel->cma.reads.next);

	keel_list_move(&iface->reading, &channel->cma.node);
	if (!channel->cma.lent)
		begin_read(channel, wr);
	if (!keel_shm_cma_is_lent(channel))
		finish_read(channel, wr);
}

bool keel_shm_cma_can_progress(const struct keel_shm_iface *iface)
{
	const struct keel_shm_channel *channel;

	keel_list_for_each(channel, &iface->reading, cma.node) {
		if (!keel_shm_cma_is_lent(channel))
			return true;
	}
	return false;
}

/* Otherwise a peer that may not trace this process could have any of its memory written out. */
static bool is_exposed(const struct keel_shm_channel *channel, uint64_t addr, uint64_t len)
{
	const struct keel_shm_segment *segment;
	unsigned int left = SEGMENTS_SEARCHED;

	keel_list_for_each(segment, &channel->cma.segments, node) {
		if (len <= segment->len && addr - (uintptr_t)segment->addr <= segment->len - len)
			return true;
		if (!--left)
			break;
	}
	return false;
}

/* The pid of a peer that has died may be another process's by now. */
static bool is_alive(const struct keel_shm_conn *conn)
{
	return !poll(&(struct pollfd){ .fd = conn->socket.fd, .events = POLLRDHUP }, 1, 0);
}

/*
 * The kernel writes the result too, so a stop that comes during the call holds the peer up no more.
 */
static bool write_peer(const struct keel_shm_conn *conn, uint64_t to, uint64_t from, size_t len)
{
	uint8_t done = KEEL_SHM_OFFER_DONE;
	const struct iovec local[] = { { (void *)(uintptr_t)from, len }, { &done, sizeof(done) } };
	const struct iovec remote[] = {
		in_peer(to, len),
		in_peer(conn->greeting.ring_addr + offsetof(struct keel_shm_ring, offer_result),
			sizeof(done)),
	};

	return process_vm_writev(conn->pid, local, 2, remote, 2, 0) == (ssize_t)len + 1;
}

void keel_shm_cma_take_offer(struct keel_shm_channel *channel, const struct keel_shm_record *record)
{
	struct keel_shm_ring *ring = channel->peer_ring;
	uint64_t ticket = record->offer.ticket;

	/* The control thread would take a CPU from an application that computes. */
	if (channel->conn->reactor->lock.slow_held || channel->base.state != KEEL_CHANNEL_READY ||
	    !channel->cma.peer_token || record->offer.len > LONGEST_OFFER ||
	    atomic_load(&ring->ticket) != ticket ||
	    !is_exposed(channel, record->offer.from, record->offer.len) ||
	    !is_alive(channel->conn) || !atomic_compare_exchange_strong(&ring->ticket, &ticket, 0))
		return;
	if (!write_peer(channel->conn, record->offer.to, record->offer.from, record->offer.len))
		atomic_store(&ring->offer_result, KEEL_SHM_OFFER_FAILED);
	keel_shm_ring_peer(channel, KEEL_SHM_WAKE_SLEEPER);
}

void keel_shm_cma_stop(struct keel_shm_channel *channel)
{
	keel_list_detach(&channel->cma.node);
	keel_shm_update_attention(keel_shm_iface_of(channel));
}

void keel_shm_cma_destroy(struct keel_shm_channel *channel, struct keel_list *unfinished)
{
	keel_list_splice(unfinished, &channel->cma.reads);
	while (!keel_list_empty(&channel->cma.segments))
		keel_list_pop(&channel->cma.segments);
}
