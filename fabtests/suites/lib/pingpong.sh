# SPDX-License-Identifier: BSD-2-Clause
# Runs libfabric's own fi_pingpong, with its data check, at every size that it knows.
# shellcheck shell=bash disable=SC2154 # variables are shared with suite.sh

# fi_pingpong's last size is 6 MiB, unless the provider's limit cuts the list short.
declare -rx PINGPONG_LAST_SIZE=6m PINGPONG_LIMIT=120

# Prints a control port that no socket uses, not even one that lingers in TIME_WAIT.
# Tests that run at once start from different ports, all below those that the kernel hands out.
free_port() {
	local port=$((10000 + BASHPID % 20000))

	while grep -qs "$(printf ':%04X ' "$port")" /proc/net/tcp{,6}; do
		port=$((port + 1))
	done
	echo "$port"
}

await_listener() { # PID PORT
	until grep -qs "$(printf ':%04X 0*:0000 0A' "$2")" /proc/net/tcp{,6}; do
		kill -0 "$1" 2>/dev/null || fail "the server ended before it listened"
		sleep 0.05
	done
}

# Runs a server here, and prints the output of its client. That runs in guest 2 if SERVER is
# guest1, and otherwise here too.
pingpong_once() { # SERVER OPTION...
	local command=("${with_library[@]}" timeout "$PINGPONG_LIMIT" fi_pingpong -p "$KEEL_PROVIDER" "${@:2}")
	local port client server

	port=$(free_port)
	client=("${command[@]}" -P "$port" "$1")
	[[ $1 != guest1 ]] || client=(lab-rsh guest2 "$(declare -p "${!FI_@}");" "${client[@]@Q}")

	"${command[@]}" -B "$port" >/dev/null &
	server=$!
	await_listener "$server" "$port"
	if ! "${client[@]}" 2>&1; then
		kill "$server" 2>/dev/null || true
		fail "the client failed"
	fi
	wait "$server" || fail "the server ended with status $?"
}

# Setting `address_format` also requires that one. Setting `last_size` expects a shorter list.
pingpong() { # SERVER OPTION...
	local provider last=${last_size:-$PINGPONG_LAST_SIZE}

	log=$(mktemp)
	trap 'rm -f "$log"' EXIT

	# -p would also accept a utility provider layered on ours, and only -v tells which was used.
	# It needs a run of its own, because with -c it prints a line for each byte.
	pingpong_once "$@" -v -S 1 -I 1 2>&1 | tee "$log"
	provider=$(awk '$1 == "prov_name:" { print $2 }' "$log" | sort -u)
	[[ $provider == "$KEEL_PROVIDER" ]] || fail "the provider was '$provider', not $KEEL_PROVIDER"
	if [[ ${address_format:-} ]]; then
		[[ $(awk '$1 == "addr_format:" { print $2 }' "$log" | sort -u) == "$address_format" ]] ||
			fail "the address format was not $address_format"
	fi

	pingpong_once "$@" -c -S all -I 2 | tee "$log"
	grep -q "^$last " "$log" || fail "the run did not reach $last"
}

# The list ends at the MTU, or at the size before it if the checksums' headers take their share.
dgram_pingpong() { # SERVER CHECKSUMS
	export FI_KEEL_IP_CSUM=$2
	if (($2)); then
		last_size='\(768\|1.5k\|3k\)' pingpong "$1" -e dgram
		[[ $(tail -n 1 "$log") != [124]k* ]] || fail "the checksums' headers took no room"
	else
		last_size='[124]k' pingpong "$1" -e dgram
	fi
}

# libfabric's own RDM protocol, as an independent user of the MSG endpoint.
layered_pingpong() { # SHARED_RECEIVES OPTION...
	export FI_KEEL_ALLOW_LAYERING=yes FI_OFI_RXM_USE_SRX=$1
	KEEL_PROVIDER+=';ofi_rxm'
	pingpong 127.0.0.1 -e rdm "${@:2}"
}

check_each_endpoint() { # PREFIX SERVER
	check "$1/msg" pingpong "$2" -e msg
	check "$1/rdm" pingpong "$2" -e rdm
	check "$1/rdm-tagged" pingpong "$2" -e rdm -m tagged
	check "$1/dgram" dgram_pingpong "$2" 0
	check "$1/dgram-checksums" dgram_pingpong "$2" 1
}
