/* SPDX-License-Identifier: BSD-2-Clause */
#include "wire.h"

#include <string.h>

struct private_data frame(char service, const void *data, size_t len)
{
	struct private_data framed = { FRAME_SIZE + len,
				       { 0x00, 0xee, 0x6b, service, WIRE_VERSION, len } };

	if (len)
		memcpy(framed.bytes + FRAME_SIZE, data, len);
	return framed;
}

struct wire_name wire_name_of(struct name name)
{
	const struct sockaddr_in6 *in6 = (const void *)&name.addr;
	const struct sockaddr_in *in = (const void *)&name.addr;
	struct wire_name wire = { .port = be16toh(in->sin_port) };

	if (name.addr.ss_family == AF_INET)
		memcpy(wire.host, &in->sin_addr, sizeof(in->sin_addr));
	else
		memcpy(wire.host, &in6->sin6_addr, sizeof(in6->sin6_addr));
	return wire;
}

struct hello hello_of(const struct mock *mock)
{
	static uint64_t sessions;
	struct wire_name name = wire_name_of(mock->name);
	struct hello hello = { .session = ++sessions, .epoch = 1, .port = name.port };

	memcpy(hello.host, name.host, sizeof(hello.host));
	return hello;
}

struct private_data good_frame(const struct mock *mock, char service)
{
	static const uint8_t params[2];
	struct hello hello = hello_of(mock);

	if (service == 'R')
		return frame(service, &hello, sizeof(hello));
	return frame(service, params, service == 'F' ? sizeof(params) : 0);
}

const struct packet *await_packet(struct mock *mock, enum packet_type type)
{
	for (uint32_t i = 0;; i++) {
		const struct packet *packet = mock_packet(mock, i);

		if (packet->header.type == type)
			return packet;
	}
}

void await_ack(struct mock *mock, uint32_t ack)
{
	for (uint32_t i = 0;; i++) {
		const struct header *header = mock_packet(mock, i);

		if (header->ack >= ack)
			return;
	}
}
