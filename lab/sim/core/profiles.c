/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/profiles.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "core/world.h"

#define MLX4                                                                                       \
	.vendor_id = 0x02c9, .vendor_part_id = 4099, .ports = 2, .max_inline = 928,                \
	.max_inline_ud = 900, .inline_grant = SIM_GRANT_POWER_OF_TWO, .inline_post_errno = ENOMEM, \
	.max_sge = 32, .max_sge_rd = 30, .discards_completions = 1, .raw_packets = 1,              \
	.csum = SIM_CSUM_RAW_AND_IPOIB

#define SIW_HABITS                                                                    \
	.no_empty_read = 1, .no_empty_recv = 1, .no_fenced_read = 1, .late_reads = 1, \
	.frees_slots_early = 1, .flushes_refused = 1, .late_posts = SIM_LATE_IGNORED, \
	.no_last_wqe_event = 1, .connects_in_call = 1, .resets_rejected = 1,          \
	.destroy_awaits_answer = 1

const struct sim_profile sim_profiles[] = {
	{ "mlx4", MLX4, .link = SIM_INFINIBAND },
	{ "mlx4-roce", MLX4 },
	{ "mlx5", .vendor_id = 0x02c9, .vendor_part_id = 4119, .max_inline = 828,
	  .max_inline_ud = 956, .inline_grant = SIM_GRANT_MULTIPLE, .inline_post_errno = ENOMEM,
	  .max_sge = 30, .discards_completions = 1, .loses_first_down = 1, .raw_packets = 1,
	  .csum = SIM_CSUM_RAW, .posts_need_rts = 1, .ece = 0x6, .dmabuf = 1 },
	{ "qedr", .vendor_id = 0x1077, .max_inline = 256, .query_shows_limit = 1, .max_sge = 4,
	  .no_ud = 1, .no_windows = 1, .negative_post_errno = 1 },
	{ "cxgb4", .vendor_id = 0x1425, .link = SIM_IWARP, .max_inline = 280,
	  .inline_grant = SIM_GRANT_LIMIT, .inline_post_errno = EMSGSIZE, .query_shows_limit = 1,
	  .max_sge = 4, .max_sge_rd = 1, .no_ud = 1, .no_atomics = 1, .no_send_imm = 1,
	  .no_windows = 2, .no_type_2_flag = 1, .negative_post_errno = 1, .no_port_events = 1,
	  .late_posts = SIM_LATE_REFUSED },
	{ "siw", .vendor_id = 0x626d74, .vendor_part_id = 1, .link = SIM_IWARP, .max_inline = 80,
	  .query_shows_limit = 1, .max_sge = 6, .max_sge_rd = 1, .max_reads = 128, .no_ud = 1,
	  .no_atomics = 1, .no_send_imm = 1, .no_write_imm = 1, .no_windows = 1,
	  .negative_post_errno = 1, .no_carrier_events = 1, SIW_HABITS },
	{ "hns", .vendor_id = 0x19e5, .max_inline = 32, .inline_grant = SIM_GRANT_LOWERED,
	  .max_sge = 32, .no_windows = 1, .discards_completions = 1 },
	{ "irdma", .vendor_id = 0x8086, .max_inline = 101, .max_sge = 13, .no_srq = 1,
	  .no_atomics = 1, .no_type_2_flag = 1, .no_carrier_events = 1, .stale_psn = 1,
	  .dmabuf = 1 },
	{ "bnxt_re", .vendor_id = 0x14e4, .max_inline = 96, .inline_post_errno = ENOMEM,
	  .max_sge = 6, .no_windows = 2, .blames_oldest = 1, .dmabuf = 1 },
	{ "mana", .vendor_id = 0x1414, .max_inline = 1024, .ignores_inline = 1, .max_sge = 4,
	  .no_srq = 1, .no_ud = 1, .no_atomics = 1, .no_windows = 1 },
	{ "unknown", .vendor_id = 0xabcdef, .max_inline = 100, .inline_errno = ENOMEM,
	  .max_sge = 2 },
	{ .name = "" },
};

static void default_to(uint32_t *property, uint32_t value)
{
	if (!*property)
		*property = value;
}

int sim_profile_load(struct sim_profile *profile, const char *name)
{
	const struct sim_profile *row = sim_profiles;

	while (*row->name && strcmp(row->name, name) != 0)
		row++;
	if (!*row->name)
		return -ENOENT;
	*profile = *row;
	default_to(&profile->ports, 1);
	default_to(&profile->ip, 1);
	default_to(&profile->speed, 100);
	default_to(&profile->pkey, SIM_DEFAULT_PKEY);
	default_to(&profile->inline_errno, EINVAL);
	default_to(&profile->inline_post_errno, EINVAL);
	default_to(&profile->max_sge_rd, profile->max_sge);
	default_to(&profile->max_reads, 16);
	default_to(&profile->vectors, 16);
	default_to(&profile->max_qp, SIM_MAX_QPS - 1);
	default_to(&profile->mtu, SIM_MTU);
	default_to(&profile->max_qp_wr, 16384);
	default_to(&profile->max_cqe, 1 << 20);
	default_to(&profile->max_msg_size, 1 << 30);
	return 0;
}

int sim_profile_set(struct sim_profile *profile, const char *assignment)
{
	struct sim_profile changed = *profile;
	const struct {
		const char *prefix;
		uint32_t *value;
	} properties[] = {
#define SIM_LOCATE(property, help) { #property "=", &changed.property },
		SIM_PROPERTIES(SIM_LOCATE)
#undef SIM_LOCATE
	};

	for (size_t i = 0; i < SIM_COUNT_OF(properties); i++) {
		size_t len = strlen(properties[i].prefix);
		unsigned long number;
		char *end;

		if (strncmp(assignment, properties[i].prefix, len) != 0)
			continue;
		number = strtoul(assignment + len, &end, 0);
		*properties[i].value = number;
		if (*end || end == assignment + len || number > INT32_MAX || !changed.ports ||
		    changed.ports > SIM_MAX_PORTS || changed.link > SIM_IWARP ||
		    changed.csum > SIM_CSUM_RAW_AND_IPOIB || changed.max_sge > SIM_MAX_SGE ||
		    changed.late_posts > SIM_LATE_IGNORED || changed.max_reads > UINT8_MAX ||
		    changed.inline_grant > SIM_GRANT_POWER_OF_TWO || !changed.speed ||
		    changed.pci > UINT8_MAX || changed.numa >= SIM_MAX_SOCKETS ||
		    changed.pkey > UINT16_MAX || changed.max_qp >= SIM_MAX_QPS ||
		    changed.mtu < 256 || changed.mtu > SIM_MTU || (changed.mtu & (changed.mtu - 1)))
			return -EINVAL;
		*profile = changed;
		return 0;
	}
	return -ENOENT;
}
