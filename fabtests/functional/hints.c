/* SPDX-License-Identifier: BSD-2-Clause */
/* fi_getinfo's matching of hints, field by field, and what it logs when a hint cannot be met. */
#include <dlfcn.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../common/fixture.h"

/* A numeric field of one of the attribute structures. */
struct limit {
	const char *name;
	size_t attr;   /* of the structure's pointer in fi_info */
	size_t offset; /* of the field in the structure */
	bool bounded;  /* no device could give an absurd value */
};

#define LIMIT(attr, field, is_bounded)                                 \
	{                                                              \
		.name = #field, offsetof(struct fi_info, attr##_attr), \
		offsetof(struct fi_##attr##_attr, field), is_bounded   \
	}

static const struct limit limits[] = {
	LIMIT(tx, inject_size, true),	      LIMIT(tx, iov_limit, true),
	LIMIT(tx, rma_iov_limit, true),	      LIMIT(tx, size, false),
	LIMIT(rx, iov_limit, true),	      LIMIT(rx, size, false),
	LIMIT(ep, max_msg_size, false),	      LIMIT(ep, max_order_raw_size, false),
	LIMIT(ep, max_order_war_size, false), LIMIT(ep, max_order_waw_size, false),
	LIMIT(ep, tx_ctx_cnt, true),	      LIMIT(ep, rx_ctx_cnt, true),
	LIMIT(domain, cq_data_size, true),    LIMIT(domain, mr_iov_limit, true),
	LIMIT(domain, max_ep_tx_ctx, true),   LIMIT(domain, max_ep_rx_ctx, true),
	LIMIT(domain, cq_cnt, false),	      LIMIT(domain, ep_cnt, false),
};

#define ABSURD ((size_t)1 << 40)

static size_t *field_of(struct fi_info *info, const struct limit *limit)
{
	char *attr = *(char **)((char *)info + limit->attr);

	return (size_t *)(attr + limit->offset);
}

static struct fi_info *rma_hints(enum fi_ep_type type)
{
	return hints_for(&(struct config){ .type = type, .caps = FI_RMA });
}

/* NULL if nothing matches. */
static struct fi_info *query(const struct fi_info *hints)
{
	struct fi_info *info;
	int getinfo = fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &info);

	if (getinfo == -FI_ENODATA)
		return NULL;
	must(getinfo);
	return own_info(info);
}

static bool meets(enum fi_ep_type type, const struct limit *limit, size_t wanted)
{
	struct fi_info *hints = rma_hints(type);
	struct fi_info *list;

	in_case("%s = %zu", limit->name, wanted);
	*field_of(hints, limit) = wanted;
	list = query(hints);
	for (struct fi_info *info = list; info; info = info->next)
		require(*field_of(info, limit) >= wanted);
	return list != NULL;
}

TEST_MSG_AND_RDM(hints, a_limit_is_met_or_refused_but_never_lowered)
{
	struct fi_info *offer = entries_for(rma_hints(type));

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		size_t offered = *field_of(offer, &limits[i]);

		require(meets(type, &limits[i], offered));
		meets(type, &limits[i], offered + 1);
		require(!meets(type, &limits[i], ABSURD) || !limits[i].bounded);
	}
}

TEST_MSG_AND_RDM(hints, choices_that_are_the_callers_to_make_are_echoed)
{
	static const enum fi_threading models[] = { FI_THREAD_SAFE, FI_THREAD_DOMAIN,
						    FI_THREAD_COMPLETION };

	for (size_t i = 0; i < ARRAY_SIZE(models); i++) {
		struct fi_info *hints = hints_for(&(struct config){ .type = type });
		struct fi_info *info;

		in_case("threading %d", models[i]);
		hints->domain_attr->threading = models[i];
		hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
		hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
		hints->domain_attr->av_type = i % 2 ? FI_AV_MAP : FI_AV_TABLE;
		hints->tx_attr->op_flags = FI_COMPLETION | FI_TRANSMIT_COMPLETE;
		hints->rx_attr->op_flags = FI_COMPLETION;
		hints->tx_attr->tclass = FI_TC_LOW_LATENCY;
		info = entries_for(hints);

		require_eq(info->ep_attr->type, type);
		require_eq(info->domain_attr->threading, models[i]);
		require_eq(info->domain_attr->data_progress, FI_PROGRESS_MANUAL);
		require_eq(info->domain_attr->control_progress, FI_PROGRESS_MANUAL);
		require_eq(info->tx_attr->op_flags, hints->tx_attr->op_flags);
		require_eq(info->rx_attr->op_flags, hints->rx_attr->op_flags);
		require_flags(info->tx_attr->msg_order & info->rx_attr->msg_order, FI_ORDER_SAS);
		if (type == FI_EP_RDM)
			require_eq(info->domain_attr->av_type, hints->domain_attr->av_type);
	}
}

TEST_MSG_AND_RDM(hints, no_primary_capability_or_mode_comes_unasked)
{
	const uint64_t primary = FI_MSG | FI_RMA | FI_TAGGED | FI_ATOMIC | FI_DIRECTED_RECV;
	const uint64_t asks[] = { FI_MSG, FI_RMA, FI_MSG | FI_RMA };

	for (size_t i = 0; i < ARRAY_SIZE(asks); i++) {
		struct fi_info *hints = rma_hints(type);
		struct fi_info *info;

		in_case("caps %s", fi_tostr(&asks[i], FI_TYPE_CAPS));
		hints->caps = asks[i];
		info = entries_for(hints);
		require_eq(info->caps & primary, asks[i]);
		require_eq((info->tx_attr->caps | info->rx_attr->caps) & ~info->caps, 0);
		require_eq(info->tx_attr->caps & (FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE), 0);
		require_eq(info->rx_attr->caps & (FI_SEND | FI_READ | FI_WRITE), 0);
		require_eq(info->mode & ~hints->mode, 0);
		require_eq(info->domain_attr->mr_mode & ~hints->domain_attr->mr_mode, 0);
	}
}

TEST(rdm_hints, no_mode_and_no_local_registration_are_needed_even_if_offered)
{
	struct fi_info *hints = rma_hints(FI_EP_RDM);
	struct fi_info *info;

	hints->mode = ~0ULL;
	hints->domain_attr->mr_mode |= FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_RAW;
	info = entries_for(hints);
	require_eq(info->mode, 0);
	require_eq(info->domain_attr->mr_mode, MR_MODE_VERBS);
	require_eq(info->domain_attr->cq_data_size, 8);
}

TEST(hints, any_attribute_structure_may_be_missing)
{
	struct fi_info hints = { .caps = FI_TAGGED, .fabric_attr = bare_hints()->fabric_attr };

	require_flags(entries_for(&hints)->caps, FI_TAGGED);
}

/* In libfabric 2 the field is named progress, and this is FI_PROGRESS_CONTROL_UNIFIED. */
TEST_MSG_AND_RDM(hints, unified_progress_is_echoed_and_works)
{
	struct fi_info *hints = hints_for(&(struct config){ .type = type }), *info;

	hints->domain_attr->data_progress = 3;
	info = entries_for(hints);
	require_eq(info->domain_attr->data_progress, 3);
	open_warm_pair(.type = type, .info = info);
	hints->domain_attr->data_progress = 4;
	require(!query(hints));
}

/* As a program that was built with libfabric 2 asks: its calls take a longer fi_domain_attr. */
static int query_with_newer_fields(size_t auth_keys, uint32_t group_id)
{
	__typeof__(&fi_getinfo) getinfo = dlsym(RTLD_DEFAULT, "fi_getinfo");
	struct fi_info *hints = own_info(fi_dupinfo(bare_hints())), *info = NULL;
	struct {
		char up_to_tclass[offsetof(struct fi_domain_attr, tclass) + sizeof(uint32_t)];
		size_t max_ep_auth_key;
		uint32_t max_group_id;
	} *attr = (void *)hints->domain_attr;
	int ret;

	attr->max_ep_auth_key = auth_keys;
	attr->max_group_id = group_id;
	ret = getinfo(FI_VERSION(2, 0), NULL, NULL, 0, hints, &info);
	fi_freeinfo(info);
	return ret;
}

TEST(hints, peer_groups_and_authorization_keys_are_refused)
{
	/* An older library has neither field, and no provider for such a caller. */
	if (fi_version() < FI_VERSION(2, 0)) {
		require(fi_getinfo(FI_VERSION(2, 0), NULL, NULL, 0, NULL,
				   &(struct fi_info *){ NULL }));
		return;
	}
	must(query_with_newer_fields(0, 0));
	require_eq(query_with_newer_fields(1, 0), -FI_ENODATA);
	require_eq(query_with_newer_fields(0, 1), -FI_ENODATA);
}

static int log_fd;

/* libfabric reads its log level once, so this comes before any call to it. */
static void capture_log(void)
{
	must(setenv("FI_LOG_LEVEL", "info", 1));
	log_fd = memfd_create("log", 0);
	require_eq(dup2(log_fd, STDERR_FILENO), STDERR_FILENO);
}

/* Nothing may match, and one line of the provider's log must name both the device and the field. */
static void require_refusal(const struct fi_info *hints, const char *device, const char *field)
{
	off_t start = lseek(log_fd, 0, SEEK_CUR);
	size_t len;
	char *log;
	char *rest;

	in_case("%s of endpoint type %d", field, hints->ep_attr->type);
	require(!query(hints));
	len = lseek(log_fd, 0, SEEK_CUR) - start;
	log = scratch(len + 1);
	require_eq(pread(log_fd, log, len, start), len);
	for (char *line = strtok_r(log, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		/* Only the message counts, not the name of the function that logged it. */
		const char *message = strstr(line, "<info>");

		if (message && strstr(line, provider_name()) && strstr(message, device) &&
		    strstr(message, field))
			return;
	}
	fail("the log does not say what ruled out %s", device);
}

#define REQUIRE_REFUSAL(type, device, member, value, field) \
	do {                                                \
		struct fi_info *hints_ = rma_hints(type);   \
		hints_->member = value;                     \
		require_refusal(hints_, device, field);     \
	} while (0)

TEST_MSG_AND_RDM(hints, the_log_names_the_hint_that_ruled_a_device_out)
{
	const char *device;

	capture_log();
	device = entries_for(rma_hints(type))->domain_attr->name;

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		struct fi_info *hints = rma_hints(type);

		*field_of(hints, &limits[i]) = ABSURD;
		if (limits[i].bounded)
			require_refusal(hints, device, limits[i].name);
	}
	REQUIRE_REFUSAL(type, device, caps, FI_MSG | FI_COLLECTIVE, "caps");
	REQUIRE_REFUSAL(type, device, caps, FI_MSG | FI_HMEM, "HMEM");
	REQUIRE_REFUSAL(type, device, addr_format, FI_ADDR_EFA, "addr_format");
	REQUIRE_REFUSAL(type, device, ep_attr->protocol, FI_PROTO_EFA, "protocol");
	if (type != FI_EP_RDM)
		REQUIRE_REFUSAL(type, device, domain_attr->mr_mode, FI_MR_LOCAL, "mr_mode");
	REQUIRE_REFUSAL(type, device, domain_attr->name, strdup("no-such-domain"), "name");
	REQUIRE_REFUSAL(type, device, fabric_attr->name, strdup("no-such-fabric"), "name");
}

TEST(msg_hints, a_caller_that_will_not_register_its_buffers_is_refused)
{
	struct fi_info *hints = hints_for(&(struct config){ .type = FI_EP_MSG });

	require_flags(entries_for(hints)->domain_attr->mr_mode, FI_MR_LOCAL);
	hints->domain_attr->mr_mode = MR_MODE_VERBS;
	require(!query(hints));
}

TEST(msg_hints, cq_data_and_resource_management_are_offered_except_on_iwarp)
{
	struct fi_info *hints = rma_hints(FI_EP_MSG);
	struct fi_info *info = entries_for(hints);
	bool iwarp = info->ep_attr->protocol == FI_PROTO_IWARP;

	require_eq(info->domain_attr->cq_data_size, iwarp ? 0 : 4);
	require_eq(info->domain_attr->resource_mgmt, iwarp ? FI_RM_DISABLED : FI_RM_ENABLED);

	hints->domain_attr->name = strdup(info->domain_attr->name);
	hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	require_eq(!query(hints), iwarp);
	hints->domain_attr->resource_mgmt = FI_RM_UNSPEC;
	hints->domain_attr->cq_data_size = 4;
	require_eq(!query(hints), iwarp);
}

static void *copy_of(const void *part, size_t size)
{
	void *copy = malloc(size);

	require(copy);
	return memcpy(copy, part, size);
}

/* libfabric 2's ofi_rxm copies each part and string by itself, and keeps keel's operations. */
TEST(hints, a_nic_that_a_utility_provider_has_copied_can_be_printed_duplicated_and_freed)
{
	struct fi_info *entry = entries_for(bare_hints()), *layered = fi_dupinfo(entry), *again;
	struct fid_nic *nic = copy_of(entry->nic, sizeof(*nic));
	struct fi_device_attr *device = copy_of(nic->device_attr, sizeof(*device));
	struct fi_link_attr *link = copy_of(nic->link_attr, sizeof(*link));
	char **strings[] = { &device->name,	 &device->device_id, &device->device_version,
			     &device->vendor_id, &device->driver,    &device->firmware,
			     &link->address,	 &link->network_type };

	require(layered);
	nic->device_attr = device;
	nic->link_attr = link;
	nic->bus_attr = copy_of(nic->bus_attr, sizeof(*nic->bus_attr));
	for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
		*strings[i] = copy_of(*strings[i], strlen(*strings[i]) + 1);
	must(fi_close(&layered->nic->fid));
	layered->nic = nic;

	again = own_info(fi_dupinfo(layered));
	fi_freeinfo(layered);
	must(strcmp(again->nic->device_attr->name, entry->nic->device_attr->name));
	must(strcmp(again->nic->link_attr->address, entry->nic->link_attr->address));
	require(strstr(fi_tostr(again, FI_TYPE_INFO), entry->nic->link_attr->network_type));
}
