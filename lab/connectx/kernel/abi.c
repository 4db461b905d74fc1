/* SPDX-License-Identifier: BSD-2-Clause */
#include "kernel/abi.h"

#include <string.h>

/* The three forms have the same names for their fields. */
#define COPY_PATH(to, to_route, from, from_route)                                    \
	do {                                                                         \
		memcpy(&(to_route).dgid, &(from_route).dgid, sizeof(union ibv_gid)); \
		(to_route).flow_label = (from_route).flow_label;                     \
		(to_route).sgid_index = (from_route).sgid_index;                     \
		(to_route).hop_limit = (from_route).hop_limit;                       \
		(to_route).traffic_class = (from_route).traffic_class;               \
		(to).dlid = (from).dlid;                                             \
		(to).sl = (from).sl;                                                 \
		(to).src_path_bits = (from).src_path_bits;                           \
		(to).static_rate = (from).static_rate;                               \
		(to).is_global = (from).is_global;                                   \
		(to).port_num = (from).port_num;                                     \
	} while (0)

struct ibv_ah_attr cx_path_from_abi(const struct ib_uverbs_ah_attr *abi)
{
	struct ibv_ah_attr path = { 0 };

	COPY_PATH(path, path.grh, *abi, abi->grh);
	return path;
}

struct ib_uverbs_ah_attr cx_path_to_abi(const struct ibv_ah_attr *path)
{
	struct ib_uverbs_ah_attr abi = { 0 };

	COPY_PATH(abi, abi.grh, *path, path->grh);
	return abi;
}

struct ibv_ah_attr cx_path_from_dest(const struct ib_uverbs_qp_dest *dest)
{
	struct ibv_ah_attr path = { 0 };

	COPY_PATH(path, path.grh, *dest, *dest);
	return path;
}

struct ib_uverbs_qp_dest cx_path_to_dest(const struct ibv_ah_attr *path)
{
	struct ib_uverbs_qp_dest dest = { 0 };

	COPY_PATH(dest, dest, *path, path->grh);
	return dest;
}
