/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/window.h"

#include "core/ep.h"
#include "core/regions.h"
#include "util/log.h"

int keel_window_check_ep(const struct keel_domain *domain, const struct fid *ep)
{
	if (ep->fclass != FI_CLASS_EP)
		return -FI_EINVAL;
	/* Another provider's endpoint is in another domain too. */
	if (ep->ops->bind == keel_ep_bind &&
	    keel_container_of(ep, struct keel_ep, fid.fid)->domain == domain)
		return 0;
	keel_warn(MR,
		  "the endpoint is in another domain than the region or window; open both in one");
	return -FI_EDOMAIN;
}

static int check_base(const struct keel_domain *domain, const struct keel_mr *base,
		      const struct fi_keel_window_attr *attr)
{
	if (!base || base->domain != domain) {
		keel_warn(
			MR,
			"a window's base region is in another domain; open the window in that one");
		return -FI_EDOMAIN;
	}
	if (!keel_mr_allows(base, (uintptr_t)attr->buf, attr->len, 0)) {
		keel_warn(MR,
			  "a window of %zu bytes at %p is not inside its base of %zu bytes at %p",
			  attr->len, attr->buf, base->len, base->addr);
		return -FI_EINVAL;
	}
	if (attr->access & KEEL_REMOTE_RIGHTS & ~base->access) {
		keel_warn(MR, "a window cannot have a remote right that its base lacks");
		return -FI_EACCES;
	}
	return 0;
}

/* The adapter binds to a registration, and a window has no local rights of its own. */
static int bind_or_register(struct keel_mr *mr)
{
	const int remote =
		IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
	struct keel_domain *domain = mr->domain;
	const struct keel_mr *region = mr->base;
	int rights = keel_mr_verbs_access(&domain->nic, mr->access), ret = -FI_EOPNOTSUPP;

	while (region->window)
		region = region->base;
	if (mr->len && region->verbs && (mr->access & KEEL_REMOTE_RIGHTS) &&
	    !(rights & ~keel_mr_verbs_access(&domain->nic, region->access)))
		ret = keel_mw_bind_window(
			&domain->mw_bind, region->verbs, mr->addr, mr->len,
			keel_mr_verbs_access(&domain->nic, mr->access & KEEL_REMOTE_RIGHTS) &
				remote,
			&mr->window);
	mr->lkey = region->lkey;
	return ret == -FI_EOPNOTSUPP ? keel_mr_register(mr) : ret;
}

int keel_window_open(struct fid_domain *fid, const struct fi_keel_window_attr *attr,
		     struct fid_mr **window)
{
	struct keel_domain *domain = keel_domain_of(fid);
	struct keel_mr *base, *mr;
	int ret;

	if (!attr || !window || !attr->base || attr->base->fid.fclass != FI_CLASS_MR)
		return -FI_EINVAL;
	base = keel_mr_of(&attr->base->fid);
	ret = check_base(domain, base, attr);
	if (!ret && attr->ep)
		ret = keel_window_check_ep(domain, &attr->ep->fid);
	if (!ret)
		ret = keel_mr_create(&mr, domain, attr->buf, attr->len, attr->access, attr->flags,
				     attr->context);
	if (ret)
		return ret;
	mr->base = base;
	atomic_fetch_add(&base->windows, 1);
	ret = bind_or_register(mr);
	if (!ret)
		ret = keel_mr_publish(mr, window);
	if (ret)
		keel_mr_destroy(mr);
	return ret;
}
