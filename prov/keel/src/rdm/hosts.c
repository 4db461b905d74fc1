/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/hosts.h"

#include <stdlib.h>

struct host_address {
	struct keel_hash_node by_name;
	struct keel_host *host;
	struct keel_name name;
};

struct keel_host {
	size_t users;
	size_t count;
	struct host_address address[];
};

const struct keel_name *keel_names_find_host(const struct keel_names *names,
					     const struct keel_name *name)
{
	for (size_t i = 0; i < names->count; i++) {
		if (keel_name_same_host(&names->name[i], name))
			return &names->name[i];
	}
	return NULL;
}

static struct keel_name without_port(struct keel_name name)
{
	name.port = 0;
	return name;
}

/* The newest, if peers have given different lists. */
static struct keel_host *find(const struct keel_hash *hosts, const struct keel_name *name)
{
	const struct keel_name wanted = without_port(*name);
	struct keel_list *chain = keel_hash_chain(hosts, keel_name_hash(&wanted));
	const struct host_address *address;
	struct keel_host *host = NULL;

	keel_list_for_each(address, chain, by_name.chain) {
		if (keel_name_same_host(&address->name, name))
			host = address->host;
	}
	return host;
}

static struct keel_names names_of(const struct keel_host *host)
{
	struct keel_names names = { .count = host ? host->count : 0 };

	for (size_t i = 0; i < names.count; i++)
		names.name[i] = host->address[i].name;
	return names;
}

struct keel_names keel_hosts_find(const struct keel_hash *hosts, const struct keel_name *name)
{
	return names_of(find(hosts, name));
}

static bool has_all(const struct keel_host *host, const struct keel_names *names)
{
	const struct keel_names known = names_of(host);

	for (size_t i = 0; i < names->count; i++) {
		if (!keel_names_find_host(&known, &names->name[i]))
			return false;
	}
	return true;
}

static struct keel_host *add(struct keel_hash *hosts, const struct keel_names *names)
{
	struct keel_host *host = calloc(1, sizeof(*host) + names->count * sizeof(*host->address));

	for (size_t i = 0; host && i < names->count; i++) {
		struct host_address *address = &host->address[host->count++];

		address->host = host;
		address->name = without_port(names->name[i]);
		keel_hash_insert(hosts, &address->by_name, keel_name_hash(&address->name));
	}
	return host;
}

void keel_hosts_learn(struct keel_hash *hosts, struct keel_host **host,
		      const struct keel_names *names)
{
	struct keel_host *found = find(hosts, names->name);

	if (!found || !has_all(found, names))
		found = add(hosts, names);
	if (!found)
		return;
	found->users++;
	keel_hosts_put(hosts, *host);
	*host = found;
}

void keel_hosts_put(struct keel_hash *hosts, struct keel_host *host)
{
	if (!host || --host->users)
		return;
	for (size_t i = 0; i < host->count; i++)
		keel_hash_remove(hosts, &host->address[i].by_name);
	free(host);
}
