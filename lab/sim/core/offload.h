/* SPDX-License-Identifier: BSD-2-Clause */
/* What befalls a datagram's or a frame's bytes: sums on the way out and in, and damage between. */
#ifndef KEEL_SIM_CORE_OFFLOAD_H
#define KEEL_SIM_CORE_OFFLOAD_H

#include "core/world.h"

/* Whether the driver refuses IBV_SEND_IP_CSUM on this QP. If not, it may still ignore it. */
bool sim_offload_is_refused(const struct sim_qp *qp);

void sim_offload_send(const struct sim_qp *qp, const struct sim_send *send, uint8_t *bytes);
/* Flips a bit if the command `corrupt` has chosen this one. */
void sim_damage(uint8_t *bytes, size_t len);
/* IBV_WC_IP_CSUM_OK, or 0. */
unsigned int sim_offload_receive(const struct sim_qp *qp, uint8_t *bytes, size_t len);

#endif
