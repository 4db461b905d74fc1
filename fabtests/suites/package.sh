# SPDX-License-Identifier: BSD-2-Clause
# Each way to get keel: a tarball, a clone, a .deb and an RPM. Nothing is installed on this machine.
# shellcheck shell=bash
. "$KEEL_SOURCE/fabtests/suites/lib/suite.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/sim.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/install.sh"
. "$KEEL_SOURCE/fabtests/suites/lib/pingpong.sh"

# Four builds take long, so none of them is optimised.
readonly QUICKLY=CFLAGS=-O0
export MAKEFLAGS=-s DEB_BUILD_OPTIONS=noopt

works_from() { # PREFIX LIBDIR
	require_installed_files "$@"
	FI_PROVIDER_PATH=$1/$2/libfabric in_world mlx5 pingpong 127.0.0.1 -e rdm
}

unpack_tarball() {
	enter_scratch
	make_tarball
	mkdir source
	tar -xf keel-*.tar.gz -C source --strip-components 1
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

# Without Criterion, which the release has to do without.
distcheck() {
	unpack_tarball
	hide_criterion
	env -C source ./configure
	make -C source distcheck DISTCHECK_CONFIGURE_FLAGS="$QUICKLY PKG_CONFIG=$PWD/pkg-config"
}

# The sources are gone by the time that the installation is tried.
from_clone() {
	enter_scratch
	git clone -q "file://$KEEL_SOURCE" source
	source/autogen.sh
	env -C source ./configure --prefix="$PWD/prefix" --libdir="$PWD/prefix/lib" "$QUICKLY"
	make -C source install
	rm -rf source
	works_from "$PWD/prefix" lib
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
	# Fortified calls need the optimiser, which this build goes without.
	lintian --allow-root --no-override --pedantic --display-info --fail-on error,warning,info,pedantic \
		--suppress-tags hardening-no-fortify-functions packages/*.deb
	for package in packages/keel{,-dev}_*.deb; do
		dpkg-deb --extract "$package" root
	done
	libdir=lib/$(dpkg-architecture -q DEB_HOST_MULTIARCH)
	env -u FI_PROVIDER fi_info -g provider_path | grep -aF "(default: /usr/$libdir/libfabric)"
	works_from "$PWD/root/usr" "$libdir"
}

# This is also the tarball's own `configure` and `make install`, with no Criterion or autotools.
rpms() {
	local package

	unpack_tarball
	# rpm reads its settings there, and rpmlint leaves a database.
	HOME=$PWD
	echo '%optflags -O0' >.rpmmacros
	hide_criterion
	export PKG_CONFIG=$PWD/pkg-config {ACLOCAL,AUTOCONF,AUTOHEADER,AUTOMAKE}=false
	build_packages rpm
	grep 'Criterion was not found' packages-work/dist/config.log
	rpmlint --config source/packaging/rpmlint.toml packages/*.rpm
	for package in packages/keel{,-devel}-[0-9]*."$(uname -m)".rpm; do
		rpm2archive - <"$package" | tar -xz -C root
	done
	works_from "$PWD/root/usr" "$(rpm --eval '%{_lib}')"
}

full || exit 0
skip=$(command -v apt-get >/dev/null || echo "needs Debian") check package/deb deb
check package/distcheck distcheck
check package/rpm rpms
skip=$([[ -e $KEEL_SOURCE/.git ]] || echo "needs a git checkout") check package/clone from_clone
