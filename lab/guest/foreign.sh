# SPDX-License-Identifier: BSD-2-Clause
# The programs of a guest whose architecture is not this machine's. Debian's packages are unpacked
# in the cache, and the guest sees them on top of this machine's files. Sourced by `run`.
# shellcheck shell=bash disable=SC2154 # variables are shared with `run`

# What `boot` and the suites run, and what keel is built against.
readonly FOREIGN_PACKAGES=(bash dash coreutils grep sed mawk mount util-linux iproute2 busybox-static
	ibverbs-providers libfabric-bin libfabric-dev libibverbs-dev librdmacm-dev libhwloc-dev libnl-3-dev)

# From here on apt has this machine's sources, and only that architecture's packages.
foreign_use_apt() { # FOLDER
	mkdir -p "$1"/{lists,archives}/partial
	touch "$1/status"
	cat >"$1/apt.conf" <<-CONF
		APT::Architecture "$debian_arch";
		APT::Architectures { "$debian_arch"; };
		APT::Sandbox::User "$(id -un)";
		Dir::Cache "$1";
		Dir::State "$1";
		Dir::State::status "$1/status";
	CONF
	export APT_CONFIG=$1/apt.conf
	apt-get -qq update >&2 || die "apt cannot list the packages for $debian_arch"
}

foreign_unpack() { # APT_FOLDER ROOT
	local folder package link

	apt-get -qq -y --download-only --no-install-recommends install "${FOREIGN_PACKAGES[@]}" >&2 ||
		die "cannot download the packages for $debian_arch"
	for folder in bin sbin lib; do
		mkdir -p "$2/usr/$folder"
		ln -s "usr/$folder" "$2/$folder"
	done
	for package in "$1"/archives/*.deb; do
		dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink --no-same-owner -C "$2"
	done
	ln -s mawk "$2/usr/bin/awk"
	# The linker follows these on this machine.
	while read -r link; do
		ln -rsf "$2$(readlink "$link")" "$link"
	done < <(find "$2/usr/lib" -name '*.so' -lname '/*')
}
