# SPDX-License-Identifier: BSD-2-Clause
# Runs one case of libfabric's suite, on the device at ADDRESS. If it fails, prints why.
#
#   case.sh solo|pair|ranks|uber ADDRESS SECONDS LOG_PREFIX PROGRAM [ARGUMENT]...
#
# Every server is given ADDRESS, or it would listen on all of the machine's.
# shellcheck shell=bash
set -uo pipefail

readonly RANKS=3 GRACE=3
kind=$1 address=$2 limit=$3 logs=$4
command=("${@:5}")
command=("${command[@]//SERVER_ADDR/$address}")
command=("${command[@]//GOOD_ADDR/$address}")
declare -A running=()
problems=()

start() { # ROLE COMMAND...
	echo "${*:2}" >"$logs.$1.log"
	# By lines, so that a program which is stopped leaves all that it printed.
	timeout -k "$GRACE" "$limit" stdbuf -oL "${@:2}" </dev/null &>>"$logs.$1.log" &
	running[$1]=$!
}

# A server waits either on a socket of its own or on the device.
is_listening() {
	[[ -z $(ss -Hltn src "$address") ]] || return 0
	if [[ $KEEL_TARGET == simulator ]]; then
		(($("$KEEL_SIM" ctl count ids)))
	else
		[[ $(rdma resource show cm_id) == *LISTEN* ]]
	fi
}

start_server() { # COMMAND...
	start server "$@"
	until is_listening; do
		kill -0 "${running[server]}" 2>/dev/null || return 0
		sleep 0.1
	done
	# Nothing shows when it has also posted its receives.
	sleep 0.5
}

explain() { # STATUS
	case $1 in
	38) echo "did not run: not implemented" ;;
	61) echo "did not run: no data" ;;
	124) echo "was still running after $limit s" ;;
	*) echo "ended with status $1" ;;
	esac
}

# Once one process has failed, the others may wait for it for ever.
await_all() {
	local role deadline=''

	while ((${#running[@]})); do
		sleep 0.2
		for role in "${!running[@]}"; do
			if ! kill -0 "${running[$role]}" 2>/dev/null; then
				wait "${running[$role]}" || problems+=("$role $(explain $?)")
			elif [[ $deadline ]] && ((SECONDS > deadline)); then
				kill "${running[$role]}"
				wait "${running[$role]}"
				problems+=("$role was stopped")
			else
				continue
			fi
			unset "running[$role]"
		done
		((${#problems[@]} == 0)) || deadline=${deadline:-$((SECONDS + GRACE))}
	done 2>/dev/null
}

# fi_ubertest exits with 0 after most errors, and tells of them only in its totals.
check_totals() {
	local totals

	totals=$(grep -E '^(Success|ENODATA|ENOSYS|EIO|ERROR) *: [1-9]' "$logs.client.log" | xargs)
	[[ $totals =~ ^Success:\ [0-9]+$ ]] || problems+=("the client counted ${totals:-no test}")
}

[[ $kind == uber ]] || command+=(-p "$KEEL_PROVIDER")
case $kind in
solo) start program "${command[@]}" ;;
pair)
	start_server "${command[@]}" -s "$address"
	start client "${command[@]}" -s "$address" "$address"
	;;
ranks)
	start_server "${command[@]}" -n "$RANKS" -s "$address"
	for ((rank = 1; rank < RANKS; rank++)); do
		start "rank$rank" "${command[@]}" -n "$RANKS" -s "$address"
	done
	;;
uber)
	start_server "${command[0]}" -x -s "$address"
	start client env -C "$KEEL_SOURCE/fabtests/upstream/ubertest" "${command[@]}" -s "$address" "$address"
	;;
esac
await_all
[[ $kind != uber ]] || check_totals
((${#problems[@]})) || exit 0
printf '%s\n' "${problems[@]}" | sort | paste -sd ';' | sed 's/;/; /g'
exit 1
