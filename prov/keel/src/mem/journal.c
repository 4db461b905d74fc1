/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/journal.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "util/child.h"

enum {
	JOURNAL_SIZE = 1024
};

static struct journal {
	pthread_mutex_t lock;
	/* Both change under the lock. Atomic, so that "no new event" can be seen without it. */
	atomic_bool reading;
	_Atomic uint64_t end;
	uint64_t events_read; /* from the kernel; keel adds others */
	struct keel_uffd_event event[JOURNAL_SIZE];
} private_journal = { .lock = PTHREAD_MUTEX_INITIALIZER }, *journal = &private_journal;

/* Lock before reading: the thread that caused the event resumes as soon as the event is read. */
int keel_journal_read_event(int uffd)
{
	struct keel_uffd_event event;
	int ret;

	pthread_mutex_lock(&journal->lock);
	journal->reading = true;
	ret = keel_uffd_read(uffd, &event);
	if (!ret)
		journal->event[journal->end++ % JOURNAL_SIZE] = event;
	journal->events_read += !ret;
	journal->reading = false;
	pthread_mutex_unlock(&journal->lock);
	return ret;
}

void keel_journal_add(struct keel_range range)
{
	pthread_mutex_lock(&journal->lock);
	journal->event[journal->end++ % JOURNAL_SIZE] = (struct keel_uffd_event){ range, false };
	pthread_mutex_unlock(&journal->lock);
}

uint64_t keel_journal_events_read(void)
{
	uint64_t count;

	pthread_mutex_lock(&journal->lock);
	count = journal->events_read;
	pthread_mutex_unlock(&journal->lock);
	return count;
}

uint64_t keel_journal_position(void)
{
	uint64_t end;

	pthread_mutex_lock(&journal->lock);
	end = journal->end;
	pthread_mutex_unlock(&journal->lock);
	return end;
}

/* Tested in this order, an event that has been read cannot be missed. */
bool keel_journal_has_news(uint64_t position)
{
	return journal->reading || position != journal->end;
}

bool keel_journal_next(uint64_t *position, struct keel_range *range)
{
	bool found;

	pthread_mutex_lock(&journal->lock);
	found = *position != journal->end;
	if (journal->end - *position > JOURNAL_SIZE) {
		*range = (struct keel_range){ 0, UINTPTR_MAX };
		*position = journal->end;
	} else if (found) {
		*range = journal->event[(*position)++ % JOURNAL_SIZE].range;
	}
	pthread_mutex_unlock(&journal->lock);
	return found;
}

bool keel_journal_has_discard(uint64_t position, struct keel_range pages)
{
	bool found;

	pthread_mutex_lock(&journal->lock);
	found = journal->end - position > JOURNAL_SIZE;
	for (; !found && position != journal->end; position++) {
		const struct keel_uffd_event *event = &journal->event[position % JOURNAL_SIZE];

		found = event->discard && keel_ranges_overlap(event->range, pages);
	}
	pthread_mutex_unlock(&journal->lock);
	return found;
}

static void move_to(struct journal *place, int sharing)
{
	pthread_mutexattr_t attr;

	if (place != journal)
		*place = *journal;
	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, sharing);
	pthread_mutex_init(&place->lock, &attr);
	pthread_mutexattr_destroy(&attr);
	place->reading = false;
	journal = place;
}

int keel_journal_share(void)
{
	struct journal *shared;

	if (journal != &private_journal)
		return 0;
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (shared == MAP_FAILED)
		return -errno;
	move_to(shared, PTHREAD_PROCESS_SHARED);
	return 0;
}

void keel_journal_kill_writer(pid_t child)
{
	pthread_mutex_lock(&journal->lock);
	keel_child_kill(child);
	pthread_mutex_unlock(&journal->lock);
}

void keel_journal_reset_in_child(void)
{
	move_to(&private_journal, PTHREAD_PROCESS_PRIVATE);
}
