/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The shared memory of one run: devices, objects and counts, under one lock. Except where it says
 * otherwise, every function in core/ is called with that lock held.
 */
#ifndef KEEL_SIM_CORE_WORLD_H
#define KEEL_SIM_CORE_WORLD_H

#include <net/if.h>
#include <pthread.h>

#include "core/objects.h"
#include "core/profiles.h"

#define SIM_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define SIM_WORLD_VARIABLE "KEEL_SIM_WORLD"

#define SIM_MAX_DEVICES 4
/* A device that comes back has a new index, as in the kernel: the last plus SIM_MAX_DEVICES. */
#define SIM_DEVICE_INDEXES (16 * SIM_MAX_DEVICES)
#define SIM_MAX_PORTS 2
#define SIM_MAX_SOCKETS 8
#define SIM_MAX_OBJECTS 65536
#define SIM_MAX_QPS SIM_MAX_OBJECTS
#define SIM_GID_SLOTS 16
#define SIM_PKEY_SLOTS 8
#define SIM_DEFAULT_PKEY 0xffff
#define SIM_FULL_MEMBER 0x8000
#define SIM_MAX_ADDRESSES 8
#define SIM_PAGE_SIZE 4096
#define SIM_ARENA_PAGES (1 << 20)
#define SIM_LOG_LINES 1024
#define SIM_MTU 4096
#define SIM_MAX_IP_MTU 9900

struct sim_port {
	uint8_t device, number;
	bool no_carrier, admin_down;
	bool was_down;	   /* ever */
	bool follows_host; /* `interface` is a real one */
	bool cut_from[SIM_MAX_DEVICES][SIM_MAX_PORTS];
	char interface[IF_NAMESIZE];
	unsigned int ifindex;
	uint32_t speed;	   /* in Gb/s */
	uint32_t slowdown; /* divides the slices of long reads; 0 for none */
	uint64_t bytes;	   /* that it has sent and received */
	uint16_t lid, sm_lid;
	uint16_t pkeys[SIM_PKEY_SLOTS];
	uint8_t mac[6];
	struct {
		union ibv_gid gid;
		bool valid;
	} gids[SIM_GID_SLOTS];
	union ibv_gid addresses[SIM_MAX_ADDRESSES];
	unsigned int address_count;
	unsigned int ip_mtu;	 /* of `interface`; it limits frames, and not RDMA */
	struct sim_queue outbox; /* see core/ethernet.h */
};

struct sim_device {
	struct sim_profile profile;
	unsigned int index;
	bool failed;
	bool removed; /* and so failed too */
	uint32_t qp_count;
	struct sim_port ports[SIM_MAX_PORTS];
};

struct sim_counts {
	uint64_t refused_qps, broken_qps, broken_handshakes, posts, doorbells, bytes, calls,
		failed_calls;
	uint64_t wqe_blocks, send_cqes, scattered_cqes; /* only the software ConnectX has these */
	uint64_t reads, registrations, window_allocations;
	uint64_t device_opens, port_queries, device_queries, gid_queries, pkey_queries;
	uint64_t path_queries, requests;
	uint64_t sums_filled, sums_verified, frames_steered, corrupted;
};

enum sim_break_moment {
	SIM_BREAK_BEFORE,
	SIM_BREAK_WITHIN,
	SIM_BREAK_AFTER,
};

/* How `break_qp` strikes. */
struct sim_break {
	enum sim_break_moment moment; /* in the last of its requests */
	bool both;
	uint32_t requests; /* all but the last take effect, and lose their acknowledgements */
	uint32_t packets;  /* the most that arrive of the last, with SIM_BREAK_WITHIN */
};

/* Each counts down to its moment. */
struct sim_faults {
	uint64_t lose_events, repeat_events, break_qp, fail_call, corrupt;
	uint64_t break_handshake, hold_requests;
	uint64_t break_again; /* becomes `break_qp` when that has struck */
	uint64_t corrupt_bit;
	struct sim_break how;
	sim_ref breaking;	    /* the QP whose break waits for more requests */
	uint64_t breaking_deadline; /* and until when */
	int fail_errno;
};

struct sim_world {
	pthread_mutex_t lock;
	char folder[192];	/* see launcher/machine.h */
	uint64_t net_namespace; /* the launcher's, which stands for the first */
	unsigned int device_count;
	struct sim_device devices[SIM_MAX_DEVICES];
	struct sim_counts counts;
	struct sim_faults faults;
	uint32_t serial; /* for keys, sequence numbers and ports that are not used again soon */

	atomic_bool work_is_due; /* read without the lock */
	uint64_t due[SIM_MAX_QPS / 64], stalled[SIM_MAX_QPS / 64];
	uint64_t stalled_ids[SIM_MAX_OBJECTS / 64];
	uint16_t first_on_port[UINT16_MAX + 1]; /* the place of an id that owns the port number */
	uint32_t port_range; /* how many there are to pick from; 0 for the usual */
	bool any_powered_off;
	bool ring_is_owed;    /* some channel may have events and an empty pipe */
	sim_ref executing[2]; /* the QPs at both ends of the request that is being carried out */

	struct {
		uint32_t end; /* no slot from here on has been used */
		uint32_t first_free;
	} tables[SIM_KINDS];
	uint32_t first_free_page;
	bool page_used[SIM_ARENA_PAGES];

	uint64_t log_count;
	char log[SIM_LOG_LINES][128];
};

extern struct sim_world *sim_world;

/* For the launcher, without the lock. Returns a descriptor, or a negative errno. */
int sim_world_create(void);
/* Maps the world that the environment names, once, without the lock. False if there is none. */
bool sim_world_attach(void);

void sim_lock(void);
void sim_unlock(void);

/* Takes the lock for a call that can fail, on an object or on none. Returns a positive errno. */
int sim_begin_call(const struct sim_object *object);
/* Drops the lock, and passes the result on. */
int sim_end_call(int result);

/* Without a system call. The launcher, which is no process of the world, may ask too. */
pid_t sim_own_pid(void);

/* A zeroed object, or NULL. With a `parent`, it shares that one's process, device and context. */
void *sim_create(enum sim_kind kind, const struct sim_object *parent);
void sim_forget(enum sim_kind kind, struct sim_object *object);
/* NULL if it is gone. */
void *sim_get(enum sim_kind kind, sim_ref ref);
void *sim_at(enum sim_kind kind, uint32_t place);
/* The first object after this one, or with NULL the first of all. */
void *sim_next(enum sim_kind kind, const void *object);

#define sim_for_each(kind, item) \
	for ((item) = sim_next(kind, NULL); (item); (item) = sim_next(kind, item))

static inline uint32_t sim_place(sim_ref ref)
{
	return ref % SIM_MAX_OBJECTS;
}

static inline struct sim_device *sim_device_of(const struct sim_object *object)
{
	return &sim_world->devices[object->device];
}

static inline const struct sim_profile *sim_profile_of(const struct sim_object *object)
{
	return &sim_device_of(object)->profile;
}

static inline enum ibv_mtu sim_mtu_of(unsigned int device)
{
	return __builtin_ctz(sim_world->devices[device].profile.mtu / 128);
}

static inline bool sim_is_dead(const struct sim_object *object)
{
	return object->cut_off || sim_device_of(object)->failed;
}

/* The owner's pid, or 0 if it does not answer. */
pid_t sim_pid_of(const struct sim_object *object);

bool sim_block_allocate(struct sim_block *block, size_t size);
void sim_block_free(struct sim_block *block);
void *sim_block_data(const struct sim_block *block);

/* A line for the kernel's log. */
__attribute__((format(printf, 1, 2))) void sim_log(const char *format, ...);

/* The number of the calling thread's network namespace. Needs no lock. */
uint64_t sim_net_namespace(void);

/* Microseconds. Needs no lock. */
uint64_t sim_now(void);

#endif
