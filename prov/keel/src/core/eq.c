/* SPDX-License-Identifier: BSD-2-Clause */
#include "core/eq.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "core/inventory.h"
#include "core/unsupported.h"
#include "core/wait.h"
#include "core/wait_set.h"
#include "nic/cause.h"
#include "util/clock.h"
#include "util/log.h"
#include "util/proc.h"

#define KNOWN_EVENTS (FI_KEEL_SUB_PORTS | FI_KEEL_SUB_CSUM | FI_KEEL_SUB_PEERS)

enum {
	DEFAULT_NOTICE_ROOM = 1024
};

enum event_class {
	EVENT_CONNECTION, /* `bytes` follows a struct fi_eq_cm_entry */
	EVENT_WRITTEN,	  /* by the application */
	EVENT_NOTICE,	  /* `bytes` begins with a struct fi_keel_entry */
};

struct event {
	struct keel_list node;
	enum event_class class;
	uint32_t type;
	int cause;	 /* not 0 for an error entry */
	struct fid *fid; /* what it is about, if anything */
	struct fi_info *info;
	size_t len;
	uint8_t bytes[];
};

struct keel_eq {
	struct fid_eq fid;
	struct keel_fabric *fabric;
	atomic_int users;
	enum fi_wait_obj wait_type;
	int event_fd; /* readable exactly while there are events */
	struct keel_wait_member member;
	pthread_mutex_t lock;
	struct keel_list events;
	struct event *last_error; /* holds its err_data until the next error is read */
	struct keel_subscription subscription;
	size_t port_room, peer_room, passed_room, failed_room; /* notices that still fit */
	atomic_uint_least64_t sequence, dropped; /* notices numbered, and notices dropped */
};

static struct keel_eq *eq_of(struct fid *fid)
{
	return keel_container_of(fid, struct keel_eq, fid.fid);
}

/* The caller holds the EQ's lock. */
static struct event *add_event(struct keel_eq *eq, const struct event *header, const void *data,
			       size_t len)
{
	struct event *event = malloc(sizeof(*event) + len);

	if (!event) {
		keel_warn(EQ, "an event is lost: the process is out of memory");
		return NULL;
	}
	*event = *header;
	event->len = len;
	if (len)
		memcpy(event->bytes, data, len);
	keel_list_append(&eq->events, &event->node);
	eventfd_write(eq->event_fd, 1);
	return event;
}

static int append(struct keel_eq *eq, const struct event *header, const void *data, size_t len)
{
	const struct event *event;

	pthread_mutex_lock(&eq->lock);
	event = add_event(eq, header, data, len);
	pthread_mutex_unlock(&eq->lock);
	return event ? 0 : -FI_ENOMEM;
}

static size_t *room_for(struct keel_eq *eq, uint32_t type)
{
	if (FI_KEEL_SUB(type) & FI_KEEL_SUB_PEERS)
		return &eq->peer_room;
	if (type == FI_KEEL_CSUM_PASSED)
		return &eq->passed_room;
	return type == FI_KEEL_CSUM_FAILED ? &eq->failed_room : &eq->port_room;
}

const struct keel_subscription *keel_eq_subscription(const struct keel_eq *eq)
{
	return &eq->subscription;
}

void keel_eq_notify(struct keel_eq *eq, uint32_t type, const struct fi_keel_entry *entry)
{
	const struct event header = { .class = EVENT_NOTICE, .type = type, .fid = entry->eq.fid };
	struct fi_keel_entry head = *entry;
	struct event *event;

	pthread_mutex_lock(&eq->lock);
	head.sequence = ++eq->sequence;
	head.dropped = eq->dropped;
	event = *room_for(eq, type) ? add_event(eq, &header, entry, entry->size) : NULL;
	if (event) {
		memcpy(event->bytes, &head, sizeof(head));
		--*room_for(eq, type);
	} else if (!eq->dropped++) {
		keel_warn(EQ, "an EQ is full, and drops entries; read it more often, or open it "
			      "with a larger size");
	}
	pthread_mutex_unlock(&eq->lock);
}

static struct event *first_event(struct keel_eq *eq)
{
	if (keel_list_empty(&eq->events))
		return NULL;
	return keel_container_of(eq->events.next, struct event, node);
}

static void unlink_event(struct keel_eq *eq, struct event *event)
{
	eventfd_t unused;

	keel_list_remove(&event->node);
	if (event->class == EVENT_NOTICE)
		++*room_for(eq, event->type);
	if (keel_list_empty(&eq->events))
		eventfd_read(eq->event_fd, &unused);
}

int keel_eq_post(struct keel_eq *eq, uint32_t event, struct fid *fid, struct fi_info *info,
		 const void *data, size_t len)
{
	return append(eq, &(struct event){ .type = event, .fid = fid, .info = info }, data, len);
}

int keel_eq_post_error(struct keel_eq *eq, struct fid *fid, int cause, const void *data, size_t len)
{
	return append(eq, &(struct event){ .cause = cause, .fid = fid }, data, len);
}

bool keel_eq_has_shutdown(struct keel_eq *eq, const struct fid *fid)
{
	const struct event *event;
	bool found = false;

	pthread_mutex_lock(&eq->lock);
	keel_list_for_each(event, &eq->events, node)
		found |= event->fid == fid && event->type == FI_SHUTDOWN;
	pthread_mutex_unlock(&eq->lock);
	return found;
}

void keel_eq_forget(struct keel_eq *eq, struct fid *fid,
		    void (*drop)(struct fid *fid, struct fi_info *info))
{
	struct event *event, *next;

	if (!eq)
		return;
	pthread_mutex_lock(&eq->lock);
	keel_list_for_each_safe(event, next, &eq->events, node) {
		if (event->fid != fid)
			continue;
		if (event->info && drop)
			drop(fid, event->info);
		unlink_event(eq, event);
		fi_freeinfo(event->info);
		free(event);
	}
	pthread_mutex_unlock(&eq->lock);
}

/* Connection data is cut to fit, as fi_eq(3) allows. Nothing else is. */
static ssize_t copy_event(const struct event *event, void *buf, size_t room)
{
	const struct fi_eq_cm_entry entry = { .fid = event->fid, .info = event->info };
	size_t header = event->class == EVENT_CONNECTION ? sizeof(entry) : 0, len;

	if (!buf || room < (header ? header : event->len))
		return -FI_ETOOSMALL;
	len = keel_min(event->len, room - header);
	memcpy(buf, &entry, header);
	memcpy((char *)buf + header, event->bytes, len);
	return (ssize_t)(header + len);
}

static ssize_t read_event(struct fid_eq *fid, uint32_t *type, void *buf, size_t len, uint64_t flags)
{
	struct keel_eq *eq = eq_of(&fid->fid);
	struct event *event;
	ssize_t ret;

	pthread_mutex_lock(&eq->lock);
	event = first_event(eq);
	if (!event)
		ret = -FI_EAGAIN;
	else
		ret = event->cause ? -FI_EAVAIL : copy_event(event, buf, len);
	if (event && ret >= 0) {
		if (type)
			*type = event->type;
		if (!(flags & FI_PEEK)) {
			unlink_event(eq, event);
			free(event);
		}
	}
	pthread_mutex_unlock(&eq->lock);
	return ret;
}

/* A reused entry may still point to the EQ's own err_data from an earlier read. */
static bool has_own_buffer(const struct keel_eq *eq, const struct event *event,
			   const struct fi_eq_err_entry *entry)
{
	return entry->err_data && entry->err_data_size && entry->err_data != event->bytes &&
	       (!eq->last_error || entry->err_data != eq->last_error->bytes);
}

static void copy_error(struct keel_eq *eq, struct event *event, struct fi_eq_err_entry *entry)
{
	bool has_size = eq->fabric->fid.api_version >= FI_VERSION(1, 5);

	entry->fid = event->fid;
	entry->context = event->fid->context;
	entry->data = 0;
	entry->err = keel_cause_errno(event->cause);
	entry->prov_errno = event->cause;
	if (has_size && has_own_buffer(eq, event, entry)) {
		entry->err_data_size = keel_min(entry->err_data_size, event->len);
		memcpy(entry->err_data, event->bytes, entry->err_data_size);
		return;
	}
	entry->err_data = event->len ? event->bytes : NULL;
	if (has_size)
		entry->err_data_size = event->len;
}

static ssize_t read_error(struct fid_eq *fid, struct fi_eq_err_entry *entry, uint64_t flags)
{
	struct keel_eq *eq = eq_of(&fid->fid);
	ssize_t ret = -FI_EAGAIN;
	struct event *event;

	if (!entry)
		return -FI_EINVAL;
	pthread_mutex_lock(&eq->lock);
	event = first_event(eq);
	if (event && event->cause) {
		copy_error(eq, event, entry);
		ret = sizeof(*entry);
		if (!(flags & FI_PEEK)) {
			unlink_event(eq, event);
			free(eq->last_error);
			eq->last_error = event;
		}
	}
	pthread_mutex_unlock(&eq->lock);
	return ret;
}

static ssize_t write_event(struct fid_eq *fid, uint32_t type, const void *buf, size_t len,
			   uint64_t flags)
{
	int ret;

	if ((len && !buf) || len > KEEL_GIB)
		return -FI_EINVAL;
	ret = append(eq_of(&fid->fid), &(struct event){ .class = EVENT_WRITTEN, .type = type }, buf,
		     len);
	return ret ? ret : (ssize_t)len;
}

static ssize_t wait_for_event(struct fid_eq *fid, uint32_t *type, void *buf, size_t len,
			      int timeout, uint64_t flags)
{
	struct pollfd readable = { .fd = eq_of(&fid->fid)->event_fd, .events = POLLIN };
	uint64_t deadline = keel_deadline(timeout);
	ssize_t ret;

	while ((ret = read_event(fid, type, buf, len, flags)) == -FI_EAGAIN) {
		if (poll(&readable, 1, keel_timeout_until(deadline)) <= 0)
			break;
	}
	return ret;
}

static const char *describe_error(struct fid_eq *fid, int cause, const void *data, char *buf,
				  size_t len)
{
	return keel_cause_strerror(cause, buf, len);
}

static void post_port_change(struct keel_observer *observer, const struct keel_change *change)
{
	struct keel_eq *eq = keel_container_of(observer, struct keel_eq, subscription.observer);
	struct fi_keel_port_entry entry = change->entry;

	if (!keel_subscription_has(&eq->subscription, change->event))
		return;
	entry.head.eq.fid = &eq->fabric->fid.fid;
	entry.head.eq.context = eq->fabric->fid.fid.context;
	entry.head.size = sizeof(entry);
	keel_eq_notify(eq, change->event, &entry.head);
}

static int set_value(struct keel_eq *eq, const struct fi_fid_var *var)
{
	struct keel_subscription *subscription = &eq->subscription;
	uint64_t mask, before;
	int ret = 0;

	if (var->name != FI_KEEL_EQ_SUBSCRIBE)
		return -FI_ENOPROTOOPT;
	memcpy(&mask, var->val, sizeof(mask));
	if (mask != FI_KEEL_SUB_ALL && (mask & ~KNOWN_EVENTS)) {
		keel_warn(EQ,
			  "the bits %#" PRIx64
			  " name no event; use FI_KEEL_SUB() or FI_KEEL_SUB_ALL",
			  mask & ~KNOWN_EVENTS);
		return -FI_EINVAL;
	}
	pthread_mutex_lock(&subscription->lock);
	keel_monitor_want_pkeys(&subscription->observer, mask & FI_KEEL_SUB(FI_KEEL_PKEY_CHANGE));
	before = atomic_exchange(&subscription->mask, mask);
	if (!(mask & FI_KEEL_SUB_PORTS))
		keel_monitor_forget(&subscription->observer);
	else if (!(before & FI_KEEL_SUB_PORTS))
		ret = keel_monitor_observe(&subscription->observer);
	if (ret)
		atomic_store(&subscription->mask, before);
	pthread_mutex_unlock(&subscription->lock);
	return ret;
}

static int get_value(struct keel_eq *eq, const struct fi_fid_var *var)
{
	uint64_t value;

	if (var->name == FI_KEEL_EQ_SUBSCRIBE)
		value = eq->subscription.mask;
	else if (var->name == FI_KEEL_EQ_DROPPED)
		value = eq->dropped;
	else
		return keel_inventory_get(var, &eq->sequence);
	memcpy(var->val, &value, sizeof(value));
	return 0;
}

static int control_eq(struct fid *fid, int command, void *arg)
{
	struct keel_eq *eq = eq_of(fid);
	const struct fi_fid_var *var = arg;

	if (command != FI_SET_VAL && command != FI_GET_VAL)
		return keel_wait_fd_control(eq->wait_type, eq->event_fd, command, arg);
	if (!var || !var->val)
		return -FI_EINVAL;
	return command == FI_SET_VAL ? set_value(eq, var) : get_value(eq, var);
}

static int close_eq(struct fid *fid)
{
	struct keel_eq *eq = eq_of(fid);
	struct event *event, *next;

	if (atomic_load(&eq->users))
		return -FI_EBUSY;
	keel_wait_set_leave(&eq->member);
	keel_monitor_forget(&eq->subscription.observer);
	pthread_mutex_destroy(&eq->subscription.lock);
	keel_list_for_each_safe(event, next, &eq->events, node)
		free(event);
	free(eq->last_error);
	close(eq->event_fd);
	pthread_mutex_destroy(&eq->lock);
	atomic_fetch_sub(&eq->fabric->users, 1);
	free(eq);
	return 0;
}

static struct fi_ops fid_ops = KEEL_FID_OPS(close_eq, keel_no_bind, control_eq);

static struct fi_ops_eq eq_ops = {
	.size = sizeof(struct fi_ops_eq),
	.read = read_event,
	.readerr = read_error,
	.write = write_event,
	.sread = wait_for_event,
	.strerror = describe_error,
};

int keel_eq_trywait(struct fid *fid)
{
	struct keel_eq *eq = eq_of(fid);
	int ret;

	if (fid->ops != &fid_ops || eq->wait_type == FI_WAIT_NONE)
		return -FI_EINVAL;
	pthread_mutex_lock(&eq->lock);
	ret = first_event(eq) ? -FI_EAGAIN : 0;
	pthread_mutex_unlock(&eq->lock);
	return ret;
}

void keel_eq_share(struct keel_eq **slot, struct keel_eq *eq)
{
	if (eq)
		atomic_fetch_add(&eq->users, 1);
	*slot = eq;
}

int keel_eq_bind(struct keel_eq **slot, struct fid *fid)
{
	if (!fid || fid->ops != &fid_ops || *slot)
		return -FI_EINVAL;
	keel_eq_share(slot, eq_of(fid));
	return 0;
}

void keel_eq_unbind(struct keel_eq **slot)
{
	if (*slot)
		atomic_fetch_sub(&(*slot)->users, 1);
	*slot = NULL;
}

int keel_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **fid,
		 void *context)
{
	int ret = attr && fid ? keel_wait_check_type(attr->wait_obj) : -FI_EINVAL;
	struct keel_eq *eq;

	if (ret)
		return ret;
	if (attr->flags & ~(FI_WRITE | FI_AFFINITY))
		return -FI_EBADFLAGS;
	eq = calloc(1, sizeof(*eq));
	if (!eq)
		return -FI_ENOMEM;
	eq->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (eq->event_fd < 0) {
		ret = keel_explain_descriptor("an EQ");
		free(eq);
		return ret;
	}
	eq->fid.fid = (struct fid){ FI_CLASS_EQ, context, &fid_ops };
	eq->fid.ops = &eq_ops;
	eq->fabric = keel_fabric_of(fabric);
	eq->wait_type = attr->wait_obj;
	pthread_mutex_init(&eq->lock, NULL);
	keel_list_init(&eq->events);
	pthread_mutex_init(&eq->subscription.lock, NULL);
	eq->subscription.observer.changed = post_port_change;
	eq->port_room = attr->size ? attr->size : DEFAULT_NOTICE_ROOM;
	eq->peer_room = eq->port_room;
	eq->passed_room = eq->port_room;
	eq->failed_room = eq->port_room;
	atomic_fetch_add(&eq->fabric->users, 1);
	eq->member =
		(struct keel_wait_member){ .fid = &eq->fid.fid, keel_eq_trywait, eq->event_fd };
	ret = attr->wait_obj == FI_WAIT_SET ? keel_wait_set_join(attr->wait_set, &eq->member) : 0;
	if (ret)
		close_eq(&eq->fid.fid);
	else
		*fid = &eq->fid;
	return ret;
}
