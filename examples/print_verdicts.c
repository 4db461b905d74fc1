/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Sends itself three datagrams with checksums, and prints keel's verdict on each.
 *
 *	cc -I PREFIX/include print_verdicts.c -o print_verdicts -lfabric
 *	FI_PROVIDER_PATH=PREFIX/lib/libfabric ./print_verdicts
 */
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext_keel.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call) check(#call, call)
#define TIMEOUT_MS 10000

static struct fid_domain *domain;
static struct fid_eq *eq;
static struct fid_cq *cq;
static struct fid_av *av;
static struct fid_ep *ep;

static void check(const char *call, ssize_t ret)
{
	if (ret < 0) {
		fprintf(stderr, "%s: %s\n", call, fi_strerror((int)-ret));
		exit(EXIT_FAILURE);
	}
}

static void open_endpoint(void)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_CONTEXT, .wait_obj = FI_WAIT_UNSPEC };
	struct fi_info *hints = fi_allocinfo(), *info;
	uint64_t mask = FI_KEEL_SUB_CSUM;
	struct fid_fabric *fabric;
	int on = 1;

	hints->fabric_attr->prov_name = strdup("keel");
	hints->ep_attr->type = FI_EP_DGRAM;
	hints->ep_attr->protocol = FI_PROTO_IB_UD;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	CHECK(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	CHECK(fi_fabric(info->fabric_attr, &fabric, NULL));
	CHECK(fi_domain(fabric, info, &domain, NULL));
	CHECK(fi_eq_open(fabric, &(struct fi_eq_attr){ 0 }, &eq, NULL));
	CHECK(fi_cq_open(domain, &cq_attr, &cq, NULL));
	CHECK(fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &av, NULL));
	CHECK(fi_endpoint(domain, info, &ep, NULL));
	CHECK(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	CHECK(fi_ep_bind(ep, &av->fid, 0));

	/* These three ask for checksums, and for their verdicts. */
	CHECK(fi_setopt(&ep->fid, FI_OPT_ENDPOINT, FI_KEEL_OPT_IP_CSUM, &on, sizeof(on)));
	CHECK(fi_ep_bind(ep, &eq->fid, 0));
	CHECK(fi_set_val(&eq->fid, FI_KEEL_EQ_SUBSCRIBE, &mask));

	CHECK(fi_enable(ep));
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

/* A damaged datagram ends its receive with FI_ECRC. */
static void await_receive(void)
{
	struct fi_cq_err_entry entry = { 0 };
	ssize_t ret = fi_cq_sread(cq, &entry, 1, NULL, TIMEOUT_MS);

	if (ret == -FI_EAVAIL) {
		CHECK(fi_cq_readerr(cq, &entry, 0));
		ret = entry.err == FI_ECRC ? 0 : -entry.err;
	}
	check("the receive", ret);
}

/* The verdict is in the EQ by the time that the receive completes. */
static void print_verdict(void)
{
	static const char *const words[] = {
		[FI_KEEL_VERIFIED_BY_ADAPTER] = "verified by the adapter",
		[FI_KEEL_VERIFIED_IN_SOFTWARE] = "verified in software",
		[FI_KEEL_NO_SUM_SENT] = "no sum sent",
		[FI_KEEL_BAD_IP_HEADER] = "bad IP header",
		[FI_KEEL_BAD_UDP_SUM] = "bad UDP sum",
	};
	/* A later keel may make the entry longer, up to FI_KEEL_ENTRY_MAX. */
	union {
		struct fi_keel_csum_entry csum;
		char room[FI_KEEL_ENTRY_MAX];
	} entry;
	char source[128];
	size_t len = sizeof(source);
	uint32_t event;

	CHECK(fi_eq_read(eq, &event, &entry, sizeof(entry), 0));
	printf("%zu bytes from %s: %s\n", (size_t)entry.csum.len,
	       fi_av_straddr(av, &entry.csum.source_addr, source, &len), words[entry.csum.verdict]);
}

int main(void)
{
	static const char *const texts[] = { "one", "three", "seventeen" };
	static char recv_buf[64];
	struct sockaddr_storage name;
	size_t len = sizeof(name);
	struct fid_mr *mr;
	fi_addr_t self;

	open_endpoint();
	CHECK(fi_getname(&ep->fid, &name, &len));
	CHECK(fi_av_insert(av, &name, 1, &self, 0, NULL));
	CHECK(fi_mr_reg(domain, recv_buf, sizeof(recv_buf), FI_RECV, 0, 0, 0, &mr, NULL));
	for (size_t i = 0; i < sizeof(texts) / sizeof(*texts); i++) {
		CHECK(fi_recv(ep, recv_buf, sizeof(recv_buf), fi_mr_desc(mr), FI_ADDR_UNSPEC,
			      NULL));
		CHECK(fi_inject(ep, texts[i], strlen(texts[i]), self));
		await_receive();
		print_verdict();
	}
	return EXIT_SUCCESS;
}
