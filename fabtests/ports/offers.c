/* SPDX-License-Identifier: BSD-2-Clause */
#include "offers.h"

struct fi_info *rdm_hints(void)
{
	return hints_for(&(struct config){ .type = FI_EP_RDM });
}

struct fi_info *entry_at(const char *host, enum fi_ep_type type)
{
	struct fi_info *info;

	must(fi_getinfo(API_VERSION, host, NULL, FI_SOURCE,
			hints_for(&(struct config){ .type = type }), &info));
	return own_info(info);
}

void require_offer_at(const char *file, int line, const char *node, uint64_t flags,
		      const struct fi_info *hints, const char *hosts)
{
	struct fi_info *entries = NULL;
	int ret = fi_getinfo(API_VERSION, node, node || flags ? "47311" : NULL, flags, hints,
			     &entries);
	char offered[512] = "";

	require(!ret || ret == -FI_ENODATA);
	for (const struct fi_info *info = entries; info; info = info->next)
		snprintf(offered + strlen(offered), sizeof(offered) - strlen(offered), "%s%s",
			 info == entries ? "" : " ", info->nic->link_attr->address);
	fi_freeinfo(entries);
	if (strcmp(offered, hosts) != 0)
		fail_at(file, line, "the entries are at \"%s\", not \"%s\"", offered, hosts);
}
