/* SPDX-License-Identifier: BSD-2-Clause */
#include "entry.h"

#include <stdio.h>
#include <time.h>

#include "json.h"
#include "names.h"

struct time_text {
	char text[48];
};

/* RFC 3339, in UTC, so that lines from several hosts sort together. */
static struct time_text time_text(uint64_t nanoseconds)
{
	time_t seconds = (time_t)(nanoseconds / 1000000000);
	struct time_text result;
	struct tm parts;
	size_t length;

	gmtime_r(&seconds, &parts);
	length = strftime(result.text, sizeof(result.text), "%FT%T", &parts);
	snprintf(result.text + length, sizeof(result.text) - length, ".%06uZ",
		 (unsigned int)(nanoseconds % 1000000000 / 1000));
	return result;
}

/* What old_value and new_value are, or NULL if the event has none. */
static const char *value_name(uint32_t event)
{
	switch (event) {
	case FI_KEEL_LID_CHANGE:
		return "lid";
	case FI_KEEL_PKEY_CHANGE:
		return "pkey";
	case FI_KEEL_SM_CHANGE:
		return "sm_lid";
	default:
		return NULL;
	}
}

static void print_address(const struct fi_keel_address *address)
{
	if (address->type == FI_KEEL_GID_NONE)
		fputs("none", stdout);
	else
		printf("%s (%s)", address_text(address).text, gid_type_name(address->type));
}

void entry_print_text(uint32_t event, const struct fi_keel_port_entry *entry)
{
	printf("%s %s %s", time_text(entry->head.time).text, event_name(event), entry->device);
	if (entry->port)
		printf(" port %u", entry->port);
	fputs(": ", stdout);
	if (event == FI_KEEL_ADDR_CHANGE) {
		print_address(&entry->old_address);
		fputs(" -> ", stdout);
		print_address(&entry->new_address);
	} else if (value_name(event)) {
		printf("%s %#x -> %#x", value_name(event), entry->old_value, entry->new_value);
	} else {
		printf("%s -> %s", state_name(entry->old_state), state_name(entry->new_state));
	}
	printf(", from %s%s\n", source_name(entry->head.source),
	       entry->flags & FI_KEEL_PORT_GID_MISSING ? "; a GID is missing" : "");
}

static void write_addresses(struct json *json, const struct fi_keel_port_entry *entry)
{
	const struct fi_keel_address *old = &entry->old_address, *new = &entry->new_address;

	json_string(json, "old_address", address_text(old).text);
	json_string(json, "new_address", address_text(new).text);
	json_string(json, "old_type", gid_type_name(old->type));
	json_string(json, "new_type", gid_type_name(new->type));
	json_number_or_null(json, "old_ifindex", old->ifindex, old->ifindex);
	json_number_or_null(json, "new_ifindex", new->ifindex, new->ifindex);
}

void entry_print_json(uint32_t event, const struct fi_keel_port_entry *entry)
{
	struct json json = { 0 };

	json_open(&json, NULL, '{');
	json_string(&json, "event", event_name(event));
	json_string(&json, "time", time_text(entry->head.time).text);
	json_string(&json, "device", entry->device);
	json_number_or_null(&json, "port", entry->port, entry->port);
	json_string(&json, "old_state", state_name(entry->old_state));
	json_string(&json, "new_state", state_name(entry->new_state));
	if (event == FI_KEEL_ADDR_CHANGE)
		write_addresses(&json, entry);
	if (value_name(event)) {
		json_number(&json, "old_value", entry->old_value);
		json_number(&json, "new_value", entry->new_value);
	}
	json_bool(&json, "gid_missing", entry->flags & FI_KEEL_PORT_GID_MISSING);
	json_string(&json, "source", source_name(entry->head.source));
	json_number(&json, "sequence", entry->head.sequence);
	json_number(&json, "dropped", entry->head.dropped);
	json_close(&json, '}');
}
