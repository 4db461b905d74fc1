/* SPDX-License-Identifier: BSD-2-Clause */
/* When the UDP domain is offered, what it holds of the host, and how it names senders. */
#include <errno.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#include "talk.h"

/* Returns the socket, or a negative errno. */
static int bind_socket(struct name name)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), ret;

	require(fd >= 0);
	if (!bind(fd, (struct sockaddr *)&name.addr, name.len))
		return fd;
	ret = -errno;
	close(fd);
	return ret;
}

static int open_another_at(const struct node *node, struct name name)
{
	struct fi_info *info = own_info(fi_dupinfo(node->info));
	struct fid_ep *ep;
	int ret;

	memcpy(info->src_addr, &name.addr, name.len);
	ret = fi_endpoint(node->domain, info, &ep, NULL);
	if (!ret)
		own(&ep->fid);
	return ret;
}

TEST(domain, one_is_offered_for_the_real_interfaces_ipv4_address)
{
	struct fi_info *info = entries_for(udp_hints(0));

	require(!info->next);
	must(strcmp(info->domain_attr->name, "sim0-udp"));
	require_eq(info->ep_attr->protocol, FI_PROTO_UDP);
	require_eq(info->ep_attr->max_msg_size, FULL_LEN);
	require_eq(info->addr_format, FI_SOCKADDR_IN);
	require_eq(info->domain_attr->cq_data_size, 0);
	require_flags(info->domain_attr->mr_mode, FI_MR_LOCAL);
	must(memcmp(info->src_addr, (struct name[]){ name_at(NEAR_HOST, 0) }, info->src_addrlen));
}

TEST(domain, none_is_offered_without_cap_net_raw)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
	struct fi_info *info;

	must(syscall(SYS_capget, &header, sets));
	sets[0].effective &= ~CAP_TO_MASK(CAP_NET_RAW);
	must(syscall(SYS_capset, &header, sets));
	require_eq(fi_getinfo(API_VERSION, NULL, NULL, 0, udp_hints(0), &info), -FI_ENODATA);
	require(is_offered(FI_EP_DGRAM));
	require_eq(sim("count log no CAP_NET_RAW"), 0);
}

TEST(domain, sums_are_always_on_and_getopt_says_who_makes_them)
{
	int wanted = adapter_offloads() ? FI_KEEL_CSUM_ADAPTER : FI_KEEL_CSUM_SOFTWARE, off = 0;
	struct node *node = udp_open(0);

	require_eq(int_option(node, FI_KEEL_OPT_TX_CSUM), wanted);
	require_eq(int_option(node, FI_KEEL_OPT_RX_CSUM), wanted);
	require_eq(
		fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT, FI_KEEL_OPT_IP_CSUM, &off, sizeof(off)),
		-FI_EOPNOTSUPP);
	require_eq(int_option(node, FI_KEEL_OPT_IP_CSUM), true);
}

TEST(domain, an_endpoint_holds_its_port_and_its_flow_until_it_closes)
{
	struct node *node = udp_open(0);
	struct name name = name_of(&node->ep->fid);

	require(inet_of(name).sin_port);
	require_eq(bind_socket(name), -EADDRINUSE);
	require_eq(open_another_at(node, name), -FI_EADDRINUSE);
	require_eq(sim("count flows"), 1);
	release(&node->ep->fid);
	require_eq(sim("count flows"), 0);
	require(bind_socket(name) >= 0);
}

TEST(domain, a_port_that_a_socket_holds_is_refused)
{
	struct name name = name_at(NEAR_HOST, 7000);
	struct node *node = udp_open(0);
	int fd = bind_socket(name);

	require(fd >= 0);
	require_eq(open_another_at(node, name), -FI_EADDRINUSE);
	close(fd);
	must(open_another_at(node, name));
}

TEST(domain, the_kernel_keeps_the_ports_that_are_not_keels)
{
	struct talk talk = talk_open(0);
	struct far_socket near = { .name = name_at(NEAR_HOST, 7000) };
	struct buffer message = new_buffer(talk.node, .len = 100, .seed = 1);

	near.fd = bind_socket(near.name);
	require(near.fd >= 0);
	far_send(talk.far, near.name, message);
	far_await(near, talk.far.name, message);
	carry_from_linux(talk, 100);
}

static struct buffer mail_from(struct talk talk, struct far_socket far)
{
	struct buffer buf = new_buffer(talk.node, .len = 8);

	start_recv(talk.node, .buf = buf);
	far_send(far, talk.name, new_buffer(talk.node, .len = buf.len, .seed = 1));
	return buf;
}

static void require_source(struct talk talk, struct far_socket far, fi_addr_t handle)
{
	struct buffer buf = mail_from(talk, far);
	struct fi_keel_csum_entry entry;

	require_eq(await_success(talk.node->rx_cq, buf.data).source, handle);
	entry = take_only_verdict(talk.node, buf, good_verdict());
	require_eq(entry.source, handle);
	require(same_name((struct name){ entry.source_addr, far.name.len }, far.name));
}

TEST(source, a_sender_is_known_by_its_address_and_port)
{
	struct talk talk = talk_open(FI_SOURCE);
	struct far_socket second = far_open(FAR_HOST);
	fi_addr_t first = talk.node->peer;

	require_source(talk, second, FI_ADDR_NOTAVAIL);
	require_source(talk, second, node_learn(talk.node, second.name));
	require_source(talk, talk.far, first);
}

TEST(source, an_unknown_source_is_an_error_whose_data_is_the_address_to_answer)
{
	struct talk talk = talk_open(FI_SOURCE | FI_SOURCE_ERR);
	struct name unknown = { 0 };
	struct fi_cq_err_entry error = { .err_data = &unknown.addr,
					 .err_data_size = sizeof(unknown.addr) };
	struct fi_cq_data_entry entry;
	struct buffer buf;

	talk.far = far_open(FAR_HOST);
	buf = mail_from(talk, talk.far);
	spin_until(fi_cq_read(talk.node->rx_cq, &entry, 1) == -FI_EAVAIL);
	require_eq(fi_cq_readerr(talk.node->rx_cq, &error, 0), 1);
	require_eq(error.err, FI_EADDRNOTAVAIL);
	require(error.op_context == buf.data && error.len == buf.len && holds(buf, 1));
	take_only_verdict(talk.node, buf, good_verdict());

	unknown.len = error.err_data_size;
	require_source(talk, talk.far, node_learn(talk.node, unknown));
	carry_to_linux(talk, 8);
}
