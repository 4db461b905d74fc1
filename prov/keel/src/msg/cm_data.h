/* SPDX-License-Identifier: BSD-2-Clause */
/* The room for the application's data in fi_connect(), fi_accept() and fi_reject(). */
#ifndef KEEL_MSG_CM_DATA_H
#define KEEL_MSG_CM_DATA_H

#include "core/ep.h"
#include "util/log.h"

/* A framed endpoint's connection parameters, which follow the application's data. */
#define KEEL_FRAMED_PARAMS_SIZE 2

static inline size_t keel_cm_data_params_size(enum keel_service service)
{
	return service == KEEL_SERVICE_FRAMED ? KEEL_FRAMED_PARAMS_SIZE : 0;
}

static inline size_t keel_cm_data_room(enum keel_service service)
{
	return KEEL_PRIVATE_DATA_SIZE - keel_cm_data_params_size(service);
}

/* Returns 0, or -FI_EINVAL with a log line. */
static inline int keel_cm_data_check(enum keel_service service, const void *data, size_t len)
{
	if (len <= keel_cm_data_room(service) && (data || !len))
		return 0;
	keel_warn(EP_CTRL, "%zu bytes of connection data at %p cannot be sent; the most is %zu",
		  len, data, keel_cm_data_room(service));
	return -FI_EINVAL;
}

/* FI_OPT_CM_DATA_SIZE, for fi_getopt(). */
static inline int keel_cm_data_get_option(enum keel_service service, int level, int name,
					  void *value, size_t *len)
{
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_CM_DATA_SIZE)
		return -FI_ENOPROTOOPT;
	return keel_return_size(keel_cm_data_room(service), value, len);
}

#endif
