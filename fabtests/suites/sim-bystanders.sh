# SPDX-License-Identifier: BSD-2-Clause
# Programs that name no provider, run once without keel's plug-in and once with it.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/install.sh"

# Prints what fabtests/bystander is told and logs, and then what its process holds.
observe_bystander() { # [VARIABLE=VALUE]
	local line pid

	coproc { exec env -u _ FI_LOG_LEVEL=warn "$@" "$KEEL_BUILD/fabtests/bystander" 2>log; }
	pid=$COPROC_PID
	while read -r line && [[ $line != ready ]]; do
		echo "$line"
	done <&"${COPROC[0]}"
	[[ $line == ready ]] || fail "the program ended early"
	sed -E 's/^libfabric:[0-9:]*//' log
	grep -E '^(Threads|Sig(Blk|Ign|Cgt)|VmLck|VmPin):' "/proc/$pid/status"
	readlink "/proc/$pid"/fd/* | tr -d 0-9 | sort
	[[ -z ${simulated:-} ]] || keel-sim ctl count objects
	cp "/proc/$pid/maps" maps
	kill "$pid"
}

# The path is the same in both runs, as it is when a package is installed. So is the environment.
before_and_after() { # COMMAND...
	local plugin=$FI_PROVIDER_PATH/libkeel-fi.so

	enter_scratch
	unset FI_PROVIDER
	FI_PROVIDER_PATH=$PWD
	"$@" >before
	ln -s "$plugin" .
	"$@" >after
}

# keel may add answers to a request, but only behind all the others.
# libfabric 2 gives its sm2 no rank, which puts it behind any plug-in.
bystander_is_undisturbed() { # [VARIABLE=VALUE]
	before_and_after observe_bystander "$@"
	grep -q libkeel-fi maps || fail "libfabric did not load keel"
	grep -q '^answer' before
	diff before <(grep -v '^answer [^ ]* keel ' after)
	awk '$1 == "answer" { if ($3 == "keel") seen[$2]; else if ($2 in seen && $3 != "sm2") exit 1 }' after ||
		fail "keel comes before another provider: $(grep ^answer after)"
}

# Only the choice matters: whether the job then works is up to another provider.
start_job() { # LAUNCHER... PROGRAM
	timeout -k 5 60 "$@" probe_reports 2>&1 || true
}

openmpi_choice() { # OPTION...
	start_job "$(command -v mpirun.openmpi || echo mpirun)" -np 2 --allow-run-as-root --oversubscribe \
		--mca plm isolated --mca pml_base_verbose 10 --mca opal_common_ofi_verbose 1 "$@" \
		"$KEEL_BUILD/openmpi/keel_mpi" | grep -Eo 'component [a-z0-9]+ selected|mtl:ofi:prov: .*' | sort -u
}

mpich_choice() {
	MPIR_CVAR_CH4_NETMOD=ofi MPIR_CVAR_DEBUG_SUMMARY=1 \
		start_job "$KEEL_CONDA/bin/mpiexec" -n 2 "$KEEL_BUILD/mpich/keel_mpi" | grep '^libfabric provider:'
}

choice_is_the_same() { # COMMAND...
	before_and_after "$@"
	cat before
	diff before after
}

# The plug-in is given a path of its own by people who want it, whether or not they name it.
path_alone_offers_keel() {
	env -u FI_PROVIDER fi_info -t FI_EP_RDM | grep -x 'provider: keel'
}

check sim/none/bystanders/libfabric bystander_is_undisturbed
for world in mlx5 mlx4+cxgb4; do
	check_on "$world" bystanders/libfabric bystander_is_undisturbed
done
skip=$KEEL_NO_CONDA check_on mlx5 bystanders/libfabric-2.6 bystander_is_undisturbed \
	LD_LIBRARY_PATH="$KEEL_CONDA/lib"
check_on mlx5 bystanders/openmpi choice_is_the_same openmpi_choice
# Debian turns mtl/ofi off. Open MPI's own default is to try it.
check_on mlx5 bystanders/openmpi-with-ofi choice_is_the_same openmpi_choice --mca mtl ofi
skip=$KEEL_NO_CONDA check_on mlx5 bystanders/mpich choice_is_the_same mpich_choice
check_on mlx5 bystanders/path-alone-offers-keel path_alone_offers_keel
