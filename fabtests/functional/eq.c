/* SPDX-License-Identifier: BSD-2-Clause */
/* Event queues, with events that the application writes itself. */
#include <poll.h>

#include "../common/fixture.h"

#define EVENTS 5
#define SHORT_WAIT_MS 50

static void write_event(struct fid_eq *eq, uint64_t data)
{
	struct fi_eq_entry entry = { .fid = &eq->fid, .data = data };

	require_eq(fi_eq_write(eq, FI_NOTIFY, &entry, sizeof(entry), 0), sizeof(entry));
}

static uint64_t read_event(struct fid_eq *eq, uint64_t flags)
{
	struct fi_eq_entry entry;
	uint32_t event;

	require_eq(fi_eq_read(eq, &event, &entry, sizeof(entry), flags), sizeof(entry));
	require_eq(event, FI_NOTIFY);
	require(entry.fid == &eq->fid);
	return entry.data;
}

TEST(eq, written_events_come_back_in_order_and_peek_leaves_them)
{
	struct fid_eq *eq = eq_open(fabric_open(entries_for(bare_hints())), FI_WAIT_UNSPEC);
	struct fi_eq_err_entry error = { 0 };
	struct fi_eq_entry entry;
	uint32_t event;

	for (uint64_t i = 1; i <= EVENTS; i++)
		write_event(eq, i);
	require_eq(fi_eq_readerr(eq, &error, 0), -FI_EAGAIN);
	for (uint64_t i = 1; i <= EVENTS; i++) {
		require_eq(read_event(eq, FI_PEEK), i);
		require_eq(read_event(eq, 0), i);
	}
	require_eq(fi_eq_read(eq, &event, &entry, sizeof(entry), 0), -FI_EAGAIN);
}

TEST(eq, sread_and_the_descriptor_wait_exactly_while_it_is_empty)
{
	struct fid_fabric *fabric = fabric_open(entries_for(bare_hints()));
	struct fid_eq *eq = eq_open(fabric, FI_WAIT_FD);
	struct pollfd pollfd = { .events = POLLIN };
	struct fid *fid = &eq->fid;
	int64_t start = now_ms();
	struct fi_eq_entry entry;
	uint32_t event;

	require_eq(fi_eq_sread(eq, &event, &entry, sizeof(entry), SHORT_WAIT_MS, 0), -FI_EAGAIN);
	require(now_ms() - start >= SHORT_WAIT_MS - 1);
	must(fi_control(fid, FI_GETWAIT, &pollfd.fd));
	must(fi_trywait(fabric, &fid, 1));
	require_eq(poll(&pollfd, 1, 0), 0);

	write_event(eq, 7);
	require_eq(poll(&pollfd, 1, PATIENCE_MS), 1);
	require_eq(fi_trywait(fabric, &fid, 1), -FI_EAGAIN);
	require_eq(fi_eq_sread(eq, &event, &entry, sizeof(entry), -1, 0), sizeof(entry));
	require_eq(entry.data, 7);
	must(fi_trywait(fabric, &fid, 1));
	require_eq(poll(&pollfd, 1, 0), 0);
}
