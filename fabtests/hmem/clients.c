/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls that the clients of FI_HMEM make, with their hints and their rights. */
#include <rdma/fi_ext_keel.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../common/access.h"
#include "../common/device.h"
#include "../common/fixture.h"
#include "../common/log.h"

/* FI_OPT_CUDA_API_PERMITTED. */
#define OPT_CUDA_API (FI_OPT_XPU_TRIGGER + 1)

static struct fi_info *hmem_hints(uint64_t caps, int mr_mode, enum fi_threading threading)
{
	struct fi_info *hints =
		hints_for(&(struct config){ .type = FI_EP_RDM, .threading = threading });

	hints->caps = caps | FI_HMEM | FI_LOCAL_COMM | FI_REMOTE_COMM;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->domain_attr->mr_mode = mr_mode | FI_MR_HMEM;
	return hints;
}

static struct pair open_with(const struct fi_info *hints)
{
	struct pair pair = open_pair(.type = FI_EP_RDM, .info = entries_for(hints));

	require_flags(pair.a->info->caps, FI_HMEM);
	require_flags(pair.a->info->domain_attr->mr_mode, FI_MR_HMEM);
	return pair;
}

static struct buffer buffer_of(struct device_memory memory, size_t len, struct fid_mr *mr)
{
	close(memory.fd);
	return (struct buffer){ len,
				.view = memory.view - memory.pointer,
				.data = memory.pointer,
				.mr = mr,
				.desc = fi_mr_desc(mr),
				.addr = (uintptr_t)memory.pointer,
				.key = fi_mr_key(mr) };
}

static int register_pointer(struct node *node, struct iovec range, enum fi_hmem_iface iface,
			    uint64_t rights, uint64_t flags, struct fid_mr **mr)
{
	return fi_mr_regattr(
		node->domain,
		&(struct fi_mr_attr){
			.mr_iov = &range, .iov_count = 1, .access = rights, .iface = iface },
		flags, mr);
}

static struct buffer by_pointer(struct node *node, size_t len, enum fi_hmem_iface iface,
				uint64_t rights, uint64_t flags)
{
	struct device_memory memory = device_alloc(len);
	struct fid_mr *mr;

	must(register_pointer(node, (struct iovec){ memory.pointer, len }, iface, rights, flags,
			      &mr));
	own(&mr->fid);
	return buffer_of(memory, len, mr);
}

static struct buffer by_dmabuf(struct node *node, size_t len, uint64_t rights)
{
	struct device_memory memory = device_alloc(len);

	return buffer_of(memory, len, device_register(node, memory, 0, len, rights, 0));
}

/* Returns the registrations that keel has made. */
static uint64_t send_each_size(struct pair pair, enum call call, struct buffer out,
			       struct buffer in)
{
	for (size_t len = 4; len < out.len; len *= 8) {
		struct buffer message = fill(slice(out, 0, len), len);

		start_recv(pair.b, .call = call == CALL_DATA ? CALL_PLAIN : call, .buf = in,
			   .tag = 1);
		start_send(pair.a, .call = call, .buf = message, .tag = 1);
		await_received(pair.b, in, message);
		await_sent(pair.a, out);
	}
	return domain_totals(pair.a).registrations + domain_totals(pair.b).registrations;
}

TEST(pointers, open_mpi_sends_with_the_local_rights)
{
	struct pair pair =
		open_with(hmem_hints(FI_MSG | FI_TAGGED | FI_DIRECTED_RECV, FI_MR_ALLOCATED, 0));

	for (enum fi_hmem_iface iface = FI_HMEM_CUDA; iface <= FI_HMEM_ZE; iface++)
		require(!send_each_size(
			pair, CALL_DATA,
			by_pointer(pair.a, MIB, iface, FI_SEND | FI_RECV, FI_HMEM_DEVICE_ONLY),
			by_pointer(pair.b, MIB, iface, FI_SEND | FI_RECV, 0)));
	exchange(pair.a, pair.b, TINY_LEN);
}

/* For MPI_Mrecv it passes the descriptor where an array of them is due. */
TEST(pointers, open_mpi_claims_a_message_with_a_bare_descriptor)
{
	struct pair pair = open_with(hmem_hints(FI_MSG | FI_TAGGED, FI_MR_ALLOCATED, 0));
	struct buffer in = by_pointer(pair.b, KIB, FI_HMEM_CUDA, FI_SEND | FI_RECV, 0);
	struct buffer out = fill(by_pointer(pair.a, KIB, FI_HMEM_CUDA, FI_SEND, 0), 1);
	struct fi_context2 context;
	const struct fi_msg_tagged claim = { &(struct iovec){ in.data, in.len }, in.desc, 1,
					     .context = &context };

	start_send(pair.a, .buf = out, .tag = 1, .flags = FI_DELIVERY_COMPLETE);
	await_sent(pair.a, out);
	start_recv(pair.b, .tag = 1, .flags = FI_PEEK | FI_CLAIM, .context = &context);
	await_success(pair.b->rx_cq, &context);
	must(fi_trecvmsg(pair.b->ep, &claim, FI_CLAIM));
	await_success(pair.b->rx_cq, &context);
	require(holds(in, 1));
}

TEST(pointers, mpich_finds_an_entry_without_hints_and_sends_with_the_remote_rights)
{
	struct fi_info *entry = entries_for(NULL);
	struct pair pair;

	while (strcmp(entry->fabric_attr->prov_name, "keel") != 0 || !(entry->caps & FI_HMEM)) {
		entry = entry->next;
		require(entry);
	}
	pair = open_with(hmem_hints(entry->caps, FI_MR_ENDPOINT | MR_MODE_VERBS, 0));
	require(!send_each_size(pair, CALL_MSG,
				by_pointer(pair.a, MIB, FI_HMEM_CUDA, BOTH_RIGHTS, 0),
				by_pointer(pair.b, MIB, FI_HMEM_CUDA, BOTH_RIGHTS, 0)));
	in_case("HIP's memory, which it calls the system's");
	require(!send_each_size(pair, CALL_MSG,
				by_pointer(pair.a, MIB, FI_HMEM_SYSTEM, BOTH_RIGHTS, 0),
				by_pointer(pair.b, MIB, FI_HMEM_SYSTEM, BOTH_RIGHTS, 0)));
}

TEST(dmabufs, aws_ofi_nccl_forbids_cuda_sends_and_flushes_by_a_read_from_itself)
{
	const uint64_t rights = FI_SEND | FI_RECV | FI_READ | FI_REMOTE_READ;
	struct pair pair =
		open_with(hmem_hints(FI_MSG | FI_TAGGED | FI_RMA | FI_READ,
				     FI_MR_LOCAL | FI_MR_ENDPOINT | MR_MODE_VERBS, FI_THREAD_SAFE));
	struct buffer in = by_dmabuf(pair.b, MIB, rights), flush = new_buffer(pair.b, .len = 4);

	must(fi_setopt(&pair.a->ep->fid, FI_OPT_ENDPOINT, OPT_CUDA_API, &(bool){ false },
		       sizeof(bool)));
	/* The one that is too long to be staged has a key of its own, and not the region's. */
	require_eq(send_each_size(pair, CALL_PLAIN, by_dmabuf(pair.a, MIB, rights), in), 1);
	node_learn(pair.b, name_of(&pair.b->ep->fid));
	start_read(pair.b, .call = CALL_PLAIN, .buf = flush, .remote = fill(in, 1));
	await_sent(pair.b, flush);
	require(holds(flush, 1));
}

TEST(dmabufs, aws_ofi_nccl_writes_with_data_and_the_completion_finds_it_in_place)
{
	struct fi_info *hints =
		hmem_hints(FI_MSG | FI_RMA, FI_MR_LOCAL | MR_MODE_VERBS, FI_THREAD_COMPLETION);
	struct buffer out, target;
	struct pair pair;

	hints->domain_attr->cq_data_size = 4;
	pair = open_with(hints);
	out = fill(by_dmabuf(pair.a, MIB, FI_WRITE | FI_REMOTE_WRITE), 1);
	target = by_dmabuf(pair.b, MIB, FI_WRITE | FI_REMOTE_WRITE);
	start_write(pair.a, .call = CALL_DATA, .buf = out, .remote = target, .data = 7);
	require_eq(next_completion(pair.b->rx_cq).data, 7);
	require(holds(target, 1));
}

TEST(dmabufs, peer_to_peer_is_required_and_cannot_be_disabled)
{
	struct node *nodes[] = { node_open(&(struct config){ .type = FI_EP_RDM }),
				 node_open(
					 &(struct config){ .type = FI_EP_RDM, .caps = FI_HMEM }) };

	for (int has_hmem = 0; has_hmem < 2; has_hmem++) {
		struct fid *ep = &nodes[has_hmem]->ep->fid;
		int p2p = -1, other = has_hmem ? FI_HMEM_P2P_DISABLED : FI_HMEM_P2P_REQUIRED;

		must(fi_getopt(ep, FI_OPT_ENDPOINT, FI_OPT_FI_HMEM_P2P, &p2p,
			       &(size_t){ sizeof(p2p) }));
		require_eq(p2p, has_hmem ? FI_HMEM_P2P_REQUIRED : FI_HMEM_P2P_DISABLED);
		must(fi_setopt(ep, FI_OPT_ENDPOINT, FI_OPT_FI_HMEM_P2P, &p2p, sizeof(p2p)));
		require_eq(
			fi_setopt(ep, FI_OPT_ENDPOINT, FI_OPT_FI_HMEM_P2P, &other, sizeof(other)),
			-FI_EOPNOTSUPP);
	}
}

TEST(dmabufs, it_is_offered_only_with_its_mode_and_a_pointer_needs_peer_memory)
{
	struct fi_info *hints = hmem_hints(FI_MSG, 0, 0), *info;
	struct device_memory memory = device_alloc(KIB);
	struct fid_mr *mr;
	struct pair pair;

	pair = open_with(hints);
	require_eq(register_pointer(pair.a, (struct iovec){ memory.pointer, KIB }, FI_HMEM_CUDA,
				    FI_SEND, 0, &mr),
		   -FI_EFAULT);
	hints->domain_attr->mr_mode = MR_MODE_VERBS;
	require_eq(fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &info), -FI_ENODATA);
	hints->caps = 0;
	hints->domain_attr->mr_mode |= FI_MR_HMEM;
	require(!(entries_for(hints)->caps & FI_HMEM));
}

TEST(no_hmem, it_is_not_offered_and_the_log_says_why)
{
	struct fi_info *hints, *info;

	log_capture();
	must(setenv("FI_LOG_LEVEL", "info", 1));
	hints = hmem_hints(FI_MSG, MR_MODE_VERBS, 0);
	require_eq(fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &info), -FI_ENODATA);
	require(log_count("caps asks for FI_HMEM, and its driver takes"));
	for (info = entries_for(NULL); info; info = info->next)
		require(strcmp(info->fabric_attr->prov_name, "keel") != 0 ||
			!(info->caps & FI_HMEM));
}

TEST(pci, each_entry_has_its_adapters_address)
{
	uint64_t buses = 0;

	for (struct fi_info *entry = entries_for(hmem_hints(FI_MSG, 0, 0)); entry;
	     entry = entry->next) {
		require_eq(entry->nic->bus_attr->bus_type, FI_BUS_PCI);
		buses |= 1ULL << entry->nic->bus_attr->attr.pci.bus_id;
	}
	require_eq(buses, 1 << 3 | 1 << 5);
}
