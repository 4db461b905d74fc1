# SPDX-License-Identifier: BSD-2-Clause
# Peers that are not keel: those that break its protocol, and one that replays recordings of it.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"

# With an SRQ, without one, and iWARP, which does not pad private data.
for world in mlx5 irdma cxgb4; do
	tests_on "$world" foreign keel_foreign 'handshakes|packets|floods'
done
# With windows, and without.
for world in mlx5 hns; do
	tests_on "$world" foreign keel_foreign send_buffers
done
unfit=$(full || echo short_messages_after_stop) tests_on mlx5 foreign keel_foreign '.*_(send_windows|floods)'
tests_on mlx5 foreign keel_foreign '(msg|rdm|framed)_queue_error'
tests_on mlx5+mlx5 foreign keel_foreign spare_queue_error
# The recordings hold a spare port, and neither credits nor iWARP's requests for an ack.
tests_on mlx5,ports=2 recorded keel_recorded
