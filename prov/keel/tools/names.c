/* SPDX-License-Identifier: BSD-2-Clause */
#include "names.h"

#include <arpa/inet.h>
#include <string.h>

#include "keelctl.h"

static const char *look_up(const char *const *names, size_t count, uint32_t value)
{
	return value < count && names[value] ? names[value] : "unknown";
}

const char *event_name(uint32_t event)
{
	static const char *const names[] = {
		[FI_KEEL_PORT_DOWN - FI_PROV_SPECIFIC_KEEL] = "port_down",
		[FI_KEEL_PORT_UP - FI_PROV_SPECIFIC_KEEL] = "port_up",
		[FI_KEEL_ADDR_CHANGE - FI_PROV_SPECIFIC_KEEL] = "addr_change",
		[FI_KEEL_LID_CHANGE - FI_PROV_SPECIFIC_KEEL] = "lid_change",
		[FI_KEEL_PKEY_CHANGE - FI_PROV_SPECIFIC_KEEL] = "pkey_change",
		[FI_KEEL_SM_CHANGE - FI_PROV_SPECIFIC_KEEL] = "sm_change",
		[FI_KEEL_DEVICE_FAILED - FI_PROV_SPECIFIC_KEEL] = "device_failed",
		[FI_KEEL_DEVICE_ADDED - FI_PROV_SPECIFIC_KEEL] = "device_added",
		[FI_KEEL_DEVICE_REMOVED - FI_PROV_SPECIFIC_KEEL] = "device_removed",
	};

	return look_up(names, COUNT_OF(names), event - FI_PROV_SPECIFIC_KEEL);
}

const char *offer_name(uint32_t offer)
{
	static const char *const names[] = {
		[FI_KEEL_OFFERED] = "offered",
		[FI_KEEL_OFFER_OTHER_SUBNET] = "other_subnet",
		[FI_KEEL_OFFER_OTHER_FAMILY] = "other_family",
		[FI_KEEL_OFFER_OTHER_LINK] = "other_link",
		[FI_KEEL_OFFER_SLOWER] = "slower",
		[FI_KEEL_OFFER_NAMESPACE] = "namespace",
		[FI_KEEL_OFFER_LINK_LOCAL] = "link_local",
		[FI_KEEL_OFFER_DOWN] = "down",
		[FI_KEEL_OFFER_NOT_NAMED] = "not_named",
	};

	return look_up(names, COUNT_OF(names), offer);
}

const char *data_path_name(uint32_t kind)
{
	static const char *const names[] = {
		[0] = "",
		[FI_KEEL_DATA_PATH_VERBS] = "verbs",
		[FI_KEEL_DATA_PATH_EXTENDED] = "extended",
		[FI_KEEL_DATA_PATH_DIRECT] = "direct",
	};

	return look_up(names, COUNT_OF(names), kind);
}

const char *replay_name(uint32_t replay)
{
	static const char *const names[] = {
		[FI_KEEL_REPLAY_UNTESTED] = "untested",
		[FI_KEEL_REPLAY_EXACT] = "exact",
		[FI_KEEL_REPLAY_UNSUPPORTED] = "unsupported",
		[FI_KEEL_REPLAY_FAILED] = "failed",
	};

	return look_up(names, COUNT_OF(names), replay);
}

const char *state_name(uint32_t state)
{
	static const char *const names[] = {
		[FI_KEEL_STATE_ABSENT] = "absent",
		[FI_KEEL_STATE_DOWN] = "down",
		[FI_KEEL_STATE_UP] = "up",
		[FI_KEEL_STATE_FAILED] = "failed",
	};

	return look_up(names, COUNT_OF(names), state);
}

const char *source_name(uint32_t source)
{
	static const char *const names[] = {
		[FI_KEEL_SOURCE_VERBS] = "verbs",
		[FI_KEEL_SOURCE_NETLINK] = "netlink",
		[FI_KEEL_SOURCE_RETRY] = "retry",
		[FI_KEEL_SOURCE_TIMER] = "timer",
	};

	return look_up(names, COUNT_OF(names), source);
}

const char *link_name(uint32_t link)
{
	static const char *const names[] = {
		[FI_KEEL_LINK_INFINIBAND] = "infiniband",
		[FI_KEEL_LINK_ROCE] = "roce",
		[FI_KEEL_LINK_IWARP] = "iwarp",
	};

	return look_up(names, COUNT_OF(names), link);
}

const char *gid_type_name(uint32_t type)
{
	static const char *const names[] = {
		[FI_KEEL_GID_NONE] = "",	   [FI_KEEL_GID_IB] = "ib",
		[FI_KEEL_GID_ROCE_V1] = "roce_v1", [FI_KEEL_GID_ROCE_V2] = "roce_v2",
		[FI_KEEL_GID_IP] = "ip",
	};

	return look_up(names, COUNT_OF(names), type);
}

struct address_text gid_text(const struct fi_keel_address *address)
{
	struct address_text result = { "" };

	if (address->type != FI_KEEL_GID_NONE)
		inet_ntop(AF_INET6, address->raw, result.text, sizeof(result.text));
	return result;
}

struct address_text address_text(const struct fi_keel_address *address)
{
	struct address_text result = { "" };
	struct in6_addr host;

	memcpy(&host, address->raw, sizeof(host));
	if (address->type == FI_KEEL_GID_NONE || !IN6_IS_ADDR_V4MAPPED(&host))
		return gid_text(address);
	inet_ntop(AF_INET, &host.s6_addr[12], result.text, sizeof(result.text));
	return result;
}
