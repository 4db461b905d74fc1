# SPDX-License-Identifier: BSD-2-Clause
# Runs a scenario of fabtests/outage in both guests, and makes the faults that it asks for.
# shellcheck shell=bash

readonly SIDE_LIMIT=300

power_off_guest2() {
	# It never answers, so the call is given up.
	timeout 10 lab-rsh guest2 'echo o >/proc/sysrq-trigger' &
	await "guest 2 to power off" grep -q 'reboot: Power down' /lab/console2
}

act() { # ACTION
	case $1 in
	silence-all) silenced=(r0 r1) && silence r0 r1 ;;
	silence-first) silenced=(r0) && silence r0 ;;
	silence-second) silenced=(r1) && silence r1 ;;
	mend | mend-*) end_silence "${silenced[@]}" ;;
	drop-acks-*) drop_packets 1 r0 ;;
	pass-acks-*) pass_packets 1 r0 ;;
	power-off) power_off_guest2 ;;
	esac
}

asked_or_ended() { # NOTE PID
	[[ -e $1.near && -e $1.far ]] || ! kill -0 "$2" 2>/dev/null
}

# The scenario must ask for just these actions, in this order. `rates`, if set, limits the two rails.
both_sides() { # SCENARIO [ACTION]...
	local side=("${UNHURRIED[@]}" timeout "$SIDE_LIMIT" "$KEEL_BUILD/fabtests/keel_outage" "$1")
	local notes near far action

	mend_rails
	[[ ! ${rates:-} ]] || limit_rates "${rates% *}" "${rates#* }"
	notes=$(mktemp -d /lab/notes.XXXXXX)
	lab-rsh guest2 "$(declare -p "${!FI_@}");" "${side[@]@Q}" far "$notes" &
	far=$!
	"${side[@]}" near "$notes" &
	near=$!
	for action in "${@:2}"; do
		await "the request for $action" asked_or_ended "$notes/$action" "$near"
		[[ -e $notes/$action.near && -e $notes/$action.far ]] || fail "the near side ended before $action"
		echo "script: $action"
		act "$action"
		touch "$notes/$action.done"
	done
	wait "$near" || fail "the near side ended with status $?"
	if [[ ${action:-} == power-off ]]; then
		kill "$far"
	else
		wait "$far" || fail "the far side ended with status $?"
	fi
}
