/* SPDX-License-Identifier: BSD-2-Clause */
#include "msg/listener.h"

#include <rdma/fi_cm.h>
#include <stdlib.h>
#include <string.h>

#include "core/unsupported.h"
#include "msg/cm_data.h"
#include "nic/choice.h"
#include "util/log.h"
#include "util/settings.h"

enum {
	DEFAULT_BACKLOG = 1024,
	/* A handle is reused after this many later requests, so a stale one names no new client. */
	RETIRED_BEFORE_REUSE = 1024,
};

struct listener {
	struct fid_pep fid;
	struct keel_list node; /* in the fabric's list */
	struct keel_fabric *fabric;
	struct keel_eq *eq;
	struct fi_info *info; /* copied for each FI_CONNREQ */
	enum keel_service service;
	struct keel_cm_id *cm_id; /* NULL while it has no address */
	union keel_addr name;	  /* its address, with a host that peers can reach */
	int backlog;
	bool listening;
};

static struct listener *listener_of(struct fid *fid)
{
	return keel_container_of(fid, struct listener, fid.fid);
}

static int get_option(struct fid *fid, int level, int name, void *value, size_t *len)
{
	return keel_cm_data_get_option(listener_of(fid)->service, level, name, value, len);
}

/* A handle is never dereferenced, because an fi_info keeps it after the request is answered. */
static struct keel_request *find_request(struct keel_fabric *fabric, const struct fid *handle)
{
	struct keel_request *request;

	keel_list_for_each(request, &fabric->requests, node) {
		if (&request->fid == handle)
			return request;
	}
	return NULL;
}

static void retire_request(struct keel_fabric *fabric, struct keel_request *request)
{
	keel_list_move(&fabric->spent_requests, &request->node);
	fabric->spent_count++;
}

static int reject_request(struct keel_fabric *fabric, struct fid *handle, const void *data,
			  size_t len)
{
	struct keel_request *request = find_request(fabric, handle);

	if (!request)
		return -FI_EINVAL;
	keel_cm_id_reject(request->cm_id, data, len);
	retire_request(fabric, request);
	return 0;
}

/* A request ends with fi_endpoint() or fi_reject(). */
static int no_close(struct fid *fid)
{
	return -FI_ENOSYS;
}

static struct fi_ops request_ops = KEEL_FID_OPS(no_close, keel_no_bind, keel_no_control);

static struct keel_request *open_request(struct keel_fabric *fabric, struct keel_cm_id *cm_id)
{
	struct keel_request *request;

	if (fabric->spent_count > RETIRED_BEFORE_REUSE) {
		fabric->spent_count--;
		request = keel_container_of(keel_list_pop(&fabric->spent_requests),
					    struct keel_request, node);
	} else {
		request = malloc(sizeof(*request));
	}
	if (request) {
		request->fid = (struct fid){ FI_CLASS_CONNREQ, NULL, &request_ops };
		request->cm_id = cm_id;
		keel_list_append(&fabric->requests, &request->node);
	}
	return request;
}

static struct fi_info *describe_request(const struct listener *listener, struct keel_cm_id *cm_id)
{
	struct fi_info *info = fi_dupinfo(listener->info);

	if (!info)
		return NULL;
	/* A listener on the wildcard address gets requests through any device. */
	free(info->domain_attr->name);
	info->domain_attr->name = strdup(cm_id->device);
	info->addr_format = keel_family_to_format(cm_id->local.sa.sa_family);
	if (!info->domain_attr->name ||
	    keel_addr_store(&cm_id->local, &info->src_addr, &info->src_addrlen) ||
	    keel_addr_store(&cm_id->peer, &info->dest_addr, &info->dest_addrlen)) {
		fi_freeinfo(info);
		return NULL;
	}
	return info;
}

static void handle_request(void *owner, struct keel_cm_id *cm_id)
{
	struct listener *listener = owner;
	size_t params_size = keel_cm_data_params_size(listener->service);
	struct keel_request *request =
		cm_id->data.len < params_size ? NULL : open_request(listener->fabric, cm_id);
	struct fi_info *info;

	if (!request) {
		keel_cm_id_reject(cm_id, NULL, 0);
		return;
	}
	info = describe_request(listener, cm_id);
	if (info)
		info->handle = &request->fid;
	if (!info || keel_eq_post(listener->eq, FI_CONNREQ, &listener->fid.fid, info,
				  cm_id->data.bytes, cm_id->data.len - params_size)) {
		reject_request(listener->fabric, &request->fid, NULL, 0);
		fi_freeinfo(info);
	}
}

/* Programs hand a listener's name to their peers, to whom a wildcard would mean nothing. */
static union keel_addr reachable_name(const struct listener *listener, const union keel_addr *bound)
{
	const char *device = listener->info->domain_attr->name;
	struct keel_settings settings;
	union keel_addr name;

	if (!keel_addr_is_wildcard(bound) && !keel_addr_is_loopback(bound))
		return *bound;
	keel_settings_read(&settings);
	if (!device || keel_choice_for_device(&name, device, bound->sa.sa_family, &settings))
		return *bound;
	keel_addr_set_port(&name, keel_addr_name(bound).port);
	return name;
}

static int bind_address(struct listener *listener, const void *bytes, size_t len)
{
	struct keel_reactor *reactor = &listener->fabric->reactor;
	union keel_addr addr, before = { 0 };
	int ret;

	if (listener->listening)
		return -FI_EOPBADSTATE;
	if (!keel_addr_import(&addr, bytes, len))
		return -FI_EINVAL;
	if (keel_addr_is_loopback(&addr))
		addr = reachable_name(listener, &addr);
	/* Release the old address first, because the new one may have the same port. */
	if (listener->cm_id)
		before = listener->cm_id->local;
	keel_cm_id_close(listener->cm_id);
	listener->cm_id = NULL;
	ret = keel_cm_id_open(&listener->cm_id, reactor, listener->service, &addr);
	if (!ret) {
		listener->name = reachable_name(listener, &listener->cm_id->local);
		return 0;
	}
	keel_warn(EP_CTRL,
		  "cannot bind to %s: %s; use a source address from fi_getinfo, "
		  "with a free port or 0",
		  keel_addr_text(&addr).text, fi_strerror(-ret));
	if (before.sa.sa_family)
		keel_cm_id_open(&listener->cm_id, reactor, listener->service, &before);
	return ret;
}

static int set_name(struct fid *fid, void *addr, size_t len)
{
	struct listener *listener = listener_of(fid);
	int ret;

	keel_lock_slow(&listener->fabric->reactor.lock);
	ret = bind_address(listener, addr, len);
	keel_unlock_slow(&listener->fabric->reactor.lock);
	return ret;
}

static int get_name(struct fid *fid, void *addr, size_t *len)
{
	struct listener *listener = listener_of(fid);
	int ret;

	keel_lock_slow(&listener->fabric->reactor.lock);
	ret = listener->cm_id ? keel_addr_export(&listener->name, addr, len) : -FI_EOPBADSTATE;
	keel_unlock_slow(&listener->fabric->reactor.lock);
	return ret;
}

static int start_listening(struct fid_pep *fid)
{
	static const struct keel_cm_id_ops cm_id_ops = { .requested = handle_request };
	struct listener *listener = listener_of(&fid->fid);
	int ret;

	if (!listener->eq)
		return -FI_ENOEQ;
	if (!listener->cm_id || listener->listening)
		return -FI_EOPBADSTATE;
	keel_lock_slow(&listener->fabric->reactor.lock);
	keel_cm_id_own(listener->cm_id, &cm_id_ops, listener);
	ret = keel_cm_id_listen(listener->cm_id, listener->backlog);
	listener->listening = !ret;
	keel_unlock_slow(&listener->fabric->reactor.lock);
	return ret;
}

static int reject(struct fid_pep *fid, struct fid *handle, const void *data, size_t len)
{
	struct keel_fabric *fabric = listener_of(&fid->fid)->fabric;
	int ret = keel_cm_data_check(listener_of(&fid->fid)->service, data, len);

	if (ret)
		return ret;
	keel_lock_slow(&fabric->reactor.lock);
	ret = reject_request(fabric, handle, data, len);
	keel_unlock_slow(&fabric->reactor.lock);
	return ret;
}

static int bind_eq(struct fid *fid, struct fid *other, uint64_t flags)
{
	return keel_eq_bind(&listener_of(fid)->eq, other);
}

static int control(struct fid *fid, int command, void *arg)
{
	struct listener *listener = listener_of(fid);

	if (command != FI_BACKLOG)
		return -FI_ENOSYS;
	if (!arg || *(int *)arg < 0)
		return -FI_EINVAL;
	if (listener->listening)
		return -FI_EOPBADSTATE;
	listener->backlog = *(int *)arg;
	return 0;
}

static void reject_unread(struct fid *fid, struct fi_info *info)
{
	reject_request(listener_of(fid)->fabric, info->handle, NULL, 0);
}

static int close_listener(struct fid *fid)
{
	struct listener *listener = listener_of(fid);
	struct keel_fabric *fabric = listener->fabric;

	keel_lock_slow(&fabric->reactor.lock);
	keel_cm_id_close(listener->cm_id);
	keel_eq_forget(listener->eq, fid, reject_unread);
	keel_list_remove(&listener->node);
	keel_unlock_slow(&fabric->reactor.lock);
	keel_eq_unbind(&listener->eq);
	fi_freeinfo(listener->info);
	free(listener);
	atomic_fetch_sub(&fabric->users, 1);
	return 0;
}

static int move_request(struct keel_domain *domain, struct keel_request *request,
			enum keel_service service, struct keel_cm_id **cm_id)
{
	int ret;

	if (request->cm_id->service != service) {
		keel_warn(EP_CTRL,
			  "the request is for another protocol; open the endpoint with the "
			  "info of its FI_CONNREQ");
		return -FI_EINVAL;
	}
	if (!keel_cm_id_is_on(request->cm_id, &domain->worker.nic)) {
		keel_warn(EP_CTRL,
			  "the request did not come through %s; open the domain that its "
			  "info names",
			  domain->worker.nic.caps.name);
		return -FI_EDOMAIN;
	}
	keel_worker_lock_slow(&domain->worker);
	ret = keel_cm_id_move(request->cm_id, &domain->worker.reactor);
	keel_worker_unlock_slow(&domain->worker);
	if (ret)
		return ret;
	*cm_id = request->cm_id;
	retire_request(domain->fabric, request);
	return 0;
}

static int give_up_address(struct keel_fabric *fabric, struct fid *handle, union keel_addr *addr)
{
	struct listener *listener;

	keel_list_for_each(listener, &fabric->listeners, node) {
		if (&listener->fid.fid != handle || !listener->cm_id || listener->listening)
			continue;
		*addr = listener->cm_id->local;
		keel_cm_id_close(listener->cm_id);
		listener->cm_id = NULL;
		return 0;
	}
	keel_warn(EP_CTRL, "the info's handle is neither an unanswered request nor an idle "
			   "passive endpoint of this fabric");
	return -FI_EINVAL;
}

int keel_listener_take_handle(struct keel_domain *domain, struct fid *handle,
			      enum keel_service service, struct keel_cm_id **cm_id,
			      union keel_addr *addr)
{
	struct keel_fabric *fabric = domain->fabric;
	struct keel_request *request;
	int ret = keel_fabric_open_reactor(fabric);

	if (ret)
		return ret;
	keel_lock_slow(&fabric->reactor.lock);
	request = find_request(fabric, handle);
	ret = request ? move_request(domain, request, service, cm_id)
		      : give_up_address(fabric, handle, addr);
	keel_unlock_slow(&fabric->reactor.lock);
	return ret;
}

static struct fi_ops fid_ops = KEEL_FID_OPS(close_listener, bind_eq, control);
static struct fi_ops_ep ep_ops = KEEL_EP_OPS(keel_no_cancel, get_option, keel_no_setopt);

static struct fi_ops_cm cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = set_name,
	.getname = get_name,
	.getpeer = keel_no_getpeer,
	.connect = keel_no_connect,
	.listen = start_listening,
	.accept = keel_no_accept,
	.reject = reject,
	.shutdown = keel_no_shutdown,
	.join = keel_no_join,
};

int keel_listener_open(struct keel_fabric *fabric, enum keel_service service,
		       const struct fi_info *info, struct fid_pep **pep, void *context)
{
	int ret = info->domain_attr ? keel_fabric_open_reactor(fabric) : -FI_EINVAL;
	struct listener *listener;

	if (ret)
		return ret;
	listener = calloc(1, sizeof(*listener));
	if (!listener)
		return -FI_ENOMEM;
	listener->fid = (struct fid_pep){ { FI_CLASS_PEP, context, &fid_ops }, &ep_ops, &cm_ops };
	listener->fabric = fabric;
	listener->service = service;
	listener->backlog = DEFAULT_BACKLOG;
	listener->info = fi_dupinfo(info);
	atomic_fetch_add(&fabric->users, 1);

	keel_lock_slow(&fabric->reactor.lock);
	keel_list_append(&fabric->listeners, &listener->node);
	if (!listener->info)
		ret = -FI_ENOMEM;
	else if (info->src_addr)
		ret = bind_address(listener, info->src_addr, info->src_addrlen);
	keel_unlock_slow(&fabric->reactor.lock);
	if (ret)
		close_listener(&listener->fid.fid);
	else
		*pep = &listener->fid;
	return ret;
}
