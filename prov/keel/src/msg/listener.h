/* SPDX-License-Identifier: BSD-2-Clause */
/* Passive endpoints, and the requests that they raise. All of these are called outside any gate. */
#ifndef KEEL_MSG_LISTENER_H
#define KEEL_MSG_LISTENER_H

#include "core/ep.h"

/* A framed endpoint's terms, which follow the application's connection data. */
#define KEEL_FRAMED_TERMS_SIZE 2

int keel_listener_open(struct keel_fabric *fabric, enum keel_service service,
		       const struct fi_info *info, struct fid_pep **pep, void *context);

/*
 * Moves the request that `handle` stands for to a domain, and gives its local address.
 * -FI_ENOENT if it is not an open request of the domain's fabric.
 */
int keel_listener_take_request(struct keel_domain *domain, struct fid *handle,
			       enum keel_service service, struct keel_conn **conn,
			       union keel_addr *local);

/* If `handle` is a passive endpoint that does not listen, frees its address for an active one. */
int keel_listener_give_up_address(struct keel_fabric *fabric, struct fid *handle,
				  union keel_addr *addr);

/* For the data of fi_connect(), fi_accept() and fi_reject(), and the option for its limit. */
int keel_listener_check_data(enum keel_service service, const void *data, size_t len);
int keel_listener_get_option(enum keel_service service, int level, int name, void *value,
			     size_t *len);

static inline size_t keel_listener_terms_size(enum keel_service service)
{
	return service == KEEL_SERVICE_FRAMED ? KEEL_FRAMED_TERMS_SIZE : 0;
}

#endif
