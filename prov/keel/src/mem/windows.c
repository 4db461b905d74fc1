/* SPDX-License-Identifier: BSD-2-Clause */
#include "mem/windows.h"

#include <stdlib.h>

enum {
	FIRST_ROOM = 32
};

struct ibv_mw *keel_windows_get(struct keel_windows *windows, const struct keel_nic *nic)
{
	struct ibv_mw *window;

	if (windows->count)
		return keel_windows_pop(windows);
	window = nic->self_test.binds_windows ? ibv_alloc_mw(nic->pd, IBV_MW_TYPE_2) : NULL;
	windows->taken += !!window;
	return window;
}

static bool grow(struct keel_windows *windows)
{
	size_t room = keel_max(2 * windows->room, FIRST_ROOM);
	struct ibv_mw **idle = reallocarray(windows->idle, room, sizeof(struct ibv_mw *));

	if (idle) {
		windows->idle = idle;
		windows->room = room;
	}
	return idle;
}

void keel_windows_put(struct keel_windows *windows, struct ibv_mw *window)
{
	windows->taken--;
	if (windows->count < windows->room || grow(windows))
		windows->idle[windows->count++] = window;
	else
		ibv_dealloc_mw(window);
}

void keel_windows_close(struct keel_windows *windows, struct ibv_mw *window)
{
	windows->taken--;
	ibv_dealloc_mw(window);
}

void keel_windows_destroy(struct keel_windows *windows)
{
	while (windows->count)
		ibv_dealloc_mw(windows->idle[--windows->count]);
	free(windows->idle);
}
