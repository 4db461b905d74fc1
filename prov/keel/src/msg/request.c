/* SPDX-License-Identifier: BSD-2-Clause */
#include "msg/request.h"

#include <stdlib.h>

#include "core/unsupported.h"
#include "util/log.h"

/* A handle is reused only after this many later requests, so a stale one names no other client. */
#define RETIRED_BEFORE_REUSE 1024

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

int keel_request_reject(struct keel_fabric *fabric, struct fid *handle, const void *data,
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

static struct keel_request *allocate(struct keel_fabric *fabric)
{
	if (fabric->spent_count <= RETIRED_BEFORE_REUSE)
		return malloc(sizeof(struct keel_request));
	fabric->spent_count--;
	return keel_container_of(keel_list_pop(&fabric->spent_requests), struct keel_request, node);
}

struct keel_request *keel_request_open(struct keel_fabric *fabric, struct keel_cm_id *cm_id)
{
	struct keel_request *request = allocate(fabric);

	if (request) {
		request->fid = (struct fid){ FI_CLASS_CONNREQ, NULL, &request_ops };
		request->cm_id = cm_id;
		keel_list_append(&fabric->requests, &request->node);
	}
	return request;
}

static int move_request(struct keel_domain *domain, struct keel_request *request,
			enum keel_service service, struct keel_cm_id **cm_id,
			union keel_addr *local)
{
	int ret;

	if (request->cm_id->service != service) {
		keel_warn(EP_CTRL,
			  "the request is for another protocol; open the endpoint with the "
			  "info of its FI_CONNREQ");
		return -FI_EINVAL;
	}

	if (!keel_cm_id_is_on(request->cm_id, &domain->nic)) {
		keel_warn(EP_CTRL,
			  "the request did not come through %s; open the domain that its "
			  "info names",
			  domain->nic.caps.name);
		return -FI_EDOMAIN;
	}
	keel_domain_lock_slow(domain);
	ret = keel_cm_id_move(request->cm_id, &domain->reactor);
	keel_domain_unlock_slow(domain);
	if (ret)
		return ret;
	*cm_id = request->cm_id;
	*local = request->cm_id->local;
	retire_request(domain->fabric, request);
	return 0;
}

int keel_request_take(struct keel_domain *domain, struct fid *handle, enum keel_service service,
		      struct keel_cm_id **cm_id, union keel_addr *local)
{
	struct keel_fabric *fabric = domain->fabric;
	struct keel_request *request;
	int ret = keel_fabric_open_reactor(fabric);

	if (ret)
		return ret;
	keel_lock_slow(&fabric->reactor.lock);
	request = find_request(fabric, handle);
	ret = request ? move_request(domain, request, service, cm_id, local) : -FI_ENOENT;
	keel_unlock_slow(&fabric->reactor.lock);
	return ret;
}
