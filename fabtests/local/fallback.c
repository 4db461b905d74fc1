/* SPDX-License-Identifier: BSD-2-Clause */
/* What happens when shared memory, or CMA, is turned off or cannot be had. */
#include <sys/resource.h>

#include "../foreign/local_mock.h"
#include "local.h"

/* libfabric 1.17's headers lack it. */
#define OPT_SHARED_MEMORY_PERMITTED 11
#define OTHER_UID 54321

static void require_adapter_carries(struct pair pair)
{
	long bytes = sim("count bytes");

	exchange_each_size(pair);
	require(sim("count bytes") - bytes > (long)(4 * MIB));
	require_eq(domain_totals(pair.a).bytes_local + domain_totals(pair.b).bytes_local, 0);
}

TEST(fallback, the_setting_turns_it_off)
{
	must(setenv("FI_KEEL_SHM", "no", 1));
	require_adapter_carries(open_pair(.type = FI_EP_RDM));
	require_eq(count_mappings(getpid(), NULL), 0);
}

static bool is_permitted(struct fid_ep *ep)
{
	size_t len = sizeof(bool);
	bool permitted;

	must(fi_getopt(&ep->fid, FI_OPT_ENDPOINT, OPT_SHARED_MEMORY_PERMITTED, &permitted, &len));
	return permitted;
}

static int permit(struct fid_ep *ep, bool permitted)
{
	return fi_setopt(&ep->fid, FI_OPT_ENDPOINT, OPT_SHARED_MEMORY_PERMITTED, &permitted,
			 sizeof(permitted));
}

static struct node *open_without_shared_memory(void)
{
	struct node *node = node_open(&(struct config){ .type = FI_EP_RDM });

	require(is_permitted(node->ep));
	require_eq(permit(node->ep, false), -FI_EOPBADSTATE);
	reopen_disabled(node);
	must(permit(node->ep, false));
	must(fi_enable(node->ep));
	require(!is_permitted(node->ep));
	return node;
}

TEST(fallback, the_option_at_either_end_turns_it_off_quietly)
{
	log_capture();
	require_adapter_carries(pair_introduce(open_without_shared_memory(),
					       node_open(&(struct config){ .type = FI_EP_RDM })));
	require_adapter_carries(pair_introduce(node_open(&(struct config){ .type = FI_EP_RDM }),
					       open_without_shared_memory()));
	require_eq(log_count("shared memory"), 0);
}

static void lower_limit(int resource, rlim_t value)
{
	struct rlimit limit;

	must(getrlimit(resource, &limit));
	limit.rlim_cur = value;
	must(setrlimit(resource, &limit));
}

TEST(fallback, a_low_limit_on_file_sizes_is_logged_once_at_each_end_and_raises_no_signal)
{
	log_capture();
	lower_limit(RLIMIT_FSIZE, 64 * KIB);
	require_adapter_carries(open_pair(.type = FI_EP_RDM));
	require_eq(log_count("ulimit -f"), 2);
}

TEST(fallback, the_last_quarter_of_the_descriptors_is_left_to_the_application)
{
	struct pair pair;

	log_capture();
	pair = open_pair(.type = FI_EP_RDM);
	lower_limit(RLIMIT_NOFILE, 400);
	while (dup(STDOUT_FILENO) < 300)
		;
	require_adapter_carries(pair);
	require_eq(log_count("ulimit -n"), 2);
}

static long count_copied_mib(struct node *node, const struct batch *batch)
{
	return (long)(domain_totals(node).bytes_copied / MIB);
}

static void require_two_copies(struct workers both)
{
	pass_each_size(both.sender, both.receiver);
	require(run(both.receiver, count_copied_mib, 0) >= 8);
	pass_each_size(both.receiver, both.sender);
	require_adapter_unused();
	end_workers();
}

static long refuse_reads(struct node *node, const struct batch *batch)
{
	refuse_system_call(SYS_process_vm_readv);
	return 0;
}

static long refuse_writes(struct node *node, const struct batch *batch)
{
	refuse_system_call(SYS_process_vm_writev);
	return 0;
}

TEST(fallback, where_one_side_may_not_use_cma_large_messages_are_copied)
{
	struct workers both = open_workers(.type = FI_EP_RDM);

	run(both.receiver, refuse_reads, 0);
	require_two_copies(both);
}

/* As when a process changes its credentials, or stops being dumpable. */
TEST(fallback, cma_may_be_refused_after_it_has_worked)
{
	struct workers both = open_warm_workers(.type = FI_EP_RDM);

	pass_each_size(both.sender, both.receiver);
	require(run(both.receiver, count_copied_mib, 0) < 2);
	run(both.receiver, refuse_reads, 0);
	require_two_copies(both);
}

TEST(fallback, a_receiver_reads_the_half_that_the_sender_cannot_write)
{
	struct workers both = open_warm_workers(.type = FI_EP_RDM);

	run(both.sender, refuse_writes, 0);
	begin(both.receiver, receive_all, .count = 100, .len = MIB);
	run(both.sender, send_all, .count = 100, .len = MIB);
	must(run(both.sender, await_sends, .count = 100));
	finish(both.receiver);
	require_eq(run(both.receiver, count_copied_mib, 0), 0);
	end_workers();
}

static void become_another_user(void)
{
	must(setresuid(OTHER_UID, OTHER_UID, OTHER_UID));
}

static void skip_unless_root(void)
{
	if (setresuid(-1, OTHER_UID, -1) || setresuid(-1, 0, -1))
		skip_test("needs root, to be another user");
}

static void try_to_attach(struct remote *test)
{
	struct local_mock *mock;
	struct name name;

	require_eq(read(test->channel, &name, sizeof(name)), sizeof(name));
	become_another_user();
	mock = local_mock_open(name, (struct hello){ .session = 1, .epoch = 1, .port = 1 });
	require(!local_mock_greet(mock));
	local_mock_close(mock);
}

TEST(fallback, another_user_cannot_attach)
{
	struct remote other;
	struct pair pair;
	struct name name;

	skip_unless_root();
	other = remote_fork(try_to_attach);
	log_capture();
	pair = open_pair(.type = FI_EP_RDM);
	name = name_of(&pair.a->ep->fid);
	require_eq(write(other.channel, &name, sizeof(name)), sizeof(name));
	remote_join(&other);
	require_eq(count_mappings(getpid(), NULL), 0);
	require_eq(log_count("another user"), 1);
	exchange_each_size(pair);
	require_adapter_unused();
}

static void listen_in_place_of_endpoint(struct remote *test)
{
	int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	struct sockaddr_un addr;
	struct name name;
	char byte;

	require(listener >= 0);
	require_eq(read(test->channel, &name, sizeof(name)), sizeof(name));
	become_another_user();
	must(bind(listener, (struct sockaddr *)&addr, local_socket_name(&addr, name)));
	must(listen(listener, 1));
	remote_notify(test);
	require_eq(read(accept(listener, NULL, NULL), &byte, 1), 0);
}

TEST(fallback, another_user_who_has_taken_the_name_is_sent_nothing)
{
	struct remote other;
	struct pair pair;
	struct name name;

	skip_unless_root();
	other = remote_fork(listen_in_place_of_endpoint);
	log_capture();
	pair = pair_introduce(node_open(&(struct config){ .type = FI_EP_RDM }),
			      open_without_shared_memory());
	name = name_of(&pair.b->ep->fid);
	require_eq(write(other.channel, &name, sizeof(name)), sizeof(name));
	remote_await(&other);
	require_adapter_carries(pair);
	require_eq(log_count("another user"), 1);
	remote_join(&other);
}
