# SPDX-License-Identifier: BSD-2-Clause
# ./dev package: makes the tarball, and builds the packages from it. It installs none of them.
# shellcheck shell=bash
. "$KEEL_SOURCE/scripts/lib/common.sh"
. "$KEEL_SOURCE/scripts/lib/packages.sh"
. "$KEEL_SOURCE/scripts/lib/compile.sh"

readonly OUTPUT=$KEEL_BUILD/packages WORK=$KEEL_BUILD/packages-work

on_debian() {
	command -v apt-get >/dev/null
}

# Sets `version` and `tarball`.
build_tarball() {
	say "making the tarball"
	configure_in "$WORK/dist"
	quietly make -C "$WORK/dist" dist
	version=$(sed -n 's/^Version: //p' "$WORK/dist/keel.pc")
	tarball=$OUTPUT/keel-$version.tar.gz
	mv "$WORK/dist/keel-$version.tar.gz" "$tarball"
}

build_deb() {
	local tree=$WORK/deb/keel-$version

	[[ $(dpkg-parsechangelog -l "$KEEL_SOURCE/packaging/debian/changelog" -S Version) == "$version" ]] ||
		die "packaging/debian/changelog does not begin with version $version"
	say "building the Debian packages"
	mkdir "$WORK/deb"
	tar -xf "$tarball" -C "$WORK/deb" --no-same-owner
	cp -R "$tree/packaging/debian" "$tree"
	quietly env -C "$tree" dpkg-buildpackage --no-sign --no-pre-clean --build=binary
	mv "$WORK"/deb/*.deb "$OUTPUT"
}

build_rpm() {
	local options=(--define "_topdir $WORK/rpm")

	grep -qx "Version: *$version" "$KEEL_SOURCE/packaging/keel.spec" ||
		die "packaging/keel.spec does not have version $version"
	# There, rpm's database is empty, and knows nothing of what is installed.
	! on_debian || options+=(--nodeps --dbpath "$WORK/rpm/database")
	say "building the RPMs"
	quietly rpmbuild "${options[@]}" -ta "$tarball"
	mv "$WORK"/rpm/SRPMS/*.rpm "$WORK"/rpm/RPMS/*/*.rpm "$OUTPUT"
	! on_debian || say "these RPMs are linked against Debian's libraries: on RHEL, rebuild the .src.rpm"
}

case $* in
deb | rpm) formats=("$1") ;;
'') on_debian && formats=(deb rpm) || formats=(rpm) ;;
*) die "usage: ./dev package [deb|rpm]" ;;
esac
need_packages build "${formats[@]}"

rm -rf "$OUTPUT" "$WORK"/{deb,rpm}
mkdir -p "$OUTPUT"
build_tarball
for format in "${formats[@]}"; do
	"build_$format"
done
printf '%s\n' "$OUTPUT"/*
