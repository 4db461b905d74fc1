/* SPDX-License-Identifier: BSD-2-Clause */
#include "proto/recv_queue.h"

#include <string.h>

#include "core/hmem.h"
#include "proto/unexpected.h"

enum {
	/* As in ofi_rxm and tcp. A longer message than this may be truncated at a buffer's end. */
	DEFAULT_MIN_MULTI_RECV = 16 << 10
};

int keel_recv_queue_init(struct keel_recv_queue *queue, struct keel_ep *owner)
{
	bool failed = false;

	*queue = (struct keel_recv_queue){ .min_multi_recv = DEFAULT_MIN_MULTI_RECV,
					   .owner = owner,
					   .unexpected_limit =
						   owner->domain->settings.unexpected_limit };
	owner->recv_queue = queue;
	keel_list_init(&queue->sharers);
	keel_list_init(&queue->paused_sources);
	keel_list_init(&queue->stopped_sources);
	keel_list_init(&queue->recent);
	keel_pool_init(&queue->receives, sizeof(struct keel_recv));
	for (size_t i = 0; i < KEEL_MESSAGE_SIZES; i++)
		keel_pool_init_packed(&queue->short_messages[i],
				      sizeof(struct keel_message) + (i + 1) * KEEL_MESSAGE_STEP);
	for (int tagged = 0; tagged <= 1; tagged++)
		failed |= keel_match_init(&queue->match[tagged], tagged) != 0;
	if (failed || keel_hash_init(&queue->by_context) || keel_hash_init(&queue->claimed))
		return -FI_ENOMEM;
	return 0;
}

void keel_recv_queue_destroy(struct keel_recv_queue *queue)
{
	keel_unexpected_free_all(queue);
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(queue->match); i++)
		keel_match_destroy(&queue->match[i]);
	keel_hash_destroy(&queue->claimed);
	keel_hash_destroy(&queue->by_context);
	keel_pool_destroy(&queue->receives);
	for (size_t i = 0; i < KEEL_MESSAGE_SIZES; i++)
		keel_pool_destroy(&queue->short_messages[i]);
}

void keel_recv_queue_trim(struct keel_recv_queue *queue)
{
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(queue->match); i++)
		keel_match_trim(&queue->match[i]);
	for (size_t i = 0; i < KEEL_MESSAGE_SIZES; i++)
		keel_pool_trim(&queue->short_messages[i]);
	keel_hash_trim(&queue->claimed);
	keel_hash_trim(&queue->by_context);
	if (!keel_pool_is_large(&queue->receives))
		return;
	/* Each spare receive could keep a block. */
	keel_posted_index_all(queue);
	keel_pool_trim(&queue->receives);
}

int keel_recv_queue_get_option(struct fid *fid, int level, int name, void *value, size_t *len)
{
	if (level != FI_OPT_ENDPOINT)
		return -FI_ENOPROTOOPT;
	if (name != FI_OPT_MIN_MULTI_RECV)
		return keel_hmem_get_option(keel_ep_of_fid(fid), name, value, len);
	return keel_return_size(keel_recv_queue_of(keel_ep_of_fid(fid))->min_multi_recv, value,
				len);
}

int keel_recv_queue_set_option(struct fid *fid, int level, int name, const void *value, size_t len)
{
	struct keel_recv_queue *queue = keel_recv_queue_of(keel_ep_of_fid(fid));

	if (level != FI_OPT_ENDPOINT)
		return -FI_ENOPROTOOPT;
	if (name != FI_OPT_MIN_MULTI_RECV)
		return keel_hmem_set_option(queue->owner, name, value, len);
	if (!value || len != sizeof(size_t))
		return -FI_EINVAL;
	keel_worker_lock_slow(queue->owner->worker);
	memcpy(&queue->min_multi_recv, value, len);
	keel_worker_unlock_slow(queue->owner->worker);
	return 0;
}
