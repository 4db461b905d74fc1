/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/monitor/change.h"

#include <stdio.h>

#include "nic/gids.h"
#include "util/clock.h"
#include "util/log.h"

struct keel_change keel_change_make(uint32_t event, const char *device, uint32_t port,
				    enum fi_keel_source source)
{
	struct keel_change change = {
		.event = event,
		.entry = { .head = { .source = source, .time = keel_wall_clock() }, .port = port },
	};

	snprintf(change.entry.device, sizeof(change.entry.device), "%s", device);
	return change;
}

static struct keel_addr_text describe_address(const struct fi_keel_address *address)
{
	union keel_addr addr = keel_addr_of_gid(address);

	return keel_addr_text(&addr);
}

static void describe_address_change(const struct fi_keel_port_entry *entry, char *text, size_t len)
{
	struct keel_addr_text went = describe_address(&entry->old_address);
	struct keel_addr_text came = describe_address(&entry->new_address);

	if (!entry->old_address.type)
		snprintf(text, len, "has gained the address %s", came.text);
	else if (entry->new_address.type)
		snprintf(text, len, "has changed its address from %s to %s", went.text, came.text);
	else if (entry->flags & FI_KEEL_PORT_GID_MISSING)
		snprintf(text, len,
			 "has lost the address %s, and lacks a GID that the kernel could not add "
			 "again (error -28), because its index was in use; keel has released it, "
			 "and once other programs have, changing the MAC again or setting the "
			 "interface down and up restores it",
			 went.text);
	else
		snprintf(text, len, "has lost the address %s; its listeners return with it",
			 went.text);
}

/* Returns the description, which is in `text` unless it is constant. */
static const char *describe(const struct keel_change *change, char *text, size_t len)
{
	const struct fi_keel_port_entry *entry = &change->entry;

	switch (change->event) {
	case FI_KEEL_PORT_DOWN:
		return "is down; check the cable, the switch and the interface";
	case FI_KEEL_PORT_UP:
		return "is up";
	case FI_KEEL_ADDR_CHANGE:
		describe_address_change(entry, text, len);
		return text;
	case FI_KEEL_LID_CHANGE:
		snprintf(text, len, "has changed its LID from %u to %u", entry->old_value,
			 entry->new_value);
		return text;
	case FI_KEEL_PKEY_CHANGE:
		snprintf(text, len, "has changed a partition key from %#06x to %#06x",
			 entry->old_value, entry->new_value);
		return text;
	case FI_KEEL_SM_CHANGE:
		snprintf(text, len, "has another subnet manager, at LID %u in place of %u",
			 entry->new_value, entry->old_value);
		return text;
	case FI_KEEL_DEVICE_FAILED:
		return "has failed; see the kernel's log, and close its domains";
	case FI_KEEL_DEVICE_ADDED:
		return "has been added";
	default:
		return "has been removed; close its domains";
	}
}

void keel_change_log(const struct keel_change *change)
{
	static const char *const sources[] = {
		[FI_KEEL_SOURCE_VERBS] = "the driver's event",
		[FI_KEEL_SOURCE_NETLINK] = "rtnetlink",
		[FI_KEEL_SOURCE_RETRY] = "a peer's silence",
		[FI_KEEL_SOURCE_TIMER] = "a routine check",
	};
	const struct fi_keel_port_entry *entry = &change->entry;
	char text[400], port[24] = "";

	if (entry->port)
		snprintf(port, sizeof(port), " port %u", entry->port);
	keel_warn(FABRIC, "%s%s %s (found by %s)", entry->device, port,
		  describe(change, text, sizeof(text)), sources[entry->head.source]);
}
