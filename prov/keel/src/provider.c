/* SPDX-License-Identifier: BSD-2-Clause */
/* The plug-in's entry point, and the table of endpoint kinds. */
#include "config.h"

#include <rdma/providers/fi_prov.h>

#include "core/exit.h"
#include "core/fabric.h"
#include "core/info.h"
#include "core/stats.h"
#include "dgram/ep.h"
#include "mem/caches.h"
#include "msg/ep.h"
#include "msg/framed.h"
#include "nic/inline.h"
#include "rdm/kind.h"
#include "util/log.h"
#include "util/settings.h"

/* The last API version whose rules keel can count on. */
#define NEWEST_API FI_VERSION(2, 0xffff)

/* In the order of fi_getinfo()'s answers. MPICH takes the first entry that suits it at all. */
static const struct keel_kind *const kinds[] = { &keel_rdm_kind, &keel_framed_kind, &keel_msg_kind,
						 &keel_ud_kind,	 &keel_udp_kind,    NULL };

static int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
		    const struct fi_info *hints, struct fi_info **info)
{
	return keel_getinfo(kinds, version, node, service, flags, hints, info);
}

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	return keel_fabric_open(kinds, attr, fabric, context);
}

static void clean_up(void)
{
	keel_exit_run_hooks();
	keel_stats_print();
	keel_control_shutdown();
	keel_caches_shutdown();
	keel_inline_forget();
}

/* It runs under libfabric's lock, in every process that loads libfabric: it opens no device. */
FI_EXT_INI;

FI_EXT_INI
{
	keel_provider.version = FI_VERSION(KEEL_VERSION_MAJOR, KEEL_VERSION_MINOR);
	/* libfabric hides a provider from callers that ask for more than it declares. */
	keel_provider.fi_version = keel_min(fi_version(), NEWEST_API);
	keel_provider.getinfo = get_info;
	keel_provider.fabric = open_fabric;
	keel_provider.cleanup = clean_up;
	keel_settings_define();
	return &keel_provider;
}
