# SPDX-License-Identifier: BSD-2-Clause
# RDM peers that outlive faults, move to other paths, or fail in bounded time.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"

recovery_tests() { # WORLD SUITES
	each_test_on "$1" recovery keel_recovery "$2"
}

# With an SRQ, without one, and iWARP.
readonly KINDS=(mlx5 irdma cxgb4)
# Both ends share a control thread here. Ending a broken attempt would wait 10 s for the answer
# that this very thread has to give.
readonly SIW=siw,destroy_awaits_answer=0

recovery_tests mlx5 'steps|crowds|.*_settings'
full || export FABTESTS_BREAKS=1000
for profile in "${KINDS[@]}"; do
	recovery_tests "$profile" random_breaks
done
only=/requests_that_cross recovery_tests siw steps
only=$(unless_full /nothing_is_lost) recovery_tests "$SIW" random_breaks
recovery_tests mlx5+mlx5 'failover|spare_adapter|msg_faults'
full || only='/(a_write_with_a_valid_key|the_return)' recovery_tests cxgb4+cxgb4 spare_adapter
recovery_tests mlx5 'writes|resumed_writes|crossing_close'
recovery_tests irdma 'writes|writes_with_credits|doubtful_writes'
recovery_tests cxgb4 doubtful_writes
full || only=/the_return recovery_tests irdma+irdma spare_adapter
recovery_tests mlx5,late_writes=1 '.*_visible_writes'
only=$(unless_full '/(the_timeout|a_killed_peer|a_peer_that_restarts|a_peer_whose_process)') \
	recovery_tests mlx5+mlx5 failure

full || exit 0
recovery_tests mlx5 killed_clients
recovery_tests mlx5+mlx5 quiet
unfit=/requests_that_cross recovery_tests "$SIW" steps
recovery_tests siw crowds
for profile in "${KINDS[@]:1}"; do
	recovery_tests "$profile" 'steps|crowds'
	# On iWARP an idle connection does not notice that its address has gone.
	unfit=$([[ $profile == irdma ]] || echo an_idle_peer_that_timed_out) \
		recovery_tests "$profile+$profile" 'failover|spare_adapter|failure|quiet|msg_faults'
done
for profile in mlx4 qedr hns bnxt_re; do
	recovery_tests "$profile" resumed_writes
done
for profile in unknown "$SIW"; do
	recovery_tests "$profile" doubtful_writes
done
only=/nothing_is_lost recovery_tests mlx5,late_writes=1 random_breaks
for profile in irdma cxgb4; do
	recovery_tests "$profile,late_writes=1" '.*_visible_writes'
done
recovery_tests mlx5+mlx5+mlx5 three_adapters
recovery_tests mlx4 'failover|.*_settings'
recovery_tests mlx5+irdma spare_adapter
