# SPDX-License-Identifier: BSD-2-Clause
# keelctl on rxe, where each fault that the doctor knows is made for real. It changes the guest.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"
use_libfabric system
. "$KEEL_SOURCE/fabtests/suites/lib/pingpong.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/keelctl.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/rxe.sh"

# The doctor has to test the adapter without this setting.
unset FI_KEEL_SHM

# Each test gets a device of its own, so that none depends on what another left.
fresh_device() {
	[[ ! -e /sys/class/infiniband/rxe0 ]] || rdma link delete rxe0
	ip link delete r0
	ip link add r0 type veth peer name w0
	ip link set w0 up
	ip address add 192.0.2.1/24 dev r0
	ip link set r0 up
	eventually grep -qx up /sys/class/net/r0/operstate
	rdma link add rxe0 type rxe netdev r0
	port_becomes ACTIVE
	eventually grep -q c000:0201 /sys/class/infiniband/rxe0/ports/1/gids/1
	chmod a+rw /dev/infiniband/*
}

port_becomes() { # STATE
	eventually grep -qw "$1" /sys/class/infiniband/rxe0/ports/1/state
}

on_rxe() { # NAME FUNCTION
	check "keelctl/$1" in_scratch with_fresh_device "$2"
}

with_fresh_device() { # FUNCTION
	fresh_device
	"$1"
}

# From a copy, because the build may be in a folder that only its owner can enter.
as_nobody() { # STATUS ARGUMENT...
	[[ -e prefix ]] || cp -r "$KEEL_PREFIX" prefix
	chmod -R a+rX prefix
	FI_PROVIDER_PATH=$PWD/prefix/lib/libfabric exits_with "$1" \
		setpriv --reuid 65534 --regid 65534 --clear-groups prefix/bin/keelctl "${@:2}"
}

devices() {
	as_nobody 0 devices --json
	holds '.devices | length == 1 and .[0].name == "rxe0" and .[0].inline_size > 0'
	holds '.devices[0].ports[0] | [.state, .link, .interface, .address, .gid, .gid_type] ==
		["up", "roce", "r0", "192.0.2.1", "::ffff:192.0.2.1", "roce_v2"]'
}

watch() {
	start_watcher keelctl watch --json
	for _ in 1 2 3; do
		change port_down ip link set w0 down
		change port_up ip link set w0 up
	done
	change 'addr_change.*"new_address":"fe80::ff:fe00:42"' ip link set r0 address 02:00:00:00:00:42
	stop_watcher INT
	require_entries '.event | select(. != "addr_change")' \
		'port_down port_up port_down port_up port_down port_up'
}

healthy() {
	as_nobody 0 doctor --json
	finds transfer ok
	finds shared_memory ok
	holds '.errors == 0 and .warnings == 0'
}

no_permission() {
	chmod 600 /dev/infiniband/uverbs*
	as_nobody 1 doctor --json
	finds permission error /dev/infiniband/uverbs 'chmod a.rw /dev/infiniband/uverbs'
	as_nobody 1 devices --json
	holds '.devices[0] | .name == "rxe0" and .error != null and .ports == []'

	chmod 666 /dev/infiniband/uverbs*
	chmod 600 /dev/infiniband/rdma_cm
	as_nobody 1 doctor --json
	finds permission error /dev/infiniband/rdma_cm 'chmod a.rw /dev/infiniband/rdma_cm'
	holds '.errors == 1'
}

port_down() {
	ip link set w0 down
	port_becomes DOWN
	exits_with 1 keelctl doctor --json
	finds port error down 'cable.* r0 '
}

no_address() {
	ip address flush dev r0
	exits_with 1 keelctl doctor --json
	finds address error 'no address' 'ip address add .* dev r0'
}

has_link_local_address() {
	[[ $(ip -6 address show dev r0 scope link -tentative) ]]
}

lost_gid() {
	# Until then the kernel finds no route to the GID.
	eventually has_link_local_address
	hold_default_gid
	ip link set r0 address 02:00:00:00:00:42
	eventually default_gid_is 0000:0000:0000:0000:0000:0000:0000:0000
	exits_with 0 keelctl doctor --json
	finds gid warning 'could not add it again' 'change the MAC again'
	release_default_gid
	ip link set r0 address 02:00:00:00:00:43
	eventually default_gid_is fe80:0000:0000:0000:0000:00ff:fe00:0043
	exits_with 0 keelctl doctor --json
	finds gid ok
}

default_gid_is() { # GID
	grep -qx "$1" /sys/class/infiniband/rxe0/ports/1/gids/0
}

full_gid_table() {
	local slots=(/sys/class/infiniband/rxe0/ports/1/gids/*) i

	for i in "${!slots[@]}"; do
		echo "address add 198.18.$((i / 250)).$((i % 250 + 1))/32 dev r0"
	done | ip -batch -
	eventually grep -q c612 "/sys/class/infiniband/rxe0/ports/1/gids/$((${#slots[@]} - 1))"
	exits_with 0 keelctl doctor --json
	finds gid warning 'missing .* on r0, such as 198.18' 'table may be full'
}

low_locked_memory() {
	ulimit -S -l 4096
	as_nobody 0 doctor --json
	finds registration_cache ok
	finds memlock warning '4096 KiB' '^ulimit -l unlimited$'
	finds transfer ok

	ulimit -l 16
	as_nobody 1 doctor --json
	finds memlock warning '16 KiB' limits.conf
	finds transfer error '' 'ulimit -l'
	exits_with 0 keelctl doctor --json
	finds memlock note CAP_IPC_LOCK
}

no_device() {
	mv /dev/infiniband /dev/infiniband.hidden
	timeout 60 keelctl doctor --json >out || true
	mv /dev/infiniband.hidden /dev/infiniband
	finds device error 'although the kernel has one' container

	rdma link delete rxe0
	exits_with 1 keelctl doctor --json
	finds device error 'no RDMA device$' 'rdma link add'
}

# A second port on the same subnet.
two_ports() {
	exits_with 0 keelctl doctor --json
	holds 'all(.findings[]; .check != "accept_local" and .check != "arp_ignore")'
	ip address add 192.0.2.2/24 dev w0
	rdma link add rxe1 type rxe netdev w0
	eventually grep -q c000:0202 /sys/class/infiniband/rxe1/ports/1/gids/1
	exits_with 0 keelctl doctor --json
	finds accept_local warning 'off for r0' 'accept_local=1$'
	finds arp_ignore warning 'w0 is on the same subnet as r0' 'arp_ignore=2$'
	sysctl -w net.ipv4.conf.{r0,w0}.{accept_local=1,arp_ignore=2}
	exits_with 0 keelctl doctor --json
	finds accept_local ok
	finds arp_ignore ok
	holds '.warnings == 0'
	rdma link delete rxe1
}

# Once the interface is down, a disconnection is a message that cannot be sent.
dead_rdma_cm() {
	timeout 60 rping -s -a 192.0.2.1 -P &
	holder=$!
	eventually has_cm_id LISTEN
	timeout 60 rping -c -a 192.0.2.1 &
	watcher=$!
	eventually has_cm_id CONNECT
	ip link set r0 down
	kill "$watcher" "$holder"
	eventually rdma_cm_is_dead
	ip link set r0 up
	port_becomes ACTIVE
	as_nobody 1 doctor --json
	finds rdma_cm error 'GSI QP' 'rdma link delete rxe0; rdma link add rxe0 type rxe netdev r0$'
	holds '.errors == 1'
	eval "$(jq -r '.findings[] | select(.status == "error").remedy | sub(".*root: "; "")' out)"
	port_becomes ACTIVE
	exits_with 0 keelctl doctor --json
}

has_cm_id() { # STATE
	[[ $(rdma resource show cm_id) == *"state $1 "* ]]
}

full || exit 0
tests rxe keel_hmem no_hmem
on_rxe devices/shows-the-port-to-any-user devices
on_rxe watch/gives-each-flap-and-a-new-mac watch
on_rxe doctor/passes-for-an-unprivileged-user healthy
on_rxe doctor/no-permission no_permission
on_rxe doctor/port-down port_down
on_rxe doctor/no-address no_address
on_rxe doctor/a-gid-that-the-kernel-lost lost_gid
on_rxe doctor/two-ports-need-accept_local-and-arp_ignore two_ports
on_rxe doctor/a-dead-rdma_cm dead_rdma_cm
on_rxe doctor/low-locked-memory low_locked_memory
on_rxe doctor/no-device no_device
on_rxe doctor/a-full-gid-table full_gid_table
