/* SPDX-License-Identifier: BSD-2-Clause */
/* What the cache saves, how much it keeps, and what it leaves open to a peer. */
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/process.h"
#include "spy.h"
#include "transfer.h"

/* The same on every architecture. Headers before Linux 5.14 lack the name. */
#define MEMFD_SECRET_CALL 447

static uint64_t sum_registrations(const struct rig *rig)
{
	return domain_totals(rig->a).registrations + domain_totals(rig->b).registrations;
}

static uint64_t sum_copied(const struct rig *rig)
{
	return domain_totals(rig->a).bytes_copied + domain_totals(rig->b).bytes_copied;
}

TEST(zero_copy, a_mebibyte_is_sent_written_and_read_with_no_copy_and_again_with_no_registration)
{
	struct rig rig = open_cached_rig(MIB);
	struct buffer buf = map_area(NULL, MIB, 0);
	uint64_t copied = sum_copied(&rig);

	for (enum role role = 0; role < ROLES; role++) {
		uint64_t registrations, direct;

		in_case("role %d", role);
		transfer(&rig, role, buf);
		registrations = sum_registrations(&rig);
		direct = domain_totals(rig.a).bytes_zero_copy;
		transfer(&rig, role, buf);
		require_eq(domain_totals(rig.a).bytes_zero_copy - direct, MIB);
		if (is_cacheable(RECEIVED) || role == WRITTEN_FROM)
			require_eq(sum_registrations(&rig), registrations);
	}
	require_eq(sum_copied(&rig), copied);
	transfer(&rig, SENT, slice(buf, 0, EAGER_LEN));
	require(sum_copied(&rig) >= copied + EAGER_LEN);
}

/* Recovery would hide a bind or an invalidation that the driver refuses. */
TEST(zero_copy, large_transfers_in_both_directions_break_no_connection)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer buf = map_area(NULL, AREA_LEN, 0);
	struct fi_keel_peer_totals totals[2];

	for (int round = 0; round < 3; round++)
		transfer_in_each_role(&rig, buf);
	must(fi_get_val(&rig.a->ep->fid, FI_KEEL_PEER_TOTALS, &totals[0]));
	must(fi_get_val(&rig.b->ep->fid, FI_KEEL_PEER_TOTALS, &totals[1]));
	require_eq(totals[0].suspended + totals[1].suspended, 0);
	require_eq(totals[0].replayed + totals[1].replayed, 0);
}

static bool copies(size_t len)
{
	struct rig rig = open_cached_rig(len);
	struct buffer buf = map_area(NULL, len, 0);
	uint64_t copied;

	transfer(&rig, SENT, buf);
	copied = sum_copied(&rig);
	transfer(&rig, SENT, buf);
	return sum_copied(&rig) > copied;
}

TEST(zero_copy, it_begins_above_8_kib_under_a_low_limit_on_locked_memory)
{
	limit_locked_memory(8 * MIB);
	require(copies(INJECT_LIMIT) && !copies(INJECT_LIMIT + 1));
}

TEST(pinned, the_capability_of_root_in_a_user_namespace_lifts_no_limit)
{
	pid_t child = fork();
	int status;

	/* Only a process with one thread can enter a user namespace. */
	if (!child) {
		limit_locked_memory(8 * MIB);
		must(unshare(CLONE_NEWUSER));
		_exit(copies(INJECT_LIMIT + 1));
	}
	require_eq(waitpid(child, &status, 0), child);
	require_eq(status, 0);
}

static void require_keeps_the_two_most_recent(void)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer area = map_area(NULL, 3 * AREA_LEN, 0);

	transfer(&rig, WRITTEN_FROM, slot(area, 0, AREA_LEN));
	transfer(&rig, WRITTEN_FROM, slot(area, 1, AREA_LEN));
	require_eq(cost_of(&rig, WRITTEN_FROM, slot(area, 0, AREA_LEN)), 0);
	transfer(&rig, WRITTEN_FROM, slot(area, 2, AREA_LEN));
	require_eq(domain_totals(rig.a).cache_evictions, 1);
	require_eq(domain_totals(rig.a).cached_regions, 2);
	require_eq(domain_totals(rig.a).cached_bytes, 2 * AREA_LEN);
	require_eq(regions_over(area.data + AREA_LEN, 0), 0);
	require_eq(cost_of(&rig, WRITTEN_FROM, slot(area, 0, AREA_LEN)), 0);
}

TEST(bounds, the_least_recently_used_region_goes_at_the_size)
{
	must(setenv("FI_KEEL_CACHE_SIZE", "128k", 1));
	require_keeps_the_two_most_recent();
}

TEST(bounds, the_least_recently_used_region_goes_at_the_count)
{
	must(setenv("FI_MR_CACHE_MAX_COUNT", "2", 1));
	require_keeps_the_two_most_recent();
}

TEST(bounds, a_region_in_use_is_not_evicted)
{
	struct buffer waiting = fill(map_area(NULL, AREA_LEN, 0), 99);
	struct rig rig;

	must(setenv("FI_MR_CACHE_MAX_COUNT", "1", 1));
	rig = open_cached_rig(AREA_LEN);
	start_send(rig.a, .buf = waiting, .tag = 2, .flags = FI_MATCH_COMPLETE);
	transfer(&rig, WRITTEN_FROM, map_area(NULL, AREA_LEN, 0));
	require_eq(domain_totals(rig.a).cached_regions, 1);
	require_eq(domain_totals(rig.a).cache_evictions, 0);
	start_recv(rig.b, .buf = rig.far, .tag = 2);
	await_received(rig.b, rig.far, waiting);
	await_sent(rig.a, waiting);
}

TEST(bounds, each_setting_turns_the_cache_off)
{
	static const char *const settings[][2] = { { "FI_KEEL_CACHE_SIZE", "0" },
						   { "FI_MR_CACHE_MAX_COUNT", "0" },
						   { "FI_MR_CACHE_MONITOR", "disabled" } };
	struct buffer buf = map_area(NULL, AREA_LEN, 0);

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		struct rig rig;

		in_case("%s", settings[i][0]);
		must(setenv(settings[i][0], settings[i][1], 1));
		rig = open_rig(buf.len);
		require_eq(domain_totals(rig.a).cache, FI_KEEL_CACHE_OFF);
		transfer_in_each_role(&rig, buf);
		require_eq(regions_over(buf.data, 0), 0);
		must(unsetenv(settings[i][0]));
		release_all();
	}
}

#define LIMIT (8 * MIB)

static struct rig fill_cache_under_the_limit(void)
{
	struct buffer area = map_area(NULL, 3 * MIB, 0);
	struct rig rig;

	limit_locked_memory(LIMIT);
	rig = open_cached_rig(MIB / 2);
	for (size_t i = 0; i < area.len / rig.far.len; i++)
		transfer(&rig, WRITTEN_FROM, slot(area, i, rig.far.len));
	require_eq(domain_totals(rig.a).cached_bytes, LIMIT / 4);
	return rig;
}

static void register_area(struct node *node, size_t len)
{
	struct fid_mr *mr;

	must(fi_mr_reg(node->domain, map_area(NULL, len, 0).data, len, FI_REMOTE_READ, 0, 0, 0, &mr,
		       NULL));
	own(&mr->fid);
}

TEST(pinned, the_cache_makes_way_for_a_region_of_another_domain)
{
	struct rig rig = fill_cache_under_the_limit();

	register_area(rig.b, LIMIT - pinned_bytes() + MIB);
	require(domain_totals(rig.a).cached_bytes <= LIMIT / 4 - MIB);
}

TEST(pinned, the_cache_makes_way_for_a_transfer_and_for_a_new_endpoint)
{
	struct rig rig = fill_cache_under_the_limit();
	uint64_t evictions;

	register_area(rig.a, LIMIT - pinned_bytes());
	evictions = domain_totals(rig.a).cache_evictions;
	transfer(&rig, RECEIVED, map_area(NULL, AREA_LEN, 0));
	require(domain_totals(rig.a).cache_evictions > evictions);
	/* Whole entries were evicted, which may have left room for an endpoint's first buffers. */
	if (pinned_bytes() < LIMIT)
		register_area(rig.a, LIMIT - pinned_bytes());
	evictions = domain_totals(rig.a).cache_evictions;
	node_open(&(struct config){ .type = FI_EP_RDM });
	require(domain_totals(rig.a).cache_evictions > evictions);
}

/* Beyond what one request for a copy asks for, and not a whole number of packets. */
#define COPIED_LEN (MIB + AREA_LEN + 1)

static void send_receive_and_write(struct rig *rig, struct buffer buf)
{
	for (enum role role = 0; role < READ_INTO; role++) {
		in_case("role %d", role);
		transfer(rig, role, buf);
	}
}

TEST(pinned, transfers_are_copied_while_regions_take_the_whole_limit)
{
	struct rig rig;
	uint64_t copied;

	limit_locked_memory(LIMIT);
	rig = open_rig(COPIED_LEN);
	register_area(rig.a, LIMIT - pinned_bytes());
	require_eq(pinned_bytes(), LIMIT);
	copied = domain_totals(rig.a).bytes_copied;
	send_receive_and_write(&rig, map_area(NULL, COPIED_LEN, 0));
	require(domain_totals(rig.a).bytes_copied - copied >= 3 * COPIED_LEN);
}

static struct buffer map_shared(int fd, int protection)
{
	struct buffer buf = { .len = COPIED_LEN };

	buf.data = mmap(NULL, buf.len, protection, MAP_SHARED, fd, 0);
	require(buf.data != MAP_FAILED);
	return buf;
}

static void require_sent_and_written_from(struct rig *rig, struct buffer out)
{
	start_recv(rig->b, .buf = fill(rig->far, 0), .tag = 1);
	start_send(rig->a, .buf = out, .tag = 1);
	await_received(rig->b, rig->far, out);
	await_sent(rig->a, out);
	start_write(rig->a, .buf = out, .remote = fill(rig->far, 0),
		    .flags = FI_COMPLETION | FI_DELIVERY_COMPLETE);
	await_sent(rig->a, out);
	require(holds(rig->far, out.seed));
}

static void require_file_is_usable(int fd)
{
	struct rig rig = open_rig(COPIED_LEN);
	struct buffer buf, read_only;
	struct fid_mr *mr;

	require(fd >= 0);
	must(ftruncate(fd, COPIED_LEN));
	buf = map_shared(fd, PROT_READ | PROT_WRITE);
	/* Otherwise this would test nothing. */
	require_eq(fi_mr_reg(rig.a->domain, buf.data, buf.len, FI_RECV, 0, 0, 0, &mr, NULL),
		   -FI_EFAULT);
	send_receive_and_write(&rig, buf);

	in_case("read-only");
	read_only = map_shared(fd, PROT_READ);
	read_only.seed = fill(buf, 99).seed;
	require_sent_and_written_from(&rig, read_only);
	close(fd);
}

TEST(pinned, secret_memory_is_sent_received_and_written)
{
	require_file_is_usable((int)syscall(MEMFD_SECRET_CALL, 0));
}

/* Linux does not pin for writing what it has to write back, so the folder must not be in memory. */
TEST(pinned, a_shared_file_is_sent_received_and_written)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/keel-buffer-XXXXXX",
		 getenv("FABTESTS_DISK") ? getenv("FABTESTS_DISK") : "/var/tmp");
	fd = mkstemp(path);
	require_file_is_usable(fd);
	must(unlink(path));
}

TEST(pinned, read_only_memory_is_sent_and_written_with_no_copy)
{
	struct rig rig = open_rig(AREA_LEN);
	struct buffer buf = fill(map_area(NULL, AREA_LEN, 0), 1);
	uint64_t direct = domain_totals(rig.a).bytes_zero_copy;

	must(mprotect(buf.data, buf.len, PROT_READ));
	require_sent_and_written_from(&rig, buf);
	require_eq(domain_totals(rig.a).bytes_zero_copy - direct, 2 * buf.len);
}

static int enable_endpoint(void)
{
	struct fi_info *info = entries_for(hints_for(&(struct config){ .type = FI_EP_RDM }));
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;

	must(fi_domain(fabric_open(info), info, &domain, NULL));
	own(&domain->fid);
	must(fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &av, NULL));
	own(&av->fid);
	must(fi_cq_open(domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_MSG }, &cq, NULL));
	own(&cq->fid);
	must(fi_endpoint(domain, info, &ep, NULL));
	own(&ep->fid);
	must(fi_ep_bind(ep, &av->fid, 0));
	must(fi_ep_bind(ep, &cq->fid, FI_SEND | FI_RECV));
	return fi_enable(ep);
}

TEST(pinned, too_low_a_limit_gives_one_message_with_the_limit_the_need_and_the_remedy)
{
	int terminal = dup(STDERR_FILENO), messages = 0;
	FILE *log = tmpfile();
	char line[512];

	require(log);
	limit_locked_memory(64 * KIB);
	must(setenv("FI_LOG_LEVEL", "warn", 1));
	dup2(fileno(log), STDERR_FILENO);
	require_eq(enable_endpoint(), -FI_ENOMEM);
	dup2(terminal, STDERR_FILENO);
	must(fseek(log, 0, SEEK_SET));
	while (fgets(line, sizeof(line), log)) {
		if (!strstr(line, ":keel:"))
			continue;
		in_case("%s", line);
		require(strstr(line, "cannot pin ") && strstr(line, "limit is 64 KiB") &&
			strstr(line, "raise `ulimit -l` to 8192"));
		messages++;
	}
	require_eq(messages, 1);
	fclose(log);
}

TEST(access, an_unmapped_buffer_is_deregistered_although_the_application_makes_no_call)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer buf = map_area(NULL, AREA_LEN, 0);

	transfer_in_each_role(&rig, buf);
	require(regions_over(buf.data, 0) > 0);
	must(munmap(buf.data, buf.len));
	spin_until(regions_over(buf.data, 0) == 0);
}

/* fabtests/foreign tries the keys themselves. */
TEST(access, no_region_keeps_a_remote_right_after_its_transfer)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer buf = map_area(NULL, AREA_LEN, 0);

	transfer_in_each_role(&rig, buf);
	require_eq(regions_over(buf.data, IBV_ACCESS_REMOTE_READ), 0);
	require_eq(regions_over(buf.data, IBV_ACCESS_REMOTE_WRITE), 0);
	require_eq(cost_of(&rig, WRITTEN_FROM, buf), 0);
	require_eq(cost_of(&rig, WRITTEN_FROM, slice(buf, 0, AREA_LEN - 1)), 0);
}

TEST(access, closing_the_domain_deregisters_all_and_leaves_unmapping_free)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer buf = map_area(NULL, AREA_LEN, 0);

	transfer_in_each_role(&rig, buf);
	release_all();
	require_eq(regions_over(buf.data, 0), 0);
	hold_watcher(true);
	must(munmap(buf.data, buf.len));
}
