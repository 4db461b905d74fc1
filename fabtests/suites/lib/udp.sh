# SPDX-License-Identifier: BSD-2-Clause
# Worlds whose first port has a wire to Linux in another namespace. No frame can leave the two.
# shellcheck shell=bash disable=SC2034,SC2154 # variables are shared with the suites

why_no_namespaces() {
	unshare -Urn ip tuntap add name near mode tap 2>/dev/null ||
		echo "this user may not make namespaces, or a TAP device in one"
}

far() { # COMMAND...
	nsenter --net="$FABTESTS_FAR" "$@"
}

port_is_active() {
	[[ $(ibv_devinfo -i 1) == *PORT_ACTIVE* ]]
}

# The far namespace lasts as long as a process in it, which keel-sim ends with the world.
on_new_wire() { # COMMAND...
	unshare -n sleep infinity >/dev/null 2>&1 &
	export FABTESTS_FAR=/proc/$!/ns/net
	eventually test ! "$FABTESTS_FAR" -ef /proc/self/ns/net
	ip -batch - <<-COMMANDS
		link set wire netns $!
		link set lo up
		link set near address 02:42:00:00:00:01
		address add 192.0.2.1/24 dev near
		link set near up
	COMMANDS
	far ip -batch - <<-COMMANDS
		link set lo up
		link set wire address 02:42:00:00:ff:02
		address add 192.0.2.2/24 dev wire
		link set wire up
	COMMANDS
	eventually port_is_active
	exec "$@"
}

# Like use_world, for one device.
use_wired_world() { # WORLD
	use_world "$1"
	with_library=(unshare -Urn "${with_library[@]:0:${#with_library[@]}-1}" --tap 'sim0:1=near,wire' --
		bash -ec "$(declare -f fail eventually far port_is_active on_new_wire); on_new_wire \"\$@\"" wire)
	skip=$(why_no_namespaces)
}
