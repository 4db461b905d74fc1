/* SPDX-License-Identifier: BSD-2-Clause */
/* Other pages come to the address of a buffer that has been used, and transfers must use those. */
#include <fcntl.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include "../common/process.h"
#include "old_kernel.h"
#include "transfer.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)

typedef void replacement(struct buffer buf);

static void unmap_and_map(struct buffer buf)
{
	must(munmap(buf.data, buf.len));
	map_area(buf.data, buf.len, MAP_FIXED_NOREPLACE);
}

static void map_over(struct buffer buf)
{
	map_area(buf.data, buf.len, MAP_FIXED);
}

static void map_over_last_page(struct buffer buf)
{
	map_over(slice(buf, buf.len - getpagesize(), getpagesize()));
}

static void move(struct buffer from, struct buffer to, int flags)
{
	require(mremap(from.data, from.len, to.len, MREMAP_MAYMOVE | MREMAP_FIXED | flags,
		       to.data) == to.data);
}

static void move_away(struct buffer buf)
{
	move(buf, map_area(NULL, buf.len, 0), 0);
	map_area(buf.data, buf.len, MAP_FIXED_NOREPLACE);
}

static void move_pages_away(struct buffer buf)
{
	move(buf, map_area(NULL, buf.len, 0), MREMAP_DONTUNMAP);
}

static void move_over(struct buffer buf)
{
	move(map_area(NULL, buf.len, 0), buf, 0);
}

static void shrink_and_grow(struct buffer buf)
{
	require(mremap(buf.data, buf.len, buf.len / 2, 0) == buf.data);
	require(mremap(buf.data, buf.len / 2, buf.len, 0) == buf.data);
}

static void discard(struct buffer buf)
{
	must(madvise(buf.data, buf.len, MADV_DONTNEED));
}

static void free_lazily(struct buffer buf)
{
	must(madvise(buf.data, buf.len, MADV_FREE));
	must(madvise(buf.data, buf.len, MADV_PAGEOUT));
}

static void unmap_and_map_without_libc(struct buffer buf)
{
	must(syscall(SYS_munmap, buf.data, buf.len));
	require_eq(syscall(SYS_mmap, buf.data, buf.len, READ_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0L),
		   (uintptr_t)buf.data);
}

/* None of these steps raises an event. */
static void attach_and_detach_over(struct buffer buf)
{
	int id = shmget(IPC_PRIVATE, buf.len, 0600);
	void *attached = shmat(id, buf.data, SHM_REMAP);

	must(shmctl(id, IPC_RMID, NULL));
	require(attached == buf.data);
	must(shmdt(buf.data));
	map_area(buf.data, buf.len, MAP_FIXED_NOREPLACE);
}

/* Before each replacement, a free transfer proves that there is an entry to go stale. */
static void require_new_pages_are_used(replacement *replace)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer buf = map_distant_area(AREA_LEN);

	for (enum role role = 0; role < ROLES; role++) {
		uint64_t invalidations;

		in_case("role %d", role);
		if (is_cacheable(role))
			spin_until(cost_of(&rig, role, buf) == 0);
		invalidations = domain_totals(rig.a).cache_invalidations;
		replace(buf);
		transfer(&rig, role, buf);
		require(!is_cacheable(role) ||
			domain_totals(rig.a).cache_invalidations > invalidations);
	}
}

#define TEST_REPLACEMENT(name, replace) \
	TEST_CALLING(replaced, new_pages_are_used_after_##name, require_new_pages_are_used(replace))

TEST_REPLACEMENT(munmap, unmap_and_map)
TEST_REPLACEMENT(map_fixed, map_over)
TEST_REPLACEMENT(map_fixed_of_one_page, map_over_last_page)
TEST_REPLACEMENT(mremap_away, move_away)
TEST_REPLACEMENT(mremap_dontunmap, move_pages_away)
TEST_REPLACEMENT(mremap_over_the_buffer, move_over)
TEST_REPLACEMENT(mremap_shrinks_and_grows, shrink_and_grow)
TEST_REPLACEMENT(madv_dontneed, discard)
TEST_REPLACEMENT(madv_free, free_lazily)
TEST_REPLACEMENT(raw_system_calls, unmap_and_map_without_libc)
TEST_REPLACEMENT(shmat_over_the_buffer, attach_and_detach_over)

TEST(replaced, an_unreported_replacement_stays_known_when_the_address_is_watched_again)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer area = map_distant_area(2 * AREA_LEN), buf = slot(area, 0, AREA_LEN);

	spin_until(cost_of(&rig, SENT, buf) == 0);
	attach_and_detach_over(area);
	transfer(&rig, SENT, slot(area, 1, AREA_LEN));
	require_eq(cost_of(&rig, SENT, buf), 1);
}

TEST(replaced, new_pages_are_used_on_rhel_8)
{
	/* mremap() takes only one mapping, so those that split it come last. */
	static replacement *const replacements[] = {
		unmap_and_map, move_away,   move_over,		shrink_and_grow,
		discard,       free_lazily, map_over_last_page, attach_and_detach_over,
	};
	struct buffer buf = map_distant_area(AREA_LEN);
	struct rig rig;

	old_kernel.is_rhel_8 = true;
	rig = open_cached_rig(AREA_LEN);
	for (size_t i = 0; i < ARRAY_SIZE(replacements); i++) {
		in_case("replacement %zu", i);
		spin_until(cost_of(&rig, WRITTEN_FROM, buf) == 0);
		replacements[i](buf);
		require_eq(cost_of(&rig, WRITTEN_FROM, buf), 1);
	}
}

static void require_no_cache(void)
{
	require_eq(domain_totals(node_open(&(struct config){ .type = FI_EP_RDM })).cache,
		   FI_KEEL_CACHE_UNAVAILABLE);
	release_all();
}

TEST(replaced, an_old_kernel_that_may_replace_a_pinned_page_gets_no_cache)
{
	old_kernel.is_rhel_8 = true;
	open_cached_rig(AREA_LEN);
	release_all();
	in_case("at a write fault");
	old_kernel.lost_pin = 1;
	require_no_cache();
	in_case("after MADV_FREE");
	old_kernel.lost_pin = 2;
	require_no_cache();
	in_case("by swapping");
	old_kernel.has_swap = true;
	require_no_cache();
}

TEST(replaced, new_pages_are_used_where_userfaultfd_is_refused)
{
	static replacement *const replacements[] = { unmap_and_map, map_over, move_away, discard };
	struct buffer buf = map_distant_area(AREA_LEN);
	struct rig rig;

	refuse_system_call(SYS_userfaultfd);
	rig = open_rig(buf.len);
	require_eq(domain_totals(rig.a).cache, FI_KEEL_CACHE_UNAVAILABLE);
	for (size_t i = 0; i < ARRAY_SIZE(replacements); i++) {
		transfer_in_each_role(&rig, buf);
		replacements[i](buf);
	}
	transfer_in_each_role(&rig, buf);
	require_eq(domain_totals(rig.a).cache_hits, 0);
}

/* Truncating takes the pages of every mapping of the file, and raises no event. */
static void require_file_is_not_cached(int fd, int sharing)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer buf = { .len = AREA_LEN };

	must(ftruncate(fd, AREA_LEN));
	buf.data = mmap(NULL, buf.len, READ_WRITE, sharing, fd, 0);
	require(buf.data != MAP_FAILED);
	for (enum role role = 0; role < ROLES; role++) {
		transfer(&rig, role, buf);
		must(ftruncate(fd, 0));
		must(ftruncate(fd, AREA_LEN));
		transfer(&rig, role, buf);
	}
	require_eq(domain_totals(rig.a).cached_regions, 0);
	close(fd);
}

TEST(replaced, new_pages_are_used_after_a_shared_file_is_truncated)
{
	require_file_is_not_cached(memfd_create("buffer", 0), MAP_SHARED);
}

TEST(replaced, new_pages_are_used_after_a_privately_mapped_file_is_truncated)
{
	char path[] = "/tmp/keel-buffer-XXXXXX";
	int fd = mkstemp(path);

	must(unlink(path));
	require_file_is_not_cached(fd, MAP_PRIVATE);
}

TEST(replaced, new_pages_are_used_after_shared_memory_is_emptied_through_another_mapping)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer buf = { .len = AREA_LEN };
	void *alias;

	buf.data = mmap(NULL, buf.len, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	alias = mremap(buf.data, 0, buf.len, MREMAP_MAYMOVE);
	require(alias != MAP_FAILED);
	for (enum role role = 0; role < ROLES; role++) {
		transfer(&rig, role, buf);
		must(madvise(alias, buf.len, MADV_REMOVE));
		transfer(&rig, role, buf);
	}
	require_eq(domain_totals(rig.a).cached_regions, 0);
}

TEST(replaced, pages_that_were_sent_untouched_and_read_only_are_sent_with_their_later_contents)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer buf = map_area(NULL, AREA_LEN, 0);

	must(mprotect(buf.data, buf.len, PROT_READ));
	start_recv(rig.b, .buf = fill(rig.far, 1), .tag = 1);
	start_send(rig.a, .buf = buf, .tag = 1);
	await_received(rig.b, rig.far, buf);
	await_sent(rig.a, buf);
	start_write(rig.a, .buf = buf, .remote = rig.far);
	await_sent(rig.a, buf);
	must(mprotect(buf.data, buf.len, READ_WRITE));
	/* A window needs writable memory, so only the write has left its region in the cache. */
	require_eq(cost_of(&rig, WRITTEN_FROM, buf), 0);
	transfer(&rig, SENT, buf);
}

TEST(replaced, a_mapping_that_holds_a_cached_buffer_can_still_grow)
{
	struct rig rig = open_cached_rig(AREA_LEN);
	struct buffer area = map_area(NULL, 4 * AREA_LEN, 0);

	spin_until(cost_of(&rig, SENT, slot(area, 1, AREA_LEN)) == 0);
	area.data = mremap(area.data, area.len, 2 * area.len, MREMAP_MAYMOVE);
	require(area.data != MAP_FAILED);
	transfer(&rig, SENT, slot(area, 1, AREA_LEN));
}
