# SPDX-License-Identifier: BSD-2-Clause
# What `make install` and `make dist` leave, and what the build says of missing packages.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/install.sh"

install_and_uninstall() {
	enter_scratch
	make -s -C "$KEEL_BUILD" install DESTDIR="$PWD"
	require_installed_files "$PWD$KEEL_PREFIX" lib
	make -s -C "$KEEL_BUILD" uninstall DESTDIR="$PWD"
	[[ -z $(list_files .) ]] || fail "these were left: $(list_files .)"
}

header_stands_alone() { # COMPILER LANGUAGE STANDARD...
	local flags standard

	enter_scratch
	read -ra flags < <(PKG_CONFIG_PATH=$KEEL_PREFIX/lib/pkgconfig pkg-config --cflags --libs keel)
	printf '%s\n' '#include <rdma/fi_ext_keel.h>' 'int main(void) { return !fi_version(); }' >program
	for standard in "${@:3}"; do
		"$1" -x "$2" -std="$standard" -pedantic -Wall -Wextra -Wshadow -Wconversion -Wcast-qual -Wundef \
			-Werror -MD -MF headers program "${flags[@]}"
		grep -F "$KEEL_PREFIX/include/rdma/fi_ext_keel.h" headers
		./a.out
	done
}

tarball_is_complete() {
	local missing

	enter_scratch
	make_tarball
	if [[ -e $KEEL_SOURCE/.git ]]; then
		git -C "$KEEL_SOURCE" ls-files >tracked
	else
		cp "$KEEL_SOURCE/MANIFEST" tracked
	fi
	grep -x dev tracked
	missing=$(comm -23 <(sort tracked) <(tar -tf keel-*.tar.gz | cut -d / -f 2- | sort))
	[[ -z $missing ]] || fail "the tarball lacks: $missing"
}

# As configure sets it up without mlx5dv.h, or on another CPU. Any use of that header is an error.
builds_without_direct_path() {
	local flags warnings sources

	enter_scratch
	mkdir infiniband
	echo '#error this build has no mlx5dv.h' >infiniband/mlx5dv.h
	sed 's/KEEL_HAS_DIRECT_PATH 1/KEEL_HAS_DIRECT_PATH 0/' "$KEEL_BUILD/config.h" >config.h
	read -ra flags < <(pkg-config --cflags --libs libfabric libibverbs librdmacm hwloc libnl-3.0)
	read -ra warnings < <(sed -n 's/^KEEL_CFLAGS = //p' "$KEEL_BUILD/Makefile")
	mapfile -t sources < <(find "$KEEL_SOURCE/prov/keel/src" -name '*.c' ! -path '*/nic/mlx5/*')
	gcc "${warnings[@]}" -Werror -D_GNU_SOURCE -I. -I"$KEEL_SOURCE/include" \
		-I"$KEEL_SOURCE/prov/keel/src" -shared -fPIC -Wl,-z,defs -o libkeel-fi.so \
		"${sources[@]}" "${flags[@]}" -ldl
}

asks_for() { # DEBIAN_PACKAGES FEDORA_PACKAGES COMMAND...
	enter_scratch
	! "${@:3}" &>output || fail "it went ahead"
	cat output
	grep -x "  Debian: apt-get install $1" output
	grep -x "  Fedora: dnf install $2" output
}

autogen_without_autotools() {
	ln -s "$(command -v dirname)" .
	PATH=$PWD "$KEEL_SOURCE/autogen.sh"
}

check install/files-and-uninstall install_and_uninstall
check install/header/c header_stands_alone gcc c c99 c11 gnu17
check install/header/c++ header_stands_alone g++ c++ c++11 c++20
check install/tarball-has-every-tracked-file tarball_is_complete
! full || check install/builds-without-the-direct-path builds_without_direct_path
check install/missing/libraries asks_for 'libfabric-dev libibverbs-dev librdmacm-dev libhwloc-dev libnl-3-dev' \
	'libfabric-devel rdma-core-devel hwloc-devel libnl3-devel' \
	env PKG_CONFIG_PATH= PKG_CONFIG_LIBDIR=/nowhere "$KEEL_SOURCE/configure"
check install/missing/compiler asks_for 'gcc libc6-dev' gcc "$KEEL_SOURCE/configure" CC=/nowhere/cc
check install/missing/autotools asks_for 'autoconf automake libtool pkg-config' \
	'autoconf automake libtool pkgconf-pkg-config' autogen_without_autotools
