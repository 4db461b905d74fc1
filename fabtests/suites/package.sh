# SPDX-License-Identifier: BSD-2-Clause
# Each way to get keel: a tarball, a clone, a .deb and an RPM. Nothing is installed on this machine.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/install.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/pingpong.sh"

# Five builds take long, so only the .deb is optimised.
readonly QUICKLY=CFLAGS=-O0
MAKEFLAGS=-sj$(nproc)
export MAKEFLAGS

works_from() { # PREFIX LIBDIR
	require_installed_files "$@"
	FI_PROVIDER_PATH=$1/$2/libfabric in_world mlx5 pingpong 127.0.0.1 -e rdm
}

unpack_tarball() {
	enter_scratch
	mkdir source
	tar -xf "$KEEL_SHARE"/keel-*.tar.gz -C source --strip-components 1
}

# The sources are gone by the time that the installation is tried.
install_from_source() { # CONFIGURE_ARGUMENT...
	env -C source ./configure --prefix="$PWD/prefix" --libdir="$PWD/prefix/lib" "$QUICKLY" "$@" | tee configured
	make -C source install
	rm -rf source
	works_from "$PWD/prefix" lib
}

# Makes ./pkg-config, which knows of everything else.
hide_criterion() {
	cat >pkg-config <<-'SCRIPT'
		#!/bin/sh
		case $* in *criterion*) exit 1 ;; esac
		exec pkg-config "$@"
	SCRIPT
	chmod +x pkg-config
}

# Criterion's programs would double the time, and `./dev test` has just built them out of the tree.
distcheck() {
	unpack_tarball
	hide_criterion
	env -C source ./configure
	make -C source distcheck DISTCHECK_CONFIGURE_FLAGS="$QUICKLY PKG_CONFIG=$PWD/pkg-config"
}

tarball_needs_no_criterion_or_autotools() {
	unpack_tarball
	hide_criterion
	install_from_source PKG_CONFIG="$PWD/pkg-config" {ACLOCAL,AUTOCONF,AUTOHEADER,AUTOMAKE}=false
	grep 'Criterion was not found' configured
}

from_clone() {
	enter_scratch
	git clone -q "file://$KEEL_SOURCE" source
	source/autogen.sh
	install_from_source
}

# By the tarball's own ./dev, which has no git to ask.
build_packages() { # deb|rpm
	KEEL_BUILD=$PWD source/dev package "$1"
	mkdir root
}

deb() {
	local package libdir

	unpack_tarball
	build_packages deb
	lintian --allow-root --no-override --pedantic --display-info --fail-on error,warning packages/*.deb
	for package in packages/keel{,-dev}_*.deb; do
		dpkg-deb --extract "$package" root
	done
	libdir=lib/$(dpkg-architecture -q DEB_HOST_MULTIARCH)
	fi_info -g provider_path | grep -aF "(default: /usr/$libdir/libfabric)"
	works_from "$PWD/root/usr" "$libdir"
}

rpms() {
	local package

	unpack_tarball
	# rpm reads its settings there, and rpmlint leaves a database.
	HOME=$PWD
	echo '%optflags -O0' >.rpmmacros
	build_packages rpm
	rpmlint --config source/packaging/rpmlint.toml packages/*.rpm
	for package in packages/keel{,-devel}-[0-9]*."$(uname -m)".rpm; do
		rpm2archive - <"$package" | tar -xz -C root
	done
	works_from "$PWD/root/usr" "$(rpm --eval '%{_lib}')"
}

[[ $listing ]] || (cd "$KEEL_SHARE" && make_tarball) || exit
skip=$(command -v apt-get >/dev/null || echo "needs Debian") in_background check package/deb deb
in_background check package/distcheck distcheck
in_background check package/rpm rpms
skip=$([[ -e $KEEL_SOURCE/.git ]] || echo "needs a git checkout") in_background check package/clone from_clone
in_background check package/tarball tarball_needs_no_criterion_or_autotools
await_background
