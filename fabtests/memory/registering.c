/* SPDX-License-Identifier: BSD-2-Clause */
/* How often a buffer with no descriptor is registered or copied, and with which ordering. */
#include "../common/log.h"
#include "../common/process.h"
#include "old_kernel.h"
#include "spy.h"
#include "transfer.h"

/* The default of FI_KEEL_COPY_SIZE. */
#define COPY_LIMIT (128 * KIB)
#define RELAXED (1 << 20)

TEST(ranges, a_long_buffer_is_registered_once_and_its_parts_never)
{
	struct rig rig = open_cached_rig(3 * CHUNK_LEN);
	struct buffer buf = map_area(NULL, rig.far.len, 0);

	require_eq(cost_of(&rig, READ_INTO, slice(buf, 1, buf.len - 2)), 1);
	require_eq(cost_of(&rig, WRITTEN_FROM, buf), !is_cacheable(READ_INTO));
	for (enum role role = RECEIVED; role < ROLES; role++) {
		in_case("role %d", role);
		require_eq(cost_of(&rig, role, slice(buf, CHUNK_LEN + role, AREA_LEN)),
			   !is_cacheable(role));
	}
	require_eq(domain_totals(rig.a).cached_regions, 1);
}

TEST(ranges, one_region_serves_every_role)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer buf = map_area(NULL, AREA_LEN, 0);

	transfer_in_each_role(&rig, buf);
	require_eq(domain_totals(rig.a).registrations, is_iwarp() ? ROLES : 1);
}

TEST(ranges, a_longer_buffer_replaces_those_within_it_and_not_one_beside_it)
{
	struct rig rig = open_cached_rig(3 * AREA_LEN);
	struct buffer area = map_area(NULL, 4 * AREA_LEN, 0);
	struct buffer across = slice(area, 2 * AREA_LEN, 2 * AREA_LEN);

	transfer(&rig, WRITTEN_FROM, slot(area, 1, AREA_LEN));
	transfer(&rig, WRITTEN_FROM, across);
	require_eq(cost_of(&rig, WRITTEN_FROM, slice(area, 0, 3 * AREA_LEN)), 1);
	require_eq(domain_totals(rig.a).cached_bytes, 5 * AREA_LEN);
	require_eq(cost_of(&rig, WRITTEN_FROM, across), 0);
	map_area(area.data, AREA_LEN, MAP_FIXED);
	require_eq(cost_of(&rig, WRITTEN_FROM, slot(area, 1, AREA_LEN)), 1);
	require_eq(cost_of(&rig, WRITTEN_FROM, slot(area, 3, AREA_LEN)), 0);
}

static size_t count_bytes_read(void)
{
	FILE *file = fopen("/proc/thread-self/io", "re");
	char line[64];

	require(file && fgets(line, sizeof(line), file));
	fclose(file);
	return strtoul(line + strlen("rchar:"), NULL, 10);
}

/*
 * A line of /proc/self/maps has about 50 bytes. The simulator is quick enough for all the misses.
 */
static void require_misses_read_little(void)
{
	const size_t mappings = 10000, misses = getenv("GUEST") ? 20 : 200;
	const size_t page = getpagesize();
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer area = map_area(NULL, mappings * page + 2 * AREA_LEN, MAP_NORESERVE);
	struct buffer buf = slice(area, mappings * page, AREA_LEN);
	size_t before;

	must(mprotect(buf.data + AREA_LEN, AREA_LEN, PROT_NONE));
	for (size_t i = 1; i < mappings; i += 2)
		must(mprotect(area.data + i * page, page, PROT_NONE));
	before = count_bytes_read();
	for (size_t i = 0; i < misses; i++)
		require_eq(cost_of(&rig, WRITTEN_FROM, map_area(buf.data, buf.len, MAP_FIXED)), 1);
	require(count_bytes_read() - before < 8 * mappings * 50);
	spin_until(cost_of(&rig, WRITTEN_FROM, buf) == 0);
}

TEST(misses, they_do_not_each_list_the_mappings)
{
	require_misses_read_little();
}

TEST(misses, nor_where_the_kernel_cannot_be_asked_about_one_mapping)
{
	old_kernel.has_no_mapping_query = true;
	require_misses_read_little();
}

static void require_copies_up_to(struct rig *rig, size_t limit)
{
	struct buffer buf = map_area(NULL, limit + 1, 0);

	for (enum role role = 0; role < ROLES; role++) {
		/* On iWARP the adapter cannot read into keel's own buffers. */
		bool copies = !is_iwarp() || role != READ_INTO;
		uint64_t copied = domain_totals(rig->a).bytes_copied;

		in_case("role %d", role);
		require_eq(cost_of(rig, role, slice(buf, 0, limit)), !copies);
		require(!copies || domain_totals(rig->a).bytes_copied - copied >= limit);
		copied = domain_totals(rig->a).bytes_copied;
		require_eq(cost_of(rig, role, buf), 1);
		require_eq(domain_totals(rig->a).bytes_copied, copied);
	}
}

TEST(no_cache, transfers_are_copied_up_to_a_size_and_there_is_one_warning)
{
	struct rig rig;

	refuse_system_call(SYS_userfaultfd);
	log_capture();
	rig = open_rig(COPY_LIMIT + 1);
	require_eq(log_count("no registration cache"), 0);
	require_copies_up_to(&rig, COPY_LIMIT);
	require_eq(log_count("no registration cache"), 1);
	require_eq(log_count("seccomp"), 1);
}

TEST(no_cache, a_setting_gives_the_size_and_who_turns_it_off_is_not_warned)
{
	struct rig rig;

	must(setenv("FI_KEEL_CACHE_SIZE", "0", 1));
	must(setenv("FI_KEEL_COPY_SIZE", "32k", 1));
	log_capture();
	rig = open_rig(AREA_LEN);
	require_copies_up_to(&rig, 32 * KIB);
	require_eq(log_count("no registration cache"), 0);
}

TEST(no_cache, the_size_is_that_of_the_whole_vector)
{
	struct rig rig;
	struct buffer out;
	uint64_t copied;

	refuse_system_call(SYS_userfaultfd);
	rig = open_rig(2 * COPY_LIMIT);
	out = new_buffer(rig.a, .len = rig.far.len, .pieces = 4, .seed = 1);
	copied = domain_totals(rig.a).bytes_copied;
	start_write(rig.a, .buf = out, .remote = rig.far);
	await_sent(rig.a, out);
	require_eq(domain_totals(rig.a).bytes_copied, copied);
}

static void require_bad_buffers_fail(void)
{
	struct buffer buf = map_area(NULL, AREA_LEN, 0);
	struct rig rig;

	refuse_system_call(SYS_userfaultfd);
	rig = open_rig(AREA_LEN);
	transfer_in_each_role(&rig, buf);
	must(mprotect(buf.data + AREA_LEN / 2, AREA_LEN / 2, PROT_READ));
	start_read(rig.a, .buf = buf, .remote = rig.far);
	await_error(rig.a->tx_cq, buf.data, FI_EFAULT);
	must(mprotect(buf.data + AREA_LEN / 2, AREA_LEN / 2, PROT_NONE));
	start_write(rig.a, .buf = buf, .remote = rig.far);
	await_error(rig.a->tx_cq, buf.data, FI_EFAULT);
	start_recv(rig.b, .buf = rig.far, .tag = 1);
	start_send(rig.a, .buf = buf, .tag = 1);
	await_error(rig.a->tx_cq, buf.data, FI_EFAULT);
	await_error(rig.b->rx_cq, rig.far.data, FI_EREMOTEIO);
}

TEST(no_cache, a_bad_buffer_fails_its_transfer)
{
	require_bad_buffers_fail();
}

TEST(no_cache, a_bad_buffer_fails_its_transfer_on_rhel_8)
{
	old_kernel.is_rhel_8 = true;
	require_bad_buffers_fail();
}

TEST(no_cache, on_rhel_8_a_copied_transfer_does_not_list_the_mappings)
{
	struct buffer buf = map_area(NULL, AREA_LEN, 0);
	struct rig rig;
	size_t before;

	old_kernel.is_rhel_8 = true;
	refuse_system_call(SYS_userfaultfd);
	rig = open_rig(AREA_LEN);
	transfer_in_each_role(&rig, buf);
	before = count_bytes_read();
	transfer_in_each_role(&rig, buf);
	require(count_bytes_read() - before < KIB);
}

static void require_ordering(const char *setting, bool relaxed)
{
	struct buffer area = map_area(NULL, 4 * AREA_LEN, 0);
	struct rig rig;

	in_case("%s", setting);
	must(setenv("FI_KEEL_RELAXED_ORDERING", setting, 1));
	rig = open_cached_rig(AREA_LEN);
	require_eq(regions_with(RELAXED) > 0, relaxed);
	transfer_in_each_role(&rig, slot(area, 0, AREA_LEN));
	require_eq(regions_over(area.data, RELAXED), relaxed);
	region_over(rig.a, slot(area, 1, AREA_LEN), FI_RECV | FI_READ);
	require_eq(regions_over(area.data + AREA_LEN, RELAXED), relaxed);
	region_over(rig.a, slot(area, 2, AREA_LEN), FI_RECV | FI_REMOTE_WRITE);
	require_eq(regions_over(area.data + 2 * AREA_LEN, RELAXED), 0);
	region_over(rig.a, slot(area, 3, AREA_LEN), FI_RECV | FI_REMOTE_READ);
	require_eq(regions_over(area.data + 3 * AREA_LEN, RELAXED), 0);
	release_all();
}

static bool is_zen(void)
{
	FILE *file = fopen("/proc/cpuinfo", "re");
	bool is_amd = false;
	long family = 0;
	char line[128];

	require(file);
	while (!family && fgets(line, sizeof(line), file)) {
		is_amd |= !!strstr(line, "AuthenticAMD");
		if (strstr(line, "cpu family"))
			family = strtol(strchr(line, ':') + 1, NULL, 10);
	}
	fclose(file);
	return is_amd && family >= 23;
}

TEST(ordering, it_is_relaxed_only_where_no_peer_has_a_key)
{
	require_ordering("yes", true);
	require_ordering("no", false);
	require_ordering("auto", is_zen());
}
