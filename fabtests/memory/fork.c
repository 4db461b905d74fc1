/* SPDX-License-Identifier: BSD-2-Clause */
/* Children come and go while the parent's buffers are pinned. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "../common/log.h"
#include "old_kernel.h"
#include "spy.h"
#include "transfer.h"

#define IN_FLIGHT 4

static void join(pid_t child)
{
	int status;

	wait_until(waitpid(child, &status, WNOHANG) == child);
	must(status);
}

/* exit(), so that libfabric's destructor runs the provider's clean-up in the child. */
static void fork_child_that_scribbles(struct buffer area)
{
	pid_t child = fork();

	require(child >= 0);
	if (!child) {
		fill(area, 0);
		must(munmap(area.data, area.len));
		exit(0);
	}
	join(child);
}

static void run_shell(struct buffer area)
{
	must(system("exit 0")); /* NOLINT(cert-env33-c) */
}

/* Each RTS is sent, and so its buffer pinned, but nothing is read until the child has exited. */
static void require_transfers_survive(void (*make_child)(struct buffer area))
{
	struct rig rig = open_rig(AREA_LEN);
	struct buffer out = map_area(NULL, IN_FLIGHT * AREA_LEN, 0);
	struct buffer in = map_area(NULL, AREA_LEN, 0);

	transfer_in_each_role(&rig, in);
	for (unsigned int i = 0; i < IN_FLIGHT; i++)
		start_send(rig.a, .buf = fill(slot(out, i, AREA_LEN), 100 + i), .tag = 2,
			   .flags = FI_MATCH_COMPLETE);
	start_read(rig.a, .buf = in, .remote = fill(rig.far, 200));
	make_child(out);
	await_sent(rig.a, in);
	require(holds(in, 200));
	for (unsigned int i = 0; i < IN_FLIGHT; i++) {
		start_recv(rig.b, .buf = rig.far, .tag = 2);
		await_success(rig.b->rx_cq, rig.far.data);
		require(holds(rig.far, 100 + i));
	}
	await_successes(rig.a->tx_cq, IN_FLIGHT);

	transfer_in_each_role(&rig, in);
	transfer_in_each_role(&rig, slot(out, 0, AREA_LEN));
	map_area(in.data, in.len, MAP_FIXED);
	transfer_in_each_role(&rig, in);
	transfer(&rig, SENT, slice(in, 0, EAGER_LEN));
}

TEST(fork, transfers_in_flight_survive_a_child_that_writes_unmaps_and_exits)
{
	require_transfers_survive(fork_child_that_scribbles);
}

TEST(fork, transfers_in_flight_survive_system)
{
	/* dash crashes when TSan's runtime is preloaded into it. */
	must(unsetenv("LD_PRELOAD"));
	require_transfers_survive(run_shell);
}

/* No fork handler runs, so the child keeps every descriptor. */
static pid_t clone_raw(void)
{
	return (pid_t)syscall(SYS_clone, SIGCHLD, 0L, 0L, 0L, 0L);
}

/* The child lives until the channel is closed. */
static pid_t start_idle_child(pid_t (*make_child)(void), int *channel)
{
	int ends[2];
	pid_t child;
	char byte;

	must(pipe(ends));
	child = make_child();
	require(child >= 0);
	if (!child) {
		syscall(SYS_close, ends[1]);
		syscall(SYS_exit, syscall(SYS_read, ends[0], &byte, 1));
	}
	close(ends[0]);
	*channel = ends[1];
	return child;
}

/* The parent's writes then copy every page that it shares with the child. */
TEST(fork, buffers_that_are_cached_before_or_after_a_fork_follow_the_parents_writes)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer before = map_area(NULL, AREA_LEN, 0);
	struct buffer after = fill(map_area(NULL, AREA_LEN, 0), 99);
	int channel;
	pid_t child;

	transfer(&rig, SENT, before);
	transfer(&rig, WRITTEN_FROM, before);
	child = start_idle_child(fork, &channel);
	start_recv(rig.b, .buf = rig.far, .tag = 1);
	start_send(rig.a, .buf = after, .tag = 1);
	await_received(rig.b, rig.far, after);
	await_sent(rig.a, after);
	require_eq(cost_of(&rig, WRITTEN_FROM, before), 0);
	require_eq(cost_of(&rig, SENT, before), !is_cacheable(SENT));
	require_eq(cost_of(&rig, SENT, after), !is_cacheable(SENT));
	close(channel);
	join(child);
}

TEST(fork, on_rhel_8_it_empties_the_cache)
{
	struct buffer buf = map_area(NULL, AREA_LEN, 0);
	struct rig rig;

	old_kernel.is_rhel_8 = true;
	rig = open_cached_rig(AREA_LEN);
	spin_until(cost_of(&rig, WRITTEN_FROM, buf) == 0);
	fork_child_that_scribbles(buf);
	require_eq(domain_totals(rig.a).cached_regions, 0);
	spin_until(cost_of(&rig, WRITTEN_FROM, buf) == 0);
}

TEST(fork, a_child_does_not_keep_the_parents_memory_watched)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer buf = map_area(NULL, AREA_LEN, 0);
	int channel;
	pid_t child;

	transfer(&rig, WRITTEN_FROM, buf);
	child = start_idle_child(fork, &channel);
	release_all();
	must(munmap(buf.data, buf.len));
	close(channel);
	join(child);
}

static struct buffer map_watched_area(struct rig *rig)
{
	struct buffer area = map_distant_area(4 * AREA_LEN);

	/* A hole behind it to grow into, and a mapping of another kind on each side. */
	must(mprotect(area.data, AREA_LEN, PROT_NONE));
	must(mprotect(area.data + 3 * AREA_LEN, AREA_LEN, PROT_NONE));
	spin_until(cost_of(rig, WRITTEN_FROM, slot(area, 1, AREA_LEN)) == 0);
	must(munmap(area.data + 2 * AREA_LEN, AREA_LEN));
	return slot(area, 1, AREA_LEN);
}

static struct buffer remap(struct buffer buf, size_t len, int flags, void *to)
{
	void *data = mremap(buf.data, buf.len, len, flags, to);

	require(data != MAP_FAILED);
	return (struct buffer){ .data = data, .len = len };
}

TEST(raw_clone, a_child_blocks_no_unmapping_although_mappings_have_grown_moved_and_split)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer bufs[4];
	int channel;
	pid_t child;

	bufs[0] = map_watched_area(&rig);
	bufs[1] = slot(remap(map_watched_area(&rig), 2 * AREA_LEN, 0, NULL), 1, AREA_LEN);
	bufs[2] = remap(map_watched_area(&rig), AREA_LEN, MREMAP_MAYMOVE | MREMAP_FIXED,
			map_area(NULL, AREA_LEN, 0).data);
	bufs[3] = map_watched_area(&rig);
	must(mprotect(bufs[3].data, AREA_LEN / 2, PROT_READ));
	child = start_idle_child(clone_raw, &channel);
	release_all();
	for (size_t i = 0; i < ARRAY_SIZE(bufs); i++) {
		must(madvise(bufs[i].data, bufs[i].len, MADV_DONTNEED));
		must(munmap(bufs[i].data, bufs[i].len));
	}
	in_case("with a new domain");
	rig = open_cached_rig(AREA_LEN);
	map_watched_area(&rig);
	close(channel);
	join(child);
}

static atomic_bool moving;

/* It bypasses the sanitizers, whose own records cannot follow such moves. */
static void *move_to_and_fro(void *area)
{
	for (size_t i = 0; moving; i++)
		require(syscall(SYS_mremap, (char *)area + i % 2 * AREA_LEN, AREA_LEN, AREA_LEN,
				MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP,
				(char *)area + !(i % 2) * AREA_LEN) != -1);
	return NULL;
}

TEST(raw_clone, a_child_blocks_no_thread_that_moves_a_mapping_while_the_domain_closes)
{
	for (int round = 0; round < 5; round++) {
		struct rig rig = open_cached_rig(AREA_LEN);
		struct buffer area = map_area(NULL, 2 * AREA_LEN, 0);
		pthread_t thread;
		int channel;
		pid_t child;

		transfer(&rig, WRITTEN_FROM, slot(area, 0, AREA_LEN));
		child = start_idle_child(clone_raw, &channel);
		moving = true;
		must(pthread_create(&thread, NULL, move_to_and_fro, area.data));
		release_all();
		moving = false;
		must(pthread_join(thread, NULL));
		must(munmap(area.data, area.len));
		close(channel);
		join(child);
	}
}

TEST(raw_clone, a_child_blocks_no_unmapping_after_a_close_with_no_descriptor_to_spare)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer buf = map_watched_area(&rig);
	struct rlimit usual;
	int channel;
	pid_t child = start_idle_child(clone_raw, &channel);

	must(getrlimit(RLIMIT_NOFILE, &usual));
	/* poll() refuses more descriptors than the limit. */
	must(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ STDERR_FILENO + 1, usual.rlim_max }));
	release_all();
	must(setrlimit(RLIMIT_NOFILE, &usual));
	must(munmap(buf.data, buf.len));
	rig = open_cached_rig(AREA_LEN);
	map_watched_area(&rig);
	close(channel);
	join(child);
}

/* The child runs libfabric's destructor, with the descriptors that stop the parent's threads. */
TEST(raw_clone, a_child_that_calls_exit_stops_no_thread_of_the_parents)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer buf = map_area(NULL, AREA_LEN, 0);
	pid_t child;

	transfer(&rig, WRITTEN_FROM, buf);
	/* So that no thread is at work, and holds a lock of the C library's that exit() needs. */
	require_quiet(rig.a->tx_cq);
	child = clone_raw();
	require(child >= 0);
	if (!child)
		exit(0);
	join(child);
	must(munmap(buf.data, buf.len));
	spin_until(regions_over(buf.data, 0) == 0);
	open_warm_pair(.type = FI_EP_RDM);
}

/* exit() flushes streams last of all, after libfabric's destructor has cleaned keel up. */
static ssize_t unmap_on_flush(void *data, const char *text, size_t len)
{
	_exit(munmap(data, AREA_LEN) != 0);
}

TEST(raw_clone, a_child_does_not_block_an_exit_with_domains_open)
{
	pid_t parent = fork();
	struct buffer buf;
	struct rig rig;
	int channel;

	require(parent >= 0);
	if (parent) {
		join(parent);
		return;
	}
	must(prctl(PR_SET_PDEATHSIG, SIGKILL));
	rig = open_cached_rig(AREA_LEN);
	buf = map_watched_area(&rig);
	start_idle_child(clone_raw, &channel);
	fputc(0, fopencookie(buf.data, "w", (cookie_io_functions_t){ .write = unmap_on_flush }));
	exit(1);
}

TEST(raw_clone, closing_the_last_domain_leaves_the_applications_own_userfaultfd_alone)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer buf = map_area(NULL, AREA_LEN, 0);
	struct uffdio_register request = { .range = { (uintptr_t)buf.data, buf.len },
					   .mode = UFFDIO_REGISTER_MODE_WP };
	int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);

	must(ioctl(fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	must(ioctl(fd, UFFDIO_REGISTER, &request));
	map_watched_area(&rig);
	release_all();
	/* This fails on a range that is not registered. */
	must(ioctl(fd, UFFDIO_WRITEPROTECT, &(struct uffdio_writeprotect){ request.range, 0 }));
	close(fd);
}

/* Without RDMA netlink, libibverbs does not learn that the kernel copies pinned pages at a fork. */
static void refuse_rdma_netlink(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NETLINK_RDMA, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPROTONOSUPPORT),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog program = { ARRAY_SIZE(code), code };

	must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	must(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

/* These tests need the real libibverbs, and so are among those that the simulator leaves out. */
static void pose_as_old_kernel(void)
{
	refuse_rdma_netlink();
	require(personality(UNAME26) >= 0);
	must(unsetenv("FI_PROVIDER"));
	require_eq(ibv_is_fork_initialized(), IBV_FORK_DISABLED);
}

static bool child_has(struct buffer buf)
{
	pid_t child = fork();
	int status;

	if (!child)
		_exit(!msync(buf.data, buf.len, MS_ASYNC));
	require_eq(waitpid(child, &status, 0), child);
	require(WIFEXITED(status));
	return WEXITSTATUS(status);
}

TEST(pinned, an_old_kernel_gets_fork_protection_with_no_setting)
{
	struct buffer buf = map_distant_area(AREA_LEN), region;
	struct rig rig;

	pose_as_old_kernel();
	log_capture();
	rig = open_rig(AREA_LEN);
	region = region_over(rig.a, buf, BOTH_RIGHTS);
	require(!child_has(buf));
	release(&region.mr->fid);
	transfer_in_each_role(&rig, buf);
	require(child_has(buf));
	require_eq(log_count("fork()"), 0);

	must(munmap(buf.data, buf.len));
	require_eq(
		fi_mr_reg(rig.a->domain, buf.data, buf.len, BOTH_RIGHTS, 0, 0, 0, &region.mr, NULL),
		-FI_EFAULT);
	require(!child_has(
		region_over(rig.a, map_area(buf.data, buf.len, MAP_FIXED), BOTH_RIGHTS)));
}

TEST(pinned, a_recent_kernel_gets_no_fork_protection_even_without_rdma_netlink)
{
	struct rig rig;

	refuse_rdma_netlink();
	rig = open_cached_rig(AREA_LEN);
	require(child_has(region_over(rig.a, map_area(NULL, AREA_LEN, 0), BOTH_RIGHTS)));
}

TEST(pinned, fork_protection_waits_until_a_program_chooses_keel)
{
	struct fi_info *all, *entry;

	pose_as_old_kernel();
	must(fi_getinfo(API_VERSION, NULL, NULL, 0, NULL, &all));
	own_info(all);
	for (entry = all; strcmp(entry->fabric_attr->prov_name, "keel") != 0; entry = entry->next)
		require(entry->next);
	require_eq(ibv_is_fork_initialized(), IBV_FORK_DISABLED);
	fabric_open(entry);
	require_eq(ibv_is_fork_initialized(), IBV_FORK_ENABLED);
}

TEST(pinned, fork_protection_begins_when_the_hints_name_keel)
{
	pose_as_old_kernel();
	entries_for(bare_hints());
	require_eq(ibv_is_fork_initialized(), IBV_FORK_ENABLED);
}

TEST(pinned, fork_protection_begins_with_loading_if_fi_provider_names_keel)
{
	struct fi_param *params;
	int count;

	pose_as_old_kernel();
	must(setenv("FI_PROVIDER", "keel", 1));
	must(fi_getparams(&params, &count));
	fi_freeparams(params);
	require_eq(ibv_is_fork_initialized(), IBV_FORK_ENABLED);
}

TEST(pinned, fork_protection_that_comes_too_late_gives_one_message_with_the_remedy)
{
	struct buffer buf = map_area(NULL, AREA_LEN, 0);
	struct ibv_device **devices;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct rig rig;

	pose_as_old_kernel();
	devices = ibv_get_device_list(NULL);
	context = ibv_open_device(devices[0]);
	pd = ibv_alloc_pd(context);
	must(ibv_dereg_mr((ibv_reg_mr)(pd, buf.data, buf.len, 0)));
	must(ibv_dealloc_pd(pd));
	must(ibv_close_device(context));
	ibv_free_device_list(devices);

	log_capture();
	rig = open_rig(AREA_LEN);
	transfer_in_each_role(&rig, buf);
	require_eq(log_count("fork()"), 1);
	require_eq(log_count("registered already; set RDMAV_FORK_SAFE=1"), 1);
}

TEST(pinned, part_of_a_huge_page_is_registered_under_fork_protection)
{
	struct buffer huge, part;
	struct rig rig;

	pose_as_old_kernel();
	rig = open_rig(AREA_LEN);
	huge = map_area(NULL, 2 * MIB, MAP_HUGETLB);
	part = region_over(rig.a, slot(huge, 1, AREA_LEN), BOTH_RIGHTS);
	require(!child_has(huge));
	start_read(rig.b, .buf = rig.far, .remote = fill(part, 1));
	await_sent(rig.b, rig.far);
	require(holds(rig.far, 1));
	release(&part.mr->fid);
	transfer_in_each_role(&rig, slot(huge, 2, AREA_LEN));
	require(child_has(huge));
	require(!getenv("RDMAV_HUGEPAGES_SAFE"));
}
