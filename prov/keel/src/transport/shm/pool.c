/* SPDX-License-Identifier: BSD-2-Clause */
#include "transport/shm/pool.h"

static struct keel_shm_block *block_of(struct keel_list *node)
{
	return keel_container_of(node, struct keel_shm_block, node);
}

/* To the front, so that few blocks are ever in the cache. */
static void free_block(struct keel_shm_pool *pool, struct keel_shm_block *block)
{
	*block = (struct keel_shm_block){ 0 };
	keel_list_append(pool->free.next, &block->node);
	pool->free_count++;
}

void keel_shm_pool_init(struct keel_shm_pool *pool, char *bytes)
{
	pool->bytes = bytes;
	keel_list_init(&pool->free);
	keel_list_init(&pool->orphans);
	for (size_t i = KEEL_SHM_BLOCKS; i--;)
		free_block(pool, &pool->block[i]);
}

void keel_shm_pool_destroy(struct keel_shm_pool *pool)
{
	while (!keel_list_empty(&pool->orphans))
		keel_shm_conn_close(keel_container_of(keel_list_pop(&pool->orphans),
						      struct keel_shm_conn, node));
}

static void free_read_blocks(struct keel_shm_pool *pool, struct keel_shm_channel *channel)
{
	struct keel_shm_share *share = &channel->share;
	uint32_t tail = channel->tx.position, unread;

	if (!share->count)
		return;
	unread = tail - atomic_load_explicit(&channel->peer_ring->head, memory_order_acquire);
	while (share->count && tail - block_of(share->blocks.next)->end >= unread) {
		free_block(pool, block_of(keel_list_pop(&share->blocks)));
		share->count--;
	}
	if (!share->count)
		share->left = 0;
}

/* A channel leaves as many blocks as it holds, in case its peer has stopped. */
static bool may_take_block(const struct keel_shm_pool *pool, const struct keel_shm_channel *channel)
{
	return channel->share.count < pool->free_count;
}

static bool take_block(struct keel_shm_pool *pool, struct keel_shm_channel *channel)
{
	struct keel_shm_share *share = &channel->share;
	struct keel_shm_block *block;

	/*
	 * Reading the peer's head takes its cache line, so that waits until several blocks are due.
	 */
	if (share->count % 4 == 0 || !may_take_block(pool, channel))
		free_read_blocks(pool, channel);
	for (size_t i = 0; i < KEEL_SHM_BLOCKS && !may_take_block(pool, channel); i++) {
		if (pool->block[i].channel && pool->block[i].channel != channel)
			free_read_blocks(pool, pool->block[i].channel);
	}
	if (!may_take_block(pool, channel))
		return false;
	block = block_of(pool->free.next);
	keel_list_move(&share->blocks, &block->node);
	pool->free_count--;
	block->conn = channel->conn;
	block->channel = channel;
	share->count++;
	share->offset = (block - pool->block) * KEEL_SHM_BLOCK_SIZE;
	share->left = KEEL_SHM_BLOCK_SIZE;
	return true;
}

ssize_t keel_shm_pool_get(struct keel_shm_channel *channel, size_t len)
{
	struct keel_shm_share *share = &channel->share;
	uint32_t size = keel_round_up(len, KEEL_CACHE_LINE);

	if (size > share->left && !take_block(&keel_shm_iface_of(channel)->pool, channel))
		return -1;
	block_of(share->blocks.prev)->end = keel_shm_advance(channel->tx.position, 0);
	share->offset += size;
	share->left -= size;
	return share->offset - size;
}

static void free_orphan(struct keel_shm_pool *pool, struct keel_shm_conn *conn)
{
	for (size_t i = 0; i < KEEL_SHM_BLOCKS; i++) {
		if (pool->block[i].conn == conn)
			free_block(pool, &pool->block[i]);
	}
	keel_shm_conn_close(conn);
}

static void handle_orphan_hangup(struct keel_watch *watch)
{
	struct keel_shm_conn *conn = keel_container_of(watch, struct keel_shm_conn, watch);

	free_orphan(conn->owner, conn);
}

void keel_shm_pool_leave(struct keel_shm_channel *channel)
{
	struct keel_shm_pool *pool = &keel_shm_iface_of(channel)->pool;
	struct keel_shm_conn *conn = channel->conn;
	struct keel_shm_block *block;

	free_read_blocks(pool, channel);
	keel_list_for_each(block, &channel->share.blocks, node)
		block->channel = NULL;
	/* The end of the socket says that a side reads no more. */
	shutdown(conn->socket.fd, SHUT_WR);
	if (!channel->share.count || channel->hung_up) {
		free_orphan(pool, conn);
		return;
	}
	conn->owner = pool;
	conn->watch.ready = handle_orphan_hangup;
	keel_list_append(&pool->orphans, &conn->node);
}
