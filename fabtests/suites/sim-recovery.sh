# SPDX-License-Identifier: BSD-2-Clause
# RDM peers that outlive faults, move to other paths, or fail in bounded time.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/criterion.sh"

readonly PROGRAM=$KEEL_BUILD/fabtests/keel_recovery
tests=$(criterion_list "$PROGRAM") || exit

# Each test has a world of its own, which it may leave broken. `unfit` is as for criterion().
recovery_tests() { # WORLD SUITES
	local name

	use_world "$1"
	for name in $tests; do
		if [[ $name =~ ^($2)/ && ! $name =~ ${unfit:-^$} ]] && selected "sim/$1/recovery/$name"; then
			in_background criterion_run "sim/$1/recovery" "$PROGRAM" --filter "$name"
		fi
	done
}

# With an SRQ; and under --full without one, and iWARP.
profiles=(mlx5)
! full || profiles+=(irdma cxgb4)

recovery_tests mlx5 'killed_clients|.*_settings'
for profile in "${profiles[@]}"; do
	recovery_tests "$profile" 'steps|random_breaks|crowds'
done

# These are mostly asleep.
at_once=$((4 * $(nproc)))
for profile in "${profiles[@]}"; do
	# On iWARP an idle connection does not notice that its address has gone.
	unfit=''
	[[ $profile != cxgb4 ]] || unfit=an_idle_peer_that_timed_out
	recovery_tests "$profile+$profile" 'failover|spare_adapter|failure|quiet|msg_faults'
done
recovery_tests mlx5+mlx5+mlx5 three_adapters
if full; then
	recovery_tests mlx4 'failover|.*_settings'
	recovery_tests mlx5+irdma spare_adapter
fi
await_background
