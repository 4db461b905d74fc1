/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/region.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "mem/register.h"

/* A registration on a spare adapter. It has no remote right. */
struct keel_region_spare {
	struct keel_region_spare *next;
	const struct keel_nic *nic;
	struct ibv_mr *mr; /* NULL if registering failed, which is not tried again */
	int access;
	struct keel_spare_account *account;
};

struct keel_region *keel_region_open(struct keel_hash *table, const void *desc,
				     const struct keel_region *model)
{
	struct keel_region *region = malloc(sizeof(*region));

	if (!region)
		return NULL;
	*region = *model;
	region->spares = NULL;
	keel_list_init(&region->users);
	keel_hash_insert(table, &region->by_desc, (uintptr_t)desc);
	return region;
}

static void free_all(struct keel_hash *table)
{
	struct keel_region *region, *next;

	for (size_t i = 0; i < table->bucket_count; i++) {
		keel_list_for_each_safe(region, next, &table->buckets[i], by_desc.chain) {
			keel_region_unlist(table, region);
			free(region);
		}
	}
}

int keel_region_copy_all(struct keel_hash *table, const struct keel_hash *from)
{
	const struct keel_region *region;

	for (size_t i = 0; i < from->bucket_count; i++) {
		keel_list_for_each(region, &from->buckets[i], by_desc.chain) {
			if (!keel_region_open(table, (void *)(uintptr_t)region->by_desc.key,
					      region)) {
				free_all(table);
				return -FI_ENOMEM;
			}
		}
	}
	return 0;
}

void keel_region_unlist(struct keel_hash *table, struct keel_region *region)
{
	keel_hash_remove(table, &region->by_desc);
}

static size_t pinned_bytes(const struct keel_region *region)
{
	return region->memory.is_device ? 0 : region->len;
}

static void free_if_unused(struct keel_region *region)
{
	if (!region->abandoned || !keel_list_empty(&region->users))
		return;
	while (region->spares) {
		struct keel_region_spare *spare = region->spares;

		region->spares = spare->next;
		if (spare->mr) {
			ibv_dereg_mr(spare->mr);
			spare->account->bytes -= pinned_bytes(region);
		}
		free(spare);
	}
	if (region->mr)
		ibv_dereg_mr(region->mr);
	free(region);
}

void keel_region_abandon(struct keel_region *region)
{
	region->abandoned = true;
	free_if_unused(region);
}

void keel_region_remove_user(struct keel_region *region, struct keel_list *user)
{
	keel_list_remove(user);
	free_if_unused(region);
}

struct keel_region *keel_region_find(const struct keel_hash *table, const void *desc,
				     const void *addr, size_t len)
{
	struct keel_hash_node *node = desc ? keel_hash_find(table, (uintptr_t)desc) : NULL;
	struct keel_region *region;

	if (!node)
		return NULL;
	region = keel_container_of(node, struct keel_region, by_desc);
	if (len > region->len || (uintptr_t)addr - (uintptr_t)region->addr > region->len - len)
		return NULL;
	return region;
}

static struct keel_region_spare *add_spare(struct keel_region *region, struct keel_nic *nic,
					   struct keel_spare_account *account)
{
	struct keel_region_spare *spare = malloc(sizeof(*spare));
	int access = (region->is_writable ? IBV_ACCESS_LOCAL_WRITE : 0) |
		     (region->is_sent ? keel_send_source_access(nic) : 0) |
		     (region->is_shared ? 0 : keel_relaxed_access(nic));

	if (!spare)
		return NULL;
	*spare = (struct keel_region_spare){ region->spares, nic, NULL, access, account };
	if (!keel_register_any(nic, &region->memory, region->addr, region->len, &spare->access,
			       &spare->mr)) {
		account->bytes += pinned_bytes(region);
		account->registrations++;
	}
	region->spares = spare;
	return spare;
}

struct ibv_mr *keel_region_mr_on(struct keel_region *region, struct keel_nic *nic, int access,
				 struct keel_spare_account *account)
{
	struct keel_region_spare *spare = region->spares;

	if (region->mr && region->mr->pd == nic->pd)
		return access & ~region->access ? NULL : region->mr;
	while (spare && spare->nic != nic)
		spare = spare->next;
	if (!spare && pinned_bytes(region) <= account->limit - account->bytes &&
	    !(access & IBV_ACCESS_REMOTE_WRITE))
		spare = add_spare(region, nic, account);
	return spare && !(access & ~spare->access) ? spare->mr : NULL;
}

void keel_region_index_shared(const struct keel_hash *table, struct keel_ranges *index)
{
	struct keel_region *region;

	for (size_t i = 0; i < table->bucket_count; i++) {
		keel_list_for_each(region, &table->buckets[i], by_desc.chain) {
			const uintptr_t start = (uintptr_t)region->addr;

			if (region->is_shared)
				keel_ranges_append(
					index, (struct keel_range){ start, start + region->len },
					region);
		}
	}
	keel_ranges_sort(index);
}
