/* SPDX-License-Identifier: BSD-2-Clause */
#include "dgram/options.h"

#include <string.h>

#include "util/log.h"

static bool is_on_ethernet(const struct keel_dgram *dgram)
{
	return dgram->transport->qp_type == IBV_QPT_RAW_PACKET;
}

enum fi_keel_csum keel_dgram_csum(const struct keel_dgram *dgram)
{
	if (!dgram->csum_wanted)
		return FI_KEEL_CSUM_OFF;
	return dgram->can_offload ? FI_KEEL_CSUM_ADAPTER : FI_KEEL_CSUM_SOFTWARE;
}

size_t keel_dgram_max_payload(const struct keel_dgram *dgram)
{
	enum keel_framing framing =
		is_on_ethernet(dgram) ? KEEL_FRAMING_ETHERNET : KEEL_FRAMING_IPOIB;

	return dgram->mtu - (dgram->csum_wanted ? keel_frame_header_size(framing) : 0);
}

static int get_option(const struct keel_dgram *dgram, int name, void *value, size_t *len)
{
	int number = dgram->csum_wanted;

	switch (name) {
	case FI_KEEL_OPT_MAX_PAYLOAD:
		return keel_return_size(keel_dgram_max_payload(dgram), value, len);
	case FI_KEEL_OPT_IP_CSUM:
		if (len && *len == sizeof(bool))
			return keel_return_option(&dgram->csum_wanted, sizeof(bool), value, len);
		return keel_return_option(&number, sizeof(number), value, len);
	case FI_KEEL_OPT_TX_CSUM:
	case FI_KEEL_OPT_RX_CSUM:
		number = keel_dgram_csum(dgram);
		return keel_return_option(&number, sizeof(number), value, len);
	default:
		return -FI_ENOPROTOOPT;
	}
}

int keel_dgram_get_option(struct fid *fid, int level, int name, void *value, size_t *len)
{
	return level == FI_OPT_ENDPOINT ? get_option(keel_dgram_of_fid(fid), name, value, len)
					: -FI_ENOPROTOOPT;
}

static int set_csum(struct keel_dgram *dgram, bool wanted)
{
	if (wanted == dgram->csum_wanted)
		return 0;
	if (is_on_ethernet(dgram)) {
		keel_warn(EP_CTRL, "FI_KEEL_OPT_IP_CSUM cannot be turned off in a UDP domain");
		return -FI_EOPNOTSUPP;
	}
	if (dgram->ep.enabled) {
		keel_warn(EP_CTRL, "set FI_KEEL_OPT_IP_CSUM before enabling the endpoint");
		return -FI_EOPBADSTATE;
	}
	dgram->csum_wanted = wanted;
	return 0;
}

int keel_dgram_set_option(struct fid *fid, int level, int name, const void *value, size_t len)
{
	static const uint64_t off;
	struct keel_dgram *dgram = keel_dgram_of_fid(fid);
	int ret;

	if (level != FI_OPT_ENDPOINT || name != FI_KEEL_OPT_IP_CSUM)
		return -FI_ENOPROTOOPT;
	if (!value || (len != sizeof(bool) && len != sizeof(int) && len != sizeof(off)))
		return -FI_EINVAL;
	keel_domain_lock_slow(dgram->ep.domain);
	ret = set_csum(dgram, memcmp(value, &off, len) != 0);
	keel_domain_unlock_slow(dgram->ep.domain);
	return ret;
}

int keel_dgram_get_value(struct keel_ep *ep, const struct fi_fid_var *var)
{
	if (var->name != FI_KEEL_DGRAM_TOTALS)
		return -FI_ENOPROTOOPT;
	if (!var->val)
		return -FI_EINVAL;
	memcpy(var->val, &keel_dgram_of(ep)->totals, sizeof(struct fi_keel_dgram_totals));
	return 0;
}
