/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands carrier, admin, lose-events and repeat-events. */
#include "world.h"

static void change_link(struct ibv_context *context, const char *command, bool up)
{
	must(control("%s %s:%d %s", command, ibv_get_device_name(context->device), PORT,
		     up ? "up" : "down"));
	require_eq(port_state(context), up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN);
}

static struct ibv_context *watch(int device, const char *command)
{
	afterwards("%s sim%d:%d up", command, device, PORT);
	return device_open(device);
}

/* Takes the link down and up, and expects so many events of each. */
static void flap(struct ibv_context *context, const char *command, int downs, int ups)
{
	change_link(context, command, false);
	while (downs--)
		require_eq(expect_event(context, IBV_EVENT_PORT_ERR).element.port_num, PORT);
	expect_no_event(context);
	change_link(context, command, true);
	while (ups--)
		require_eq(expect_event(context, IBV_EVENT_PORT_ACTIVE).element.port_num, PORT);
	expect_no_event(context);
}

FAULT_TEST(links, every_context_of_the_device_hears_and_no_other)
{
	struct ibv_context *context = watch(HNS, "carrier");
	struct ibv_context *second = device_open(HNS), *other = device_open(MLX5);

	flap(context, "carrier", 1, 1);
	expect_event(second, IBV_EVENT_PORT_ERR);
	expect_event(second, IBV_EVENT_PORT_ACTIVE);
	expect_no_event(other);
}

FAULT_TEST(links, mlx5_loses_only_the_first_down)
{
	struct ibv_context *context = watch(MLX5, "carrier");

	flap(context, "carrier", 0, 1);
	flap(context, "carrier", 1, 1);
}

FAULT_TEST(links, cxgb4_has_no_port_events)
{
	flap(watch(CXGB4, "carrier"), "carrier", 0, 0);
	flap(watch(CXGB4, "admin"), "admin", 0, 0);
}

FAULT_TEST(links, irdma_reports_the_administrator_but_not_the_cable)
{
	flap(watch(IRDMA, "carrier"), "carrier", 0, 0);
	flap(watch(IRDMA, "admin"), "admin", 1, 1);
}

FAULT_TEST(links, so_many_events_are_lost_or_repeated)
{
	struct ibv_context *context = watch(HNS, "carrier");

	afterwards("lose-events 0");
	afterwards("repeat-events 0");
	must(control("lose-events 3"));
	flap(context, "carrier", 0, 0);
	flap(context, "carrier", 0, 1);
	must(control("repeat-events 3"));
	flap(context, "carrier", 2, 2);
	flap(context, "carrier", 2, 1);
}

static void open_across(struct end *a, struct end *b, bool hasty)
{
	end_open(a, (struct shape){ .device = MLX5, .hasty = hasty });
	end_open(b, (struct shape){ .device = HNS, .hasty = hasty });
	pair_connect(a, b);
}

static void stall_and_resume(const char *command)
{
	struct ibv_context *context = watch(HNS, command);
	struct end a, b;

	open_across(&a, &b, false);
	a.buffer[0] = 'a';
	change_link(context, command, false);
	must(post_simple(&a, IBV_WR_RDMA_WRITE, 1));
	expect_no_completion(&a);
	require_eq(b.buffer[0], 0);
	change_link(context, command, true);
	expect_success(&a);
	require_eq(b.buffer[0], 'a');
}

FAULT_TEST(links, work_stalls_and_resumes)
{
	stall_and_resume("carrier");
	stall_and_resume("admin");
}

FAULT_TEST(links, work_times_out_in_both_directions)
{
	struct end a, b;

	open_across(&a, &b, true);
	change_link(watch(HNS, "carrier"), "carrier", false);
	must(post_simple(&a, IBV_WR_RDMA_WRITE, 1));
	must(post_simple(&b, IBV_WR_RDMA_WRITE, 1));
	expect_completion(&a, IBV_WC_RETRY_EXC_ERR);
	expect_completion(&b, IBV_WC_RETRY_EXC_ERR);
}

FAULT_TEST(links, a_connection_request_stalls_and_resumes_or_times_out)
{
	struct ibv_context *context = watch(HNS, "carrier");
	struct rdma_conn_param parameters = cm_parameters(NULL, 0);
	struct rdma_cm_id *listener = cm_listen(HNS);

	for (int resumes = 1; resumes >= 0; resumes--) {
		struct rdma_cm_id *id = cm_resolve(MLX5, listener->route.addr.src_sin);
		struct end end;

		cm_open_end(&end, id);
		change_link(context, "carrier", false);
		must(rdma_connect(id, &parameters));
		expect_no_notice(listener);
		expect_no_notice(id);
		if (resumes) {
			change_link(context, "carrier", true);
			expect_notice(listener, CONNECT_REQUEST);
		} else {
			require_eq(expect_notice(id, UNREACHABLE).status, -ETIMEDOUT);
		}
	}
}

FAULT_TEST(links, a_delivered_request_times_out_when_its_path_goes)
{
	struct ibv_context *context = watch(HNS, "carrier");
	struct rdma_cm_id *listener = cm_listen(HNS);
	struct end end;
	struct rdma_cm_id *id = cm_request(&end, MLX5, listener->route.addr.src_sin);

	expect_notice(listener, CONNECT_REQUEST);
	change_link(context, "carrier", false);
	require_eq(expect_notice(id, UNREACHABLE).status, -ETIMEDOUT);
}
