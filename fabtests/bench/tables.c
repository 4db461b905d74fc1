/* SPDX-License-Identifier: BSD-2-Clause */
/* What addresses and regions cost as their tables grow. */
#include "growth.h"

enum {
	ADDRESSES_PER_ENDPOINT = 32
};

static void remove_address(const struct scene *scene, fi_addr_t addr)
{
	FABRIC(fi_av_remove(scene->hub->av, &addr, 1, 0));
}

static void gather_addresses(struct scene *scene)
{
	for (size_t i = 0; i < scene->crowd; i++)
		growth_insert_stranger(scene->hub->av, i);
}

/* The lowest free index is reused, and the next one is then far away. */
static void replace_two(struct scene *scene, size_t number)
{
	remove_address(scene, scene->talker_addr + 1 + number);
	remove_address(scene, scene->crowd - number);
	growth_insert_stranger(scene->hub->av, scene->crowd + 2 * number);
	growth_insert_stranger(scene->hub->av, scene->crowd + 2 * number + 1);
}

static void insert_other(const struct scene *scene)
{
	FABRIC(fi_av_insert(scene->hub->av, &scene->other_name, 1, NULL, 0, NULL) - 1);
}

static void gather_duplicates(struct scene *scene)
{
	for (size_t i = 0; i < scene->crowd; i++)
		insert_other(scene);
}

static void replace_duplicate(struct scene *scene, size_t number)
{
	remove_address(scene, scene->other_addr);
	insert_other(scene);
}

static void gather_endpoints(struct scene *scene)
{
	for (size_t i = 0; i < scene->crowd / ADDRESSES_PER_ENDPOINT; i++) {
		struct fid_ep *ep;

		FABRIC(fi_endpoint(scene->hub->host.domain, scene->hub->host.info, &ep, NULL));
		FABRIC(fi_ep_bind(ep, &scene->hub->cq->fid, FI_TRANSMIT | FI_RECV));
		FABRIC(fi_ep_bind(ep, &scene->hub->av->fid, 0));
		FABRIC(fi_enable(ep));
	}
	gather_addresses(scene);
}

static struct fid_mr *register_word(const struct scene *scene)
{
	static uint64_t word;
	struct fid_mr *mr;

	FABRIC(fi_mr_reg(scene->hub->host.domain, &word, WORD, FI_REMOTE_READ, 0, 0, 0, &mr, NULL));
	return mr;
}

static void gather_regions(struct scene *scene)
{
	for (size_t i = 0; i < scene->crowd; i++)
		register_word(scene);
}

static void open_and_close_region(struct scene *scene, size_t number)
{
	FABRIC(fi_close(&register_word(scene)->fid));
}

void measure_tables(void)
{
	static const struct growth_case cases[] = {
		{ "av", gather_addresses, replace_two, NULL },
		{ "av-duplicates", gather_duplicates, replace_duplicate, NULL },
		{ "av-endpoints", gather_endpoints, replace_two, NULL },
		{ "mr", gather_regions, open_and_close_region, NULL },
	};

	if (options.crowd < 260 || options.crowd > 2048)
		die("tables needs a --crowd from 260 to 2048");
	growth_count_cases(cases, COUNT_OF(cases));
}
