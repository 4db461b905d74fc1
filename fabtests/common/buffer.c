/* SPDX-License-Identifier: BSD-2-Clause */
#include "buffer.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "device.h"
#include "owned.h"

#define GAP 24

/* Patterns are slices of one ring of noise. Its length is prime, so no chunk size aliases it. */
#define RING_LEN 65521

static uint8_t noise[RING_LEN];
static const uint8_t zeros[RING_LEN];

__attribute__((constructor)) static void make_noise(void)
{
	uint32_t state = 1;

	for (size_t i = 0; i < RING_LEN; i++) {
		state = state * 1664525 + 1013904223;
		noise[i] = 1 + (state >> 16) % 255;
	}
}

size_t buffer_iov(struct buffer buf, struct iovec iov[MAX_PIECES])
{
	size_t count = buf.data ? MAX(buf.pieces, 1) : 0;

	require(count <= MAX_PIECES);
	for (size_t i = 0; i < count; i++) {
		size_t start = buf.len * i / count;

		iov[i].iov_base = buf.data + start + i * GAP;
		iov[i].iov_len = buf.len * (i + 1) / count - start;
	}
	return count;
}

/* Writes the pattern, or compares with it. Block copies keep this cheap under emulation. */
static bool walk(struct buffer buf, unsigned int seed, bool write)
{
	const uint8_t *ring = seed ? noise : zeros;
	size_t at = (size_t)seed * 7919 % RING_LEN;
	struct iovec iov[MAX_PIECES];
	size_t count = buffer_iov(host_view(buf), iov);

	for (size_t i = 0; i < count; i++) {
		uint8_t *data = iov[i].iov_base;

		for (size_t left = iov[i].iov_len; left;) {
			size_t len = MIN(left, RING_LEN - at);

			if (write)
				memcpy(data, ring + at, len);
			else if (memcmp(data, ring + at, len) != 0)
				return false;
			data += len;
			left -= len;
			at = (at + len) % RING_LEN;
		}
	}
	return true;
}

struct buffer fill(struct buffer buf, unsigned int seed)
{
	walk(buf, seed, true);
	buf.seed = seed;
	return buf;
}

bool holds(struct buffer buf, unsigned int seed)
{
	return walk(buf, seed, false);
}

struct buffer buffer_new(struct node *node, struct buffer buf)
{
	static uint64_t requested_key;
	int mr_mode = node->info->domain_attr->mr_mode;
	size_t span = buf.len + MAX(buf.pieces, 1) * GAP;
	uint64_t local = mr_mode & FI_MR_LOCAL ? LOCAL_RIGHTS : 0;

	if (node->on_device && !buf.on_host) {
		const struct device_memory memory = device_alloc(span);

		buf.data = memory.pointer;
		buf.view = memory.view - memory.pointer;
		buf.mr = device_register(node, memory, 0, span, LOCAL_RIGHTS | buf.access,
					 ++requested_key);
		buf.desc = fi_mr_desc(buf.mr);
		buf.key = fi_mr_key(buf.mr);
		buf.addr = mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)buf.data : 0;
		close(memory.fd);
		return fill(buf, buf.seed);
	}
	buf.data = scratch(span);
	if (buf.seed)
		fill(buf, buf.seed);
	if (!local && !buf.access)
		return buf;

	must(fi_mr_reg(node->domain, buf.data, span, local | buf.access, 0, ++requested_key, 0,
		       &buf.mr, NULL));
	own(&buf.mr->fid);
	buf.desc = local ? fi_mr_desc(buf.mr) : NULL;
	buf.key = fi_mr_key(buf.mr);
	buf.addr = mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)buf.data : 0;
	return buf;
}

struct buffer slice(struct buffer buf, size_t offset, size_t len)
{
	require(buf.pieces <= 1 && offset + len <= buf.len);
	buf.data += offset;
	buf.addr += offset;
	buf.len = len;
	return buf;
}

struct buffer slot(struct buffer buf, size_t index, size_t len)
{
	return slice(buf, index * len, len);
}
