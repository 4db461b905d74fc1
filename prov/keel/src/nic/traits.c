/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/traits.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/compiler.h"

enum {
	VENDOR_MELLANOX = 0x02c9,
	VENDOR_MELLANOX_PCI = 0x15b3,
	VENDOR_QLOGIC = 0x1077,
	VENDOR_CHELSIO = 0x1425,
	VENDOR_BROADCOM = 0x14e4,
	VENDOR_HUAWEI = 0x19e5,
	VENDOR_AMAZON = 0x1d0f,
	VENDOR_ALIBABA = 0x1ded,
	VENDOR_INTEL = 0x8086,
	VENDOR_SOFT_IWARP = 0x626d74,
	VENDOR_SOFT_ROCE = 0xffffff,
};

/* The first row that fits is used. Device names are no key, because udev changes them. */
static const struct quirk {
	uint32_t vendor;
	bool iwarp_only;
	int max_sge; /* tells generations apart; 0 fits any */
	uint32_t max_inline;
	unsigned int lacks;
	size_t max_region; /* 0: as reported */
} quirks[] = {
	/* They take more, but less at great depths, and every work request grows with it. */
	{ .vendor = VENDOR_MELLANOX, .max_inline = 256 },
	{ .vendor = VENDOR_MELLANOX_PCI, .max_inline = 256 },
	/* Each refusal is also an error line in the kernel's log. */
	{ .vendor = VENDOR_QLOGIC, .iwarp_only = true, .max_inline = 128 },
	{ .vendor = VENDOR_QLOGIC, .max_inline = 256 },
	{ .vendor = VENDOR_CHELSIO, .max_inline = 280 },
	{ .vendor = VENDOR_BROADCOM, .max_inline = 96 },
	/* Older hardware takes 32, and lowers the request without failing. */
	{ .vendor = VENDOR_HUAWEI, .max_inline = 1024 },
	{ .vendor = VENDOR_AMAZON, .lacks = KEEL_LACKS_RC },
	{ .vendor = VENDOR_ALIBABA, .max_inline = 96 },
	{ .vendor = VENDOR_INTEL, .max_sge = 3, .max_inline = 48 },
	{ .vendor = VENDOR_INTEL, .max_sge = 13, .max_inline = 101 },
	{ .vendor = VENDOR_INTEL, .max_sge = 14, .max_inline = 216 },
	{ .vendor = VENDOR_SOFT_IWARP, .max_inline = 80 },
	/* It advertises no limit, and fails a larger region with a kernel warning. */
	{ .vendor = VENDOR_SOFT_ROCE, .max_inline = 512, .max_region = KEEL_GIB },
};

static const struct quirk *find_quirk(const struct keel_traits *traits)
{
	static const struct quirk unknown = { .max_inline = KEEL_INLINE_UNKNOWN };

	for (size_t i = 0; i < KEEL_ARRAY_SIZE(quirks); i++) {
		const struct quirk *quirk = &quirks[i];

		if (quirk->vendor == traits->attr.vendor_id &&
		    (!quirk->iwarp_only || traits->iwarp) &&
		    (!quirk->max_sge || quirk->max_sge == traits->attr.max_sge))
			return quirk;
	}
	return &unknown;
}

void keel_traits_derive(struct keel_traits *traits)
{
	const struct quirk *quirk = find_quirk(traits);

	traits->max_inline = quirk->max_inline;
	traits->max_region = keel_min(traits->attr.max_mr_size,
				      quirk->max_region ? quirk->max_region : SIZE_MAX);
	traits->lacks = quirk->lacks;
	if (!traits->attr.max_srq)
		traits->lacks |= KEEL_LACKS_SRQ;
	/* Immediate data is an extension of iWARP, which no verb reports. */
	if (traits->iwarp)
		traits->lacks |= KEEL_LACKS_RNR | KEEL_LACKS_REMOTE_ACK |
				 KEEL_LACKS_LOCAL_READ_SINK | KEEL_LACKS_SEND_IMM;
}

int keel_traits_query(struct keel_traits *traits, struct ibv_context *context)
{
	int ret;

	memset(traits, 0, sizeof(*traits));
	ret = ibv_query_device(context, &traits->attr);
	if (ret)
		return -abs(ret);
	snprintf(traits->name, sizeof(traits->name), "%s", ibv_get_device_name(context->device));
	traits->iwarp = context->device->transport_type == IBV_TRANSPORT_IWARP;
	keel_traits_derive(traits);
	return 0;
}
