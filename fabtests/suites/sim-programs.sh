# SPDX-License-Identifier: BSD-2-Clause
# Programs of rdma-core and libfabric, unmodified and without keel, as a check on the simulator.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/pingpong.sh"

devinfo() { # VENDOR TRANSPORT LINK_LAYER PORTS
	local output

	output=$(ibv_devinfo -v)
	echo "$output"
	field() { awk -v name="$1:" '$1 == name { print $2 }' <<<"$output" | sort -u | xargs; }
	require_equal "the device" "$(field hca_id)" sim0
	require_equal "the vendor" "$(field vendor_id)" "$1"
	require_equal "the transport" "$(field transport)" "$2"
	require_equal "the link layer" "$(field link_layer)" "$3"
	require_equal "the list of ports" "$(field port)" "$(seq -s ' ' "$4")"
	require_equal "the state" "$(field state)" PORT_ACTIVE
}

verbs_pingpong() { # PROGRAM OPTION...
	local port server output

	port=$(free_port)
	timeout 30 "$@" -c -n 200 -p "$port" &
	server=$!
	await_listener "$server" "$port"
	if ! output=$(timeout 30 "$@" -c -n 200 -p "$port" 127.0.0.1); then
		kill "$server" 2>/dev/null || true
		fail "the client failed: $output"
	fi
	wait "$server" || fail "the server ended with status $?"
	grep '^200 iters in' <<<"$output" || fail "the client did not finish: $output"
	(($(keel-sim ctl count bytes) >= 400 * 1024)) || fail "too few bytes were carried"
}

rping_validated() { # ADDRESS
	local options=(-a "$1" -V -C 50 -S 1000) server output

	timeout 30 rping -s "${options[@]}" &
	server=$!
	# Nothing shows when the server listens, so a client that comes too early tries again.
	until output=$(timeout 30 rping -c -v "${options[@]}" 2>&1); do
		[[ $output == *REJECTED* ]] && kill -0 "$server" && continue
		kill "$server" 2>/dev/null || true
		fail "the client failed: $output"
	done
	wait "$server" || fail "the server ended with status $?"
	require_equal "the number of pings" "$(grep -c '^ping data: rdma-ping-' <<<"$output")" 50
}

pingpong_over() { # PROVIDER OPTION...
	unset FI_PROVIDER FI_PROVIDER_PATH
	# If its peer closes first, ofi_rxm 1.17 can repost a receive on the connection that it has
	# just freed. A shared receive queue outlives the connection.
	export FI_OFI_RXM_USE_SRX=1
	KEEL_PROVIDER=$1 pingpong 127.0.0.1 "${@:2}"
}

full || exit 0
check_on mlx4 ibv_devinfo devinfo 0x02c9 InfiniBand InfiniBand 2
check_on mlx5 ibv_devinfo devinfo 0x02c9 InfiniBand Ethernet 1
check_on qedr ibv_devinfo devinfo 0x1077 InfiniBand Ethernet 1
check_on cxgb4 ibv_devinfo devinfo 0x1425 iWARP Ethernet 1

# InfiniBand is addressed by LID, and RoCE by the GID of its IPv4 address.
for world in mlx4 mlx5; do
	gid=()
	[[ $world == mlx4 ]] || gid=(-g 1)
	check_on "$world" ibv_rc_pingpong verbs_pingpong ibv_rc_pingpong "${gid[@]}"
	check_on "$world" ibv_rc_pingpong-events verbs_pingpong ibv_rc_pingpong -e "${gid[@]}"
	check_on "$world" ibv_ud_pingpong verbs_pingpong ibv_ud_pingpong -s 1024 "${gid[@]}"
	check_on "$world" ibv_srq_pingpong verbs_pingpong ibv_srq_pingpong "${gid[@]}"
done
for world in mlx4 mlx5 cxgb4; do
	check_on "$world" rping rping_validated 127.42.1.1
done
check_on mlx5 rping-ipv6 rping_validated fd42:0:0:1::1

for world in mlx5 mlx4 qedr; do
	check_on "$world" libfabric-verbs/msg pingpong_over verbs -e msg
	check_on "$world" libfabric-verbs/rxm pingpong_over 'verbs;ofi_rxm' -e rdm
done
