/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A program that has never heard of keel. It prints libfabric's answers to some common requests,
 * and its environment. Then it stays, to be looked at, until its standard input ends.
 */
#include <rdma/fabric.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const struct request {
	const char *name;
	enum fi_ep_type type;
	uint64_t caps;
} requests[] = {
	{ "anything", FI_EP_UNSPEC, 0 },
	{ "msg", FI_EP_MSG, FI_MSG },
	{ "dgram", FI_EP_DGRAM, FI_MSG },
	{ "tagged", FI_EP_RDM, FI_TAGGED | FI_DIRECTED_RECV },
	{ "one-sided", FI_EP_RDM, FI_RMA | FI_ATOMIC },
};

static void print_answers(const struct request *request, struct fi_info *hints)
{
	struct fi_info *answers = NULL;

	hints->ep_attr->type = request->type;
	hints->caps = request->caps;
	fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &answers);
	for (const struct fi_info *info = answers; info; info = info->next)
		printf("answer %s %s %s %s\n", request->name, info->fabric_attr->prov_name,
		       info->fabric_attr->name, info->domain_attr->name);
	fi_freeinfo(answers);
}

int main(void)
{
	struct fi_info *hints = fi_allocinfo();

	if (!hints)
		return EXIT_FAILURE;
	hints->mode = FI_CONTEXT | FI_RX_CQ_DATA | FI_MSG_PREFIX;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	for (size_t i = 0; i < sizeof(requests) / sizeof(*requests); i++)
		print_answers(&requests[i], hints);
	fi_freeinfo(hints);

	for (char **variable = environ; *variable; variable++)
		printf("variable %s\n", *variable);
	puts("ready");
	fflush(stdout);
	while (getchar() != EOF)
		;
	return EXIT_SUCCESS;
}
