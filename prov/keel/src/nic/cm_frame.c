/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/cm_frame.h"

#include <endian.h>
#include <string.h>

#include "nic/cause.h"
#include "util/compiler.h"
#include "util/log.h"

/* For AF_IB the kernel reads the first two bytes: it needs a 0, then no IP version. */
static const uint8_t frame_magic[] = { 0x00, 0xee, 'k' };

#define FRAME_HEADER_SIZE offsetof(struct keel_cm_frame, data.bytes)

struct __attribute__((packed)) trailer {
	uint64_t addr;
	uint32_t rkey;
};

uint8_t keel_cm_frame_write(struct keel_cm_frame *frame, enum keel_service service,
			    const void *data, size_t len, const struct ibv_mr *scratch)
{
	size_t size = FRAME_HEADER_SIZE + len;
	struct trailer trailer;

	memcpy(frame->magic, frame_magic, sizeof(frame_magic));
	frame->service = service;
	frame->version = KEEL_PROTOCOL_VERSION;
	frame->data.len = len;
	if (len)
		memcpy(frame->data.bytes, data, len);
	if (!scratch)
		return size;
	trailer = (struct trailer){ htole64((uintptr_t)scratch->addr), htole32(scratch->rkey) };
	memcpy((uint8_t *)frame + size, &trailer, sizeof(trailer));
	return size + sizeof(trailer);
}

static size_t mtu_offset(const struct keel_private_data *data)
{
	return FRAME_HEADER_SIZE + data->len + sizeof(struct trailer);
}

uint8_t keel_cm_frame_write_mtu(struct keel_cm_frame *frame, size_t size, uint8_t mtu)
{
	size_t offset = mtu_offset(&frame->data);

	memset((uint8_t *)frame + size, 0, offset - size);
	((uint8_t *)frame)[offset] = mtu;
	return offset + 1;
}

uint8_t keel_cm_frame_read_mtu(const struct rdma_conn_param *param,
			       const struct keel_private_data *data)
{
	size_t offset = mtu_offset(data);

	return offset < param->private_data_len ? ((const uint8_t *)param->private_data)[offset]
						: 0;
}

bool keel_cm_frame_is_in(const struct rdma_conn_param *param)
{
	return param->private_data_len >= FRAME_HEADER_SIZE &&
	       !memcmp(param->private_data, frame_magic, sizeof(frame_magic));
}

int keel_cm_frame_read(struct keel_private_data *data, struct keel_remote_scratch *scratch,
		       const struct rdma_conn_param *param, enum keel_service service,
		       const union keel_addr *peer)
{
	size_t size = keel_min(param->private_data_len, FRAME_HEADER_SIZE + KEEL_PRIVATE_DATA_SIZE);
	struct keel_cm_frame frame = { 0 };
	struct trailer trailer = { 0 };

	data->len = 0;
	if (!keel_cm_frame_is_in(param))
		return KEEL_CAUSE_FOREIGN;
	memcpy(&frame, param->private_data, size);
	/* First, because another version may have other services. */
	if (frame.version != KEEL_PROTOCOL_VERSION) {
		keel_warn(EP_CTRL,
			  "%s speaks version %u of keel's protocol, and this host version %u; "
			  "install the same keel on both",
			  keel_addr_text(peer).text, frame.version, KEEL_PROTOCOL_VERSION);
		return KEEL_CAUSE_VERSION;
	}
	if (frame.service != service || frame.data.len > size - FRAME_HEADER_SIZE)
		return KEEL_CAUSE_FOREIGN;
	*data = frame.data;
	size = FRAME_HEADER_SIZE + data->len;
	if (param->private_data_len >= size + sizeof(trailer))
		memcpy(&trailer, (const uint8_t *)param->private_data + size, sizeof(trailer));
	*scratch = (struct keel_remote_scratch){ le64toh(trailer.addr), le32toh(trailer.rkey) };
	return KEEL_CAUSE_NONE;
}
