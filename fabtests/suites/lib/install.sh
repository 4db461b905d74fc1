# SPDX-License-Identifier: BSD-2-Clause
# What an installation must hold, and a place to make one.
# shellcheck shell=bash

# Moves to a new folder outside the checkout, which goes when the test ends.
enter_scratch() {
	scratch=$(mktemp -d)
	trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
	cd "$scratch" || exit
}

list_files() { # FOLDER
	find "$1" ! -type d -printf '%P\n' | LC_ALL=C sort
}

# Nothing of the lab, the tests or libtool. Packages compress the manual and the news, and add documents.
require_installed_files() { # PREFIX LIBDIR
	diff <(list_files "$1" | sed -E '\,^(share/(doc|licenses)|lib/\.build-id)/,d; s/\.gz$//') - <<-FILES
		bin/keelctl
		include/rdma/fi_ext_keel.h
		$2/libfabric/libkeel-fi.so
		$2/pkgconfig/keel.pc
		share/man/man1/keelctl.1
		share/man/man3/fi_keel_ext.3
		share/man/man7/fi_keel.7
	FILES
	compgen -G "$1/share/doc/keel/NEWS.md*"
}

# Leaves keel-VERSION.tar.gz in the current folder. The lock is the one that ./dev builds under.
make_tarball() {
	# shellcheck disable=SC2016 # for the inner shell
	flock "$KEEL_BUILD" bash -ec 'make -s -C "$KEEL_BUILD" dist; mv "$KEEL_BUILD/keel-$0.tar.gz" .' \
		"$(PKG_CONFIG_PATH=$KEEL_BUILD pkg-config --modversion keel)"
}
