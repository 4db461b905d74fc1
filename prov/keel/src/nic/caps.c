/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/caps.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/compiler.h"

enum {
	VENDOR_MELLANOX = 0x02c9,
	VENDOR_MELLANOX_PCI = 0x15b3,
	VENDOR_QLOGIC = 0x1077,
	VENDOR_MICROSOFT = 0x1414,
	VENDOR_CHELSIO = 0x1425,
	VENDOR_BROADCOM = 0x14e4,
	VENDOR_HUAWEI = 0x19e5,
	VENDOR_AMAZON = 0x1d0f,
	VENDOR_ALIBABA = 0x1ded,
	VENDOR_INTEL = 0x8086,
	VENDOR_SOFT_IWARP = 0x626d74,
	VENDOR_SOFT_ROCE = 0xffffff,
};

enum {
	USUAL_READS = 16
};

/* ConnectX-3, and before it ConnectX and ConnectX-2. */
static bool is_mlx4(uint32_t part_id)
{
	return (part_id >= 0x1002 && part_id <= 0x1010) || (part_id >= 0x6340 && part_id <= 0x67ff);
}

/* The first row that fits is used. Device names are no key, because udev changes them. */
static const struct quirk {
	const char *family;
	uint32_t vendor;
	bool iwarp_only;
	int max_sge; /* tells generations apart; 0 fits any */
	uint32_t max_inline;
	unsigned int quirks;
	size_t max_region;		   /* 0: as reported */
	bool (*is_part)(uint32_t part_id); /* tells families apart; NULL fits any */
	bool sums_on_ud;		   /* UD checksums work as advertised, on InfiniBand */
	bool reports_psn;		   /* as in struct keel_nic_caps */
	bool maps_queues;		   /* the kernel allocates them, so they are not pinned */
	bool has_direct_path, prefers_extended, takes_peer_memory; /* as in struct keel_nic_caps */
} quirks[] = {
	/* These accept more inline data, but less on deep queues, and it enlarges every WQE. */
	{ "mlx4", VENDOR_MELLANOX, .is_part = is_mlx4, .max_inline = 256, .sums_on_ud = true,
	  .takes_peer_memory = true, .reports_psn = true },
	{ "mlx5", VENDOR_MELLANOX, .max_inline = 256, .reports_psn = true, .has_direct_path = true,
	  .prefers_extended = true, .takes_peer_memory = true },
	{ "mlx5", VENDOR_MELLANOX_PCI, .max_inline = 256, .reports_psn = true,
	  .has_direct_path = true, .prefers_extended = true, .takes_peer_memory = true },
	/* Each refusal is also an error line in the kernel's log. */
	{ "qedr", VENDOR_QLOGIC, .iwarp_only = true, .max_inline = 128 },
	{ "qedr", VENDOR_QLOGIC, .max_inline = 256, .quirks = KEEL_QUIRK_NO_UD,
	  .reports_psn = true },
	{ "cxgb4", VENDOR_CHELSIO, .max_inline = 280, .quirks = KEEL_QUIRK_NO_LATE_FLUSH,
	  .maps_queues = true },
	{ "bnxt_re", VENDOR_BROADCOM, .max_inline = 96, .takes_peer_memory = true,
	  .quirks = KEEL_QUIRK_BLAMES_OLDEST, .reports_psn = true },
	/* It grants any inline size, and then ignores IBV_SEND_INLINE. */
	{ "mana", VENDOR_MICROSOFT, .max_inline = 0, .quirks = KEEL_QUIRK_NO_UD },
	/* Older hardware takes 32, and lowers the request without failing. */
	{ "hns", VENDOR_HUAWEI, .max_inline = 1024, .reports_psn = true },
	{ "efa", VENDOR_AMAZON, .quirks = KEEL_QUIRK_NO_RC },
	{ "erdma", VENDOR_ALIBABA, .max_inline = 96 },
	/* Its rq_psn stays at the value that was set when connecting. */
	{ "irdma", VENDOR_INTEL, .max_sge = 3, .max_inline = 48 },
	{ "irdma", VENDOR_INTEL, .max_sge = 13, .max_inline = 101 },
	{ "irdma", VENDOR_INTEL, .max_sge = 14, .max_inline = 216 },
	{ "siw", VENDOR_SOFT_IWARP, .max_inline = 80,
	  .quirks = KEEL_QUIRK_NO_READ_ORDER | KEEL_QUIRK_NO_EMPTY_READ | KEEL_QUIRK_NO_EMPTY_RECV |
		    KEEL_QUIRK_NO_FENCE | KEEL_QUIRK_NO_LATE_FLUSH | KEEL_QUIRK_CONNECT_BLOCKS |
		    KEEL_QUIRK_UNSIGNALED_LINGERS,
	  .maps_queues = true },
	/* It advertises no limit, and fails a larger region with a kernel warning. */
	{ "rxe", VENDOR_SOFT_ROCE, .max_inline = 512,
	  .quirks = KEEL_QUIRK_NO_WINDOW_BOUNDS | KEEL_QUIRK_RETRY_7_IS_INFINITE |
		    KEEL_QUIRK_CM_DIES_UNROUTED | KEEL_QUIRK_RETRY_REPEATS_BINDS |
		    KEEL_QUIRK_READS_BURST | KEEL_QUIRK_DESTROY_BLOCKS,
	  .max_region = KEEL_GIB, .reports_psn = true, .maps_queues = true },
};

static const struct quirk *find_quirk(const struct keel_nic_caps *caps)
{
	static const struct quirk unknown = { "", .max_inline = KEEL_INLINE_UNKNOWN };

	for (size_t i = 0; i < KEEL_ARRAY_SIZE(quirks); i++) {
		const struct quirk *quirk = &quirks[i];

		if (quirk->vendor == caps->attr.vendor_id && (!quirk->iwarp_only || caps->iwarp) &&
		    (!quirk->is_part || quirk->is_part(caps->attr.vendor_part_id)) &&
		    (!quirk->max_sge || quirk->max_sge == caps->attr.max_sge))
			return quirk;
	}
	return &unknown;
}

void keel_nic_caps_derive(struct keel_nic_caps *caps)
{
	const struct quirk *quirk = find_quirk(caps);

	caps->family = quirk->family;
	caps->max_inline = quirk->max_inline;
	caps->max_region =
		keel_min(caps->attr.max_mr_size, quirk->max_region ? quirk->max_region : SIZE_MAX);
	caps->quirks = quirk->quirks;
	caps->reports_psn = quirk->reports_psn && !caps->iwarp;
	caps->has_direct_path = quirk->has_direct_path;
	caps->prefers_extended = quirk->prefers_extended;
	caps->takes_peer_memory = quirk->takes_peer_memory;
	caps->pins_queues = !quirk->maps_queues;
	caps->max_reads = quirk->quirks & KEEL_QUIRK_NO_FENCE ? KEEL_DEEP_READS : USUAL_READS;
	if (caps->attr.atomic_cap == IBV_ATOMIC_NONE)
		caps->quirks |= KEEL_QUIRK_NO_ATOMICS;
	if (!caps->attr.max_srq)
		caps->quirks |= KEEL_QUIRK_NO_SRQ;
	if (caps->iwarp || !caps->attr.max_ah)
		caps->quirks |= KEEL_QUIRK_NO_UD;
	if ((caps->attr.device_cap_flags & IBV_DEVICE_UD_IP_CSUM) && !quirk->sums_on_ud)
		caps->quirks |= KEEL_QUIRK_NO_UD_CSUM;
	/* Immediate data is an extension of iWARP, which no verb reports. */
	if (caps->iwarp)
		caps->quirks |= KEEL_QUIRK_NO_RNR | KEEL_QUIRK_NO_REMOTE_ACK |
				KEEL_QUIRK_NO_LOCAL_READ_SINK | KEEL_QUIRK_NO_SEND_IMM;
}

bool keel_nic_caps_offload_sums(const struct keel_nic_caps *caps, enum ibv_qp_type type,
				const struct ibv_port_attr *port)
{
	bool ethernet = port->link_layer == IBV_LINK_LAYER_ETHERNET;

	if (type == IBV_QPT_RAW_PACKET)
		return ethernet && keel_nic_caps_have_raw_packets(caps) &&
		       (caps->attr.device_cap_flags & IBV_DEVICE_RAW_IP_CSUM);
	return type == IBV_QPT_UD && !ethernet && !(caps->quirks & KEEL_QUIRK_NO_UD_CSUM) &&
	       (caps->attr.device_cap_flags & IBV_DEVICE_UD_IP_CSUM);
}

static void list_if(bool condition, const char *word, char *buf, size_t len)
{
	size_t used = strlen(buf);

	if (condition)
		snprintf(buf + used, len - used, "%s%s", used ? "," : "", word);
}

void keel_nic_caps_list_quirks(const struct keel_nic_caps *caps, char *buf, size_t len)
{
	*buf = '\0';
	list_if(caps->quirks & KEEL_QUIRK_NO_RC, "no-rc", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_NO_SRQ, "no-srq", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_NO_SEND_IMM, "no-send-immediate", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_NO_RNR, "no-rnr-retry", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_NO_REMOTE_ACK, "no-remote-ack", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_NO_LOCAL_READ_SINK, "read-needs-remote-write", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_NO_UD, "no-ud", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_NO_UD_CSUM, "ud-checksum-ignored", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_NO_WINDOW_BOUNDS, "no-window-bounds", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_RETRY_7_IS_INFINITE, "retries-capped", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_CM_DIES_UNROUTED, "cm-needs-route", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_NO_READ_ORDER, "reads-complete-late", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_NO_EMPTY_READ, "no-empty-read", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_NO_EMPTY_RECV, "no-empty-receive", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_NO_FENCE, "no-fence", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_NO_LATE_FLUSH, "no-late-flush", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_RETRY_REPEATS_BINDS, "binds-go-first", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_BLAMES_OLDEST, "errors-misplaced", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_CONNECT_BLOCKS, "connect-blocks", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_READS_BURST, "reads-burst", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_DESTROY_BLOCKS, "destroy-blocks", buf, len);
	list_if(caps->quirks & KEEL_QUIRK_UNSIGNALED_LINGERS, "unsignaled-lingers", buf, len);
	list_if(caps->max_inline == KEEL_INLINE_UNKNOWN, "inline-probed", buf, len);
	list_if(caps->max_region < caps->attr.max_mr_size, "region-capped", buf, len);
}

void keel_nic_caps_list_offloads(const struct keel_nic_caps *caps, const struct ibv_port_attr *port,
				 char *buf, size_t len)
{
	*buf = '\0';
	list_if(!(caps->quirks & KEEL_QUIRK_NO_RC), "rdma", buf, len);
	list_if(!(caps->quirks & (KEEL_QUIRK_NO_SRQ | KEEL_QUIRK_NO_RNR)), "srq", buf, len);
	list_if(!(caps->quirks & KEEL_QUIRK_NO_ATOMICS), "atomics", buf, len);
	list_if(keel_nic_caps_offload_sums(caps, IBV_QPT_UD, port), "ud-checksum", buf, len);
	list_if(keel_nic_caps_offload_sums(caps, IBV_QPT_RAW_PACKET, port), "udp-checksum", buf,
		len);
}

int keel_nic_caps_query(struct keel_nic_caps *caps, struct ibv_context *context)
{
	struct ibv_device_attr attr = { 0 };
	int ret = ibv_query_device(context, &attr);

	if (ret)
		return -abs(ret);
	*caps = (struct keel_nic_caps){ .attr = attr };
	snprintf(caps->name, sizeof(caps->name), "%s", ibv_get_device_name(context->device));
	caps->iwarp = context->device->transport_type == IBV_TRANSPORT_IWARP;
	keel_nic_caps_derive(caps);
	return 0;
}
