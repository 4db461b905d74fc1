/* SPDX-License-Identifier: BSD-2-Clause */
#include "rdm/hello.h"

#include <string.h>

enum {
	FLAG_MIRROR = 1 << 0,
	FLAG_COUNTS_RMA = 1 << 1,
	FLAG_MOVES = 1 << 2,
	FLAG_SPARE_RAIL = 1 << 3,
	FLAG_SPARE_ADAPTER = 1 << 4,
	FLAG_HOLDS = 1 << 5,
};

struct wire_hello {
	uint64_t session;
	uint64_t your_session;
	uint32_t epoch;
	uint32_t received;
	uint32_t buffer_size;
	uint8_t window;
	uint8_t flags;
	uint16_t port;
	uint8_t host[16];
};

static_assert(sizeof(struct wire_hello) == 48, "the wire format has no padding");
static_assert(sizeof(struct wire_hello) <= KEEL_PRIVATE_DATA_SIZE, "a hello fits rdma_connect()");

struct keel_private_data keel_hello_encode(const struct keel_hello *hello)
{
	struct keel_private_data data = { .len = sizeof(struct wire_hello) };
	struct wire_hello wire = {
		.session = htole64(hello->session),
		.your_session = htole64(hello->your_session),
		.epoch = htole32(hello->epoch),
		.received = htole32(hello->terms.received),
		.buffer_size = htole32(hello->terms.buffer_size),
		.window = hello->terms.window,
		.flags = (hello->mirror ? FLAG_MIRROR : 0) |
			 (hello->terms.counts_rma ? FLAG_COUNTS_RMA : 0) |
			 (hello->terms.moves ? FLAG_MOVES : 0) |
			 (hello->terms.holds ? FLAG_HOLDS : 0) |
			 (hello->from_spare_rail ? FLAG_SPARE_RAIL : 0) |
			 (hello->terms.on_spare_adapter ? FLAG_SPARE_ADAPTER : 0),
		.port = htole16(hello->name.port),
	};

	memcpy(wire.host, hello->name.host, sizeof(wire.host));
	memcpy(data.bytes, &wire, sizeof(wire));
	return data;
}

bool keel_hello_decode(struct keel_hello *hello, const struct keel_private_data *data)
{
	struct wire_hello wire;

	if (data->len != sizeof(wire))
		return false;
	memcpy(&wire, data->bytes, sizeof(wire));
	*hello = (struct keel_hello){
		.session = le64toh(wire.session),
		.your_session = le64toh(wire.your_session),
		.epoch = le32toh(wire.epoch),
		.terms = { le32toh(wire.received), wire.window, le32toh(wire.buffer_size),
			   wire.flags & FLAG_COUNTS_RMA, wire.flags & FLAG_MOVES,
			   wire.flags & FLAG_HOLDS, wire.flags & FLAG_SPARE_ADAPTER },
		.name.port = le16toh(wire.port),
		.mirror = wire.flags & FLAG_MIRROR,
		.from_spare_rail = wire.flags & FLAG_SPARE_RAIL,
	};
	memcpy(hello->name.host, wire.host, sizeof(wire.host));
	return hello->session && hello->name.port && keel_terms_can_work(&hello->terms);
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

struct keel_private_data keel_knock_encode(const struct keel_knock *knock)
{
	struct keel_private_data data = { .len = 2 * KEEL_WIRE_NAME_SIZE };

	keel_name_encode(data.bytes, &knock->from);
	keel_name_encode(data.bytes + KEEL_WIRE_NAME_SIZE, &knock->to);
	return data;
}

bool keel_knock_decode(struct keel_knock *knock, const struct keel_private_data *data)
{
	if (data->len != 2 * KEEL_WIRE_NAME_SIZE)
		return false;
	knock->from = keel_name_decode(data->bytes);
	knock->to = keel_name_decode(data->bytes + KEEL_WIRE_NAME_SIZE);
	return true;
}
