#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: sysfs.sh FOLDER
# Makes the part of sysfs in which libibverbs finds the adapter.
set -eu
root=${1:?usage: sysfs.sh FOLDER}

file() { # PATH TEXT
	mkdir -p "$root/${1%/*}"
	echo "$2" >"$root/$1"
}

file class/misc/rdma_cm/abi_version 4
file class/infiniband_verbs/abi_version 6
file class/infiniband_verbs/uverbs0/abi_version 1
file class/infiniband_verbs/uverbs0/ibdev mlx5_0
# The numbers of /dev/null, which stands in for the device's file.
file class/infiniband_verbs/uverbs0/dev 1:3

# The folder's name is no PCI address, because MPICH crashes on one that hwloc does not know.
pci=devices/pci0000:00/connectx
file $pci/modalias pci:v000015B3d00001017sv000015B3sd00000007bc02sc07i00
file $pci/vendor 0x15b3
file $pci/device 0x1017

device=$pci/infiniband/mlx5_0
file $device/node_type '1: CA'
file $device/node_guid 0242:0000:0000:0001
file $device/ports/1/pkeys/0 0xffff
for index in 1 2 3 4 5 6 7; do
	file $device/ports/1/pkeys/$index 0x0000
done

# UCX finds the PCI ids, and so chooses rc_mlx5, by where these lead.
mkdir -p "$root/class/infiniband"
ln -sfn "../../$device" "$root/class/infiniband/mlx5_0"
ln -sfn ../../../connectx "$root/$device/device"
