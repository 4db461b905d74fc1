/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The public header, as programs have been compiled against it. A pin is never changed, except
 * that a reserved field may shrink. The unit suite fails if a name in the header has no pin.
 */
#include <criterion/criterion.h>
#include <rdma/fi_ext_keel.h>
#include <string.h>

#include "util/compiler.h"

#define CONSTANT(name, value)                    \
	{                                        \
		"" #name, (int64_t)(name), value \
	}

static const struct constant {
	const char *name;
	int64_t value, pinned;
} constants[] = {
	CONSTANT(FI_PROV_SPECIFIC_KEEL, 0x4ee0000),
	CONSTANT(FI_KEEL_EQ_SUBSCRIBE, -0x4ee0000),
	CONSTANT(FI_KEEL_EQ_DROPPED, -0x4edffff),
	CONSTANT(FI_KEEL_DEVICES, -0x4edfffe),
	CONSTANT(FI_KEEL_PORTS, -0x4edfffd),
	CONSTANT(FI_KEEL_GIDS, -0x4edfffc),
	CONSTANT(FI_KEEL_DGRAM_TOTALS, -0x4edfffb),
	CONSTANT(FI_KEEL_DOMAIN_TOTALS, -0x4edfffa),
	CONSTANT(FI_KEEL_PEER_TOTALS, -0x4edfff9),
	CONSTANT(FI_KEEL_CHOICES, -0x4edfff8),
	CONSTANT(FI_KEEL_RAIL_TOTALS, -0x4edfff7),
	CONSTANT(FI_KEEL_DATA_PATH, -0x4edfff6),
	CONSTANT(FI_KEEL_OPT_IP_CSUM, -0x4ee0000),
	CONSTANT(FI_KEEL_OPT_TX_CSUM, -0x4edffff),
	CONSTANT(FI_KEEL_OPT_RX_CSUM, -0x4edfffe),
	CONSTANT(FI_KEEL_OPT_MAX_PAYLOAD, -0x4edfffd),
	CONSTANT(FI_KEEL_PORT_DOWN, 0x4ee0000),
	CONSTANT(FI_KEEL_PORT_UP, 0x4ee0001),
	CONSTANT(FI_KEEL_ADDR_CHANGE, 0x4ee0002),
	CONSTANT(FI_KEEL_LID_CHANGE, 0x4ee0003),
	CONSTANT(FI_KEEL_PKEY_CHANGE, 0x4ee0004),
	CONSTANT(FI_KEEL_SM_CHANGE, 0x4ee0005),
	CONSTANT(FI_KEEL_DEVICE_FAILED, 0x4ee0006),
	CONSTANT(FI_KEEL_DEVICE_ADDED, 0x4ee0007),
	CONSTANT(FI_KEEL_DEVICE_REMOVED, 0x4ee0008),
	CONSTANT(FI_KEEL_CSUM_PASSED, 0x4ee0009),
	CONSTANT(FI_KEEL_CSUM_FAILED, 0x4ee000a),
	CONSTANT(FI_KEEL_PEER_SUSPENDED, 0x4ee000b),
	CONSTANT(FI_KEEL_PEER_RESUMED, 0x4ee000c),
	CONSTANT(FI_KEEL_PEER_MOVED, 0x4ee000d),
	CONSTANT(FI_KEEL_PEER_FAILED, 0x4ee000e),
	CONSTANT(FI_KEEL_SUB_PORTS, 0x1ff),
	CONSTANT(FI_KEEL_SUB_CSUM, 0x600),
	CONSTANT(FI_KEEL_SUB_PEERS, 0x7800),
	CONSTANT(FI_KEEL_SUB_ALL, -1),
	CONSTANT(FI_KEEL_ENTRY_MAX, 512),
	CONSTANT(FI_KEEL_NAME_MAX, 64),
	CONSTANT(FI_KEEL_INTERFACE_MAX, 16),
	CONSTANT(FI_KEEL_STATE_ABSENT, 0),
	CONSTANT(FI_KEEL_STATE_DOWN, 1),
	CONSTANT(FI_KEEL_STATE_UP, 2),
	CONSTANT(FI_KEEL_STATE_FAILED, 3),
	CONSTANT(FI_KEEL_SOURCE_VERBS, 1),
	CONSTANT(FI_KEEL_SOURCE_NETLINK, 2),
	CONSTANT(FI_KEEL_SOURCE_RETRY, 3),
	CONSTANT(FI_KEEL_SOURCE_TIMER, 4),
	CONSTANT(FI_KEEL_GID_NONE, 0),
	CONSTANT(FI_KEEL_GID_IB, 1),
	CONSTANT(FI_KEEL_GID_ROCE_V1, 2),
	CONSTANT(FI_KEEL_GID_ROCE_V2, 3),
	CONSTANT(FI_KEEL_GID_IP, 4),
	CONSTANT(FI_KEEL_LINK_INFINIBAND, 1),
	CONSTANT(FI_KEEL_LINK_ROCE, 2),
	CONSTANT(FI_KEEL_LINK_IWARP, 3),
	CONSTANT(FI_KEEL_PORT_GID_MISSING, 1),
	CONSTANT(FI_KEEL_OFFERED, 0),
	CONSTANT(FI_KEEL_OFFER_OTHER_SUBNET, 1),
	CONSTANT(FI_KEEL_OFFER_OTHER_FAMILY, 2),
	CONSTANT(FI_KEEL_OFFER_OTHER_LINK, 3),
	CONSTANT(FI_KEEL_OFFER_SLOWER, 4),
	CONSTANT(FI_KEEL_OFFER_NAMESPACE, 5),
	CONSTANT(FI_KEEL_OFFER_LINK_LOCAL, 6),
	CONSTANT(FI_KEEL_OFFER_NOT_ASKED_FOR, 7),
	CONSTANT(FI_KEEL_OFFER_DOWN, 8),
	CONSTANT(FI_KEEL_OFFER_NOT_NAMED, 9),
	CONSTANT(FI_KEEL_CHOICE_SPARE, 1),
	CONSTANT(FI_KEEL_RAIL_STRIPED, 1),
	CONSTANT(FI_KEEL_FABRIC_MAX, 96),
	CONSTANT(FI_KEEL_CSUM_OFF, 0),
	CONSTANT(FI_KEEL_CSUM_SOFTWARE, 1),
	CONSTANT(FI_KEEL_CSUM_ADAPTER, 2),
	CONSTANT(FI_KEEL_VERIFIED_BY_ADAPTER, 0),
	CONSTANT(FI_KEEL_VERIFIED_IN_SOFTWARE, 1),
	CONSTANT(FI_KEEL_NO_SUM_SENT, 2),
	CONSTANT(FI_KEEL_BAD_IP_HEADER, 3),
	CONSTANT(FI_KEEL_BAD_UDP_SUM, 4),
	CONSTANT(FI_KEEL_PATH_SPARE, 1),
	CONSTANT(FI_KEEL_CACHE_ON, 0),
	CONSTANT(FI_KEEL_CACHE_OFF, 1),
	CONSTANT(FI_KEEL_CACHE_UNAVAILABLE, 2),
	CONSTANT(FI_KEEL_DATA_PATH_VERBS, 1),
	CONSTANT(FI_KEEL_DATA_PATH_EXTENDED, 2),
	CONSTANT(FI_KEEL_DATA_PATH_DIRECT, 3),
	CONSTANT(FI_KEEL_REPLAY_UNTESTED, 0),
	CONSTANT(FI_KEEL_REPLAY_EXACT, 1),
	CONSTANT(FI_KEEL_REPLAY_UNSUPPORTED, 2),
	CONSTANT(FI_KEEL_REPLAY_FAILED, 3),
	CONSTANT(FI_KEEL_SUB(FI_KEEL_PEER_MOVED), 0x2000),
};

#define STRUCT(type, size)                                                  \
	{                                                                   \
		"fi_keel_" #type, 0, 0, sizeof(struct fi_keel_##type), size \
	}
#define FIELD(type, field, offset, size)                                                     \
	{                                                                                    \
		"fi_keel_" #type "." #field, offsetof(struct fi_keel_##type, field), offset, \
			sizeof(__typeof__(((struct fi_keel_##type *)NULL)->field)), size     \
	}

/* Where pointers have 64 bits. */
static const struct layout {
	const char *name;
	size_t offset, pinned_offset, size, pinned_size;
} layouts[] = {
	STRUCT(address, 24),
	FIELD(address, raw, 0, 16),
	FIELD(address, type, 16, 4),
	FIELD(address, ifindex, 20, 4),

	STRUCT(entry, 56),
	FIELD(entry, eq, 0, 24),
	FIELD(entry, size, 24, 4),
	FIELD(entry, source, 28, 4),
	FIELD(entry, sequence, 32, 8),
	FIELD(entry, dropped, 40, 8),
	FIELD(entry, time, 48, 8),

	STRUCT(port_entry, 192),
	FIELD(port_entry, head, 0, 56),
	FIELD(port_entry, device, 56, 64),
	FIELD(port_entry, port, 120, 4),
	FIELD(port_entry, old_state, 124, 4),
	FIELD(port_entry, new_state, 128, 4),
	FIELD(port_entry, old_value, 132, 4),
	FIELD(port_entry, new_value, 136, 4),
	FIELD(port_entry, flags, 140, 4),
	FIELD(port_entry, old_address, 144, 24),
	FIELD(port_entry, new_address, 168, 24),

	STRUCT(list, 32),
	FIELD(list, items, 0, 8),
	FIELD(list, item_size, 8, 8),
	FIELD(list, count, 16, 8),
	FIELD(list, sequence, 24, 8),

	STRUCT(device, 992),
	FIELD(device, name, 0, 64),
	FIELD(device, state, 64, 4),
	FIELD(device, error, 68, 4),
	FIELD(device, vendor_id, 72, 4),
	FIELD(device, part_id, 76, 4),
	FIELD(device, ports, 80, 4),
	FIELD(device, inline_size, 84, 4),
	FIELD(device, numa_node, 88, 4),
	FIELD(device, reserved, 92, 4),
	FIELD(device, driver, 96, 64),
	FIELD(device, firmware, 160, 64),
	FIELD(device, pci_address, 224, 64),
	FIELD(device, offloads, 288, 256),
	FIELD(device, quirks, 544, 256),
	FIELD(device, device_memory, 800, 64),
	FIELD(device, device_memory_obstacle, 864, 128),

	STRUCT(port, 168),
	FIELD(port, device, 0, 64),
	FIELD(port, port, 64, 4),
	FIELD(port, state, 68, 4),
	FIELD(port, link, 72, 4),
	FIELD(port, flags, 76, 4),
	FIELD(port, mtu, 80, 4),
	FIELD(port, lid, 84, 4),
	FIELD(port, sm_lid, 88, 4),
	FIELD(port, reserved, 92, 4),
	FIELD(port, speed, 96, 8),
	FIELD(port, interface, 104, 16),
	FIELD(port, address, 120, 24),
	FIELD(port, gid, 144, 24),

	STRUCT(gid, 96),
	FIELD(gid, device, 0, 64),
	FIELD(gid, port, 64, 4),
	FIELD(gid, index, 68, 4),
	FIELD(gid, address, 72, 24),

	STRUCT(choice, 232),
	FIELD(choice, device, 0, 64),
	FIELD(choice, port, 64, 4),
	FIELD(choice, offer, 68, 4),
	FIELD(choice, flags, 72, 4),
	FIELD(choice, link, 76, 4),
	FIELD(choice, speed, 80, 8),
	FIELD(choice, distance, 88, 4),
	FIELD(choice, pkey, 92, 4),
	FIELD(choice, address, 96, 24),
	FIELD(choice, interface, 120, 16),
	FIELD(choice, fabric, 136, 96),

	STRUCT(csum_entry, 208),
	FIELD(csum_entry, head, 0, 56),
	FIELD(csum_entry, verdict, 56, 4),
	FIELD(csum_entry, reserved, 60, 4),
	FIELD(csum_entry, len, 64, 8),
	FIELD(csum_entry, source, 72, 8),
	FIELD(csum_entry, source_addr, 80, 128),

	STRUCT(rail_totals, 88),
	FIELD(rail_totals, device, 0, 64),
	FIELD(rail_totals, port, 64, 4),
	FIELD(rail_totals, flags, 68, 4),
	FIELD(rail_totals, bytes, 72, 8),
	FIELD(rail_totals, data_path, 80, 4),
	FIELD(rail_totals, reserved, 84, 4),

	STRUCT(dgram_totals, 128),
	FIELD(dgram_totals, verified_by_adapter, 0, 8),
	FIELD(dgram_totals, verified_in_software, 8, 8),
	FIELD(dgram_totals, no_sum_sent, 16, 8),
	FIELD(dgram_totals, bad_ip_header, 24, 8),
	FIELD(dgram_totals, bad_udp_sum, 32, 8),
	FIELD(dgram_totals, truncated, 40, 8),
	FIELD(dgram_totals, fragments, 48, 8),
	FIELD(dgram_totals, foreign, 56, 8),
	FIELD(dgram_totals, wrong_length, 64, 8),
	FIELD(dgram_totals, ip_options, 72, 8),
	FIELD(dgram_totals, reserved, 80, 48),

	STRUCT(peer_entry, 328),
	FIELD(peer_entry, head, 0, 56),
	FIELD(peer_entry, peer, 56, 8),
	FIELD(peer_entry, err, 64, 4),
	FIELD(peer_entry, prov_errno, 68, 4),
	FIELD(peer_entry, outage, 72, 8),
	FIELD(peer_entry, device, 80, 64),
	FIELD(peer_entry, port, 144, 4),
	FIELD(peer_entry, flags, 148, 4),
	FIELD(peer_entry, local, 152, 24),
	FIELD(peer_entry, remote, 176, 24),
	FIELD(peer_entry, peer_addr, 200, 128),

	STRUCT(peer_totals, 192),
	FIELD(peer_totals, suspended, 0, 8),
	FIELD(peer_totals, resumed, 8, 8),
	FIELD(peer_totals, moved, 16, 8),
	FIELD(peer_totals, failed, 24, 8),
	FIELD(peer_totals, attempts, 32, 8),
	FIELD(peer_totals, replayed, 40, 8),
	FIELD(peer_totals, probes, 48, 8),
	FIELD(peer_totals, peers, 56, 8),
	FIELD(peer_totals, connected, 64, 8),
	FIELD(peer_totals, on_spare_path, 72, 8),
	FIELD(peer_totals, parked, 80, 8),
	FIELD(peer_totals, local, 88, 8),
	FIELD(peer_totals, reserved, 96, 96),

	STRUCT(domain_totals, 192),
	FIELD(domain_totals, bytes_copied, 0, 8),
	FIELD(domain_totals, bytes_zero_copy, 8, 8),
	FIELD(domain_totals, registrations, 16, 8),
	FIELD(domain_totals, cache_hits, 24, 8),
	FIELD(domain_totals, cache_evictions, 32, 8),
	FIELD(domain_totals, cache_invalidations, 40, 8),
	FIELD(domain_totals, cached_regions, 48, 8),
	FIELD(domain_totals, cached_bytes, 56, 8),
	FIELD(domain_totals, windows_bound, 64, 8),
	FIELD(domain_totals, windows_registered, 72, 8),
	FIELD(domain_totals, cache, 80, 4),
	FIELD(domain_totals, reserved32, 84, 4),
	FIELD(domain_totals, bytes_local, 88, 8),
	FIELD(domain_totals, unexpected, 96, 8),
	FIELD(domain_totals, reconnections, 104, 8),
	FIELD(domain_totals, parkings, 112, 8),
	FIELD(domain_totals, reserved, 120, 72),

	STRUCT(data_path, 128),
	FIELD(data_path, kind, 0, 4),
	FIELD(data_path, replay, 4, 4),
	FIELD(data_path, obstacle, 8, 120),

	STRUCT(window_attr, 56),
	FIELD(window_attr, base, 0, 8),
	FIELD(window_attr, buf, 8, 8),
	FIELD(window_attr, len, 16, 8),
	FIELD(window_attr, access, 24, 8),
	FIELD(window_attr, ep, 32, 8),
	FIELD(window_attr, context, 40, 8),
	FIELD(window_attr, flags, 48, 8),

	STRUCT(ops_domain, 16),
	FIELD(ops_domain, size, 0, 8),
	FIELD(ops_domain, window_open, 8, 8),
};

Test(header, constants_keep_their_values)
{
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(constants); i++)
		cr_expect_eq(constants[i].value, constants[i].pinned, "%s has changed",
			     constants[i].name);
	cr_expect_str_eq(FI_KEEL_DOMAIN_OPS, "keel domain ops");
}

Test(header, structs_keep_their_layouts)
{
	if (sizeof(void *) != 8)
		cr_skip("the layouts are pinned for 64-bit hosts");
	for (size_t i = 0; i < KEEL_ARRAY_SIZE(layouts); i++) {
		const struct layout *layout = &layouts[i];

		cr_expect(layout->offset == layout->pinned_offset &&
				  layout->size == layout->pinned_size,
			  "%s now has %zu bytes at %zu", layout->name, layout->size,
			  layout->offset);
	}
}

/* So a new field cannot hide in padding, or go without a pin when its struct's size is updated. */
Test(header, every_byte_of_each_struct_is_in_a_pinned_field)
{
	const struct layout *end = layouts + KEEL_ARRAY_SIZE(layouts);

	for (const struct layout *whole = layouts, *field; whole < end; whole = field) {
		size_t covered = 0;

		for (field = whole + 1; field < end && strchr(field->name, '.'); field++)
			covered += field->pinned_size;
		cr_expect_eq(covered, whole->pinned_size, "%s has a gap", whole->name);
	}
}
