# SPDX-License-Identifier: BSD-2-Clause
# Port events, address changes, lost devices and locality, on each vendor's habits.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/criterion.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/ports.sh"

on_plain_port() { # WORLD SUITES
	criterion_each_on "$1" ports keel_ports "$2"
}

on_veth() ( # PROFILE SUITES
	use_veth_world "$1"
	criterion_each "sim/$1/ports-veth" keel_ports "$2"
)

under_conda() ( # WORLD SUITES
	use_conda_world "$1"
	criterion_each "sim/$1/ports-2.6" keel_ports "$2"
)

readonly ADDRESSES='address|(msg|rdm)_address' LOSS='(msg|rdm)_loss'

# hns raises every event, and is the adapter whose GID table has been seen to jam.
in_background on_plain_port hns 'link|admin|burst|neighbour|log|queue|driver|threads|nic'
in_background on_plain_port hns "$ADDRESSES|device|$LOSS"
for profile in mlx5 cxgb4 irdma; do
	in_background on_plain_port "$profile" 'prompt|admin'
	in_background on_veth "$profile" 'prompt|link|admin|burst'
done
in_background on_plain_port mlx4 'subnet|one_adapter|no_gid'
in_background on_plain_port cxgb4 no_gid
in_background on_plain_port mlx5+hns,absent=1 late_device
in_background on_plain_port mlx5+hns two_adapters
in_background on_plain_port mlx4+mlx5 selection
in_background under_conda hns nic
if full; then
	in_background on_veth hns "$ADDRESSES|log|threads"
	in_background under_conda hns queue
	# Without an SRQ, iWARP, and InfiniBand.
	for profile in irdma cxgb4 mlx4; do
		in_background on_plain_port "$profile" "$LOSS"
	done
fi
await_background
