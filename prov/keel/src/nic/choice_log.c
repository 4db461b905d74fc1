/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/choice_log.h"

#include <stdatomic.h>

#include "util/log.h"

static double gigabits(const struct keel_port_addr *port_addr)
{
	return (double)port_addr->speed / 1e9;
}

/* NULL for what is offered, or is logged elsewhere. */
static const char *reason_for(enum fi_keel_offer offer)
{
	switch (offer) {
	case FI_KEEL_OFFER_OTHER_SUBNET:
		return "it is on a separate subnet with the same prefix";
	case FI_KEEL_OFFER_OTHER_FAMILY:
		return "it has no address of that family";
	case FI_KEEL_OFFER_OTHER_LINK:
		return "it has another kind of link";
	case FI_KEEL_OFFER_SLOWER:
		return "it is slower";
	case FI_KEEL_OFFER_LINK_LOCAL:
		return "it has only a link-local address";
	default:
		return NULL;
	}
}

static bool log_left_out(const struct keel_port_addr *port_addr, const struct keel_port_addr *first)
{
	const char *reason = reason_for(port_addr->offer);

	if (reason)
		keel_info(FABRIC,
			  "%s port %u (%g Gb/s) is left out in favour of %s port %u (%g Gb/s, at "
			  "%s): %s; FI_KEEL_INTERFACES or a hint can name it",
			  port_addr->caps.name, port_addr->port, gigabits(port_addr),
			  first->caps.name, first->port, gigabits(first),
			  keel_addr_text(&first->addr).text, reason);
	return reason;
}

/* A port that is down has no speed, so it may be the one that the job's other hosts take. */
static bool warn_if_down(const struct keel_port_addrs *port_addrs,
			 const struct keel_port_addr *port_addr, const struct keel_port_addr *first)
{
	if (port_addr->offer != FI_KEEL_OFFER_DOWN || keel_addr_is_link_local(&port_addr->addr) ||
	    !keel_port_addr_adapter_is_down(port_addrs, port_addr) ||
	    (keel_port_addr_link(port_addr) == keel_port_addr_link(first) &&
	     keel_port_addr_same_model(port_addr, first)))
		return false;
	keel_warn(
		FABRIC,
		"%s port %u is down, so %s port %u (%g Gb/s) is offered; hosts that use the other "
		"network cannot be reached; check the cable, or set FI_KEEL_INTERFACES",
		port_addr->caps.name, port_addr->port, first->caps.name, first->port,
		gigabits(first));
	return true;
}

static void warn_of_namespace(const struct keel_port_addrs *port_addrs)
{
	const struct keel_port_addr *port_addr;
	static atomic_bool warned;

	keel_port_addrs_for_each(port_addr, port_addrs) {
		if (port_addr->offer == FI_KEEL_OFFER_NAMESPACE && !atomic_exchange(&warned, true))
			keel_warn(FABRIC,
				  "AF_IB addresses are not offered: Linux accepts no connection to "
				  "them in this network namespace; use the host's network, or give "
				  "the namespace an IPoIB interface");
	}
}

void keel_choice_log(const struct keel_choice *choice, const struct keel_port_addrs *port_addrs)
{
	static atomic_bool informed, warned;
	const bool inform = !atomic_load(&informed), warn = !atomic_load(&warned);
	const struct keel_port_addr *port_addr;

	warn_of_namespace(port_addrs);
	keel_port_addrs_for_each(port_addr, port_addrs) {
		if (!choice->count || port_addr != keel_choice_of_port(port_addrs, port_addr))
			continue;
		if (inform && log_left_out(port_addr, choice->offered[0]))
			atomic_store(&informed, true);
		if (warn && warn_if_down(port_addrs, port_addr, choice->offered[0]))
			atomic_store(&warned, true);
	}
}
