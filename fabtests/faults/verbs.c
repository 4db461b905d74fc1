/* SPDX-License-Identifier: BSD-2-Clause */
#include "verbs.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "../common/owned.h"
#include "extended.h"

/* The header hides these symbols behind inline wrappers. */
#undef ibv_query_port
#undef ibv_reg_mr

/* dlsym would be free to return the obsolete IBVERBS_1.0 versions. */
#define REAL_VERSION(name, version) ((__typeof__(&(name)))real_symbol(#name, version))
#define REAL(name) REAL_VERSION(name, "IBVERBS_1.1")

#define MAX_DEVICES 32
#define MAX_QPS 256

/* The driver's entry points that the header's inline functions call through a context. */
struct driver {
	const struct ibv_device *device;
	__typeof__(((struct ibv_context_ops *)0)->post_send) post_send;
	__typeof__(((struct ibv_context_ops *)0)->poll_cq) poll_cq;
	__typeof__(((struct verbs_context *)0)->query_port) query_port;
	__typeof__(((struct verbs_context *)0)->query_device_ex) query_device_ex;
	__typeof__(((struct verbs_context *)0)->create_qp_ex) create_qp_ex;
};

struct tracked_qp {
	struct ibv_qp *qp;
	uint32_t max_inline;
	bool is_extended;
	bool connected;
	bool broken;
	bool doomed; /* to be broken after the doorbell that it is ringing */
};

/* Guards all below: the provider's own thread creates, posts to and destroys QPs as well. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct driver drivers[MAX_DEVICES];
static struct tracked_qp qps[MAX_QPS];
static struct verbs_counts counts;
static struct verbs_posts posts;
static struct buffer watched[2];
static const struct ibv_pd *watched_pd; /* NULL for all */
static enum ibv_qp_state fatal_state;
static unsigned int states_to_go;
static unsigned int posts_to_go;
static bool break_before_post;
static bool track_next_send;
static uint64_t tracked_wr_id; /* 0 once it has completed */

static atomic_bool cm_events_delayed;
static _Thread_local struct ibv_pd *last_registration_pd;

static void *real_symbol(const char *name, const char *version)
{
	void *symbol = dlvsym(RTLD_NEXT, name, version);

	require(symbol);
	return symbol;
}

static void add(size_t *count, int amount)
{
	pthread_mutex_lock(&lock);
	*count += amount;
	pthread_mutex_unlock(&lock);
}

/* Given NULL, returns a free slot. */
static struct tracked_qp *find_qp(const struct ibv_qp *qp)
{
	for (size_t i = 0; i < MAX_QPS; i++)
		if (qps[i].qp == qp)
			return &qps[i];
	fail("QP %p was not made by ibv_create_qp, or there are too many", (void *)qp);
}

static struct driver *find_driver(const struct ibv_context *context)
{
	for (size_t i = 0; i < MAX_DEVICES; i++)
		if (drivers[i].device == context->device || !drivers[i].device)
			return &drivers[i];
	fail("too many devices");
}

static struct driver driver_of(const struct ibv_context *context)
{
	struct driver driver;

	pthread_mutex_lock(&lock);
	driver = *find_driver(context);
	pthread_mutex_unlock(&lock);
	return driver;
}

/* libmlx5 sets some of a QP's extended calls at each change of state. */
static int modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	int ret = REAL(ibv_modify_qp)(qp, attr, attr_mask);

	if (find_qp(qp)->is_extended)
		extended_post_by_lists((struct ibv_qp_ex *)qp);
	return ret;
}

static void break_qp(struct tracked_qp *tracked)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	must(modify_qp(tracked->qp, &attr, IBV_QP_STATE));
	counts.qps_broken++;
	counts.broken_qps_live += !tracked->broken;
	tracked->broken = true;
	tracked->connected = false;
}

/* On iWARP the kernel takes a QP straight to RTS, so that stands for each state on the way. */
static void notice_iwarp_connections(const struct ibv_context *context)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	if (context->device->transport_type != IBV_TRANSPORT_IWARP)
		return;
	for (struct tracked_qp *tracked = qps; tracked < qps + MAX_QPS; tracked++) {
		if (!tracked->qp || tracked->connected || tracked->broken)
			continue;
		must(REAL(ibv_query_qp)(tracked->qp, &attr, IBV_QP_STATE, &init));
		tracked->connected = attr.qp_state == IBV_QPS_RTS;
		if (tracked->connected && states_to_go && !--states_to_go)
			break_qp(tracked);
	}
}

static bool lies_in(struct buffer buf, uint64_t addr, size_t len)
{
	return addr >= (uintptr_t)buf.data && addr + len <= (uintptr_t)buf.data + buf.len;
}

static bool is_direct(const struct ibv_send_wr *wr, const struct ibv_sge *sge)
{
	bool is_send = wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_SEND_WITH_IMM;

	if (wr->send_flags & IBV_SEND_INLINE)
		return false;
	for (int i = 0; i < 2; i++)
		if (lies_in(watched[i], sge->addr, sge->length))
			return is_send ||
			       lies_in(watched[!i], wr->wr.rdma.remote_addr, sge->length);
	return false;
}

static void count_request(const struct tracked_qp *tracked, const struct ibv_send_wr *wr)
{
	bool inlined = wr->send_flags & IBV_SEND_INLINE;
	size_t len = 0;

	for (int i = 0; i < wr->num_sge; i++) {
		len += wr->sg_list[i].length;
		if (is_direct(wr, &wr->sg_list[i]))
			posts.direct_bytes += wr->sg_list[i].length;
	}
	posts.requests++;
	posts.inlined += inlined;
	posts.signalled += !!(wr->send_flags & IBV_SEND_SIGNALED);
	posts.inline_overruns += inlined && len > tracked->max_inline;
	posts.longest = MAX(posts.longest, len);
}

/* A thread domain's QP is in a parent domain, which has the handle of its protection domain. */
static bool is_in_pd(const struct ibv_qp *qp, const struct ibv_pd *pd)
{
	return qp->context == pd->context && qp->pd->handle == pd->handle;
}

static bool is_counted(const struct tracked_qp *tracked)
{
	return !watched_pd || is_in_pd(tracked->qp, watched_pd);
}

static bool is_fatal_post(const struct tracked_qp *tracked)
{
	return posts_to_go && tracked->connected && !--posts_to_go;
}

static struct tracked_qp *find_numbered_qp(uint32_t qp_num)
{
	for (size_t i = 0; i < MAX_QPS; i++)
		if (qps[i].qp && qps[i].qp->qp_num == qp_num)
			return &qps[i];
	fail("QP %#x was not made by ibv_create_qp", qp_num);
}

/* This adapter acknowledges a send as it delivers it, so a tracked one needs no completion. */
static void see_direct_request(uint32_t qp_num, const struct ibv_send_wr *wr)
{
	struct tracked_qp *tracked;

	pthread_mutex_lock(&lock);
	tracked = find_numbered_qp(qp_num);
	if (is_counted(tracked)) {
		count_request(tracked, wr);
		posts.past_verbs++;
	}
	if (is_fatal_post(tracked)) {
		tracked->doomed = !break_before_post;
		if (break_before_post)
			break_qp(tracked);
	}
	require(!track_next_send || !(wr->send_flags & IBV_SEND_SIGNALED));
	track_next_send = false;
	pthread_mutex_unlock(&lock);
}

static void see_direct_doorbell(uint32_t qp_num)
{
	struct tracked_qp *tracked;

	pthread_mutex_lock(&lock);
	tracked = find_numbered_qp(qp_num);
	posts.calls += is_counted(tracked);
	if (tracked->doomed)
		break_qp(tracked);
	tracked->doomed = false;
	pthread_mutex_unlock(&lock);
}

const struct keel_connectx_probe *verbs_probe(void)
{
	return dlsym(RTLD_DEFAULT, KEEL_CONNECTX_PROBE);
}

__attribute__((constructor)) static void watch_direct_path(void)
{
	if (verbs_probe())
		verbs_probe()->watch(&(struct keel_connectx_watcher){
			.request = see_direct_request, .rung = see_direct_doorbell });
}

static int watched_post_send(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
	struct tracked_qp *tracked;
	unsigned int send_flags = first->send_flags;
	bool doomed = false, counted;
	int ret;

	pthread_mutex_lock(&lock);
	tracked = find_qp(qp);
	notice_iwarp_connections(qp->context);
	counted = is_counted(tracked);
	posts.calls += counted;
	for (const struct ibv_send_wr *wr = first; wr; wr = wr->next) {
		if (counted)
			count_request(tracked, wr);
		doomed |= is_fatal_post(tracked);
	}
	if (doomed && break_before_post)
		break_qp(tracked);
	if (track_next_send) {
		require(!(send_flags & IBV_SEND_SIGNALED) && first->wr_id);
		first->send_flags |= IBV_SEND_SIGNALED;
		tracked_wr_id = first->wr_id;
		track_next_send = false;
	}
	ret = find_driver(qp->context)->post_send(qp, first, bad);
	first->send_flags = send_flags;
	if (doomed && !break_before_post)
		break_qp(tracked);
	pthread_mutex_unlock(&lock);
	return ret;
}

/* Returns how many completions are left. */
static int hide_tracked_send(struct ibv_wc *wc, int count)
{
	int kept = 0;

	pthread_mutex_lock(&lock);
	for (int i = 0; i < count; i++) {
		if (tracked_wr_id && wc[i].wr_id == tracked_wr_id && !wc[i].status)
			tracked_wr_id = 0;
		else
			wc[kept++] = wc[i];
	}
	pthread_mutex_unlock(&lock);
	return kept;
}

static int watched_poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *wc)
{
	int polled = driver_of(cq->context).poll_cq(cq, room, wc);

	if (polled > 0 && gettid() != getpid())
		add(&counts.polled_in_background, polled);
	return polled > 0 ? hide_tracked_send(wc, polled) : polled;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
		      size_t size)
{
	return disguise_port(driver_of(context).query_port(context, port, attr, size), attr);
}

static int query_device_ex(struct ibv_context *context,
			   const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *attr, size_t size)
{
	return disguise_device(driver_of(context).query_device_ex(context, input, attr, size),
			       &attr->orig_attr);
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num,
		   struct _compat_ibv_port_attr *port_attr)
{
	return disguise_port(REAL(ibv_query_port)(context, port_num, port_attr),
			     (struct ibv_port_attr *)port_attr);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	return disguise_device(REAL(ibv_query_device)(context, device_attr), device_attr);
}

static void track_qp(struct ibv_qp *qp, uint32_t max_inline, bool is_extended)
{
	pthread_mutex_lock(&lock);
	*find_qp(NULL) = (struct tracked_qp){ .qp = qp,
					      .max_inline = max_inline,
					      .is_extended = is_extended };
	counts.qps_created++;
	counts.qps_on_srq += qp->srq != NULL;
	counts.qps_live++;
	pthread_mutex_unlock(&lock);
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp *qp = driver_of(context).create_qp_ex(context, attr);

	if (qp)
		track_qp(qp, attr->cap.max_inline_data,
			 attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS);
	return qp;
}

static void wrap_context(struct ibv_context *context)
{
	struct verbs_context *extended = verbs_get_ctx(context);
	struct driver *driver;

	pthread_mutex_lock(&lock);
	driver = find_driver(context);
	driver->device = context->device;
	driver->post_send = context->ops.post_send;
	context->ops.post_send = watched_post_send;
	driver->poll_cq = context->ops.poll_cq;
	context->ops.poll_cq = watched_poll_cq;
	if (extended && extended->query_port) {
		driver->query_port = extended->query_port;
		extended->query_port = query_port;
	}
	if (extended && extended->query_device_ex) {
		driver->query_device_ex = extended->query_device_ex;
		extended->query_device_ex = query_device_ex;
	}
	if (extended && extended->create_qp_ex) {
		driver->create_qp_ex = extended->create_qp_ex;
		extended->create_qp_ex = create_qp_ex;
	}
	pthread_mutex_unlock(&lock);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context;

	if (verbs_disguise.unopenable) {
		add(&counts.opens_refused, 1);
		errno = EACCES;
		return NULL;
	}
	context = REAL(ibv_open_device)(device);
	if (context)
		wrap_context(context);
	return context;
}

/* libfabric's verbs provider probes every device at start-up, whichever provider is asked for. */
static bool is_in_libfabric(const void *code)
{
	Dl_info symbol;

	return dladdr(code, &symbol) && strstr(symbol.dli_fname, "/libfabric.so");
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	struct ibv_qp *qp = disguise_create_qp(REAL(ibv_create_qp), pd, qp_init_attr);

	if (!qp) {
		add(&counts.qps_refused, !is_in_libfabric(__builtin_return_address(0)));
		return NULL;
	}
	track_qp(qp, qp_init_attr->cap.max_inline_data, false);
	return qp;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
		 struct ibv_qp_init_attr *init_attr)
{
	int ret = REAL(ibv_query_qp)(qp, attr, attr_mask, init_attr);

	if (!ret && verbs_disguise.inline_rule != INLINE_AS_IS) {
		pthread_mutex_lock(&lock);
		attr->cap.max_inline_data = find_qp(qp)->max_inline;
		pthread_mutex_unlock(&lock);
		init_attr->cap.max_inline_data = attr->cap.max_inline_data;
	}
	return ret;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	struct tracked_qp *tracked;
	int ret;

	pthread_mutex_lock(&lock);
	tracked = find_qp(qp);
	ret = modify_qp(qp, attr, attr_mask);
	if (!ret && (attr_mask & IBV_QP_DEST_QPN) && attr->dest_qp_num == qp->qp_num)
		counts.qps_on_srq -= qp->srq != NULL;
	if (!ret && (attr_mask & IBV_QP_STATE)) {
		tracked->connected = attr->qp_state == IBV_QPS_RTS;
		if (states_to_go && attr->qp_state == fatal_state && !--states_to_go)
			break_qp(tracked);
	}
	pthread_mutex_unlock(&lock);
	return ret;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	struct tracked_qp *tracked;
	bool broken;
	int ret;

	/* The call waits for the QP's events to be acknowledged, so it runs without the lock. */
	pthread_mutex_lock(&lock);
	tracked = find_qp(qp);
	broken = tracked->broken;
	*tracked = (struct tracked_qp){ 0 };
	pthread_mutex_unlock(&lock);

	ret = REAL(ibv_destroy_qp)(qp);
	if (!ret) {
		add(&counts.qps_live, -1);
		add(&counts.broken_qps_live, -broken);
	}
	return ret;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	int refusal = disguise_region_errno(access);
	struct ibv_mr *mr;

	if (refusal) {
		errno = refusal;
		return NULL;
	}
	mr = REAL_VERSION(ibv_reg_mr_iova2, "IBVERBS_1.8")(pd, addr, length, iova, access);
	if (mr) {
		last_registration_pd = pd;
		add(&counts.mrs_live, 1);
	}
	return mr;
}

/* The library's own version calls the function above, and would be counted twice. */
struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	int ret = REAL(ibv_dereg_mr)(mr);

	if (!ret)
		add(&counts.mrs_live, -1);
	return ret;
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	if (cm_events_delayed) {
		errno = EAGAIN;
		return -1;
	}
	return REAL_VERSION(rdma_get_cm_event, "RDMACM_1.0")(channel, event);
}

void verbs_delay_cm_events(bool delayed)
{
	cm_events_delayed = delayed;
}

struct verbs_counts verbs_counts(void)
{
	struct verbs_counts copy;

	pthread_mutex_lock(&lock);
	copy = counts;
	pthread_mutex_unlock(&lock);
	copy.vendors_shown = disguise_vendors_shown();
	return copy;
}

struct verbs_posts verbs_posts(void)
{
	struct verbs_posts copy;

	pthread_mutex_lock(&lock);
	copy = posts;
	pthread_mutex_unlock(&lock);
	return copy;
}

void verbs_watch(struct buffer one, struct buffer other)
{
	pthread_mutex_lock(&lock);
	posts = (struct verbs_posts){ 0 };
	watched[0] = one;
	watched[1] = other;
	watched_pd = NULL;
	pthread_mutex_unlock(&lock);
}

/* A node's QPs are those in its protection domain, which is found by registering a region. */
static struct ibv_pd *pd_of(struct node *node)
{
	last_registration_pd = NULL;
	new_region(node, .len = 1);
	require(last_registration_pd);
	return last_registration_pd;
}

void verbs_watch_node(struct node *node)
{
	const struct ibv_pd *pd = pd_of(node);

	pthread_mutex_lock(&lock);
	posts = (struct verbs_posts){ 0 };
	watched_pd = pd;
	pthread_mutex_unlock(&lock);
}

bool verbs_device_inlines(struct node *node, uint32_t len)
{
	struct ibv_pd *pd = pd_of(node);
	struct ibv_cq *cq = ibv_create_cq(pd->context, 2, NULL, NULL, 0);
	struct ibv_qp_init_attr attr = {
		.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .cap = { 1, 1, 1, 1, len }
	};
	const uint32_t mana = 0x1414; /* which grants the space, and ignores the flag */
	struct ibv_device_attr device;
	struct ibv_qp *qp;

	require(cq);
	must(ibv_query_device(pd->context, &device));
	qp = REAL(ibv_create_qp)(pd, &attr);
	if (qp)
		must(REAL(ibv_destroy_qp)(qp));
	must(ibv_destroy_cq(cq));
	return qp && attr.cap.max_inline_data >= len && device.vendor_id != mana;
}

void verbs_break(struct node *node, struct node *also)
{
	const struct ibv_pd *pd = pd_of(node);
	const struct ibv_pd *other_pd = also ? pd_of(also) : pd;
	size_t connected_qps = 0;

	pthread_mutex_lock(&lock);
	notice_iwarp_connections(pd->context);
	for (size_t i = 0; i < MAX_QPS; i++) {
		if (qps[i].connected &&
		    (is_in_pd(qps[i].qp, pd) || is_in_pd(qps[i].qp, other_pd))) {
			break_qp(&qps[i]);
			connected_qps++;
		}
	}
	pthread_mutex_unlock(&lock);
	require(connected_qps >= (also ? 2 : 1));
}

void verbs_break_on_reaching(enum ibv_qp_state state, unsigned int nth)
{
	pthread_mutex_lock(&lock);
	fatal_state = state;
	states_to_go = nth;
	pthread_mutex_unlock(&lock);
}

void verbs_break_on_post(unsigned int nth, bool before)
{
	pthread_mutex_lock(&lock);
	posts_to_go = nth;
	break_before_post = before;
	pthread_mutex_unlock(&lock);
}

void verbs_track_silent_send(void)
{
	pthread_mutex_lock(&lock);
	track_next_send = true;
	pthread_mutex_unlock(&lock);
}

static bool tracked_send_is_done(void)
{
	bool done;

	pthread_mutex_lock(&lock);
	done = !track_next_send && !tracked_wr_id;
	pthread_mutex_unlock(&lock);
	return done;
}

void verbs_await_silent_send(void)
{
	wait_until(tracked_send_is_done());
}

void verbs_require_replaced(struct verbs_counts before)
{
	require(verbs_counts().qps_broken > before.qps_broken);
	wait_until(verbs_counts().broken_qps_live == 0);
	require(verbs_counts().qps_created > before.qps_created);
}

void verbs_repeat_writes_unless_resumed(void)
{
	/* Mellanox, HiSilicon, Broadcom, QLogic and rxe. */
	static const uint32_t resuming[] = { 0x02c9, 0x19e5, 0x14e4, 0x1077, 0xffffff };
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_device_attr attr;
	struct ibv_context *context;
	bool resumes = false;

	require(devices && devices[0]);
	context = ibv_open_device(devices[0]);
	require(context);
	must(ibv_query_device(context, &attr));
	for (size_t i = 0; i < ARRAY_SIZE(resuming); i++)
		resumes |= attr.vendor_id == resuming[i];
	if (!resumes || devices[0]->transport_type == IBV_TRANSPORT_IWARP)
		must(setenv("FI_KEEL_REPEAT_WRITES", "yes", 1));
	must(ibv_close_device(context));
	ibv_free_device_list(devices);
}
