# SPDX-License-Identifier: BSD-2-Clause
# The simulator's own rules and faults, and how it lives among processes and interfaces.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"

port_shows() { # TEXT
	[[ $(ibv_devinfo -v) == *"$1"* ]]
}

port_lacks() { # TEXT
	local output

	output=$(ibv_devinfo -v) && [[ $output != *"$1"* ]]
}

keel_offers() { # NETWORK
	[[ $(fi_info -p keel) == *"fabric: $1"* ]]
}

follow_veth() {
	port_shows PORT_ACTIVE || fail "the port is not active"
	keel_offers 192.0.2.0/24 || fail "the interface's address is not the port's"
	ip link set far down
	eventually port_shows PORT_DOWN
	ip link set far up
	eventually port_shows PORT_ACTIVE

	port_lacks 198.51.100.7 || fail "the port has an address that nobody gave it"
	ip address add 198.51.100.7/24 dev near
	eventually port_shows 198.51.100.7
	eventually keel_offers 198.51.100.0/24
	ip address del 198.51.100.7/24 dev near
	eventually port_lacks 198.51.100.7
}

has_carrier() { # INTERFACE
	[[ $(ip link show "$1") == *'state UP'* ]]
}

back_port_with_veth() {
	ip link add name near type veth peer name far
	ip address add 192.0.2.1/24 dev near
	ip link set near up
	ip link set far up
	eventually has_carrier near
	"$KEEL_SIM" --netdev sim0:1=near -- bash -c "$(function_runner)" veth follow_veth
}

in_namespace() { # COMMAND...
	timeout -k 5 60 unshare -Urnmi bash -c "$(function_runner)" namespace "$@"
}

noted() { # FILE COMMAND...
	echo "$BASHPID" >>"$1"
	exec "${@:2}"
}

# Lists this shell and the two processes in FILE, once they are exchanging messages.
ping_for_ever() { # FILE
	local server

	noted "$1.part" rping -s -a 127.42.1.1 &
	server=$!
	until (($(keel-sim ctl count bytes) > 0)); do
		kill -0 "$server"
		if (($(jobs -pr | wc -l) < 2)); then
			noted "$1.client" rping -c -a 127.42.1.1 &
		fi
		sleep 0.1
	done
	tail -n 1 "$1.client" >>"$1.part"
	rm "$1.client"
	echo $$ >>"$1.part"
	mv "$1.part" "$1"
	wait
}

ping_once_in_a_fresh_world() {
	local server

	require_equal "the count of objects" "$(keel-sim ctl count objects)" 0
	require_equal "the count of bytes" "$(keel-sim ctl count bytes)" 0
	timeout 20 rping -s -a 127.42.1.1 -C 1 &
	server=$!
	eventually timeout 5 rping -c -a 127.42.1.1 -C 1 -V
	wait "$server"
}

# A zombie has no environment, and so counts as gone.
none_runs_with() { # VARIABLE=VALUE
	! grep -qsxzF "$1" /proc/[0-9]*/environ
}

# It runs in namespaces of its own, in which /dev/shm and System V memory start empty.
survive_sigkill() {
	local folder launcher victims

	mount -t tmpfs none /dev/shm
	folder=$(mktemp -d -p /dev/shm)
	mkdir "$folder/files"
	export TMPDIR=$folder/files XDG_RUNTIME_DIR=$folder/files HOME=$folder/files
	cd "$folder/files"

	DOOMED=$$ "$KEEL_SIM" -- bash -c "$(function_runner)" doomed ping_for_ever "$folder/ids" &
	launcher=$!
	eventually test -e "$folder/ids"
	mapfile -t victims <"$folder/ids"
	kill -KILL "$launcher" "${victims[@]}" 2>/dev/null || true
	wait "$launcher" && fail "the run was not killed"
	eventually none_runs_with "DOOMED=$$"

	rm "$folder/ids"
	require_equal "what is left" "$(find /dev/shm ! -type d)" ''
	require_equal "System V memory" "$(tail -n +2 /proc/sysvipc/shm)" ''
	"$KEEL_SIM" -- bash -c "$(function_runner)" next ping_once_in_a_fresh_world
}

kill_what_is_left() {
	"$KEEL_SIM" -- env "LEFT=$$" bash -c '(sleep 60 & sleep 60) & sleep 0.2'
	none_runs_with "LEFT=$$" || fail "a process has outlived its world"
}

appear_late() {
	[[ $(ibv_devices) != *sim1* ]] || fail "an absent device is listed"
	keel-sim ctl add sim1
	ibv_devinfo -d sim1 | grep PORT_ACTIVE
}

has_watcher() {
	(($(keel-sim ctl count contexts)))
}

obey_subnet_manager() {
	local events

	events=$(mktemp -p "$KEEL_SHARE")
	stdbuf -oL ibv_asyncwatch >"$events" &
	eventually has_watcher
	keel-sim ctl lid sim0:1 77
	keel-sim ctl lose-events 1
	keel-sim ctl sm-lid sim0:1 5
	keel-sim ctl sm-lid sim0:1 9
	keel-sim ctl repeat-events 1
	keel-sim ctl pkey add sim0:1 0x8001
	keel-sim ctl pkey del sim0:1 0x8001
	! keel-sim ctl pkey del sim0:1 0xffff || fail "the default partition was deleted"
	port_shows $'port_lid:\t\t77' || fail "the LID has not changed"
	port_shows $'sm_lid:\t\t\t9' || fail "the manager's LID has not changed"
	keel-sim ctl carrier sim0:1 down
	eventually grep -q PORT_ERR "$events"
	require_equal "what was raised" "$(grep -oP 'IBV_EVENT_\K\w+(?=_CHANGE)' "$events" | xargs)" \
		'LID SM PKEY PKEY PKEY'
}

criterion_on mlx5 verbs-rules "$KEEL_BUILD/lab/sim/test/verbs_rules"
unfit=^ib_ criterion_on siw verbs-rules "$KEEL_BUILD/lab/sim/test/verbs_rules"

full || exit 0
check_on mlx5+hns,absent=1 an-absent-device-can-be-added appear_late
check_on mlx4 the-subnet-managers-changes-raise-events obey_subnet_manager
check sim/mlx5/what-a-command-leaves-running-is-killed kill_what_is_left
criterion_on mlx5+cxgb4+hns+irdma sim-faults "$KEEL_BUILD/lab/sim/test/sim_faults"
criterion_on mlx5,late_writes=1 sim-faults "$KEEL_BUILD/lab/sim/test/sim_late_writes"

unshare -Urnmi ip link add name near type veth peer name far 2>/dev/null ||
	skip="this user may not make namespaces, or a veth in one"
check sim/mlx5/a-port-follows-its-veth in_namespace back_port_with_veth
check sim/mlx5/a-killed-run-leaves-nothing in_namespace survive_sigkill

# The user namespace gives CAP_NET_RAW.
use_world mlx5+mlx4-roce+mlx4+mlx4,no_csum=1
with_library=(unshare -Urn "${with_library[@]}")
criterion sim/mlx5+mlx4-roce+mlx4+mlx4,no_csum=1/sim-packets "$KEEL_BUILD/lab/sim/test/sim_packets"
