# SPDX-License-Identifier: BSD-2-Clause
# The cable that fabtests/ports pulls: a veth, under rxe or under a simulated port.
# shellcheck shell=bash disable=SC2034,SC2154 # variables are shared with the suites

# What fabtests/ports/cable.h expects of an interface.
set_up_cable() { # NEAR FAR
	ip -batch - <<-COMMANDS
		link set $1 address 02:42:00:00:00:01
		address replace 192.0.2.1/24 dev $1
		link set $1 up
		link set $2 up
	COMMANDS
	until [[ $(ip link show "$1") == *'state UP'* ]]; do
		sleep 0.02
	done
	export FABTESTS_CABLE=$1,$2
}

on_new_veth() { # COMMAND...
	ip link add name near type veth peer name far
	# An address that IPv6 adds of its own accord would be a change that no test made.
	ip link set near addrgenmode none
	set_up_cable near far
	exec "$@"
}

# Like use_world, in namespaces where a veth backs the first port, so that netlink sees it.
use_veth_world() { # PROFILE
	with_library=(timeout -k 5 "$WORLD_LIMIT" unshare -Urn bash -ec
		"$(declare -f set_up_cable on_new_veth); on_new_veth \"\$@\"" veth
		"$KEEL_SIM" --profile "$1" --netdev sim0:1=near --)
	unshare -Urn ip link add name near type veth peer name far 2>/dev/null ||
		skip="this user may not make namespaces, or a veth in one"
}
