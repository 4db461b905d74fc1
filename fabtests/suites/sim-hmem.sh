# SPDX-License-Identifier: BSD-2-Clause
# Device memory, for which a memfd stands that the CPU may not touch.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"

# The suites of keel_functional in which the tests reach their buffers only through the fixture.
readonly TRANSFERS='(rdm|framed)_(send_recv|tagged|rma)'

with_peer_memory() ( # NAME PROGRAM SUITES
	use_world mlx5,peer_memory=1
	with_library=(unshare -Urm sh -c 'mount -t tmpfs none /sys/kernel/mm &&
		mkdir -p /sys/kernel/mm/memory_peers/sim && exec "$@"' sh "${with_library[@]}")
	tests "sim/mlx5/$1" "${@:2}"
)

for world in mlx5 irdma mlx5,late_writes=1+mlx5,late_writes=1; do
	tests_on "$world" hmem keel_hmem '.*_device|dmabufs'
done
FI_KEEL_SHM=yes tests_on mlx5 local-hmem keel_hmem rdm_device
FI_KEEL_SHM=yes each_test_on mlx5 local-hmem keel_hmem no_port
each_test_on mlx5,late_writes=1 hmem keel_hmem '.*_no_pd|exposure'
each_test_on mlx5+mlx5 hmem keel_hmem spare_adapter
tests_on mlx5,pci=3+mlx5,pci=5 hmem keel_hmem pci
with_peer_memory hmem-pointers keel_hmem pointers

for ends in 1 2 3; do
	export FABTESTS_DEVICE=$ends FABTESTS_BREAKS=300
	tests_on mlx5 "hmem-$ends/functional" keel_functional "$TRANSFERS"
	only=/nothing_is_lost each_test_on mlx5 "hmem-$ends/recovery" keel_recovery random_breaks
done
FI_KEEL_SHM=yes tests_on mlx5 local-hmem-3/functional keel_functional "$TRANSFERS"
FABTESTS_BREAKS=100 unfit=/no_byte_of_a_write each_test_on mlx5+mlx5 hmem-3/stripe keel_stripe striped_breaks
only='/(traffic_outlives|breaks_on)' each_test_on mlx5+mlx5 hmem-3/recovery keel_recovery spare_adapter
tests_on hns hmem keel_hmem no_hmem
