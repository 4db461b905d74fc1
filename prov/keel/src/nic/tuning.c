/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/tuning.h"

enum {
	/*
	 * 0.64 ms, as in the verbs provider. Each retry sends the data again, so a shorter one lets
	 * many senders flood a receiver that computes. rdma_cm's own choice is 655 ms.
	 */
	RNR_TIMER = 12,
	FINITE_RETRIES = 6,
	TIMEOUT_UNIT_NS = 4096,
};

uint8_t keel_tuning_retry_count(const struct keel_nic *nic)
{
	uint64_t count = nic->settings->retry_count;

	return keel_nic_has_quirk(nic, KEEL_QUIRK_RETRY_7_IS_INFINITE)
		       ? keel_min(count, FINITE_RETRIES)
		       : count;
}

uint64_t keel_tuning_retry_time(const struct keel_nic *nic)
{
	return (keel_tuning_retry_count(nic) + 1U) * nic->settings->ack_timeout;
}

/* A QP takes the timeout as a power of two, in which 0 means none. */
static uint8_t timeout_exponent(const struct keel_settings *settings)
{
	uint8_t exponent = 1;

	while (((uint64_t)TIMEOUT_UNIT_NS << exponent) / 1000 < settings->ack_timeout)
		exponent++;
	return exponent;
}

/* On iWARP nothing else sets the class. Elsewhere it also reaches the connection's own packets. */
void keel_tuning_apply_to_id(const struct keel_settings *settings, struct rdma_cm_id *id)
{
	uint8_t class = settings->traffic_class;

	if (settings->traffic_class != KEEL_AUTO)
		rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &class, sizeof(class));
}

void keel_tuning_apply_to_path(const struct keel_nic *nic, struct ibv_ah_attr *path)
{
	if (nic->settings->traffic_class != KEEL_AUTO)
		path->grh.traffic_class = nic->settings->traffic_class;
	if (nic->settings->service_level != KEEL_AUTO)
		path->sl = nic->settings->service_level;
}

void keel_tuning_apply_to_qp(const struct keel_nic *nic, struct ibv_qp_attr *attr)
{
	attr->min_rnr_timer = RNR_TIMER;
	attr->retry_cnt = keel_tuning_retry_count(nic);
	attr->timeout = timeout_exponent(nic->settings);
	keel_tuning_apply_to_path(nic, &attr->ah_attr);
}
