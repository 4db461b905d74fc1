/* SPDX-License-Identifier: BSD-2-Clause */
#include "wire.h"

#include <string.h>

#include "../common/buffer.h"

struct private_data frame(char service, const void *data, size_t len)
{
	struct private_data framed = { FRAME_SIZE + len, { 0x00, 0xee, 0x6b, service, 1, len } };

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
	struct hello hello = {
		.session = ++sessions, .epoch = 1, .eager_size = INJECT_LIMIT, .port = name.port
	};

	memcpy(hello.host, name.host, sizeof(hello.host));
	return hello;
}

struct private_data good_frame(const struct mock *mock, char service)
{
	static const uint8_t terms[2];
	struct hello hello = hello_of(mock);

	if (service == 'R')
		return frame(service, &hello, sizeof(hello));
	return frame(service, terms, service == 'F' ? sizeof(terms) : 0);
}
