/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An InfiniBand port's partition keys, in host order. Two limited members of a partition cannot
 * reach each other, and a limited member cannot reach itself.
 */
#ifndef KEEL_NIC_PKEY_H
#define KEEL_NIC_PKEY_H

#include <infiniband/verbs.h>

#define KEEL_PKEY_FULL_MEMBER 0x8000
#define KEEL_PKEY_PARTITION 0x7fff
#define KEEL_PKEY_DEFAULT 0xffff

struct keel_pkey {
	uint16_t key; /* 0 if there is none */
	uint16_t index;
};

/*
 * The port's first key with full membership, or else its first limited one. Unless `wanted` is 0,
 * only keys of that partition count. Each entry that is read may be a command to the firmware.
 */
struct keel_pkey keel_pkey_find(struct ibv_context *context, uint8_t port,
				const struct ibv_port_attr *attr, uint16_t wanted);

#endif
