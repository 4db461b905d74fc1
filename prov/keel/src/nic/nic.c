/* SPDX-License-Identifier: BSD-2-Clause */
#include "config.h"

#include "nic/nic.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "util/log.h"

static struct keel_async_sink *find_sink(const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		return event->element.qp->qp_context;
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		return event->element.srq->srq_context;
	default:
		return NULL;
	}
}

/* Completions have been lost, and every QP on the queue is in the error state. */
static void lose_queue(struct keel_nic *nic, enum ibv_event_type type)
{
	if (nic->failed)
		return;
	keel_warn(DOMAIN,
		  "%s reports: %s; this domain no longer uses the adapter; see the kernel's log, "
		  "and open a new domain",
		  nic->caps.name, ibv_event_type_str(type));
	nic->lost(nic);
}

static void run_async_events(struct keel_watch *watch)
{
	struct keel_nic *nic = keel_container_of(watch, struct keel_nic, async_watch);
	struct ibv_async_event event;

	while (!ibv_get_async_event(nic->context, &event)) {
		struct keel_async_sink *sink = find_sink(&event);
		enum ibv_event_type type = event.event_type;

		ibv_ack_async_event(&event);
		if (sink)
			sink->event(sink, type);
		else if (type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_SRQ_ERR)
			lose_queue(nic, type);
	}
	/* The descriptor of a removed device stays readable, and every read fails. */
	if (errno != EAGAIN && errno != EINTR)
		keel_reactor_unwatch(nic->reactor, watch);
}

static atomic_bool fork_is_guarded;

/* Linux 5.12 copies pinned pages at a fork. libibverbs knows of backports, but only by netlink. */
static bool fork_needs_guard(void)
{
	struct utsname system;

	if (!uname(&system) && strverscmp(system.release, "5.12") >= 0)
		return false;
#if HAVE_DECL_IBV_IS_FORK_INITIALIZED
	return ibv_is_fork_initialized() != IBV_FORK_UNNEEDED;
#else
	return true;
#endif
}

int keel_fork_guard(void)
{
	int ret;

	if (fork_is_guarded || !fork_needs_guard())
		return 0;
	ret = -abs(ibv_fork_init());
	if (!ret)
		fork_is_guarded = true;
	return ret;
}

void keel_fork_guard_if_named(const char *providers)
{
	if (providers && *providers != '^' && strcasestr(providers, "keel"))
		keel_fork_guard();
}

/* Before libfabric 1.19, the verbs provider makes a QP as soon as the plug-ins have been loaded. */
__attribute__((constructor)) static void guard_fork_at_load(void)
{
	keel_fork_guard_if_named(getenv("FI_PROVIDER"));
}

/*
 * With RDMAV_HUGEPAGES_SAFE, libibverbs reads /proc/self/smaps at each registration, so that waits
 * until a huge page is met. ibv_fork_init() looks for the variable at each call. It is shown a copy
 * of the environment, which is never freed, because setenv() would race with any thread's getenv().
 */
static void guard_huge_pages(void)
{
	static char **copy;
	char **original = environ;
	size_t count = 0;

	while (original && original[count])
		count++;
	copy = calloc(count + 2, sizeof(*copy));
	if (!copy)
		return;
	for (size_t i = 0; i < count; i++)
		copy[i] = original[i];
	copy[count] = "RDMAV_HUGEPAGES_SAFE=1";
	environ = copy;
	ibv_fork_init();
	environ = original;
}

/*
 * libibverbs miscounts a range after its madvise() has failed there, and then leaves it unguarded.
 * So the causes are ruled out first: a hole, and an edge inside a huge page.
 */
static bool prepare_guarded_range(void *addr, size_t len)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	size_t lead = (uintptr_t)addr % (size_t)sysconf(_SC_PAGESIZE);
	char *start = (char *)addr - lead;

	if (msync(start, lead + len, MS_ASYNC))
		return false;
	if (madvise(start, lead + len, MADV_DONTFORK) && errno == EINVAL)
		pthread_once(&once, guard_huge_pages);
	return true;
}

struct ibv_mr *keel_nic_reg_mr(struct keel_nic *nic, void *addr, size_t len, int access)
{
	if (fork_is_guarded && !prepare_guarded_range(addr, len)) {
		errno = EFAULT;
		return NULL;
	}
	/* The function, not the macro of that name, which would need a newer libibverbs. */
	return (ibv_reg_mr)(nic->pd, addr, len, access);
}

int keel_context_open(struct ibv_context **context, const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	int ret = -FI_ENODEV;

	if (!devices)
		return keel_errno();
	for (struct ibv_device **device = devices; *device; device++) {
		if (!strcmp(ibv_get_device_name(*device), name)) {
			*context = ibv_open_device(*device);
			ret = *context ? 0 : keel_errno();
			break;
		}
	}
	ibv_free_device_list(devices);
	return ret;
}

static int open_resources(struct keel_nic *nic)
{
	int ret = keel_nic_caps_query(&nic->caps, nic->context);

	if (ret)
		return ret;
	nic->pd = ibv_alloc_pd(nic->context);
	if (!nic->pd)
		return keel_errno();
	nic->channel = ibv_create_comp_channel(nic->context);
	if (!nic->channel || fcntl(nic->channel->fd, F_SETFL, O_NONBLOCK))
		return keel_errno();
	return keel_reactor_watch(nic->reactor, &nic->async_watch, nic->context->async_fd,
				  run_async_events);
}

void keel_nic_init(struct keel_nic *nic, const char *name, struct keel_reactor *reactor,
		   const struct keel_settings *settings)
{
	*nic = (struct keel_nic){ .reactor = reactor, .settings = settings };
	snprintf(nic->caps.name, sizeof(nic->caps.name), "%s", name);
}

int keel_nic_open(struct keel_nic *nic)
{
	int ret;

	if (nic->failed || nic->context)
		return nic->failed ? -FI_ENODEV : 0;
	ret = keel_context_open(&nic->context, nic->caps.name);
	if (nic->context)
		ret = open_resources(nic);
	if (!ret)
		return 0;
	if (!nic->refusal_logged)
		keel_warn(
			DOMAIN,
			"%s cannot be opened: %s; check `ibv_devinfo`, `ulimit -n` and `ulimit -l`",
			nic->caps.name, fi_strerror(-ret));
	nic->refusal_logged = true;
	keel_nic_close(nic);
	return ret;
}

int keel_nic_open_scratch(struct keel_nic *nic)
{
	void *page;
	int ret;

	if (nic->scratch)
		return 0;
	/* A page of its own, because libibverbs may keep a registered page from a forked child. */
	page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page == MAP_FAILED)
		return keel_errno();
	/* On iWARP the response to a read is a write. */
	nic->scratch = ibv_reg_mr(nic->pd, page, 1,
				  IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
					  IBV_ACCESS_REMOTE_WRITE);
	if (nic->scratch)
		return 0;
	ret = keel_errno();
	keel_warn(EP_CTRL, "%s: cannot pin one page: %s; check `ulimit -l`", nic->caps.name,
		  fi_strerror(-ret));
	munmap(page, 1);
	return ret;
}

void keel_nic_close(struct keel_nic *nic)
{
	keel_reactor_unwatch(nic->reactor, &nic->async_watch);
	/* A removed device's CQs cannot be destroyed, and keep the channel busy. */
	if (nic->channel && ibv_destroy_comp_channel(nic->channel))
		close(nic->channel->fd);
	if (nic->scratch) {
		void *page = nic->scratch->addr;

		ibv_dereg_mr(nic->scratch);
		munmap(page, 1);
	}
	if (nic->pd)
		ibv_dealloc_pd(nic->pd);
	if (nic->context)
		ibv_close_device(nic->context);
	nic->scratch = NULL;
	nic->channel = NULL;
	nic->pd = NULL;
	nic->context = NULL;
}

int keel_nic_max_message(const struct keel_nic *nic, uint8_t port, size_t *size)
{
	struct ibv_port_attr attr;
	int ret = -abs(ibv_query_port(nic->context, port, &attr));

	if (!ret)
		*size = attr.max_msg_sz;
	return ret;
}
