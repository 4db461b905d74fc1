/* SPDX-License-Identifier: BSD-2-Clause */
/* What matching, probing and canceling cost beside a crowd of receives or messages. */
#include "growth.h"

#define MPI_TAG_BITS 0x7fffffffULL

enum {
	/* Each has a communicator of its own, so that no kind takes another's message. */
	NAMED,
	ANY_SOURCE,
	ANY_TAG,
	ANY_SOURCE_OR_TAG,
	KINDS,
	BUSY_TAG = 5,
	MASKS = 12,
};

/* Where an MPI library has its communicator, and the bits that each of its receives ignores. */
struct layout {
	int communicator_shift;
	uint64_t protocol_bits;
};

static const struct layout open_mpi = { 34, 1ULL << 32 }, mpich = { 31, 3ULL << 56 };
static uint64_t word;

static uint64_t tag_of(const struct scene *scene, uint64_t communicator, uint64_t tag)
{
	return communicator << ((const struct layout *)scene->variant)->communicator_shift | tag;
}

static struct fi_msg_tagged receive_of(const struct scene *scene, size_t kind, fi_addr_t source,
				       uint64_t communicator, uint64_t tag)
{
	static const struct iovec iov = { &word, WORD };
	bool any_tag = kind == ANY_TAG || kind == ANY_SOURCE_OR_TAG;

	return (struct fi_msg_tagged){
		.msg_iov = &iov,
		.iov_count = 1,
		.addr = kind == NAMED || kind == ANY_TAG ? source : FI_ADDR_UNSPEC,
		.tag = tag_of(scene, communicator, any_tag ? 0 : tag),
		.ignore = ((const struct layout *)scene->variant)->protocol_bits |
			  (any_tag ? MPI_TAG_BITS : 0),
		.context = fabric_context(scene->hub),
	};
}

static void post(const struct scene *scene, struct fi_msg_tagged msg)
{
	FABRIC(fi_trecv(scene->hub->ep, &word, WORD, NULL, msg.addr, msg.tag, msg.ignore,
			msg.context));
}

static void await_one(const struct scene *scene)
{
	struct port *hub = &scene->hub->port;

	port_await(hub, &scene->talker->port, 0, hub->received + 1);
}

static void send_from(const struct scene *scene, struct fabric_port *port, uint64_t tag)
{
	port_send(&port->port, &scene->hub->port, &word, WORD, tag);
}

/* The message has reached the hub's matching when this returns. */
static void send_early(const struct scene *scene, struct fabric_port *port, uint64_t tag)
{
	send_from(scene, port, tag);
	port_poll(&scene->hub->port);
}

/* A gather from many ranks, many tags, and wildcards on many communicators, behind a lone mask. */
static void gather_receives(struct scene *scene)
{
	options.stack->post_recv(&scene->hub->port, &word, WORD, ~0ULL);
	for (size_t i = 0; i < scene->crowd; i++) {
		size_t kind = i % KINDS;

		if (kind == NAMED)
			post(scene,
			     receive_of(scene, kind, growth_insert_stranger(scene->hub->av, i),
					kind, BUSY_TAG));
		else if (kind == ANY_SOURCE)
			post(scene, receive_of(scene, kind, 0, kind, BUSY_TAG + 1 + i));
		else
			post(scene, receive_of(scene, kind, scene->talker_addr, KINDS + i, 0));
	}
}

static void pass_expected(struct scene *scene, size_t number)
{
	size_t kind = number % KINDS;

	post(scene, receive_of(scene, kind, scene->talker_addr, kind, BUSY_TAG));
	send_from(scene, scene->talker, tag_of(scene, kind, BUSY_TAG));
	await_one(scene);
}

/* The same tag from another rank, other tags from the same rank, and other communicators. */
static void gather_messages(struct scene *scene)
{
	for (size_t i = 0; i < scene->crowd; i++) {
		if (i % 4 < 2)
			send_early(scene, scene->other,
				   tag_of(scene, i % 4 ? ANY_TAG : NAMED, BUSY_TAG));
		else if (i % 4 == 2)
			send_early(scene, scene->talker,
				   tag_of(scene, i % 8 == 2 ? NAMED : ANY_SOURCE, BUSY_TAG + i));
		else
			send_early(scene, scene->talker, tag_of(scene, KINDS + i, BUSY_TAG));
	}
}

static void pass_unexpected(struct scene *scene, size_t number)
{
	size_t kind = number % KINDS;

	send_early(scene, scene->talker, tag_of(scene, kind, BUSY_TAG));
	post(scene, receive_of(scene, kind, scene->talker_addr, kind, BUSY_TAG));
	await_one(scene);
}

static struct fi_msg_tagged claim(const struct scene *scene, size_t kind)
{
	struct fi_msg_tagged msg = receive_of(scene, kind, scene->talker_addr, kind, BUSY_TAG);

	send_early(scene, scene->talker, tag_of(scene, kind, BUSY_TAG));
	FABRIC(fi_trecvmsg(scene->hub->ep, &msg, FI_PEEK | FI_CLAIM | FI_COMPLETION));
	await_one(scene);
	return msg;
}

static void gather_claims(struct scene *scene)
{
	for (size_t i = 0; i < scene->crowd; i++)
		claim(scene, NAMED);
	gather_messages(scene);
}

static void pass_claimed(struct scene *scene, size_t number)
{
	struct fi_msg_tagged msg = claim(scene, number % KINDS);

	FABRIC(fi_trecvmsg(scene->hub->ep, &msg, FI_CLAIM | FI_COMPLETION));
	await_one(scene);
}

static void post_masked(const struct scene *scene, uint64_t tag, size_t number)
{
	FABRIC(fi_trecv(scene->hub->ep, &word, WORD, NULL, FI_ADDR_UNSPEC, tag,
			0xfULL << (16 + 4 * (number % MASKS)), fabric_context(scene->hub)));
}

static void gather_masks(struct scene *scene)
{
	for (size_t i = 0; i < scene->crowd; i++)
		post_masked(scene, BUSY_TAG + 1 + i, i);
}

static void pass_masked(struct scene *scene, size_t number)
{
	post_masked(scene, BUSY_TAG, number);
	send_from(scene, scene->talker, BUSY_TAG);
	await_one(scene);
}

static void post_untagged(const struct scene *scene, fi_addr_t source)
{
	FABRIC(fi_recv(scene->hub->ep, &word, WORD, NULL, source, fabric_context(scene->hub)));
}

static void send_untagged(const struct scene *scene, struct fabric_port *port)
{
	ssize_t ret;

	while ((ret = fi_inject(port->ep, &word, WORD, port->peer)) == -FI_EAGAIN)
		port_poll(&scene->hub->port);
	FABRIC(ret);
}

static void gather_untagged(struct scene *scene)
{
	for (size_t i = 0; i < scene->crowd; i++) {
		post_untagged(scene, growth_insert_stranger(scene->hub->av, i));
		send_untagged(scene, scene->other);
		port_poll(&scene->hub->port);
	}
}

static void pass_untagged(struct scene *scene, size_t number)
{
	post_untagged(scene, scene->talker_addr);
	send_untagged(scene, scene->talker);
	await_one(scene);
}

static void cancel(const struct scene *scene, void *context)
{
	struct fi_cq_err_entry error = { 0 };

	FABRIC(fi_cancel(&scene->hub->ep->fid, context));
	if (fi_cq_readerr(scene->hub->cq, &error, 0) != 1 || error.op_context != context)
		die("a receive was not canceled");
}

/* One of the crowd, and one that has just been posted. */
static void cancel_two(struct scene *scene, size_t number)
{
	struct fi_msg_tagged msg = receive_of(scene, NAMED, scene->talker_addr, NAMED, BUSY_TAG);

	post(scene, msg);
	cancel(scene, msg.context);
	cancel(scene, &scene->hub->contexts[scene->crowd / 2 + number]);
}

void measure_matching(void)
{
	static const struct growth_case cases[] = {
		{ "open-mpi-posted", gather_receives, pass_expected, &open_mpi },
		{ "open-mpi-unexpected", gather_messages, pass_unexpected, &open_mpi },
		{ "mpich-posted", gather_receives, pass_expected, &mpich },
		{ "mpich-unexpected", gather_messages, pass_unexpected, &mpich },
		{ "claim", gather_claims, pass_claimed, &mpich },
		{ "masks", gather_masks, pass_masked, NULL },
		{ "untagged", gather_untagged, pass_untagged, NULL },
		{ "cancel", gather_receives, cancel_two, &open_mpi },
	};

	if (options.crowd < 256 || options.crowd > 2048)
		die("matching needs a --crowd from 256 to 2048");
	growth_count_cases(cases, COUNT_OF(cases));
}
