/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The addresses of other hosts, as the peers there have listed them. The endpoints of one host have
 * the same addresses, so one peer's list says where its neighbours can be looked for.
 */
#ifndef KEEL_RDM_HOSTS_H
#define KEEL_RDM_HOSTS_H

#include <string.h>

#include "core/rails.h"
#include "util/hash.h"

/* An endpoint's listeners, as far as they are known. The first is the endpoint's own name. */
struct keel_names {
	struct keel_name name[KEEL_MAX_RAILS];
	size_t count;
};

struct keel_host;

/* Makes `*host`, which may be NULL, the host with these addresses. Without memory it stays. */
void keel_hosts_learn(struct keel_hash *hosts, struct keel_host **host,
		      const struct keel_names *names);
/* Takes NULL. */
void keel_hosts_put(struct keel_hash *hosts, struct keel_host *host);
/* The addresses of the host that has this one; none if it is unknown. The ports are 0. */
struct keel_names keel_hosts_find(const struct keel_hash *hosts, const struct keel_name *name);

static inline bool keel_name_same_host(const struct keel_name *a, const struct keel_name *b)
{
	return !memcmp(a->host, b->host, sizeof(a->host));
}

/* NULL if none of the names is on the same address. */
const struct keel_name *keel_names_find_host(const struct keel_names *names,
					     const struct keel_name *name);

#endif
