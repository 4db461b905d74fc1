/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/selection.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "util/log.h"
#include "util/settings.h"

#define SEPARATORS ", \t\r\n"

/* Takes the first pattern off the list. False if there is none. */
static bool take_pattern(const char **list, char pattern[KEEL_SETTING_TEXT])
{
	const char *start = *list + strspn(*list, SEPARATORS);
	size_t len = strcspn(start, SEPARATORS);

	snprintf(pattern, KEEL_SETTING_TEXT, "%.*s", (int)len, start);
	*list = start + len;
	return len;
}

static bool goes_by(const struct keel_port_addr *site, const char *pattern)
{
	char port[IBV_SYSFS_NAME_MAX + sizeof(":255")];

	snprintf(port, sizeof(port), "%s:%u", site->caps.name, site->port);
	return !fnmatch(pattern, site->interface, 0) || !fnmatch(pattern, site->caps.name, 0) ||
	       !fnmatch(pattern, port, 0);
}

static bool admits(const char *list, const struct keel_port_addr *site)
{
	char pattern[KEEL_SETTING_TEXT];
	bool empty = true;

	for (; take_pattern(&list, pattern); empty = false) {
		if (goes_by(site, pattern))
			return true;
	}
	return empty;
}

void keel_selection_apply(const char *list, const char *variable, struct keel_port_addrs *sites)
{
	size_t kept = 0;

	for (size_t i = 0; i < sites->count; i++) {
		const struct keel_port_addr *site = &sites->site[i];

		if (admits(list, site))
			sites->site[kept++] = *site;
		else
			keel_info(FABRIC, "%s port %u at %s is left out by %s=\"%s\"",
				  site->caps.name, site->port, keel_addr_text(&site->addr).text,
				  variable, list);
	}
	sites->count = kept;
}

static bool fits_any(const struct keel_port_addrs *sites, const char *pattern)
{
	for (size_t i = 0; i < sites->count; i++) {
		if (goes_by(&sites->site[i], pattern))
			return true;
	}
	return false;
}

bool keel_selection_warn_of_misses(const char *list, const char *variable,
				   const struct keel_port_addrs *sites)
{
	char pattern[KEEL_SETTING_TEXT];
	bool missed = false;

	/* With no site at all, the list is not to blame. */
	while (sites->count && take_pattern(&list, pattern)) {
		if (fits_any(sites, pattern))
			continue;
		keel_warn(FABRIC,
			  "%s names \"%s\", which is no interface, device or port that keel can "
			  "use; see `keelctl devices`",
			  variable, pattern);
		missed = true;
	}
	return missed;
}
