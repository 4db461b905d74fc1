/* SPDX-License-Identifier: BSD-2-Clause */
/* The hints that real clients pass, and what each of them then relies on. */
#include "../common/fixture.h"

#define CONTEXT_MODES (FI_CONTEXT | FI_CONTEXT2)
#define LOCAL_AND_REMOTE (FI_LOCAL_COMM | FI_REMOTE_COMM)

struct client {
	const char *name;
	uint32_t version;
	enum fi_ep_type type; /* RDM by default */
	uint64_t caps;
	uint64_t mode;
	int mr_mode;
	enum fi_threading threading;
	enum fi_progress progress;
	enum fi_av_type av_type;
	uint64_t tx_op_flags;
	uint64_t order;
	size_t cq_data_size;
	uint64_t tag_format;
};

static struct fi_info *hints_of(const struct client *client)
{
	struct fi_info *hints = bare_hints();

	hints->ep_attr->type = client->type ? client->type : FI_EP_RDM;
	hints->ep_attr->mem_tag_format = client->tag_format;
	hints->caps = client->caps;
	hints->mode = client->mode;
	hints->domain_attr->mr_mode = client->mr_mode;
	hints->domain_attr->threading = client->threading;
	hints->domain_attr->data_progress = client->progress;
	hints->domain_attr->control_progress = client->progress;
	hints->domain_attr->av_type = client->av_type;
	hints->domain_attr->cq_data_size = client->cq_data_size;
	if (hints->ep_attr->type == FI_EP_RDM)
		hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
	hints->tx_attr->op_flags = client->tx_op_flags;
	hints->rx_attr->op_flags = client->tx_op_flags & FI_COMPLETION;
	hints->tx_attr->msg_order = client->order;
	hints->rx_attr->msg_order = client->order;
	return hints;
}

static void send_one(struct pair pair, uint64_t tag)
{
	struct buffer out = new_buffer(pair.a, .len = EAGER_LEN, .seed = 1);
	struct buffer in = new_buffer(pair.b, .len = EAGER_LEN);

	start_recv(pair.b, .call = CALL_PLAIN, .buf = in, .tag = tag);
	start_send(pair.a, .call = CALL_PLAIN, .buf = out, .tag = tag);
	await_received(pair.b, in, out);
	await_sent(pair.a, out);
}

static struct fi_info *check_client(const struct client *client)
{
	struct fi_info *hints = hints_of(client);
	struct fi_info *info;
	struct pair pair;

	in_case("%s", client->name);
	must(fi_getinfo(MIN(client->version, fi_version()), NULL, NULL, 0, hints, &info));
	own_info(info);
	require(!strcmp(info->fabric_attr->prov_name, provider_name()));
	require_flags(info->caps, client->caps);
	require_eq(info->domain_attr->mr_mode & ~client->mr_mode, 0);
	require(!client->threading || info->domain_attr->threading == client->threading);
	require_flags(info->tx_attr->op_flags, client->tx_op_flags);

	pair = open_pair(.type = hints->ep_attr->type, .info = info);
	require(name_of(&pair.a->ep->fid).len <= 56);
	send_one(pair, client->caps & FI_TAGGED ? 1 : 0);
	return info;
}

TEST(clients, fi_pingpong_is_served)
{
	struct client client = { .name = "fi_pingpong",
				 .version = API_VERSION,
				 .mode = CONTEXT_MODES | FI_MSG_PREFIX,
				 .mr_mode = FI_MR_LOCAL | MR_MODE_VERBS };

	client.caps = FI_TAGGED;
	check_client(&client);
	client.caps = FI_MSG;
	check_client(&client);
	client.type = FI_EP_MSG;
	check_client(&client);
}

TEST(clients, open_mpi_4_and_5_are_served)
{
	struct client client = { .name = "Open MPI 4",
				 .version = FI_VERSION(1, 5),
				 .caps = FI_TAGGED | FI_DIRECTED_RECV | LOCAL_AND_REMOTE,
				 .mode = CONTEXT_MODES,
				 .threading = FI_THREAD_DOMAIN,
				 .av_type = FI_AV_MAP,
				 .tx_op_flags = FI_COMPLETION,
				 .order = FI_ORDER_SAS,
				 .cq_data_size = 4 };

	/* Each leading zero of the format would cost it a bit of the communicator's id. */
	require_eq(check_client(&client)->ep_attr->mem_tag_format >> 63, 1);

	client.name = "Open MPI 5, with threads";
	client.version = FI_VERSION(1, 18);
	client.caps |= FI_MSG;
	client.mr_mode = FI_MR_ALLOCATED;
	client.threading = FI_THREAD_SAFE;
	check_client(&client);
}

TEST(clients, mpich_is_served_with_the_capabilities_of_the_entry_without_hints)
{
	struct client client = { .name = "MPICH",
				 .version = API_VERSION,
				 .mode = CONTEXT_MODES | FI_ASYNC_IOV | FI_RX_CQ_DATA,
				 .threading = FI_THREAD_DOMAIN,
				 .progress = FI_PROGRESS_MANUAL,
				 .av_type = FI_AV_TABLE,
				 .tx_op_flags = FI_COMPLETION | FI_DELIVERY_COMPLETE,
				 .order = FI_ORDER_SAS,
				 .cq_data_size = 4,
				 .tag_format = 0x000f0000ffffffff };
	struct fi_info *first;

	must(setenv("FI_PROVIDER", provider_name(), 1));
	first = entries_for(NULL);
	client.caps = first->caps;
	client.mr_mode = FI_MR_ENDPOINT | FI_MR_HMEM | first->domain_attr->mr_mode;
	check_client(&client);
}

TEST(clients, mercury_and_the_nccl_plugin_are_served)
{
	const int mr_mode = FI_MR_LOCAL | FI_MR_ENDPOINT | MR_MODE_VERBS;

	check_client(&(struct client){ .name = "Mercury",
				       .version = FI_VERSION(1, 13),
				       .caps = FI_MSG | FI_TAGGED | FI_RMA | FI_DIRECTED_RECV |
					       FI_MULTI_RECV,
				       .mode = FI_ASYNC_IOV | FI_CONTEXT,
				       .mr_mode = mr_mode,
				       .threading = FI_THREAD_SAFE,
				       .tx_op_flags = FI_INJECT_COMPLETE });
	check_client(&(struct client){ .name = "aws-ofi-nccl",
				       .version = FI_VERSION(1, 6),
				       .caps = FI_MSG | FI_TAGGED | LOCAL_AND_REMOTE,
				       .mode = CONTEXT_MODES,
				       .mr_mode = mr_mode,
				       .threading = FI_THREAD_SAFE,
				       .order = FI_ORDER_SAS });
}
