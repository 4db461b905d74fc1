/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/hello.h"

#include <string.h>

#define UNDRAINED_SHIFT 24
#define CONTEXT_BITS 6
#define LANE_SHIFT 12
#define UNCOUNTED_MASK ((1 << LANE_SHIFT) - 1)

enum {
	FLAG_LOOPBACK = 1 << 0,
	FLAG_COUNTS_RMA = 1 << 1,
	FLAG_SPARE_RAIL = 1 << 2,
	FLAG_TRANSLATES_KEYS = 1 << 3,
	FLAG_REPEATS_WRITES = 1 << 4,
	FLAG_COMPANION = 1 << 5,
	FLAG_HAS_HMEM = 1 << 6,
};

struct __attribute__((packed)) wire_hello {
	uint64_t session;
	uint64_t your_session;
	uint32_t epoch; /* in the low bits; then the sender's context, and the receiver's */
	uint32_t ack;
	uint8_t credits;
	uint8_t flags;
	uint16_t port;
	uint8_t host[16];
	uint32_t wire_packets; /* in the low 24 bits; the undrained connections in the rest */
	uint16_t uncounted;    /* in the low 12 bits; the lane in the rest */
};

static_assert(sizeof(struct wire_hello) <= KEEL_PRIVATE_DATA_SIZE, "a hello fits rdma_connect()");
static_assert(KEEL_MAX_CONTEXTS == 1 << CONTEXT_BITS && KEEL_EPOCH_BITS + 2 * CONTEXT_BITS == 32,
	      "a hello can name every context, and no other");
static_assert(KEEL_MAX_LANES == UINT16_MAX >> LANE_SHIFT,
	      "a hello can name every lane, and no other");

struct keel_private_data keel_hello_encode(const struct keel_hello *hello)
{
	const struct keel_link_params *link = &hello->params.link;
	struct keel_private_data data = { .len = sizeof(struct wire_hello) };
	struct wire_hello wire = {
		.session = htole64(hello->session),
		.your_session = htole64(hello->your_session),
		.epoch = htole32(hello->epoch | (uint32_t)hello->context << KEEL_EPOCH_BITS |
				 (uint32_t)hello->your_context << (KEEL_EPOCH_BITS + CONTEXT_BITS)),
		.ack = htole32(link->ack),
		.credits = link->credits,
		.flags = (hello->role & KEEL_ROLE_LOOPBACK ? FLAG_LOOPBACK : 0) |
			 (hello->role & KEEL_ROLE_COMPANION ? FLAG_COMPANION : 0) |
			 (hello->params.counts_rma ? FLAG_COUNTS_RMA : 0) |
			 (hello->params.has_hmem ? FLAG_HAS_HMEM : 0) |
			 (hello->from_spare_rail ? FLAG_SPARE_RAIL : 0) |
			 (hello->params.translates_keys ? FLAG_TRANSLATES_KEYS : 0) |
			 (link->repeats_writes ? FLAG_REPEATS_WRITES : 0),
		.port = htole16(hello->name.port),
		.wire_packets = htole32((link->rx_totals.wire_packets & KEEL_PSN_MASK) |
					(uint32_t)link->rx_totals.undrained << UNDRAINED_SHIFT),
		.uncounted = htole16((link->rx_totals.uncounted & UNCOUNTED_MASK) |
				     hello->lane << LANE_SHIFT),
	};

	memcpy(wire.host, hello->name.host, sizeof(wire.host));
	memcpy(data.bytes, &wire, sizeof(wire));
	return data;
}

bool keel_hello_decode(struct keel_hello *hello, const struct keel_private_data *data)
{
	struct wire_hello wire;

	if (data->len < sizeof(wire))
		return false;
	memcpy(&wire, data->bytes, sizeof(wire));
	*hello = (struct keel_hello){
		.session = le64toh(wire.session),
		.your_session = le64toh(wire.your_session),
		.epoch = le32toh(wire.epoch) & KEEL_EPOCH_MASK,
		.context = (le32toh(wire.epoch) >> KEEL_EPOCH_BITS) % KEEL_MAX_CONTEXTS,
		.your_context = le32toh(wire.epoch) >> (KEEL_EPOCH_BITS + CONTEXT_BITS),
		.params.link = { le32toh(wire.ack),
				 wire.credits,
				 { le32toh(wire.wire_packets) & KEEL_PSN_MASK,
				   le16toh(wire.uncounted) & UNCOUNTED_MASK,
				   le32toh(wire.wire_packets) >> UNDRAINED_SHIFT },
				 wire.flags & FLAG_REPEATS_WRITES },
		.params.counts_rma = wire.flags & FLAG_COUNTS_RMA,
		.params.has_hmem = wire.flags & FLAG_HAS_HMEM,
		.params.translates_keys = wire.flags & FLAG_TRANSLATES_KEYS,
		.name.port = le16toh(wire.port),
		.role = (wire.flags & FLAG_LOOPBACK ? KEEL_ROLE_LOOPBACK : 0) |
			(wire.flags & FLAG_COMPANION ? KEEL_ROLE_COMPANION : 0),
		.from_spare_rail = wire.flags & FLAG_SPARE_RAIL,
		.lane = le16toh(wire.uncounted) >> LANE_SHIFT,
	};
	memcpy(hello->name.host, wire.host, sizeof(wire.host));
	return hello->session && hello->name.port && keel_conn_params_are_valid(&hello->params);
}

bool keel_hello_decode_local(struct keel_hello *hello, const struct keel_private_data *data)
{
	return keel_hello_decode(hello, data) && !hello->params.link.credits && !hello->lane &&
	       !(hello->role & KEEL_ROLE_COMPANION);
}

void keel_name_encode(void *bytes, const struct keel_name *name)
{
	uint16_t port = htole16(name->port);

	memcpy(bytes, name->host, sizeof(name->host));
	memcpy((char *)bytes + sizeof(name->host), &port, sizeof(port));
}

struct keel_name keel_name_decode(const void *bytes)
{
	struct keel_name name;

	memcpy(name.host, bytes, sizeof(name.host));
	memcpy(&name.port, (const char *)bytes + sizeof(name.host), sizeof(name.port));
	name.port = le16toh(name.port);
	return name;
}

struct keel_private_data keel_probe_req_encode(const struct keel_probe_req *probe)
{
	struct keel_private_data data = { .len = 2 * KEEL_WIRE_NAME_SIZE };

	keel_name_encode(data.bytes, &probe->from);
	keel_name_encode(data.bytes + KEEL_WIRE_NAME_SIZE, &probe->to);
	return data;
}

bool keel_probe_req_decode(struct keel_probe_req *probe, const struct keel_private_data *data)
{
	if (data->len != 2 * KEEL_WIRE_NAME_SIZE)
		return false;
	probe->from = keel_name_decode(data->bytes);
	probe->to = keel_name_decode(data->bytes + KEEL_WIRE_NAME_SIZE);
	return true;
}
