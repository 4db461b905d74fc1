# SPDX-License-Identifier: BSD-2-Clause
# Installs what a command needs, from Debian and from conda-forge.
# shellcheck shell=bash

packages_in_group() { # GROUP
	case $1 in
	build)
		echo gcc libc6-dev make autoconf automake libtool pkg-config libfabric-dev \
			libibverbs-dev librdmacm-dev libhwloc-dev libnl-3-dev
		;;
	run) echo libfabric-bin ibverbs-providers ibverbs-utils openmpi-bin libopenmpi-dev ;;
	test) echo g++ libcriterion-dev binutils rdmacm-utils iproute2 jq mandoc libjemalloc2 libmimalloc2.0 ;;
	count) echo valgrind libucx-dev ;;
	plot) echo jq gnuplot-nox ;;
	fabtests) echo iproute2 ;;
	fuzz) echo clang libclang-rt-dev ;;
	lint) echo git clang-format clang-tidy shellcheck ;;
	arm64) echo gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-system-arm ;;
	deb) echo build-essential debhelper ;;
	rpm) echo rpm ;;
	package-tests) echo lintian rpmlint ;;
	lab)
		[[ $(uname -m) == aarch64 ]] && echo qemu-system-arm || echo qemu-system-x86
		echo busybox-static cpio kmod xz-utils iproute2 procps ibverbs-providers libelf1
		;;
	esac
}

is_installed() { # PACKAGE
	[[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]
}

apt_as_root() { # ARGUMENT...
	local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@")

	if ((EUID != 0)); then
		command -v sudo >/dev/null || die "there is no sudo; as root, run: apt-get $*"
		command=(sudo "${command[@]}")
	fi
	quietly "${command[@]}"
}

need_packages() { # GROUP...
	local group package wanted=() missing=()

	for group; do
		for package in $(packages_in_group "$group"); do
			wanted+=("$package")
			is_installed "$package" || missing+=("$package")
		done
	done
	if ! command -v apt-get >/dev/null; then
		say "this is not Debian, so install the equivalents of these yourself: ${wanted[*]}"
	elif ((${#missing[@]})); then
		say "installing ${missing[*]}"
		apt_as_root update || say "going on with the package lists as they are"
		apt_as_root install -y --no-install-recommends "${missing[@]}"
	fi
}

# Container images come without package lists, and the lab finds its kernel in them.
need_lab() {
	local kernels=("${KEEL_CONDA%/*}"/guest-*/vmlinuz)

	need_packages lab
	if [[ ! -e ${kernels[0]} ]] && command -v apt-get >/dev/null &&
		! apt-cache show "linux-image-$(dpkg --print-architecture)" &>/dev/null; then
		apt_as_root update
	fi
}

# They are pinned, because the counts of instructions include their share.
CONDA_LIBRARIES=(libfabric=2.6.0 ucx=1.22.0 rdma-core=65.0)

# Prints nothing, or why the packages could not be installed.
install_from_conda() { # FOLDER PIN...
	local pin stale=''

	for pin in "${@:2}"; do
		compgen -G "$1/conda-meta/${pin/=/-}[.-]*.json" >/dev/null || stale=yes
	done
	[[ $stale ]] || return 0
	if ! command -v micromamba >/dev/null; then
		echo "needs ${*:2} from conda-forge: put micromamba on PATH"
		return
	fi
	say "installing ${*:2} from conda-forge in $1"
	quietly micromamba create -y -p "$1" -c conda-forge "${@:2}" || echo "micromamba could not install ${*:2}"
}

# Brings conda-forge's builds into KEEL_CONDA, or sets KEEL_NO_CONDA to why it could not.
need_conda() {
	KEEL_NO_CONDA=$(install_from_conda "$KEEL_CONDA" "${CONDA_LIBRARIES[@]}" mpich=5 valgrind=3.27)
	export KEEL_NO_CONDA
}

# The same for KEEL_OPENMPI5 and KEEL_NO_OPENMPI5. It cannot share an environment with MPICH.
need_openmpi5() {
	export KEEL_OPENMPI5=$KEEL_CONDA-openmpi5
	KEEL_NO_OPENMPI5=$(install_from_conda "$KEEL_OPENMPI5" "${CONDA_LIBRARIES[@]}" openmpi=5.0)
	export KEEL_NO_OPENMPI5
}
