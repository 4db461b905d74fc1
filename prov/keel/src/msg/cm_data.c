/* SPDX-License-Identifier: BSD-2-Clause */
#include "msg/cm_data.h"

#include "core/ep.h"
#include "util/log.h"

static size_t data_room(enum keel_service service)
{
	return KEEL_PRIVATE_DATA_SIZE - keel_cm_data_params_size(service);
}

int keel_cm_data_check(enum keel_service service, const void *data, size_t len)
{
	if (len <= data_room(service) && (data || !len))
		return 0;
	keel_warn(EP_CTRL, "%zu bytes of connection data at %p cannot be sent; the most is %zu",
		  len, data, data_room(service));
	return -FI_EINVAL;
}

int keel_cm_data_get_option(enum keel_service service, int level, int name, void *value,
			    size_t *len)
{
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_CM_DATA_SIZE)
		return -FI_ENOPROTOOPT;
	return keel_return_size(data_room(service), value, len);
}
