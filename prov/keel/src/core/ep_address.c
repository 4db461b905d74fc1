/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/ep_address.h"

#include "util/log.h"

int keel_ep_check_av(const struct keel_ep *ep, const union keel_addr *addr)
{
	if (!ep->av) {
		keel_warn(EP_CTRL, "bind an address vector before enabling the endpoint");
		return -FI_ENOAV;
	}
	return addr->sa.sa_family == ep->av->table.family ? 0 : -FI_EINVAL;
}

int keel_ep_choose_address(const struct keel_ep *ep, const void *bytes, size_t len,
			   union keel_addr *addr)
{
	*addr = ep->domain->addr;
	if (bytes && !keel_addr_import(addr, bytes, len))
		return -FI_EINVAL;
	if (keel_addr_is_wildcard(addr)) {
		uint16_t port = keel_addr_name(addr).port;

		*addr = ep->domain->addr;
		keel_addr_set_port(addr, port);
	}
	return 0;
}

void keel_ep_explain_bind(const struct keel_ep *ep, const union keel_addr *addr, int error)
{
	keel_warn(EP_CTRL,
		  "%s: cannot bind to %s: %s; use a source address from fi_getinfo, with a free "
		  "port or 0",
		  ep->domain->nic.caps.name, keel_addr_text(addr).text, fi_strerror(-error));
}

int keel_ep_bind_address(struct keel_ep *ep, enum keel_service service, const void *bytes,
			 size_t len, struct keel_cm_id **cm_id)
{
	struct keel_domain *domain = ep->domain;
	struct keel_cm_id *bound;
	union keel_addr addr;
	int ret = keel_ep_choose_address(ep, bytes, len, &addr);

	if (ret)
		return ret;
	/* Setting the address that the endpoint already has must not fail with EADDRINUSE. */
	if (*cm_id && keel_addr_same_host(&(*cm_id)->local, &addr) &&
	    keel_addr_name(&(*cm_id)->local).port == keel_addr_name(&addr).port)
		return 0;
	ret = keel_cm_id_open(&bound, &domain->reactor, service, &addr);
	if (!ret && !keel_cm_id_is_on(bound, &domain->nic)) {
		keel_cm_id_close(bound);
		ret = -FI_EADDRNOTAVAIL;
	}
	if (ret) {
		keel_ep_explain_bind(ep, &addr, ret);
		return ret;
	}
	keel_cm_id_close(*cm_id);
	*cm_id = bound;
	return 0;
}
