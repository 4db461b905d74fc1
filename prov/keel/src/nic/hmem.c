/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/hmem.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>

#include "util/memo.h"

struct device_name {
	char text[IBV_SYSFS_NAME_MAX];
};

KEEL_DEFINE_MEMO(known, struct device_name, struct keel_hmem_support);

/* A driver that has the call gets as far as refusing the descriptor. */
static bool takes_dmabufs(struct ibv_pd *pd)
{
	return !ibv_reg_dmabuf_mr(pd, 0, 1, 0, -1, 0) && errno != EOPNOTSUPP &&
	       errno != EPROTONOSUPPORT && errno != ENOTTY && errno != ENOSYS;
}

/* Newer modules leave no entry under memory_peers. */
static bool has_peer_memory_module(void)
{
	glob_t found;
	int ret = glob("/sys/{kernel/mm/memory_peers/*,module/nvidia_peermem,module/nv_peer_mem}",
		       GLOB_BRACE | GLOB_NOSORT, NULL, &found);

	globfree(&found);
	return !ret;
}

struct keel_hmem_support keel_hmem_probe(struct ibv_context *context,
					 const struct keel_nic_caps *caps)
{
	struct keel_hmem_support support = { 0 };
	struct device_name name = { 0 };
	struct ibv_pd *pd;

	if (caps->iwarp)
		return (struct keel_hmem_support){
			.obstacle = "iWARP has no loopback QP, through which keel places messages"
		};
	snprintf(name.text, sizeof(name.text), "%s", caps->name);
	if (keel_memo_get(&known, &name, &support))
		return support;
	pd = ibv_alloc_pd(context);
	if (!pd)
		return (struct keel_hmem_support){ .obstacle = "it gives no protection domain" };
	support.dmabuf = takes_dmabufs(pd);
	ibv_dealloc_pd(pd);
	support.pointers = caps->takes_peer_memory && has_peer_memory_module();
	if (!support.dmabuf && !support.pointers)
		support.obstacle =
			caps->takes_peer_memory
				? "its driver takes no dmabuf, and no peer-memory module is loaded"
				: "its driver takes neither a dmabuf nor peer memory";
	keel_memo_put(&known, &name, &support);
	return support;
}
