/* SPDX-License-Identifier: BSD-2-Clause */
/* The entries that fi_getinfo returns: their names and addresses, and that they tell the truth. */
#include <netdb.h>
#include <netinet/in.h>

#include "../common/fixture.h"

/* An endpoint without a cap may state any receive size. This many stand for "any". */
#define MANY_RECEIVES 20000

/* Without hints, the other providers on the machine would open their devices too. */
static struct fi_info *all_entries(void)
{
	must(setenv("FI_PROVIDER", provider_name(), 1));
	return entries_for(NULL);
}

TEST(entries, no_utility_provider_is_layered_on_top)
{
	struct fi_info *lists[] = { all_entries(), entries_for(bare_hints()),
				    entries_for(hints_for(&(struct config){ .type = FI_EP_RDM })) };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		for (struct fi_info *info = lists[i]; info; info = info->next) {
			in_case("%s", info->fabric_attr->prov_name);
			require(!strcmp(info->fabric_attr->prov_name, provider_name()));
		}
	}
}

TEST(entries, the_first_without_hints_is_a_full_rdm_that_needs_no_registration)
{
	struct fi_info *info = all_entries();

	require_eq(info->ep_attr->type, FI_EP_RDM);
	require_flags(info->caps, FI_MSG | FI_TAGGED | FI_MULTI_RECV | FI_DIRECTED_RECV | FI_RMA |
					  FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE);
	require_eq(info->mode, 0);
	require_eq(info->domain_attr->mr_mode & FI_MR_LOCAL, 0);
	require_eq(info->ep_attr->mem_tag_format >> 63, 1);
	require(info->domain_attr->max_ep_tx_ctx >= 4);
	require(info->src_addr && info->src_addrlen <= 56);
}

static void use_iov_limits(struct node *from, struct node *to)
{
	const struct fi_tx_attr *tx = from->info->tx_attr;
	bool is_datagram = from->info->ep_attr->type == FI_EP_DGRAM;
	size_t len = is_datagram ? from->info->ep_attr->max_msg_size : EAGER_LEN;
	struct buffer out = new_buffer(from, .len = len, .seed = 1, .pieces = tx->iov_limit);
	struct buffer in = new_buffer(to, .len = len, .pieces = to->info->rx_attr->iov_limit);
	struct buffer back, target;

	start_recv(to, .buf = in);
	start_send(from, .buf = out);
	await_received(to, in, out);
	await_sent(from, out);
	if (is_datagram)
		return;

	back = new_buffer(from, .len = len, .pieces = tx->iov_limit);
	target = new_region(to, .len = len, .pieces = tx->rma_iov_limit);
	start_write(from, .buf = out, .remote = target);
	await_sent(from, out);
	wait_until(holds(target, out.seed));
	start_read(from, .buf = back, .remote = target);
	await_sent(from, back);
	require(holds(back, out.seed));
}

static void use_queue_sizes(struct node *from, struct node *to)
{
	size_t receives = MIN(to->info->rx_attr->size, MANY_RECEIVES);
	size_t sends = from->info->tx_attr->size;
	struct buffer out = new_buffer(from, .len = TINY_LEN, .seed = 1);
	struct buffer in = new_buffer(to, .len = TINY_LEN);

	for (size_t i = 0; i < receives; i++)
		must(try_recv(to, .buf = in));
	for (size_t i = 0; i < sends; i++)
		must(try_send(from, .buf = out));
	for (size_t i = 0; i < sends; i++) {
		await_received(to, in, out);
		if (receives + i < sends)
			start_recv(to, .buf = in);
	}
	await_successes(from->tx_cq, sends);
}

static void use_each_entry(enum fi_ep_type type)
{
	size_t tried = 0;

	for (struct fi_info *info = all_entries(); info; info = info->next) {
		struct pair pair;

		/* The UDP domain's frames go out on the wire, so it has a suite of its own. */
		if (info->ep_attr->type != type || info->ep_attr->protocol == FI_PROTO_UDP)
			continue;
		in_case("entry %zu, on %s in %s", tried++, info->domain_attr->name,
			info->fabric_attr->name);
		pair = open_pair(.type = type, .info = info);
		exchange_largest_inject(pair.a, pair.b);
		use_iov_limits(pair.a, pair.b);
		use_queue_sizes(pair.a, pair.b);
	}
	require_eq(tried > 0, type != FI_EP_DGRAM || is_offered(type));
}

TEST_MSG_AND_RDM(entries, each_opens_and_works_at_its_stated_limits)
{
	use_each_entry(type);
}

TEST(dgram_entries, each_opens_and_works_at_its_stated_limits)
{
	use_each_entry(FI_EP_DGRAM);
}

TEST(entries, names_select_their_fabric_and_domain)
{
	for (struct fi_info *entry = entries_for(bare_hints()); entry; entry = entry->next) {
		struct fi_info *hints = bare_hints();

		hints->fabric_attr->name = strdup(entry->fabric_attr->name);
		hints->domain_attr->name = strdup(entry->domain_attr->name);
		for (struct fi_info *info = entries_for(hints); info; info = info->next) {
			require(!strcmp(info->fabric_attr->name, entry->fabric_attr->name));
			require(!strcmp(info->domain_attr->name, entry->domain_attr->name));
		}
	}
}

struct address_text {
	char host[NI_MAXHOST];
	char port[NI_MAXSERV];
};

static struct address_text text_of(const void *addr, size_t len)
{
	struct address_text text;

	require(addr);
	must(getnameinfo(addr, len, text.host, sizeof(text.host), text.port, sizeof(text.port),
			 NI_NUMERICHOST | NI_NUMERICSERV));
	return text;
}

static void require_address(const void *addr, size_t len, const char *host, const char *port)
{
	struct address_text text = text_of(addr, len);

	if (strcmp(text.host, host) != 0 || strcmp(text.port, port) != 0)
		fail("the address is %s port %s, not %s port %s", text.host, text.port, host, port);
}

static struct fi_info *resolve(const struct fi_info *hints, const char *host, const char *port,
			       uint64_t flags)
{
	struct fi_info *info;

	must(fi_getinfo(API_VERSION, host, port, flags, hints, &info));
	return own_info(info);
}

static void check_node_and_service(const struct fi_info *hints, const char *host)
{
	struct fi_info *info;

	for (info = resolve(hints, host, "47311", FI_SOURCE); info; info = info->next) {
		require_address(info->src_addr, info->src_addrlen, host, "47311");
		require(!info->dest_addr);
	}
	for (info = resolve(hints, host, "47311", 0); info; info = info->next) {
		require_address(info->dest_addr, info->dest_addrlen, host, "47311");
		require(!strcmp(text_of(info->src_addr, info->src_addrlen).port, "0"));
	}
	for (info = resolve(hints, NULL, "47311", FI_SOURCE); info; info = info->next)
		require(!strcmp(text_of(info->src_addr, info->src_addrlen).port, "47311"));
}

static void check_family(uint32_t format, int family)
{
	static const enum fi_ep_type types[] = { FI_EP_MSG, FI_EP_RDM };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		struct fi_info *hints = hints_for(&(struct config){ .type = types[i] });
		struct fi_info *list;

		in_case("endpoint type %d", types[i]);
		hints->addr_format = format;
		list = entries_for(hints);
		check_node_and_service(hints, text_of(list->src_addr, list->src_addrlen).host);
		for (struct fi_info *info = list; info; info = info->next) {
			require_eq(info->addr_format, format);
			require_eq(((struct sockaddr *)info->src_addr)->sa_family, family);
		}
		open_warm_pair(.type = types[i], .info = list);
	}
}

TEST(entries, ipv4_is_selected_by_format_node_and_service)
{
	check_family(FI_SOCKADDR_IN, AF_INET);
}

TEST(entries, ipv6_is_selected_by_format_node_and_service)
{
	struct fi_info *hints = bare_hints(), *info;

	hints->addr_format = FI_SOCKADDR_IN6;
	if (fi_getinfo(API_VERSION, NULL, NULL, 0, hints, &info) == -FI_ENODATA)
		skip_test("no adapter has an IPv6 address");
	fi_freeinfo(info);
	check_family(FI_SOCKADDR_IN6, AF_INET6);
}

TEST(entries, a_node_that_does_not_resolve_matches_nothing)
{
	struct fi_info *info;

	/* Without the node there are entries, so it is the node that is refused. */
	entries_for(bare_hints());

	/* FI_NUMERICHOST keeps the name from going to a name server. */
	require_eq(fi_getinfo(API_VERSION, "not a number", "47311", FI_NUMERICHOST, bare_hints(),
			      &info),
		   -FI_ENODATA);
}
