# SPDX-License-Identifier: BSD-2-Clause
# ./dev fabtests: runs an installed copy of libfabric's own suite over a fresh build of keel.
# shellcheck shell=bash
. "$KEEL_SOURCE/scripts/lib/common.sh"
. "$KEEL_SOURCE/scripts/lib/packages.sh"
. "$KEEL_SOURCE/scripts/lib/compile.sh"
. "$KEEL_SOURCE/scripts/lib/target.sh"
. "$KEEL_SOURCE/fabtests/upstream/plan.sh"

readonly SIMULATOR_ADDRESS=127.42.1.1 CONNECTX_ADDRESS=127.43.0.1 GUEST_ADDRESS=192.0.2.1

parse_options() {
	local operands=()

	sets=quick profile='' limit=300 iterations='' logs=$KEEL_BUILD/fabtests-logs
	place=simulator no_excludes='' list_only=''
	while (($#)); do
		case $1 in
		--soft-roce | --soft-iwarp | --connectx) place=${1#--} ;;
		--no-excludes) no_excludes=yes ;;
		--list) list_only=yes ;;
		--sets | --profile | --limit | --iterations | --logs)
			[[ ${2:-} ]] || die "$1 needs a value"
			[[ $1 != --limit && $1 != --iterations || $2 =~ ^[1-9][0-9]*$ ]] ||
				die "$1 takes a positive number, not '$2'"
			printf -v "${1#--}" %s "$2"
			shift
			;;
		-*) die "unknown option $1; try ./dev help" ;;
		*) operands+=("$1") ;;
		esac
		shift
	done
	((${#operands[@]} == 1 || ${#operands[@]} == 2)) || die "usage: ./dev fabtests [OPTION]... DIR [PATTERN]"
	[[ $place == simulator || ! $profile ]] || die "--profile is the simulator's, and does not go with --$place"
	pattern=${operands[1]:-}
	check_pattern "$pattern"
	programs=$(realpath -m "${operands[0]}")
	[[ -f $programs/runfabtests.sh ]] || programs+=/bin
	[[ -f $programs/runfabtests.sh ]] ||
		die "fabtests is not installed in ${operands[0]}: neither it nor its bin/ has runfabtests.sh"
}

# Sets `cases` to those that are to run, and `excluded` to the others.
choose_cases() {
	local set plan kind command reason

	cases=() excluded=()
	for set in ${sets//,/ }; do
		plan=$(plan_set "$set")
		while IFS=$'\t' read -r kind command reason; do
			[[ $command =~ $pattern ]] || continue
			if [[ $reason && ! $no_excludes ]]; then
				excluded+=("EXCLUDED $command ($reason)")
			else
				cases+=("$kind"$'\t'"$command")
			fi
		done <<<"$plan"
	done
	((${#excluded[@]} == 0)) || printf '%s\n' "${excluded[@]}"
	((${#cases[@]})) || die "no case is left to run in $sets${pattern:+ that matches $pattern}"
}

# The programs' ports are fixed, so each case gets a network of its own where that is allowed.
run_on_host() { # SECONDS ADDRESS LAUNCHER...
	local apart=(unshare -Urn sh -c 'ip link set lo up && exec "$@"' sh)

	if ! "${apart[@]}" true 2>/dev/null; then
		say "cannot make a network namespace, so no other run may use $2 meanwhile"
		apart=()
	fi
	KEEL_TARGET=simulator run_at host "$1" "$logs" bash "$UPSTREAM/run.sh" "$programs" "$2" \
		"$limit" "${apart[@]}" "${@:3}" --
}

run_in_guest() { # SECONDS DEVICE
	# shellcheck disable=SC2034 # run_at reads it
	local lab_options=(--device "$2")

	need_lab
	KEEL_TARGET=lab run_at guest "$1" "$logs" bash "$UPSTREAM/run.sh" "$programs" "$GUEST_ADDRESS" "$limit"
}

# A case that never reported has failed too.
summarize() {
	local passed

	cut -f 2 "$logs/plan" | tail -n "+$(($(wc -l <"$logs/results") + 1))" |
		sed 's/.*/FAIL & (was not reached)/' | cat "$logs/results" - | sed -n 's/^FAIL/FAILED/p'
	passed=$(grep -c ^PASS "$logs/results") || true
	echo "$passed passed, $((${#cases[@]} - passed)) failed, ${#excluded[@]} excluded"
	((passed == ${#cases[@]}))
}

parse_options "$@"
choose_cases
if [[ $list_only ]]; then
	printf '%s\n' "${cases[@]}"
	exit
fi

# Both ends of a case are on one host, so they test the adapter only with shared memory off.
shm=${FI_KEEL_SHM:-no}
unset FI_KEEL_SHM
drop_settings
export FI_KEEL_SHM=$shm
say "FI_KEEL_SHM is $shm: with no, RDM messages go through the adapter; with yes, through shared memory"
need_packages build run fabtests
build_provider
select_provider
mkdir -p "$logs"
logs=$(realpath "$logs")
rm -f "$logs"/[0-9][0-9][0-9]-*.log
printf '%s\n' "${cases[@]}" >"$logs/plan"
: >"$logs/results"

# A server that never listens uses up its limit before its client starts on another.
total_limit=$((${#cases[@]} * (2 * limit + 20) + 120)) status=0
trap 'exit 130' INT
[[ $place == soft-* ]] || build_simulator
case $place in
soft-roce) run_in_guest "$total_limit" rxe ;;
soft-iwarp) run_in_guest "$total_limit" siw ;;
connectx) run_on_host "$total_limit" "$CONNECTX_ADDRESS" "$KEEL_CONNECTX" ;;
simulator) run_on_host "$total_limit" "$SIMULATOR_ADDRESS" "$KEEL_SIM" --profile "${profile:-mlx5}" ;;
esac || status=$?
say "finished in $((SECONDS / 60)) min $((SECONDS % 60)) s; the logs are in $logs"
summarize
((status == 0)) || die "the run itself ended with status $status"
