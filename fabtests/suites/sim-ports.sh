# SPDX-License-Identifier: BSD-2-Clause
# Port events, address changes, lost devices and locality, on each vendor's habits.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/programs.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/ports.sh"

on_plain_port() { # WORLD SUITES
	each_test_on "$1" ports keel_ports "$2"
}

on_veth() ( # PROFILE SUITES
	use_veth_world "$1"
	each_test "sim/$1/ports-veth" keel_ports "$2"
)

under_conda() ( # WORLD SUITES
	use_conda_world "$1"
	each_test "sim/$1/ports-2.6" keel_ports "$2"
)

readonly ADDRESSES='address|(msg|rdm)_address' LOSS='(msg|rdm)_loss'

# hns raises every event, and is the adapter whose GID table has been seen to jam.
on_plain_port hns "link|admin|burst|neighbour|log|queue|threads|nic|$ADDRESSES|device|$LOSS"
on_veth mlx5 'prompt|link|admin|burst'
on_plain_port irdma 'prompt|admin'
on_plain_port mlx4 'subnet|one_adapter|no_gid'
on_plain_port mlx5+hns,absent=1 late_device
on_plain_port mlx5+hns two_adapters
on_plain_port mlx4+mlx5 selection
under_conda hns nic

full || exit 0
on_plain_port hns driver
on_plain_port mlx5 'prompt|admin'
on_plain_port cxgb4 'prompt|admin|no_gid'
on_veth cxgb4 'prompt|link|admin|burst'
on_veth irdma 'prompt|link|admin|burst'
on_veth hns "$ADDRESSES|log|threads"
under_conda hns queue
# Without an SRQ, iWARP, and InfiniBand.
for profile in irdma cxgb4 mlx4; do
	on_plain_port "$profile" "$LOSS"
done
