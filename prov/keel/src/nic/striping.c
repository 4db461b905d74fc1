/* SPDX-License-Identifier: BSD-2-Clause */
#include "nic/striping.h"

#include <limits.h>
#include <sched.h>
#include <sys/sysinfo.h>

#include "nic/launcher.h"
#include "nic/locality.h"
#include "nic/order.h"
#include "nic/selection.h"
#include "util/compiler.h"

static struct keel_placement find_placement(void)
{
	int rank = keel_local_rank();
	struct keel_placement placement = { .rank = rank < 0 ? 0 : rank, .fit = 1 };
	cpu_set_t cpus;

	placement.ranks = keel_max(keel_local_ranks(), placement.rank + 1);
	if (!sched_getaffinity(0, sizeof(cpus), &cpus))
		placement.fit = keel_max(get_nprocs() / CPU_COUNT(&cpus), 1);
	return placement;
}

/*
 * Launchers fill one socket after another, or deal ranks to them in turn. Either may be the case.
 */
unsigned int keel_striping_taken(const struct keel_placement *placement, size_t ties, size_t ports)
{
	size_t sockets = (ports + ties - 1) / ties, rank = placement->rank;
	size_t block =
		keel_max((placement->ranks + sockets - 1) / sockets, placement->fit / sockets);
	unsigned int taken = 0;

	for (size_t other = 0; other < placement->ranks; other++) {
		if (other != rank &&
		    (other / block == rank / block || other % sockets == rank % sockets))
			taken |= 1U << keel_order_turn(other, ties, ports);
	}
	return taken;
}

/* A port that is down has no class yet. It is checked for its speed when it has come up. */
static bool is_candidate(const struct keel_spares *spares, const struct keel_port_addr *rail,
			 const struct keel_settings *settings, bool is_alone)
{
	if (!keel_selection_admits(settings->interfaces, rail))
		return false;
	return keel_port_addr_is_up(rail) ? !keel_order_compare_classes(rail, spares->own)
					  : is_alone && spares->min_speed;
}

void keel_striping_choose(const struct keel_spares *spares, const struct keel_settings *settings,
			  bool striped[KEEL_MAX_RAILS])
{
	const struct keel_placement placement = find_placement();
	struct keel_port_addr *port[KEEL_MAX_RAILS];
	size_t index[KEEL_MAX_RAILS], ports = 0, ties = 0, rails = 1;
	int nearest = INT_MAX;
	unsigned int taken;

	for (size_t i = 0; i < spares->count; i++) {
		striped[i] = false;
		index[ports] = i;
		port[ports] = spares->rail[i];
		ports += is_candidate(spares, spares->rail[i], settings, placement.ranks == 1);
	}
	if (ports <= placement.ranks || settings->rails == 1)
		return;
	keel_locality_measure(port, ports);
	for (size_t i = 0; i < ports; i++)
		nearest = port[i]->distance < nearest ? port[i]->distance : nearest;
	for (size_t i = 0; i < ports; i++) {
		if (port[i]->distance == nearest)
			index[ties++] = index[i];
	}
	taken = ties ? keel_striping_taken(&placement, ties, ports) : 0;
	for (size_t i = 0; i < ties && rails < settings->rails; i++) {
		striped[index[i]] = spares->rail[index[i]] != spares->own && !(taken >> i & 1);
		rails += striped[index[i]];
	}
	for (size_t i = 0; i < spares->count; i++)
		striped[i] |= spares->rail[i] == spares->own && rails > 1;
}
