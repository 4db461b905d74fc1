/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/monitor/flaps.h"

#include "util/clock.h"

/* Linux announces a carrier's change up to a second after a query would show it. */
#define QUIET_PERIOD (1500 * KEEL_MILLISECOND)
/* A down that no query confirms in this time was over already, and its up is lost. */
#define CONFIRMATION_WAIT (250 * KEEL_MILLISECOND)

static bool is_up(uint64_t count)
{
	return count % 2 == 0;
}

void keel_flaps_init(struct keel_flaps *flaps, bool up)
{
	/* Not from 0, so that a source can start one behind. */
	*flaps = (struct keel_flaps){ .reported = up ? 2 : 3 };
	for (int i = 0; i < KEEL_EVENT_SOURCES; i++)
		flaps->seen[i] = flaps->reported;
}

void keel_flaps_start_source(struct keel_flaps *flaps, enum keel_event_source source, bool up)
{
	flaps->seen[source] = flaps->reported - (up != keel_flaps_up(flaps));
}

static void resync_if_quiet(struct keel_flaps *flaps, uint64_t now)
{
	if (now - flaps->last_change < QUIET_PERIOD ||
	    (keel_flaps_up(flaps) && keel_flaps_in_doubt(flaps)))
		return;
	flaps->seen[KEEL_EVENT_SOURCE_DRIVER] = flaps->reported;
	/* An interface may really be up while its port is not. */
	keel_flaps_start_source(flaps, KEEL_EVENT_SOURCE_NETLINK,
				is_up(flaps->seen[KEEL_EVENT_SOURCE_NETLINK]));
}

void keel_flaps_note_event(struct keel_flaps *flaps, enum keel_event_source source, bool up,
			   uint64_t now)
{
	resync_if_quiet(flaps, now);
	if (up != is_up(flaps->seen[source])) {
		flaps->seen[source]++;
		flaps->last_change = now;
	} else if (up && source == KEEL_EVENT_SOURCE_DRIVER) {
		flaps->driver_said_up = true;
	}
}

static uint64_t highest_count(const struct keel_flaps *flaps)
{
	uint64_t count = flaps->reported;

	for (int i = 0; i < KEEL_EVENT_SOURCES; i++)
		count = flaps->seen[i] > count ? flaps->seen[i] : count;
	return count;
}

uint64_t keel_flaps_settle(struct keel_flaps *flaps, bool up, uint64_t now)
{
	uint64_t before = flaps->reported, count;

	resync_if_quiet(flaps, now);
	count = highest_count(flaps);
	if (is_up(count) != up) {
		bool up_is_lost = up && now - flaps->last_change >= CONFIRMATION_WAIT;

		/* Either the query is ahead of every source, or a source is ahead of the query. */
		count += count == before || up_is_lost ? 1 : -1;
	}
	flaps->reported = count;
	if (count != before) {
		flaps->last_change = now;
		/*
		 * The driver lost the down before this up, so its count catches up. Linux may also
		 * deliver the two out of order, so this is not assumed if netlink has the count.
		 */
		if (up && flaps->driver_said_up && !is_up(before) &&
		    flaps->seen[KEEL_EVENT_SOURCE_NETLINK] < count)
			flaps->seen[KEEL_EVENT_SOURCE_DRIVER] +=
				2 * (flaps->seen[KEEL_EVENT_SOURCE_DRIVER] < count);
	}
	flaps->driver_said_up = false;
	return count - before;
}

bool keel_flaps_in_doubt(const struct keel_flaps *flaps)
{
	return highest_count(flaps) > flaps->reported;
}
