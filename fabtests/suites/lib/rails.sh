# SPDX-License-Identifier: BSD-2-Clause
# Faults on the two rails between a pair of guests, and what shows their effect. It runs in guest 1.
# shellcheck shell=bash disable=SC2034,SC2154 # variables are shared with the suite

# How long a test waits for anything, in seconds. What is promised sooner is checked afterwards.
PATIENCE=60

readonly NOTHING=/tmp/nothing UNHURRIED=(nice -n 20)

# What is tested spins, on the one CPU that also has to make the faults. So this script and lab-rsh
# go first, and UNHURRIED undoes that.
hurry_scripts() {
	local n

	mkfifo "$NOTHING"
	renice -n -20 -p $$ >/dev/null
	for n in 1 2; do
		# shellcheck disable=SC2016 # for that guest to expand
		in_guest "$n" 'renice -n -20 -p $(pidof busybox) >/dev/null'
	done
}

now_ms() {
	echo $((${EPOCHREALTIME/./} / 1000))
}

# A GSI QP in the state ERR means that rdma_cm is dead on that device.
describe_rails() {
	local script='hostname; rdma resource show qp; rdma resource show cm_id; ip neighbour'

	bash -c "$script" || true
	timeout 10 lab-rsh guest2 "$script" || true
}

await() { # WHAT COMMAND...
	local deadline=$((SECONDS + PATIENCE))

	until "${@:2}"; do
		((SECONDS < deadline)) || { describe_rails; fail "gave up waiting for $1"; }
		# A pause without a fork, which would take much of an emulated CPU.
		read -r -t 0.3 <>"$NOTHING" || true
	done
}

in_guest() { # NUMBER SCRIPT
	if (($1 == 1)); then
		bash -ec "$2"
	else
		lab-rsh guest2 "set -e; $2"
	fi
}

# Sets `mended` to when the script began, since it can take seconds to reach guest 2.
mend_in_guest() { # NUMBER SCRIPT
	mended=$(in_guest "$1" "echo; $2" | { read -r && now_ms && cat >&2; })
}

# The carrier stays, so only the silence tells.
drop_packets() { # GUEST INTERFACE...
	in_guest "$1" "$(printf 'tc qdisc add dev %s root netem loss 100%%;' "${@:2}")"
}

pass_packets() { # GUEST INTERFACE...
	in_guest "$1" "$(printf 'tc qdisc del dev %s root;' "${@:2}")"
}

# In each direction. The queues hold all that rxe sends at once, so no packet is dropped.
limit_rates() { # FIRST_MBIT SECOND_MBIT
	local n

	for n in 1 2; do
		in_guest "$n" "$(printf 'tc qdisc add dev %s root netem limit 10000 rate %smbit;' r0 "$1" r1 "$2")"
	done
}

# Sets `silent` to a time at which the rails were already silent.
silence() { # INTERFACE...
	drop_packets 1 "$@"
	drop_packets 2 "$@"
	silent=$(now_ms)
}

# Sets `mended` to a time at which the rails were still silent.
end_silence() { # INTERFACE...
	pass_packets 2 "$@"
	mended=$(now_ms)
	pass_packets 1 "$@"
}

# Undoes whatever a test has left, even one that failed half-way.
mend_rails() {
	local n

	lab-cable r0 in
	for n in 1 2; do
		in_guest "$n" "
			tc qdisc del dev r0 root 2>/dev/null || true
			tc qdisc del dev r1 root 2>/dev/null || true
			[[ \$(</sys/class/net/r0/address) == $(first_mac "$n") ]] ||
				ip link set r0 address $(first_mac "$n")
			ip address replace 192.0.2.$n/24 dev r0
			ip address del 192.0.2.10$n/32 dev r0 2>/dev/null || true
			ip neighbour flush dev r0
			$(declare -f rdma_cm_is_dead recreate_rxe0)
			! rdma_cm_is_dead || recreate_rxe0"
	done
}

first_mac() { # GUEST
	echo "52:54:00:00:00:0$1"
}

gid_index() { # GUEST
	in_guest "$1" "grep -ls ':ffff:c000:020$1\$' /sys/class/infiniband/rxe0/ports/1/gids/{0..15} || true" |
		sed 's|.*/||' | grep .
}

packets_received() { # DEVICE
	echo "$(<"/sys/class/infiniband/$1/ports/1/hw_counters/rcvd_pkts")"
}

connections_to() { # ADDRESS
	rdma resource show cm_id | grep -c "state CONNECT .*dst-addr $1:" || true
}
