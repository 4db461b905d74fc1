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

static bool goes_by(const struct keel_port_addr *port_addr, const char *pattern)
{
	char port[IBV_SYSFS_NAME_MAX + sizeof(":255")];

	snprintf(port, sizeof(port), "%s:%u", port_addr->caps.name, port_addr->port);
	return !fnmatch(pattern, port_addr->interface, 0) ||
	       !fnmatch(pattern, port_addr->caps.name, 0) || !fnmatch(pattern, port, 0);
}

bool keel_selection_is_given(const char *list)
{
	char pattern[KEEL_SETTING_TEXT];

	return take_pattern(&list, pattern) &&
	       (strcasecmp(pattern, "auto") != 0 || take_pattern(&list, pattern));
}

bool keel_selection_admits(const char *list, const struct keel_port_addr *port_addr)
{
	char pattern[KEEL_SETTING_TEXT];

	if (!keel_selection_is_given(list))
		return true;
	while (take_pattern(&list, pattern)) {
		if (goes_by(port_addr, pattern))
			return true;
	}
	return false;
}

static bool fits_any(const struct keel_port_addrs *port_addrs, const char *pattern)
{
	for (size_t i = 0; i < port_addrs->count; i++) {
		if (goes_by(&port_addrs->item[i], pattern))
			return true;
	}
	return false;
}

bool keel_selection_warn_of_misses(const char *list, const char *variable,
				   const struct keel_port_addrs *port_addrs)
{
	char pattern[KEEL_SETTING_TEXT];
	bool missed = false;

	/* With no port address at all, the list is not to blame. */
	if (!port_addrs->count || !keel_selection_is_given(list))
		return false;
	while (take_pattern(&list, pattern)) {
		if (fits_any(port_addrs, pattern))
			continue;
		keel_warn(FABRIC,
			  "%s names \"%s\", which is no interface, device or port that keel can "
			  "use; see `keelctl devices`",
			  variable, pattern);
		missed = true;
	}
	return missed;
}
