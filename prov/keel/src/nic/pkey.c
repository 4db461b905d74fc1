/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/pkey.h"

#include <endian.h>

struct keel_pkey keel_pkey_find(struct ibv_context *context, uint8_t port,
				const struct ibv_port_attr *attr, uint16_t wanted)
{
	struct keel_pkey limited = { 0 };
	__be16 entry;

	for (int i = 0; i < attr->pkey_tbl_len && !ibv_query_pkey(context, port, i, &entry); i++) {
		const struct keel_pkey pkey = { be16toh(entry), i };

		if (!(pkey.key & KEEL_PKEY_PARTITION) ||
		    (wanted && ((pkey.key ^ wanted) & KEEL_PKEY_PARTITION)))
			continue;
		if (pkey.key & KEEL_PKEY_FULL_MEMBER)
			return pkey;
		if (!limited.key)
			limited = pkey;
	}
	return limited;
}
