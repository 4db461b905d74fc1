/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/stats.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/totals.h"

static struct {
	pthread_mutex_t lock; /* taken before a worker's */
	_Atomic pid_t owner;  /* a child has a copy of its parent's counts, and leaves them alone */
	struct keel_list domains;
	struct fi_keel_domain_totals totals; /* these two are of the domains that have closed */
	struct keel_rail_totals rails;
} process = { .lock = PTHREAD_MUTEX_INITIALIZER,
	      .domains = { &process.domains, &process.domains } };

void keel_stats_open_domain(struct keel_domain *domain)
{
	if (!domain->settings.stats)
		return;
	pthread_mutex_lock(&process.lock);
	if (process.owner != getpid()) {
		keel_list_init(&process.domains);
		process.totals = (struct fi_keel_domain_totals){ 0 };
		process.rails.count = 0;
		process.owner = getpid();
	}
	keel_list_append(&process.domains, &domain->stats_node);
	pthread_mutex_unlock(&process.lock);
}

static void add_domain(struct keel_domain *domain)
{
	keel_totals_add(domain, &process.totals);
	keel_workers_for_each(worker, domain)
		keel_rails_add_ports(worker, &process.rails);
}

void keel_stats_close_domain(struct keel_domain *domain)
{
	if (!domain->settings.stats)
		return;
	pthread_mutex_lock(&process.lock);
	keel_list_remove(&domain->stats_node);
	add_domain(domain);
	pthread_mutex_unlock(&process.lock);
}

/* False if exit() may have interrupted a call on it, as a signal handler can. */
static bool can_be_locked(struct keel_domain *domain)
{
	keel_workers_for_each(worker, domain) {
		if (!keel_lock_comes_free(&worker->reactor.lock) ||
		    pthread_mutex_trylock(&worker->rails.lock))
			return false;
		pthread_mutex_unlock(&worker->rails.lock);
	}
	return true;
}

static void write_rails(FILE *line)
{
	static const char *const paths[] = {
		"unknown", [FI_KEEL_DATA_PATH_VERBS] = "verbs",
		[FI_KEEL_DATA_PATH_EXTENDED] = "extended", [FI_KEEL_DATA_PATH_DIRECT] = "direct"
	};

	for (size_t i = 0; i < process.rails.count; i++) {
		const struct fi_keel_rail_totals *rail = &process.rails.port[i];

		if (rail->bytes)
			fprintf(line, " %s:%u/%s=%" PRIu64, rail->device, rail->port,
				paths[rail->data_path], rail->bytes);
	}
}

/* One write, so that the lines of a job's ranks do not mix. */
static void print_line(void)
{
	const struct fi_keel_domain_totals *totals = &process.totals;
	char host[HOST_NAME_MAX + 1] = "", *text = NULL;
	size_t len;
	FILE *line = open_memstream(&text, &len);

	if (!line)
		return;
	gethostname(host, sizeof(host) - 1);
	fprintf(line, "keel stats: host=%s pid=%d", host, getpid());
	write_rails(line);
	fprintf(line,
		" shm=%" PRIu64 " copied=%" PRIu64 " zero_copy=%" PRIu64 " cache_hits=%" PRIu64
		" registrations=%" PRIu64 " unexpected=%" PRIu64 " reconnections=%" PRIu64
		" parked=%" PRIu64 "\n",
		totals->bytes_local, totals->bytes_copied, totals->bytes_zero_copy,
		totals->cache_hits, totals->registrations, totals->unexpected,
		totals->reconnections, totals->parkings);
	if (!fclose(line))
		fputs(text, stderr);
	free(text);
}

void keel_stats_print(void)
{
	struct keel_domain *domain, *next;

	if (process.owner != getpid() || pthread_mutex_trylock(&process.lock))
		return;
	keel_list_for_each_safe(domain, next, &process.domains, stats_node) {
		if (can_be_locked(domain))
			add_domain(domain);
	}
	print_line();
	free(process.rails.port);
	process.rails = (struct keel_rail_totals){ 0 };
	pthread_mutex_unlock(&process.lock);
}
