# SPDX-License-Identifier: BSD-2-Clause
# keelctl ping, with both sides in one simulated world; and FI_KEEL_STATS.
# shellcheck shell=bash disable=SC2034,SC2154 # variables are shared with lib/
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/pingpong.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/keelctl.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/ping.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/connectx.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/mpi.sh"

# A ping has to test the adapter without this setting.
unset FI_KEEL_SHM

on() { # WORLD NAME COMMAND...
	check_on "$1" "$2" in_scratch "${@:3}"
}

ping_ends_with() { # STATUS [OPTION]...
	start_ping_listener 127.0.0.1
	exits_with "$1" keelctl ping 127.0.0.1 --port "$port" --json "${@:2}"
	ping_listener_ends_with "$1"
}

passes() { # PATHS REPLAY
	ping_ends_with 0
	ping_paths_work "$1"
	holds ".together.ok and all(.paths[]; .local.replay == \"$2\" and .remote.mtu > 0)"
	says err "trying path $1 of $1"
	require_equal "the number of objects left" "$(keel-sim ctl count objects)" 0
}

stripes_together() {
	passes 4 exact
	holds '.together.ports == ["sim0:1", "sim1:1"] or .together.ports == ["sim1:1", "sim0:1"]'
}

in_text() {
	start_ping_listener 127.0.0.1
	FI_KEEL_STATS=yes exits_with 0 keelctl ping --port "$port" 127.0.0.1
	says out '^ok +sim0 port 1: to sim0 port 1 .127.42.1.1.: [.0-9]+ us, [.0-9]+ MB/s$'
	says out "^ok +the peer's sim0 port 1 .*: exact replay passed its self-test"
	says out '^keel works between the two hosts: 0 errors'
	# One for the path, and one for the rails together.
	says err '^keel stats: .* shm=0 .* reconnections=2 '
	ping_listener_ends_with 0
}

takes_the_direct_path() {
	unset FI_KEEL_DIRECT
	passes 1 exact
	ping_finds direct_path ok 'passed its self-test'
}

silent_rail() {
	keel-sim ctl path sim1:1 sim1:1 down
	ping_ends_with 1 --timeout 5
	ping_finds path error "to sim1 .*'connect' failed" 'nothing crosses this rail'
	holds '[.paths[] | select(.ok | not) | .local.device, .remote.device, .failed_step] ==
		["sim1", "sim1", "connect"]'
}

down_port() {
	keel-sim ctl carrier sim1:1 down
	ping_ends_with 1
	ping_finds port error "the peer's sim1 port 1 .* is down" cable
	ping_paths_work 1
}

failed_device() {
	keel-sim ctl fatal sim1
	ping_ends_with 1
	ping_finds port error "the peer's sim1 .*cannot be used" doctor
	FI_KEEL_INTERFACES=sim0 ping_ends_with 0
}

no_qp() {
	ping_ends_with 1 --timeout 2
	ping_finds path error "'connect' failed.* QP" limit
}

separate_subnets() {
	ping_ends_with 0
	ping_paths_work 2
}

silent_routed_rail() {
	keel-sim ctl path sim0:1 sim2:1 down
	with_listener=(env 'FI_KEEL_INTERFACES=sim[12]')
	start_ping_listener 127.0.0.1
	FI_KEEL_INTERFACES=sim0 exits_with 1 keelctl ping 127.0.0.1 --port "$port" --json --timeout 2
	ping_listener_ends_with 1
	ping_finds port error "the peer's sim2 .* reaches no port" cable
}

unequal_mtus() {
	with_listener=(env FI_KEEL_INTERFACES=sim1)
	start_ping_listener 127.0.0.1
	FI_KEEL_INTERFACES=sim0 exits_with 0 keelctl ping 127.0.0.1 --port "$port" --json
	ping_listener_ends_with 0
	ping_finds mtu warning 'the MTUs differ: 4096 bytes here, and 1024 ' 'same MTU'
	ping_paths_work 1
}

damaged_data() {
	with_listener=(env "LD_PRELOAD=$KEEL_BUILD/prov/keel/test/tools/.libs/flip_bit.so:${LD_PRELOAD:-}")
	ping_ends_with 1
	ping_finds path error 'other contents' 'do not use this rail'
	holds '.together == null'
}

no_peer() {
	exits_with 1 keelctl ping 127.0.0.1 --port "$(free_port)" --timeout 0.3 --json
	ping_finds peer error 'cannot reach a listener' 'keelctl ping --listen'
	start_ping_listener 127.0.0.1 --timeout 0.3
	ping_listener_ends_with 1
	says heard 'no client has come'
}

stranger() {
	start_ping_listener 127.0.0.1
	printf '%064d' 0 >"/dev/tcp/127.0.0.1/$port"
	await_line heard.err 'is ignored'
	exits_with 0 keelctl ping 127.0.0.1 --port "$port"
	ping_listener_ends_with 0
}

killed_client() {
	start_ping_listener 127.0.0.1
	keelctl ping 127.0.0.1 --port "$port" >out 2>err &
	watcher=$!
	await_line err 'trying path 1'
	kill -KILL "$watcher"
	ping_listener_ends_with 1
	says heard 'it has gone'
}

stats_of_pingpong() { # SHM PATTERN
	FI_KEEL_SHM=$1 pingpong_once 127.0.0.1 -e rdm -S 1048576 -I 10 >out 2>err
	! grep 'keel stats' out err || fail "it printed unasked"
	FI_KEEL_STATS=yes FI_KEEL_SHM=$1 pingpong_once 127.0.0.1 -e rdm -S 1048576 -I 10 >out 2>err
	cat out err
	require_equal "the lines of the two processes" "$(cat out err | grep -c '^keel stats: ')" 2
	says out "^keel stats: host=$HOSTNAME pid=[0-9]+ $2 .* reconnections=0 parked=0$"
}

# MPICH opens a domain for each VCI.
stats_of_mpi() {
	FI_KEEL_STATS=yes FI_KEEL_SHM=no MPIR_CVAR_CH4_NUM_VCIS=2 mpi mpich 2 >out
	require_equal "the lines of the two ranks" "$(grep -c 'keel stats: ' out)" 2
	says out 'keel stats: .* sim0:1/verbs=[1-9].* cache_hits=[0-9]+ registrations=[1-9][0-9]* unexpected=[1-9]'
}

on mlx5+mlx5 ping/tries-every-pair-and-then-the-rails-together stripes_together
on mlx5 ping/prints-figures-and-breaks-a-connection in_text
on cxgb4 ping/passes passes 1 unsupported
on mlx4,ip=0 ping/passes passes 4 exact
if full; then
	for world in irdma siw mana; do
		on "$world" ping/passes passes 1 unsupported
	done
	for world in qedr hns bnxt_re; do
		on "$world" ping/passes passes 1 exact
	done
fi
! grep -q 'KEEL_HAS_DIRECT_PATH 1' "$KEEL_BUILD/config.h" ||
	check_on_connectx ib ping/reports-the-direct-path in_scratch takes_the_direct_path
on mlx5+mlx5 ping/names-a-silent-rail silent_rail
on mlx5+mlx5 ping/names-a-port-that-is-down down_port
on mlx5+mlx5 ping/names-a-failed-device-unless-it-is-left-out failed_device
on mlx5,max_qp=1 ping/names-a-lack-of-qps no_qp
on mlx4,ip=0,ports=1+mlx4,ip=0,ports=1,subnet=1 ping/passes-on-separate-subnets separate_subnets
on mlx5+mlx5+mlx5 ping/names-a-silent-rail-among-routed-ones silent_routed_rail
on mlx5,mtu=4096+mlx5,mtu=1024 ping/names-unequal-mtus unequal_mtus
on mlx5 ping/notices-damaged-data damaged_data
on mlx5 ping/each-side-ends-without-the-other no_peer
on mlx5 ping/a-stranger-does-not-use-the-listener-up stranger
on mlx5 ping/the-listener-ends-when-its-client-is-killed killed_client

on mlx5 stats/names-the-rail-and-its-path stats_of_pingpong no 'sim0:1/verbs=2[0-9]{7} shm=0 copied=[0-9]+ zero_copy=[12][0-9]{7}'
on mlx5 stats/counts-shared-memory stats_of_pingpong yes 'shm=[12][0-9]{7}'
skip=$KEEL_NO_CONDA on mlx5 stats/is-one-line-for-all-of-a-ranks-domains stats_of_mpi
