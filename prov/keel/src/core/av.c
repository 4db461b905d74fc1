/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/av.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/unsupported.h"
#include "util/log.h"

/* The rest of a handle holds any index. */
#define MOST_CONTEXT_BITS 32

/* One call's addresses, and where its results go. */
struct insertion {
	struct keel_av *av;
	fi_addr_t *handles;
	int *errors;
	bool has_user_ids; /* in `handles`, on entry */
	size_t position;
	int inserted;
};

static struct keel_av *av_of(struct fid_av *fid)
{
	return keel_container_of(fid, struct keel_av, fid);
}

static void tell_observers(struct keel_av *av, fi_addr_t index, const union keel_addr *addr)
{
	struct keel_name name = keel_addr_name(addr);
	uint64_t key = keel_name_hash(&name);
	struct keel_list due, *chain = keel_hash_chain(&av->interests, key);
	struct keel_av_interest *interest;

	/* In two passes, because an observer may change its interests. */
	keel_list_init(&due);
	keel_list_for_each(interest, chain, by_name.chain) {
		if (interest->by_name.key == key && keel_list_empty(&interest->observer->node))
			keel_list_append(&due, &interest->observer->node);
	}
	while (!keel_list_empty(&due)) {
		struct keel_av_observer *observer =
			keel_container_of(keel_list_pop(&due), struct keel_av_observer, node);

		observer->changed(observer, index, &name);
	}
}

void keel_av_add_interest(struct keel_av *av, struct keel_av_interest *interest,
			  struct keel_av_observer *observer, const struct keel_name *name)
{
	interest->observer = observer;
	pthread_mutex_lock(&av->interests_lock);
	keel_hash_insert(&av->interests, &interest->by_name, keel_name_hash(name));
	pthread_mutex_unlock(&av->interests_lock);
}

void keel_av_remove_interest(struct keel_av *av, struct keel_av_interest *interest)
{
	pthread_mutex_lock(&av->interests_lock);
	keel_hash_remove(&av->interests, &interest->by_name);
	pthread_mutex_unlock(&av->interests_lock);
}

static int begin_insertion(struct insertion *call, struct fid_av *fid, fi_addr_t *handles,
			   uint64_t flags, void *context)
{
	*call = (struct insertion){ av_of(fid), handles, flags & FI_SYNC_ERR ? context : NULL,
				    .has_user_ids = flags & FI_AV_USER_ID };
	if ((flags & ~(FI_MORE | FI_SYNC_ERR | FI_AV_USER_ID)) ||
	    (call->has_user_ids && call->av->has_user_ids))
		return -FI_EBADFLAGS;
	return ((flags & FI_SYNC_ERR) && !context) || (call->has_user_ids && !handles) ? -FI_EINVAL
										       : 0;
}

/* An address that is inserted again keeps its user ID, unless it is given another. */
static fi_addr_t add_address(struct insertion *call, const union keel_addr *addr)
{
	const struct keel_name name = keel_addr_name(addr);
	struct keel_addr_table *table = &call->av->table;
	bool is_new = keel_addr_table_find(table, &name) == FI_ADDR_NOTAVAIL;
	fi_addr_t index = keel_addr_table_insert(table, addr);

	if (index == FI_ADDR_NOTAVAIL)
		return index;
	if (call->has_user_ids)
		*keel_addr_table_source(table, index) = call->handles[call->position];
	else if (is_new && call->av->has_user_ids)
		*keel_addr_table_source(table, index) = FI_ADDR_NOTAVAIL;
	tell_observers(call->av, index, addr);
	return index;
}

/* `addr` is NULL for an address that could not be parsed. The caller holds all the locks. */
static void insert_next(struct insertion *call, const union keel_addr *addr)
{
	struct keel_addr_table *table = &call->av->table;
	fi_addr_t index = FI_ADDR_NOTAVAIL;
	int error = FI_EADDRNOTAVAIL;

	if (!addr || addr->sa.sa_family != table->family || keel_addr_is_wildcard(addr)) {
		keel_warn(AV,
			  "address %zu is not inserted: it is not a host's address in the family "
			  "of %s",
			  call->position, keel_addr_text(&call->av->domain->addr).text);
	} else {
		union keel_addr reachable =
			keel_addr_unless_loopback(addr, &call->av->domain->addr);

		index = add_address(call, &reachable);
		error = index == FI_ADDR_NOTAVAIL ? FI_ENOMEM : 0;
	}
	call->inserted += !error;
	if (call->handles)
		call->handles[call->position] = index;
	if (call->errors)
		call->errors[call->position] = error;
	call->position++;
}

static int insert(struct fid_av *fid, const void *addrs, size_t count, fi_addr_t *handles,
		  uint64_t flags, void *context)
{
	size_t stride = av_of(fid)->table.addr_size;
	struct insertion call;
	union keel_addr addr;
	int ret = begin_insertion(&call, fid, handles, flags, context);

	if (ret)
		return ret;
	if ((count && !addrs) || count > INT32_MAX)
		return -FI_EINVAL;
	keel_domain_lock_all(call.av->domain);
	for (size_t i = 0; i < count; i++) {
		bool valid = keel_addr_import(&addr, (const char *)addrs + i * stride, stride);

		insert_next(&call, valid ? &addr : NULL);
	}
	keel_domain_unlock_all(call.av->domain);
	return call.inserted;
}

/* The `step`th node after `node`: host7 is followed by host8, and 192.0.2.7 by 192.0.2.8. */
static bool resolve_nth(union keel_addr *addr, int family, const char *node, size_t step,
			const char *service)
{
	char name[256];
	int stem;

	if (!step)
		return !keel_addr_resolve(addr, family, node, service, false);
	if (!keel_addr_resolve(addr, family, node, service, true)) {
		struct keel_name next = keel_addr_name(addr);

		for (int i = family == AF_INET ? 3 : 15; i >= 0; i--, step >>= 8) {
			step += next.host[i];
			next.host[i] = (uint8_t)step;
		}
		keel_addr_rename(addr, &next);
		return true;
	}
	stem = (int)strnlen(node, sizeof(name));
	while (stem && isdigit((unsigned char)node[stem - 1]))
		stem--;
	snprintf(name, sizeof(name), "%.*s%0*llu", stem, node, (int)strlen(node + stem),
		 strtoull(node + stem, NULL, 10) + step);
	return node[stem] && !keel_addr_resolve(addr, family, name, service, false);
}

static int insert_range(struct fid_av *fid, const char *node, size_t nodes, const char *service,
			size_t services, fi_addr_t *handles, uint64_t flags, void *context)
{
	struct insertion call;
	int ret = begin_insertion(&call, fid, handles, flags, context);

	if (ret)
		return ret;
	if (!node || (services && nodes > INT32_MAX / services))
		return -FI_EINVAL;
	for (size_t i = 0; i < nodes; i++) {
		union keel_addr addr;
		bool valid = resolve_nth(&addr, call.av->table.family, node, i, service);
		size_t port = valid ? keel_addr_name(&addr).port : 0;

		keel_domain_lock_all(call.av->domain);
		for (size_t j = 0; j < services; j++, port++) {
			if (valid)
				keel_addr_set_port(&addr, port);
			insert_next(&call, valid && port <= UINT16_MAX ? &addr : NULL);
		}
		keel_domain_unlock_all(call.av->domain);
	}
	return call.inserted;
}

static int insert_named(struct fid_av *fid, const char *node, const char *service,
			fi_addr_t *handle, uint64_t flags, void *context)
{
	return insert_range(fid, node, 1, service, 1, handle, flags, context);
}

static int remove_handles(struct fid_av *fid, fi_addr_t *handles, size_t count, uint64_t flags)
{
	struct keel_av *av = av_of(fid);
	union keel_addr addr;
	int ret = 0;

	if (flags)
		return -FI_EBADFLAGS;
	if (count && !handles)
		return -FI_EINVAL;
	keel_domain_lock_all(av->domain);
	for (size_t i = 0; i < count; i++) {
		fi_addr_t index = handles[i] & av->index_mask;

		if (keel_addr_table_get(&av->table, index, &addr)) {
			keel_addr_table_remove(&av->table, index);
			tell_observers(av, index, &addr);
		} else {
			ret = -FI_EINVAL;
		}
	}
	keel_domain_unlock_all(av->domain);
	return ret;
}

static int look_up(struct fid_av *fid, fi_addr_t handle, void *buf, size_t *len)
{
	struct keel_av *av = av_of(fid);
	union keel_addr addr;
	bool found;

	keel_worker_lock_slow(&av->domain->worker);
	found = keel_addr_table_get(&av->table, handle & av->index_mask, &addr);
	keel_worker_unlock_slow(&av->domain->worker);
	if (!found || !len)
		return -FI_EINVAL;
	/* fi_av_lookup() does not fail for a short buffer: it returns the full length. */
	keel_addr_export(&addr, buf, len);
	return 0;
}

bool keel_av_resolve(const struct keel_av *av, fi_addr_t handle, union keel_addr *addr)
{
	if (keel_addr_table_get(&av->table, handle & av->index_mask, addr))
		return true;
	keel_warn(EP_DATA, "fi_addr_t %#" PRIx64 " is not in the endpoint's address vector",
		  handle);
	return false;
}

bool keel_av_find_source(const struct keel_av *av, const struct keel_name *name, fi_addr_t *source)
{
	fi_addr_t index = keel_addr_table_find(&av->table, name);

	*source = index == FI_ADDR_NOTAVAIL ? index : *keel_addr_table_source(&av->table, index);
	return index != FI_ADDR_NOTAVAIL;
}

static int set_user_id(struct fid_av *fid, fi_addr_t handle, fi_addr_t user_id, uint64_t flags)
{
	struct keel_av *av = av_of(fid);
	fi_addr_t index = handle & av->index_mask;
	union keel_addr addr;
	bool found;

	if (flags)
		return -FI_EBADFLAGS;
	if (!av->has_user_ids) {
		keel_warn(AV, "fi_av_set_user_id needs an AV that was opened with FI_AV_USER_ID");
		return -FI_EINVAL;
	}
	keel_domain_lock_all(av->domain);
	found = keel_addr_table_get(&av->table, index, &addr);
	if (found) {
		*keel_addr_table_source(&av->table, index) = user_id;
		tell_observers(av, index, &addr);
	}
	keel_domain_unlock_all(av->domain);
	return found ? 0 : -FI_EINVAL;
}

static const char *to_string(struct fid_av *fid, const void *bytes, char *buf, size_t *len)
{
	union keel_addr addr;

	if (!len || !keel_addr_import(&addr, bytes, sizeof(addr)))
		return NULL;
	*len = keel_addr_uri(&addr, buf, buf ? *len : 0) + 1;
	return buf;
}

KEEL_DEFINE_ENOSYS(static int, no_av_set, struct fid_av *fid, struct fi_av_set_attr *attr,
		   struct fid_av_set **set, void *context)

KEEL_DEFINE_ENOSYS(static int, no_insert_auth_key, struct fid_av *fid, const void *key, size_t size,
		   fi_addr_t *handle, uint64_t flags)
KEEL_DEFINE_ENOSYS(static int, no_lookup_auth_key, struct fid_av *fid, fi_addr_t handle, void *key,
		   size_t *size)

static int close_av(struct fid *fid)
{
	struct keel_av *av = keel_av_of(fid);

	if (atomic_load(&av->users))
		return -FI_EBUSY;
	keel_addr_table_destroy(&av->table);
	keel_hash_destroy(&av->interests);
	pthread_mutex_destroy(&av->interests_lock);
	atomic_fetch_sub(&av->domain->users, 1);
	free(av);
	return 0;
}

static struct fi_ops fid_ops = KEEL_FID_OPS(close_av, keel_no_bind, keel_no_control);

/* struct fi_ops_av as libfabric 1.20 has it, whichever headers keel is built with. */
union av_ops {
	struct fi_ops_av common;
	struct {
		char older[offsetof(struct fi_ops_av, av_set) + sizeof(void (*)(void))];
		__typeof__(no_insert_auth_key) *insert_auth_key;
		__typeof__(no_lookup_auth_key) *lookup_auth_key;
		__typeof__(set_user_id) *set_user_id;
	} newer;
};

static union av_ops av_ops = { .common = {
				       .size = sizeof(av_ops.newer),
				       .insert = insert,
				       .insertsvc = insert_named,
				       .insertsym = insert_range,
				       .remove = remove_handles,
				       .lookup = look_up,
				       .straddr = to_string,
				       .av_set = no_av_set,
			       } };

static void fill_newer_ops(void)
{
	av_ops.newer.insert_auth_key = no_insert_auth_key;
	av_ops.newer.lookup_auth_key = no_lookup_auth_key;
	av_ops.newer.set_user_id = set_user_id;
}

struct keel_av *keel_av_of(struct fid *fid)
{
	return fid->ops == &fid_ops ? keel_container_of(fid, struct keel_av, fid.fid) : NULL;
}

int keel_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid,
		 void *context)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct keel_av *av;

	if (!attr || !fid || (unsigned int)attr->type > FI_AV_TABLE ||
	    (unsigned int)attr->rx_ctx_bits > MOST_CONTEXT_BITS)
		return -FI_EINVAL;
	/* Shared AVs and asynchronous insertion. */
	if (attr->name || (attr->flags & ~(FI_SYMMETRIC | FI_AV_USER_ID)))
		return -FI_ENOSYS;
	av = keel_calloc_lines(sizeof(*av));
	if (!av || keel_hash_init(&av->interests)) {
		free(av);
		return -FI_ENOMEM;
	}
	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_TABLE;
	av->fid.fid = (struct fid){ FI_CLASS_AV, context, &fid_ops };
	pthread_once(&once, fill_newer_ops);
	av->fid.ops = &av_ops.common;
	av->index_mask = UINT64_MAX >> attr->rx_ctx_bits;
	av->context_shift = (64 - attr->rx_ctx_bits) % 64;
	av->has_user_ids = attr->flags & FI_AV_USER_ID;
	pthread_mutex_init(&av->interests_lock, NULL);
	av->domain = keel_domain_of(domain);
	keel_addr_table_init(&av->table, av->domain->addr.sa.sa_family);
	atomic_fetch_add(&av->domain->users, 1);
	*fid = &av->fid;
	return 0;
}
