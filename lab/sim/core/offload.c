/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/offload.h"

#include "core/packet.h"

static bool offloads(const struct sim_qp *qp)
{
	const struct sim_profile *profile = sim_profile_of(&qp->object);

	if (profile->csum == SIM_CSUM_NONE || profile->no_csum)
		return false;
	return qp->type == IBV_QPT_RAW_PACKET ||
	       (qp->type == IBV_QPT_UD && profile->csum == SIM_CSUM_RAW_AND_IPOIB &&
		profile->link == SIM_INFINIBAND);
}

bool sim_offload_is_refused(const struct sim_qp *qp)
{
	enum sim_csum csum = sim_profile_of(&qp->object)->csum;

	if (csum == SIM_CSUM_NONE || offloads(qp))
		return false;
	return qp->type == IBV_QPT_RAW_PACKET ||
	       (qp->type == IBV_QPT_UD && csum == SIM_CSUM_RAW_AND_IPOIB);
}

static struct sim_packet packet_on(const struct sim_qp *qp, uint8_t *bytes, size_t len)
{
	return (qp->type == IBV_QPT_UD ? sim_packet_in_datagram : sim_packet_in_frame)(bytes, len);
}

void sim_offload_send(const struct sim_qp *qp, const struct sim_send *send, uint8_t *bytes)
{
	if ((send->wr.send_flags & IBV_SEND_IP_CSUM) && offloads(qp))
		sim_world->counts.sums_filled +=
			sim_packet_fill_sums(packet_on(qp, bytes, send->len));
}

void sim_damage(uint8_t *bytes, size_t len)
{
	struct sim_faults *faults = &sim_world->faults;

	if (!faults->corrupt || --faults->corrupt || faults->corrupt_bit / 8 >= len)
		return;
	bytes[faults->corrupt_bit / 8] ^= 1 << faults->corrupt_bit % 8;
	sim_world->counts.corrupted++;
}

unsigned int sim_offload_receive(const struct sim_qp *qp, uint8_t *bytes, size_t len)
{
	if (!offloads(qp) || !sim_packet_verify(packet_on(qp, bytes, len)))
		return 0;
	sim_world->counts.sums_verified++;
	return IBV_WC_IP_CSUM_OK;
}
