/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/av.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/unsupported.h"
#include "util/log.h"

/* One call's addresses, and where its results go. */
struct insertion {
	struct keel_av *av;
	fi_addr_t *handles;
	int *errors;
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

static int check_flags(uint64_t flags, const void *context)
{
	if (flags & ~(FI_MORE | FI_SYNC_ERR))
		return -FI_EBADFLAGS;
	return (flags & FI_SYNC_ERR) && !context ? -FI_EINVAL : 0;
}

/* `addr` is NULL for an address that could not be parsed. The caller holds the domain's lock. */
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
		index = keel_addr_table_insert(table, addr);
		error = index == FI_ADDR_NOTAVAIL ? FI_ENOMEM : 0;
	}
	if (!error) {
		tell_observers(call->av, index, addr);
		call->inserted++;
	}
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
	struct insertion call = { av_of(fid), handles,
				  .errors = flags & FI_SYNC_ERR ? context : NULL };
	union keel_addr addr;
	int ret = check_flags(flags, context);

	if (ret)
		return ret;
	if ((count && !addrs) || count > INT32_MAX)
		return -FI_EINVAL;
	keel_domain_lock_slow(call.av->domain);
	for (size_t i = 0; i < count; i++) {
		bool valid = keel_addr_import(&addr, (const char *)addrs + i * stride, stride);

		insert_next(&call, valid ? &addr : NULL);
	}
	keel_domain_unlock_slow(call.av->domain);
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
	struct insertion call = { av_of(fid), handles,
				  .errors = flags & FI_SYNC_ERR ? context : NULL };
	int ret = check_flags(flags, context);

	if (ret)
		return ret;
	if (!node || (services && nodes > INT32_MAX / services))
		return -FI_EINVAL;
	for (size_t i = 0; i < nodes; i++) {
		union keel_addr addr;
		bool valid = resolve_nth(&addr, call.av->table.family, node, i, service);
		size_t port = valid ? keel_addr_name(&addr).port : 0;

		keel_domain_lock_slow(call.av->domain);
		for (size_t j = 0; j < services; j++, port++) {
			if (valid)
				keel_addr_set_port(&addr, port);
			insert_next(&call, valid && port <= UINT16_MAX ? &addr : NULL);
		}
		keel_domain_unlock_slow(call.av->domain);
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
	keel_domain_lock_slow(av->domain);
	for (size_t i = 0; i < count; i++) {
		if (keel_addr_table_get(&av->table, handles[i], &addr)) {
			keel_addr_table_remove(&av->table, handles[i]);
			tell_observers(av, handles[i], &addr);
		} else {
			ret = -FI_EINVAL;
		}
	}
	keel_domain_unlock_slow(av->domain);
	return ret;
}

static int look_up(struct fid_av *fid, fi_addr_t handle, void *buf, size_t *len)
{
	struct keel_av *av = av_of(fid);
	union keel_addr addr;
	bool found;

	keel_domain_lock_slow(av->domain);
	found = keel_addr_table_get(&av->table, handle, &addr);
	keel_domain_unlock_slow(av->domain);
	if (!found || !len)
		return -FI_EINVAL;
	/* fi_av_lookup() does not fail for a short buffer: it returns the full length. */
	keel_addr_export(&addr, buf, len);
	return 0;
}

bool keel_av_resolve(const struct keel_av *av, fi_addr_t handle, union keel_addr *addr)
{
	if (keel_addr_table_get(&av->table, handle, addr))
		return true;
	keel_warn(EP_DATA, "fi_addr_t %#" PRIx64 " is not in the endpoint's address vector",
		  handle);
	return false;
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

static int close_av(struct fid *fid)
{
	struct keel_av *av = keel_av_of(fid);

	if (atomic_load(&av->users))
		return -FI_EBUSY;
	keel_addr_table_destroy(&av->table);
	keel_hash_destroy(&av->interests);
	atomic_fetch_sub(&av->domain->users, 1);
	free(av);
	return 0;
}

static struct fi_ops fid_ops = KEEL_FID_OPS(close_av, keel_no_bind, keel_no_control);

static struct fi_ops_av av_ops = {
	/* Callers check the size before they use the slots that libfabric 2 adds. */
	.size = offsetof(struct fi_ops_av, av_set) + sizeof(av_ops.av_set),
	.insert = insert,
	.insertsvc = insert_named,
	.insertsym = insert_range,
	.remove = remove_handles,
	.lookup = look_up,
	.straddr = to_string,
	.av_set = no_av_set,
};

struct keel_av *keel_av_of(struct fid *fid)
{
	return fid->ops == &fid_ops ? keel_container_of(fid, struct keel_av, fid.fid) : NULL;
}

int keel_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid,
		 void *context)
{
	struct keel_av *av;

	if (!attr || !fid || (unsigned int)attr->type > FI_AV_TABLE)
		return -FI_EINVAL;
	/* Shared AVs, receive contexts and asynchronous insertion. */
	if (attr->name || attr->rx_ctx_bits || (attr->flags & ~FI_SYMMETRIC))
		return -FI_ENOSYS;
	av = calloc(1, sizeof(*av));
	if (!av || keel_hash_init(&av->interests)) {
		free(av);
		return -FI_ENOMEM;
	}
	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_TABLE;
	av->fid.fid = (struct fid){ FI_CLASS_AV, context, &fid_ops };
	av->fid.ops = &av_ops;
	av->domain = keel_domain_of(domain);
	keel_addr_table_init(&av->table, av->domain->addr.sa.sa_family);
	atomic_fetch_add(&av->domain->users, 1);
	*fid = &av->fid;
	return 0;
}
