# SPDX-License-Identifier: BSD-2-Clause
# Builds keel and its functional tests for other systems than this one, with warnings as errors.
# shellcheck shell=bash

build_variant() { # NAME CONFIGURE_ARGUMENT...
	local directory=$KEEL_BUILD/$1

	say "building in $directory"
	configure_in "$directory" --enable-werror --prefix="$directory/prefix" --libdir="$directory/prefix/lib" "${@:2}"
	make_in "$directory" install fabtests/keel_functional
}

# Against the libraries that the arm64 guest has.
build_for_arm64() {
	local root

	need_lab
	need_packages arm64
	root=$("$KEEL_SOURCE/lab/guest/run" --arch arm64 --print-root)
	build_variant arm64 --host=aarch64-linux-gnu CC="aarch64-linux-gnu-gcc --sysroot=$root" \
		PKG_CONFIG="env PKG_CONFIG_SYSROOT_DIR=$root pkg-config" \
		PKG_CONFIG_LIBDIR="$root/usr/lib/aarch64-linux-gnu/pkgconfig:$root/usr/share/pkgconfig"
}

# RHEL 8 has gcc 8.5, glibc 2.28 and Linux 4.18. The programs and the simulator also run on that
# glibc. conda-forge has no headers for libfabric, so those are this system's. That gcc
# warns of the fields that a designated initializer leaves out.
build_for_el8() {
	local conda=$KEEL_CONDA-el8 libc

	KEEL_NO_EL8=$(install_from_conda "$conda" sysroot_linux-64=2.28 gcc_impl_linux-64=8.5 \
		libfabric=2.6.0 rdma-core=65.0 libhwloc=2)
	export KEEL_NO_EL8
	[[ ! $KEEL_NO_EL8 ]] || return 0
	libc=$conda/x86_64-conda-linux-gnu/sysroot/lib64
	mkdir -p "$KEEL_BUILD/el8/fabric/rdma"
	ln -sf "$(pkg-config --variable includedir libfabric)"/rdma/{fabric.h,fi_*.h,providers} "$KEEL_BUILD/el8/fabric/rdma"
	build_variant el8 CC="$conda/bin/x86_64-conda-linux-gnu-gcc" CPPFLAGS="-isystem $conda/include" \
		FABRIC_CFLAGS="-I$KEEL_BUILD/el8/fabric" FABRIC_LIBS=-l:libfabric.so.1 \
		CFLAGS="-O2 -g -Wno-missing-field-initializers" HWLOC_CFLAGS="-I$conda/include" HWLOC_LIBS=-lhwloc \
		PKG_CONFIG_LIBDIR="$conda/lib/pkgconfig:$conda/share/pkgconfig" \
		LDFLAGS="-L$conda/lib -Wl,--disable-new-dtags,-rpath,$libc:$conda/lib,--dynamic-linker=$libc/ld-linux-x86-64.so.2"
	make_in "$KEEL_BUILD/el8" sim
}
