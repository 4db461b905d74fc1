/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Counting a port's downs and ups once, from event sources that lose, repeat and delay them.
 *
 * The port's state is what a query says. An event source only adds flaps that were over before the
 * query. Each source counts its changes, and keel reports the highest count, so a source that is
 * merely late adds nothing. After a quiet period all counts are made equal, which makes up for
 * events that a source has lost.
 */
#ifndef KEEL_NIC_MONITOR_FLAPS_H
#define KEEL_NIC_MONITOR_FLAPS_H

#include <stdbool.h>
#include <stdint.h>

enum keel_event_source {
	KEEL_EVENT_SOURCE_DRIVER,
	KEEL_EVENT_SOURCE_NETLINK,
	KEEL_EVENT_SOURCES
};

/* An even count of changes is up, and an odd one down. */
struct keel_flaps {
	uint64_t reported;		   /* changes */
	uint64_t seen[KEEL_EVENT_SOURCES]; /* changes, by source */
	bool driver_said_up;		   /* since the last query, although it had not said down */
	uint64_t last_change;		   /* when a count last changed */
};

void keel_flaps_init(struct keel_flaps *flaps, bool up);
/* Starts counting for a source, from the state that the source has now. */
void keel_flaps_start_source(struct keel_flaps *flaps, enum keel_event_source source, bool up);
void keel_flaps_note_event(struct keel_flaps *flaps, enum keel_event_source source, bool up,
			   uint64_t now);

/* Takes a query's answer. Returns how many changes are to be reported, each undoing the last. */
uint64_t keel_flaps_settle(struct keel_flaps *flaps, bool up, uint64_t now);

/* Whether a source is ahead of the last query, so that another query is due soon. */
bool keel_flaps_in_doubt(const struct keel_flaps *flaps);

static inline bool keel_flaps_up(const struct keel_flaps *flaps)
{
	return flaps->reported % 2 == 0;
}

#endif
